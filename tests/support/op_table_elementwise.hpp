// The op table's element-wise functions, and chains of them that fuse.
#pragma once

#include "support/op_table_row.hpp"

namespace op_table {

template <class T, class D>
void add_elementwise(Table<T, D>& t) {
  using X = const rt::Tensor<T, D>&;

  t.map("add", [](X a, X b) { return a + b; });
  t.map("sub", [](X a, X b) { return a - b; });
  t.map("mul", [](X a, X b) { return a * b; });
  t.map("div", [](X a, X b) { return a / b; }, positive);
  t.map("neg", [](X x) { return -x; });
  t.map("pow", [](X a, X b) { return rt::pow(a, b); }, positive);
  t.map("pow/cube", [](X x) { return rt::pow(x, 3); });
  t.map("pow/of_two", [](X x) { return rt::pow(2, x); });
  t.map("lerp", [](X a, X b, X w) { return rt::lerp(a, b, w); });

  t.map("sign", [](X x) { return rt::sign(x); });
  t.map("floor", [](X x) { return rt::floor(x); });
  t.map("ceil", [](X x) { return rt::ceil(x); });
  t.map("round", [](X x) { return rt::round(x); });
  t.map("abs", [](X x) { return rt::abs(x); });
  t.map("square", [](X x) { return rt::square(x); });
  t.map("sqrt", [](X x) { return rt::sqrt(x); }, positive);
  t.map("rsqrt", [](X x) { return rt::rsqrt(x); }, positive);
  t.map("reciprocal", [](X x) { return rt::reciprocal(x); }, positive);
  t.map("exp", [](X x) { return rt::exp(x); });
  t.map("expm1", [](X x) { return rt::expm1(x); });
  t.map("log", [](X x) { return rt::log(x); }, positive);
  t.map("log1p", [](X x) { return rt::log1p(x); }, within_one);
  t.map("sin", [](X x) { return rt::sin(x); });
  t.map("cos", [](X x) { return rt::cos(x); });
  t.map("tan", [](X x) { return rt::tan(x); }, within_one);
  t.map("asin", [](X x) { return rt::asin(x); }, within_one);
  t.map("acos", [](X x) { return rt::acos(x); }, within_one);
  t.map("atan", [](X x) { return rt::atan(x); });
  t.map("tanh", [](X x) { return rt::tanh(x); });
  t.map("erf", [](X x) { return rt::erf(x); });

  t.map("relu", [](X x) { return rt::relu(x); });
  t.map("leaky_relu", [](X x) { return rt::leaky_relu(x, 0.2); });
  t.map("elu", [](X x) { return rt::elu(x, 1.5); });
  t.map("sigmoid", [](X x) { return rt::sigmoid(x); });
  t.map("logsigmoid", [](X x) { return rt::logsigmoid(x); });
  t.map("softplus", [](X x) { return rt::softplus(x); });
  t.map("silu", [](X x) { return rt::silu(x); });
  t.map("gelu", [](X x) { return rt::gelu(x); });
  t.map("gelu_tanh", [](X x) { return rt::gelu_tanh(x); });
  t.map("quick_gelu", [](X x) { return rt::quick_gelu(x); });

  t.map("where", [](X a, X b) { return rt::where(mask<D>(a.shape()), a, b); });
  t.map("where/numbers", [](X x) { return x * rt::where<T>(x > 0, 2, -0.5); });
  t.map("masked_fill", [](X x) { return rt::masked_fill(x, mask<D>(x.shape()), 3); });
  t.map("maximum", [](X a, X b) { return rt::maximum(a, b); });
  t.map("minimum", [](X a, X b) { return rt::minimum(a, b); });
  t.map("clamp", [](X x, X low, X high) { return rt::clamp(x, low, high); });
  t.map("clamp_min", [](X x) { return rt::clamp_min(x, 0.5); });
  t.map("clamp_max", [](X x) { return rt::clamp_max(x, 0.5); });

  t.map("eq", [](X x) { return rt::floor(x) == 1; });
  t.map("ne", [](X x) { return rt::floor(x) != 1; });
  t.map("lt", [](X x) { return rt::floor(x) < 0; });
  t.map("le", [](X x) { return rt::floor(x) <= 0; });
  t.map("gt", [](X x) { return rt::floor(x) > 0; });
  t.map("ge", [](X x) { return rt::floor(x) >= 0; });
  t.map("gt/tensors", [](X a, X b) { return a > b; });
  t.map("logical_and", [](X a, X b) { return (a > 0) & (b > 0); });
  t.map("logical_or", [](X a, X b) { return (a > 0) | (b > 0); });
  t.map("logical_xor", [](X a, X b) { return (a > 0) ^ (b > 0); });
  t.map("logical_not", [](X x) { return ~(x > 0); });
  t.map("isnan", [](X x) { return rt::isnan(rt::log(x)); });
  t.map("isinf", [](X x) { return rt::isinf(rt::log(rt::floor(x))); });
  t.map("isfinite", [](X x) { return rt::isfinite(rt::log(rt::floor(x))); });

  t.map("cast", [](X x) { return rt::cast<double>(x); });
  t.map("cast/integer", [](X x) { return rt::cast<rt::Index>(x); });
  t.map("floor_divide", [](X x) { return rt::floor_divide(rt::cast<rt::Index>(x), 3); }, {-9, 9});
  t.map("remainder", [](X x) { return rt::remainder(rt::cast<rt::Index>(x), 3); }, {-9, 9});

  // Each mix of tracked inputs makes the tape save other leaves of these.
  t.map("chain/affine", [](X a, X b, X c) { return a * b + c; });
  t.map("chain/repeated_leaves", [](X a, X b) { return rt::tanh(a * b) * 0.5 - a / (b * b + 1); });
  t.map("chain/selection",
        [](X a, X b, X c) { return rt::where(mask<D>(a.shape()), rt::exp(a) * b, c - a) + b; });
  t.map("chain/rebinding", [](X a, X b) {
    rt::Tensor<T, D> x = a;
    x *= b;
    x += a;
    x -= b;
    x /= 4;
    return rt::relu_(x);
  });
}

}  // namespace op_table
