// Derivatives of a function, as in torch.autograd.functional. The function takes one tensor, or a
// std::vector of them, and returns one tensor. Vectors and results have the form of its argument.
#pragma once

#include <concepts>
#include <functional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "retape/higher_order/hessian_product.hpp"
#include "retape/ops/concat.hpp"
#include "retape/ops/indexing.hpp"

namespace retape {

struct FunctionalOptions {
  /// Leaves the results on the tape, so that they can be differentiated.
  bool create_graph = false;
  /// Throws if the function does not depend on an input, whose derivatives are otherwise zeros.
  bool strict = false;
};

/// What a function gave, and a product of its Jacobian or its Hessian with a vector.
template <class Output, class Product>
struct OutputAndProduct {
  Output output;
  Product product;
};

namespace detail::higher {

/// Describes a function's argument.
template <class Inputs>
struct Argument;

template <FloatingTensor X>
struct Argument<X> {
  using Item = TensorOf<X>;
  /// The argument's form, with other items.
  template <class Other>
  using With = Other;

  template <class Other>
  static std::vector<Other> items(const Other& one) {
    return std::vector<Other>(1, one);
  }
  template <class Other>
  static Other from(std::vector<Other> items) {
    return std::move(items.front());
  }
};

template <Floating T, DeviceTag Device>
struct Argument<std::vector<Tensor<T, Device>>> {
  using Item = Tensor<T, Device>;
  template <class Other>
  using With = std::vector<Other>;

  template <class Other>
  static std::vector<Other> items(const std::vector<Other>& all) {
    return all;
  }
  template <class Other>
  static std::vector<Other> from(std::vector<Other> items) {
    return items;
  }
};

template <class Inputs>
using ItemOf = typename Argument<Inputs>::Item;

template <class Inputs>
using Given = typename Argument<Inputs>::template With<ItemOf<Inputs>>;

template <class Function, class Inputs>
concept FunctionOf = std::invocable<Function&, const Given<Inputs>&> &&
                     FloatingTensor<std::invoke_result_t<Function&, const Given<Inputs>&>>;

/// One call of a function, recorded from inputs of its own. It records even under `NoGrad`.
template <class Inputs, class Output>
class RecordedCall {
 public:
  using Item = ItemOf<Inputs>;
  using C = Wide<ElementOf<Item>>;
  using Device = DeviceOf<Item>;
  using Gradients = std::vector<Tensor<C, Device>>;

  template <class Function>
  RecordedCall(Function& function, const Given<Inputs>& inputs, const FunctionalOptions& options,
               std::string_view op)
      : options_(options), op_(op) {
    std::vector<Item> own;
    for (const Item& input : Argument<Inputs>::template items<Item>(inputs)) {
      const Variable fresh = fresh_input(variable_of(input), options.create_graph);
      inputs_.add(fresh);
      own.push_back(Access::wrap<ElementOf<Item>, Device>(fresh));
    }
    const Given<Inputs> argument = Argument<Inputs>::from(std::move(own));
    output_ = std::invoke(function, argument);
  }

  const Output& output() const { return output_; }
  Output result() const { return options_.create_graph ? output_ : output_.detach(); }

  /// The caller's vectors, one for each input, in the wide type.
  Gradients vectors(const Given<Inputs>& given) const {
    Gradients wide;
    for (const Item& item : Argument<Inputs>::template items<Item>(given))
      wide.push_back(cast<C>(item));
    checked_vectors(wide, inputs_.shapes, op_);
    return wide;
  }

  /// The output's gradients by the inputs. With `again`, they will be differentiated.
  Gradients gradients(const Output& seed, bool again = false, bool retain_graph = false) const {
    std::vector<Variable> found =
        pull_back({variable_of(output_)}, {variable_of(seed)}, inputs_.edges, again, retain_graph);
    for (std::size_t k = 0; options_.strict && k < found.size(); ++k) {
      require(found[k].array.defined(), op_, "the function does not depend on input ", k,
              "; see strict");
    }
    return or_zeros<C, Device>(std::move(found), inputs_.shapes);
  }

  /// The gradients by the inputs of some results of `gradients`, with one seed for each.
  Gradients second_gradients(const Gradients& first, const Gradients& seeds,
                             bool retain_graph = false) const {
    return or_zeros<C, Device>(
        pull_back(variables(first), variables(seeds), inputs_.edges, false, retain_graph),
        inputs_.shapes);
  }

  /// The gradients by the inputs are linear in their seed, and the transpose of that map is the
  /// Jacobian.
  Tensor<Wide<ElementOf<Output>>, DeviceOf<Output>> tangent(const Gradients& vector) const {
    const Output seed = zeros_like(output_).requires_grad_();
    const Gradients first = gradients(seed, true);
    const Shape shape = seed.shape();
    const std::vector<Edge> target(1, variable_of(seed).edge);
    return or_zeros<Wide<ElementOf<Output>>, DeviceOf<Output>>(
               pull_back(variables(first), variables(vector), target, false, true), {&shape, 1})
        .front();
  }

