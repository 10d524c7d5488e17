// Derivatives of a fused op, from its composed form. That form is given as a sum over tiles, each a
// function of some windows of the inputs that is written with ops. The gradient of such a sum is a
// sum over the same tiles, and each tile's share comes from a small tape of its own. So every order
// is one op, which saves only its inputs and holds one tile's intermediate values at a time.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/higher_order/joint_gradients.hpp"
#include "retape/higher_order/ops/own_kernels.hpp"
#include "retape/higher_order/ops/tile_size.hpp"

namespace retape::detail::higher {

struct Tile {
  /// The part of a tensor that is left by all of these. With none, it is the whole tensor.
  using Part = std::vector<Window>;

  std::vector<Part> inputs;
  std::vector<Part> outputs;
  /// It takes and gives the wide type. An undefined result stands for zeros.
  std::function<Variables(const Variables& inputs)> function;
};

struct Tiling {
  std::string name;
  double cost;
  Index count;
  std::function<Tile(Index)> tile;
};

/// Which gradients a backward is given, and which it computes.
struct GradientRequest {
  std::vector<int> given;   ///< outputs
  std::vector<int> wanted;  ///< inputs
};

/// The inputs are the tile's, and then the gradients that are given.
inline Variables tile_gradients(const Tile& tile, const GradientRequest& request,
                                const Variables& arguments) {
  const bool recorded = grad_enabled;  // as it is while the next order differentiates this one
  const ScopedValue recording(grad_enabled, true);
  const auto first_gradient = arguments.begin() + std::ssize(tile.inputs);
  Variables inputs(arguments.begin(), first_gradient);
  std::vector<Edge> targets;
  for (const int i : request.wanted) {
    inputs[i] = fresh_input(inputs[i], recorded);
    targets.push_back(inputs[i].edge);
  }
  Variables seeds(tile.outputs.size());
  for (auto gradient = first_gradient; const int k : request.given) seeds[k] = *gradient++;
  return joint_gradients(tile.function(inputs), seeds, targets, {.create_graph = recorded});
}

inline Tiling gradient_of(Tiling tiling, GradientRequest request) {
  tiling.name += "_backward";
  tiling.cost *= 3;
  tiling.tile = [inner = std::move(tiling.tile), request = std::move(request)](Index number) {
    Tile tile = inner(number);
    Tile gradient{tile.inputs, {}, {}};
    for (const int k : request.given) gradient.inputs.push_back(tile.outputs[k]);
    for (const int i : request.wanted) gradient.outputs.push_back(tile.inputs[i]);
    gradient.function = [tile = std::move(tile), request](const Variables& arguments) {
      return tile_gradients(tile, request, arguments);
    };
    return gradient;
  };
  return tiling;
}

/// A fused op, whose own forward and backward give its first gradient faster than its tiles do.
struct FusedForm {
  SharedOperation operation;
  std::vector<Form> outputs;  ///< only the first has a gradient
  bool accepts_strides;
};

/// Records the gradients of the tiled function of `inputs`. Input i wants one if `types[i]` is not
/// null, and gets it in that type.
inline Variables tiled_gradients(const Tiling& tiling, Variables inputs,
                                 const Variables& output_grads,
                                 const std::vector<const ArrayType*>& types, FusedForm fused = {});

class TiledOperation final : public Differentiable {
 public:
  TiledOperation(Tiling tiling, std::vector<int> wanted, FusedForm fused)
      : tiling_(std::move(tiling)), wanted_(std::move(wanted)), fused_(std::move(fused)) {}

  std::string_view name() const override { return tiling_.name; }
  double cost(std::span<const Operand> /*inputs*/) const override { return tiling_.cost; }
  Reads reads(Wanted /*wanted*/) const override { return {.inputs = Reads::everything().inputs}; }

  void forward(std::span<const Operand> inputs, std::span<const Array> outputs,
               void* /*workspace*/) const override {
    fused_.operation ? run_fused(arrays_of(inputs), outputs)
                     : run_tiles(arrays_of(inputs), outputs);
  }

