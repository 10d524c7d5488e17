// An op that is linear in each of its first two inputs: a matrix product, a linear layer or a
// convolution. With y as its result's gradient, sum(op(a, b) * y) is linear in each of a, b and y.
// Its derivative by one of the three is a function of the other two, which the op's own kernels
// compute, and every derivative of such a function is one of the three again.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/higher_order/ops/own_kernels.hpp"

namespace retape::detail::higher {

struct Product {
  static constexpr int a = 0, b = 1, y = 2;

  SharedOperation operation;
  std::array<Form, 3> forms;
  bool is_layer;  ///< a layer has a bias as its third input, and does not accept strides
};

/// The derivative by `factors[by]`, which is not read, in the given type.
inline Variable product_derivative(const std::shared_ptr<const Product>& product, int by,
                                   const std::array<Variable, 3>& factors, const ArrayType& type);

/// It has the three factors as inputs, of which one is absent.
class ProductOperation final : public Differentiable {
 public:
  ProductOperation(std::shared_ptr<const Product> product, int by)
      : product_(std::move(product)), by_(by) {}

  /// Keep-policies know it by the name of the op.
  std::string_view name() const override { return product_->operation->name(); }

  double cost(std::span<const Operand> /*inputs*/) const override {
    return product_->operation->cost(operands_of(
        own_inputs({product_->forms[0].without_bytes(), product_->forms[1].without_bytes()})));
  }

  Reads reads(Wanted wanted) const override {
    const int first = (by_ + 1) % 3;
    const int second = (by_ + 2) % 3;
    return Reads{}.input(first, wanted[second]).input(second, wanted[first]);
  }

  void forward(std::span<const Operand> inputs, std::span<const Array> outputs,
               void* /*workspace*/) const override {
    const std::vector<Array> factors = own_inputs({inputs[0].array, inputs[1].array});
    if (by_ == Product::y) return compute(*product_->operation, operands_of(factors), outputs);
    BackwardArrays arrays{factors,
                          {product_->forms[Product::y].without_bytes()},
                          {inputs[Product::y].array},
                          std::vector<Array>(factors.size())};
    arrays.inputs[by_] = product_->forms[by_].without_bytes();
    arrays.input_grads[by_] = outputs[0];
    run_backward(*product_->operation, arrays);
  }

 private:
  std::vector<Array> own_inputs(std::vector<Array> factors) const {
    if (!product_->is_layer) return factors;
    make_contiguous(factors);
    factors.emplace_back();
    return factors;
  }

  void give_gradients(TensorFrame& frame) const override {
    if (!frame.output_grad().array.defined()) return;
    for (int i = 0; i < 3; ++i) {
      if (!frame.wants(i)) continue;
      const int other = 3 - by_ - i;
      std::array<Variable, 3> factors;
      factors[by_] = frame.output_grad();
      factors[other] = frame.input(other);
      frame.give(i, product_derivative(product_, i, factors, *frame.inputs[i].gradient_type));
    }
  }

  std::shared_ptr<const Product> product_;
  int by_;
};

inline Variable product_derivative(const std::shared_ptr<const Product>& product, int by,
                                   const std::array<Variable, 3>& factors, const ArrayType& type) {
  Variables inputs(3);
  for (int i = 0; i < 3; ++i) {
    if (i != by) inputs[i] = converted(factors[i], *product->forms[i].type);
  }
  const Form& own = product->forms[by];
  return record_one(std::make_unique<ProductOperation>(product, by), std::move(inputs),
                    by == Product::y ? own : Form{&type, own.shape});
}

}  // namespace retape::detail::higher