  /// Row r of each input's result is that input's part of `row_for(seed)`, where the seed has the
  /// shape of `like` and a single 1, at r.
  template <FloatingTensor X, class RowFor>
  Gradients by_rows(const X& like, const RowFor& row_for) const {
    std::vector<Gradients> rows(inputs_.shapes.size());
    const auto places = arange<Index, DeviceOf<X>>(like.numel()).reshape(like.shape());
    for (Index r = 0; r < like.numel(); ++r) {
      const Gradients row = row_for(cast<ElementOf<X>>(places == r));
      for (std::size_t k = 0; k < row.size(); ++k) rows[k].push_back(row[k].flatten());
    }
    Gradients matrices;
    for (std::size_t k = 0; k < rows.size(); ++k) {
      Shape shape = like.shape();
      for (const Index size : inputs_.shapes[k]) shape.push_back(size);
      matrices.push_back(rows[k].empty() ? retape::zeros<C, Device>(shape)
                                         : concat(rows[k]).reshape(shape));
    }
    return matrices;
  }

  Output unit_seed() const {
    require(output_.numel() == 1, op_, "the function must return a single element, not shape ",
            output_.shape());
    return ones_like(output_);
  }

 private:
  static std::vector<Variable> variables(const Gradients& tensors) {
    std::vector<Variable> all;
    for (const Tensor<C, Device>& tensor : tensors) all.push_back(variable_of(tensor));
    return all;
  }

  std::vector<Variable> pull_back(std::vector<Variable> roots, const std::vector<Variable>& seeds,
                                  const std::vector<Edge>& targets, bool again,
                                  bool retain_graph) const {
    return joint_gradients(std::move(roots), seeds, targets,
                           {retain_graph, again || options_.create_graph});
  }

  ScopedValue<bool> recording_{grad_enabled, true};
  FunctionalOptions options_;
  std::string_view op_;
  GradInputs inputs_;
  Output output_;
};

template <class Function, class Inputs>
using OutputOf = TensorOf<std::invoke_result_t<Function&, const Given<Inputs>&>>;

template <class Function, class Inputs>
using CallOf = RecordedCall<Inputs, OutputOf<Function, Inputs>>;

template <class Output, class Product>
OutputAndProduct<Output, Product> both(Output output, Product product) {
  return {std::move(output), std::move(product)};
}

}  // namespace detail::higher

// Derivatives have the wide type. A braced list of inputs is one of float tensors on the Cpu.

/// The function's output, and the product of `vector`, which has the output's shape, with its
/// Jacobian.
template <class Inputs = std::vector<Tensor<float>>, detail::higher::FunctionOf<Inputs> Function>
auto vjp(Function function, const Inputs& inputs,
         const detail::higher::OutputOf<Function, Inputs>& vector,
         const FunctionalOptions& options = {}) {
  const detail::higher::CallOf<Function, Inputs> call(function, inputs, options, "vjp");
  require(vector.shape() == call.output().shape(), "vjp", "the vector has shape ", vector.shape(),
          " and the output ", call.output().shape(), "; they must be equal");
  return detail::higher::both(call.result(),
                              detail::higher::Argument<Inputs>::from(call.gradients(vector)));
}

/// The function's output, and its derivative in the direction `vector`.
template <class Inputs = std::vector<Tensor<float>>, detail::higher::FunctionOf<Inputs> Function>
auto jvp(Function function, const Inputs& inputs, const detail::higher::Given<Inputs>& vector,
         const FunctionalOptions& options = {}) {
  const detail::higher::CallOf<Function, Inputs> call(function, inputs, options, "jvp");
  return detail::higher::both(call.result(), call.tangent(call.vectors(vector)));
}

/// The function's single element, and the product of its Hessian with `vector`.
template <class Inputs = std::vector<Tensor<float>>, detail::higher::FunctionOf<Inputs> Function>
auto hvp(Function function, const Inputs& inputs, const detail::higher::Given<Inputs>& vector,
         const FunctionalOptions& options = {}) {
  const detail::higher::CallOf<Function, Inputs> call(function, inputs, options, "hvp");
  const auto seeds = call.vectors(vector);
  return detail::higher::both(
      call.result(), detail::higher::Argument<Inputs>::from(
                         call.second_gradients(call.gradients(call.unit_seed(), true), seeds)));
}

/// For each input, a tensor with the output's axes and then the input's. It takes one backward pass
/// for each element of the output.
template <class Inputs = std::vector<Tensor<float>>, detail::higher::FunctionOf<Inputs> Function>
auto jacobian(Function function, const Inputs& inputs, const FunctionalOptions& options = {}) {
  const detail::higher::CallOf<Function, Inputs> call(function, inputs, options, "jacobian");
  return detail::higher::Argument<Inputs>::from(call.by_rows(
      call.output(), [&](const auto& seed) { return call.gradients(seed, false, true); }));
}

/// For a function with a single element: `result[i][j]` has the axes of input i and then those of
/// input j. It takes one backward pass for each element of the inputs.
template <class Inputs = std::vector<Tensor<float>>, detail::higher::FunctionOf<Inputs> Function>
auto hessian(Function function, const Inputs& inputs, const FunctionalOptions& options = {}) {
  using Argument = detail::higher::Argument<Inputs>;
  using Call = detail::higher::CallOf<Function, Inputs>;
  using Gradients = typename Call::Gradients;
  const Call call(function, inputs, options, "hessian");
  std::vector<decltype(Argument::from(Gradients()))> blocks;
  for (const auto& gradient : call.gradients(call.unit_seed(), true)) {
    blocks.push_back(Argument::from(call.by_rows(gradient, [&](const auto& seed) {
      return call.second_gradients(Gradients(1, gradient), Gradients(1, seed), true);
    })));
  }
  return Argument::from(std::move(blocks));
}

}  // namespace retape
