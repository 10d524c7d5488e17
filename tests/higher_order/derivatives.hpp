// What the tests of this folder share.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include <retape/higher_order.hpp>
#include <retape/retape.hpp>

#include "support/bits.hpp"

namespace higher_order_tests {

namespace rt = retape;
using doctest::Contains;
using rt::testing::bits;
using Tensor = rt::Tensor<double>;
using Tensors = std::vector<Tensor>;
using Values = std::vector<double>;

inline Tensor leaf(const Values& values) {
  return rt::tensor<double>({values.size()}, values).requires_grad_();
}

/// The derivative of each element of `y` by its element of `x`.
inline Tensor derivative(const Tensor& y, const Tensor& x) {
  return rt::grad(rt::sum(y), {x}, {.create_graph = true})[0];
}

/// It is NaN if an element is.
inline double distance(const Tensor& a, const Tensor& b) {
  REQUIRE(a.shape() == b.shape());
  return rt::max(rt::abs(a - b)).item();
}

struct Mlp {
  rt::nn::Linear<double> up{3, 5}, down{5, 2};

  void visit(auto& member) {
    member("up", up);
    member("down", down);
  }

  Tensor operator()(const Tensor& x) const { return down(rt::tanh(up(x))); }
};

inline Tensors values_of(const rt::ParameterList& parameters) {
  Tensors values;
  for (const rt::AnyParameter& parameter : parameters) values.push_back(parameter.as<double>());
  return values;
}

}  // namespace higher_order_tests