 private:
  /// Forward runs again, so that the tape needs none of the op's outputs.
  void run_fused(std::vector<Array> inputs, std::span<const Array> outputs) const {
    BackwardArrays arrays{
        {}, {}, {std::move(inputs.back())}, std::vector<Array>(inputs.size() - 1)};
    inputs.pop_back();
    if (!fused_.accepts_strides) make_contiguous(inputs);
    for (const Form& form : fused_.outputs)
      arrays.outputs.push_back(Array::allocate(*form.type, form.shape));
    compute(*fused_.operation, operands_of(inputs), arrays.outputs);
    arrays.inputs = std::move(inputs);
    for (std::size_t k = 0; k < outputs.size(); ++k) arrays.input_grads[wanted_[k]] = outputs[k];
    run_backward(*fused_.operation, arrays);
  }

  void run_tiles(std::vector<Array> inputs, std::span<const Array> outputs) const {
    const auto part_of = [](Array array, const Tile::Part& part) {
      for (const Window& window : part) {
        if (array.defined()) array = window.of(array);
      }
      return array;
    };
    const PrivateTape tape;
    for (Array& input : inputs) input = widened(input);
    std::vector<Array> totals;
    for (const Array& output : outputs) {
      const ArrayType* const wide = output.type->wide;
      totals.push_back(wide != nullptr ? Array::allocate(*wide, output.shape()) : output);
      totals.back().type->zero(totals.back());
    }
    for (Index number = 0; number < tiling_.count; ++number) {
      const Tile tile = tiling_.tile(number);
      Variables arguments;
      for (std::size_t i = 0; i < inputs.size(); ++i)
        arguments.emplace_back(part_of(inputs[i], tile.inputs[i]));
      const Variables results = tile.function(arguments);
      for (std::size_t k = 0; k < totals.size(); ++k) {
        if (results[k].array.defined())
          results[k].array.add_to(part_of(totals[k], tile.outputs[k]));
      }
    }
    for (std::size_t k = 0; k < totals.size(); ++k) {
      if (outputs[k].type->wide != nullptr) totals[k].copy_to(outputs[k]);
    }
  }

  void give_gradients(TensorFrame& frame) const override {
    Variables inputs;
    std::vector<const ArrayType*> types;
    for (int i = 0; i < frame.input_count(); ++i) {
      inputs.push_back(frame.input(i));
      types.push_back(frame.inputs[i].gradient_type);
    }
    Variables gradients;
    for (int k = 0; k < frame.output_count(); ++k) gradients.push_back(frame.output_grad(k));
    Variables terms = tiled_gradients(tiling_, std::move(inputs), gradients, types);
    for (int i = 0; i < frame.input_count(); ++i) frame.give(i, std::move(terms[i]));
  }

  Tiling tiling_;
  std::vector<int> wanted_;  // for each output, the input whose gradient it is
  FusedForm fused_;
};

inline Variables tiled_gradients(const Tiling& tiling, Variables inputs,
                                 const Variables& output_grads,
                                 const std::vector<const ArrayType*>& types, FusedForm fused) {
  Variables results(inputs.size());
  GradientRequest request;
  std::vector<Form> forms;
  for (int i = 0; i < std::ssize(types); ++i) {
    if (types[i] == nullptr) continue;
    request.wanted.push_back(i);
    forms.push_back({types[i], inputs[i].shape()});
  }
  for (int k = 0; k < std::ssize(output_grads); ++k) {
    if (!output_grads[k].array.defined()) continue;
    request.given.push_back(k);
    inputs.push_back(output_grads[k]);
  }
  if (request.given.empty() || request.wanted.empty()) return results;
  Variables gradients = record(std::make_unique<TiledOperation>(gradient_of(tiling, request),
                                                                request.wanted, std::move(fused)),
                               std::move(inputs), forms);
  for (std::size_t k = 0; k < gradients.size(); ++k)
    results[request.wanted[k]] = std::move(gradients[k]);
  return results;
}

/// Tiles of `height` rows. The inputs that are `by_row`, and the only output, have one row for
/// each.
inline Tiling row_tiles(std::string_view name, double cost, Index rows, Index height,
                        std::vector<bool> by_row,
                        std::function<Variable(const Variables&)> function) {
  height = std::max<Index>(height, 1);
  return {std::string(name), cost, ceil_div(rows, height),
          [rows, height, by_row = std::move(by_row), function = std::move(function)](Index number) {
            const Tile::Part part{{0, number * height, std::min(height, rows - number * height)}};
            Tile tile{
                {}, {part}, [function](const Variables& x) { return Variables{function(x)}; }};
            for (const bool is_cut : by_row) tile.inputs.push_back(is_cut ? part : Tile::Part());
            return tile;
          }};
}

}  // namespace retape::detail::higher
