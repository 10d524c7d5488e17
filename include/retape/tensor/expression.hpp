// The lazy result of an element-wise function.
#pragma once

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "retape/tensor/map_operation.hpp"

namespace retape::detail {

/// The part of an expression that is the same for all formulas, and is compiled once.
struct ExpressionState {
  ExpressionState(const Shape& shape, std::vector<Operand> operands);
  explicit ExpressionState(Variable value) : result(std::move(value)) {}
  ExpressionState(ExpressionState&&) noexcept = default;
  ~ExpressionState();

  void evaluate(std::unique_ptr<const Operation> operation, const ArrayType& type);

  void rebind(Variable value);

  std::vector<Operand> leaves;  ///< empty once evaluated
  Origin origin;                ///< where it was built
  Variable result;
};

/// An element-wise chain that has not run yet. It owns its leaves, and runs at most once: when
/// something other than a further element-wise function of the temporary needs its value. Under a
/// name it behaves as a Tensor.
template <class Formula, Element T, DeviceTag Device>
class [[nodiscard]] Expression : public TensorMethods<Expression<Formula, T, Device>, T, Device> {
 public:
  using formula_type = Formula;

  Expression(const Formula& formula, const Shape& shape, std::vector<Operand> leaves)
      : formula_(formula), state_(shape, std::move(leaves)) {}
  Expression(const Formula& formula, Variable result)
      : formula_(formula), state_(std::move(result)) {}
  Expression(const Expression& other) : Expression(other.formula_, other.variable()) {}
  Expression(Expression&&) noexcept = default;
  ~Expression() = default;

  Expression& operator=(const Expression& other) & {
    if (this != &other) state_.rebind(other.variable());
    return *this;
  }

  template <TensorLike X>
  Expression& operator=(const X& value) & {
    check_same_type<Expression, X>();
    state_.rebind(variable_of(value));
    return *this;
  }

  const Shape& shape() const { return state_.result.shape(); }

  bool requires_grad() const {
    return state_.result.tracked() || std::ranges::any_of(state_.leaves, &Operand::tracked);
  }

  /// The value as a leaf that collects gradients: `(randn<float>({3}) * 0.1).requires_grad_()`.
  Tensor<T, Device> requires_grad_(bool requires_grad = true)
    requires Floating<T>
  {
    Tensor<T, Device> leaf = this->eval().requires_grad_(requires_grad);
    state_.rebind(variable_of(leaf));
    return leaf;
  }

 private:
  friend Access;
  friend struct Fusion;

  const Variable& variable() const {
    if (!state_.leaves.empty()) {
      state_.evaluate(MapOperation<Formula, T, Device>::of(formula_), array_type<T, Device>);
    }
    return state_.result;
  }

  Formula formula_;
  mutable ExpressionState state_;
};

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/tensor/expression.ipp"
#endif
