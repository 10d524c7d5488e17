// Second derivatives on the GPU, against the CPU backend.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include <retape/higher_order.hpp>

#include "cuda/cpu_oracle.hpp"
#include "ops/gradient_of.hpp"
#include "support/op_table.hpp"

namespace higher_order_test {

namespace rt = retape;
using Tensor = rt::Tensor<float, rt::Cuda>;

TEST_CASE("every op's second derivative agrees with the CPU, and a budget foresees its peak") {
  for (const auto& row : op_table::all_rows<float, rt::Cuda>()) {
    if (!row.differentiable) continue;
    for (const op_table::Shapes& shapes : row.cases) {
      INFO(row.name, " on", op_tests::describe(shapes));
      const std::vector<Tensor> inputs = row.inputs(shapes);
      std::vector<op_tests::Values> values(inputs.size());
      std::ranges::transform(inputs, values.begin(), &op_tests::values_of<Tensor>);
      op_tests::check_close(op_tests::run(op_tests::gradient_of(row), inputs),
                            cuda_tests::run_on_cpu(row.name, shapes, values, true), 1e-4);
      if (&shapes == row.cases.data())
        op_tests::check_forecast(op_tests::gradient_of(row), op_tests::tracked(inputs));
    }
  }
}

struct Softsign {
  static constexpr std::string_view name = "softsign";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return x / (1 + std::abs(x));
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return x < 0 ? 1 / ((1 - x) * (1 - x)) : std::pow(1 + x, -2);
  }
};

TEST_CASE("a user's functor has a second derivative on the GPU, also by a tensor on the host") {
  const auto on_host = rt::tensor<float>({2}, {1, -3}).requires_grad_();
  const auto slope_of = [&](const Tensor& y) {
    return rt::grad(rt::sum(y), std::vector(1, on_host), {.create_graph = true})[0].to<rt::Cuda>();
  };
  const std::vector<float> bend =
      slope_of(slope_of(rt::elementwise(Softsign{}, on_host.to<rt::Cuda>()))).to_vector();
  CHECK(bend[0] == doctest::Approx(-2.0 / 8));
  CHECK(bend[1] == doctest::Approx(2.0 / 64));
}

TEST_CASE("attention in bf16 has the second derivative of float, with the same dropout") {
  const auto product = [](const auto& x) {
    const auto loss = [](const auto& in) {
      return rt::sum(rt::square(rt::cast<float>(
          rt::scaled_dot_product_attention(in, in, in, {.dropout_p = 0.25, .is_causal = true}))));
    };
    rt::manual_seed(1);
    return op_tests::values_of(rt::hvp(loss, x, x).product);
  };
  const auto x = op_table::numbers<rt::bf16, rt::Cuda>({1, 2, 6, 8}, 0, op_table::within_one);
  CHECK(op_tests::error(product(x), product(rt::cast<float>(x))) < 0.03);
}

}  // namespace higher_order_test
