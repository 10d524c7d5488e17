#pragma once

#include <array>
#include <string>

#include "retape/tensor/formula.hpp"
#include "retape/tensor/tensor.hpp"

namespace retape::detail {

/// A whole formula as one op: one loop forward, and one backward for all of its leaves.
template <class Formula, Element T, DeviceTag Device, Element Out = T>
class MapOperation final : public Operation {
 public:
  explicit MapOperation(const Formula& formula) : formula_(formula) {}

  static Variable run(const Formula& formula, const Shape& shape, std::vector<Operand> leaves) {
    const Array output = allocate_output(names(), array_type<Out, Device>, shape);
    Variable result;
    detail::run(std::make_unique<MapOperation>(formula), std::move(leaves), {&output, 1},
                {&result, 1});
    return result;
  }

  std::string_view name() const override { return names(); }

  RETAPE_SINGLE_COPY void forward(std::span<const Operand> inputs, std::span<const Array> outputs,
                                  void* /*workspace*/) const override {
    Backend<Device>::template map<T>(formula_, broadcast_leaves(inputs, outputs[0].shape()),
                                     outputs[0].strided<Out>());
  }

  Reads reads(Wanted wanted) const override {
    return {.inputs = Formula::reads(static_cast<LeafSet>(wanted.bits))};
  }

  double cost(std::span<const Operand> inputs) const override {
    return Formula::calls * Operation::cost(inputs) / Formula::leaves;
  }

  void backward([[maybe_unused]] BackwardFrame& frame) const override {
    if constexpr (Floating<Out>) {
      const Array& gradient = frame.output_gradient(0);
      std::array<Array, Formula::leaves> terms;
      if constexpr (Formula::passed_through != first_leaves(Formula::leaves)) {
        terms = computed_terms(frame, gradient);
      }
      for (int leaf = 0; leaf < Formula::leaves; ++leaf) {
        const BackwardFrame::Port& port = frame.inputs[leaf];
        if (port.gradient == nullptr) continue;
        frame.give(leaf,
                   sum_to<T, Device>(terms[leaf].defined() ? std::move(terms[leaf]) : gradient,
                                     port.array.shape()));
      }
    }
  }

 private:
  static std::string_view names() {
    static const std::string all = [] {
      std::string text;
      Formula::describe(text);
      return text;
    }();
    return all;
  }

  template <class Leaves>
  static auto broadcast_leaves(const Leaves& leaves, const Shape& shape) {
    std::array<Strided<const void>, Formula::leaves> views;
    for (int leaf = 0; leaf < Formula::leaves; ++leaf) {
      const Array& array = leaves[leaf].array;
      views[leaf] = {array.strided<const void>().data, array.layout.expanded(shape)};
    }
    return views;
  }

  /// Gradients at the output's shape. Terms of a sum need none: they share the output's.
  auto computed_terms(const BackwardFrame& frame, const Array& gradient) const {
    std::array<Array, Formula::leaves> terms;
    std::array<void*, Formula::leaves> targets{};
    bool any = false;
    LeafSet wide = 0;
    for (int leaf = 0; leaf < Formula::leaves; ++leaf) {
      const BackwardFrame::Port& port = frame.inputs[leaf];
      if (port.gradient == nullptr || contains(Formula::passed_through, leaf)) continue;
      // A term stays wide if it is going to be summed over a broadcast, or into an fp32 total.
      const ArrayType& type =
          port.array.shape() != gradient.shape() ? gradient.type->widened() : port.gradient->type();
      if (type.wide == nullptr) wide |= LeafSet{1} << leaf;
      terms[leaf] = Array::allocate(type, gradient.shape());
      targets[leaf] = terms[leaf].address();
      any = true;
    }
    if (any) {
      Backend<Device>::map_backward(formula_, broadcast_leaves(frame.inputs, gradient.shape()),
                                    gradient.strided<const T>(), targets, wide);
    }
    return terms;
  }

  Formula formula_;
};

}  // namespace retape::detail
