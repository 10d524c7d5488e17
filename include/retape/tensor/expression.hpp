#pragma once

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "retape/tensor/map_operation.hpp"

namespace retape::detail {

/// An element-wise chain that has not run yet. It owns its leaves, and runs at most once: when
/// something other than a further element-wise function of the temporary needs its value. Under a
/// name it behaves as a Tensor.
template <class Formula, Element T, DeviceTag Device>
class [[nodiscard]] Expression : public TensorMethods<Expression<Formula, T, Device>, T, Device> {
 public:
  using formula_type = Formula;

  Expression(const Formula& formula, const Shape& shape, std::vector<Operand> leaves)
      : formula_(formula), leaves_(std::move(leaves)), origin_(current_origin()) {
    result_.array.layout.shape = shape;
  }
  Expression(const Formula& formula, Variable result)
      : formula_(formula), result_(std::move(result)) {}
  Expression(const Expression& other) : Expression(other.formula_, other.variable()) {}
  Expression(Expression&&) noexcept = default;
  ~Expression() = default;

  Expression& operator=(const Expression& other) & {
    if (this != &other) rebind(other.variable());
    return *this;
  }

  template <TensorLike X>
  Expression& operator=(const X& value) & {
    check_same_type<Expression, X>();
    rebind(variable_of(value));
    return *this;
  }

  const Shape& shape() const { return result_.shape(); }

  bool requires_grad() const {
    return result_.tracked() || std::ranges::any_of(leaves_, &Operand::tracked);
  }

  /// The value as a leaf that collects gradients: `(randn<float>({3}) * 0.1).requires_grad_()`.
  Tensor<T, Device> requires_grad_(bool requires_grad = true)
    requires Floating<T>
  {
    Tensor<T, Device> leaf = this->eval().requires_grad_(requires_grad);
    rebind(variable_of(leaf));
    return leaf;
  }

 private:
  friend Access;
  friend struct Fusion;

  const Variable& variable() const {
    if (!leaves_.empty()) {
      // Grad mode was applied to the leaves at construction.
      const ScopedValue recording(grad_enabled, true);
      Origin reader = std::exchange(current_origin(), origin_);
      result_ = MapOperation<Formula, T, Device>::run(formula_, shape(), leaves_);
      if (reader.parameter != origin_.parameter) current_origin() = std::move(reader);
      leaves_.clear();
    }
    return result_;
  }

  void rebind(Variable value) {
    result_ = std::move(value);
    leaves_.clear();
  }

  Formula formula_;
  mutable std::vector<Operand> leaves_;  // empty once evaluated
  Origin origin_;                        // where it was built
  mutable Variable result_;
};

}  // namespace retape::detail
