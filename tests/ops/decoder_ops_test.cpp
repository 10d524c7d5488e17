// The fused ops of a decoder against their composed forms, at sizes that have several tiles.
#include <doctest/doctest.h>

#include <cmath>
#include <cstddef>

#include <retape/retape.hpp>

#include "ops/twin.hpp"

namespace op_tests {
namespace {

TEST_CASE_TEMPLATE("linear_cross_entropy equals its twin, frozen or not", T, float, double,
                   rt::bf16) {
  const rt::detail::ScopedValue tiles(rt::detail::logit_tile_limits<rt::Cpu>, {16, 5000});
  const auto labels = op_table::indices({2, 23}, 7) * 111;
  for (const double smoothing : {0.0, 0.3}) {
    for (const bool frozen : {false, true}) {
      INFO("smoothing ", smoothing, ", frozen ", frozen);
      const auto weight = normal_inputs<T>({{700, 19}})[0];
      const auto losses = [&]<class U>(const Tensors<U>& in, bool fused) {
        const rt::Tensor<U> w = frozen ? rt::cast<U>(weight) : in[1];
        const rt::Tensor<U> b = frozen ? rt::Tensor<U>() : in[2];
        if (fused) {
          return rt::linear_cross_entropy(in[0], w, b, labels,
                                          {222, rt::Reduction::none, smoothing});
        }
        return rt::cross_entropy(rt::linear(in[0], w, b).transpose(1, 2), labels,
                                 {{}, 222, rt::Reduction::none, smoothing});
      };
      op_table::Shapes shapes{{2, 23, 19}, {700, 19}, {700}};
      shapes.resize(frozen ? 1 : 3);
      check_twins<T>(
          shapes, [&](const Tensors<T>& in) { return losses(in, true); },
          [&](const Tensors<double>& in) { return losses(in, false); });
    }
  }
}

TEST_CASE("linear_cross_entropy predicts as argmax does, and ignored rows have no effect") {
  const rt::detail::ScopedValue tiles(rt::detail::logit_tile_limits<rt::Cpu>, {2, 6});
  const Tensors<float> in = normal_inputs<float>({{5, 4}, {11, 4}});
  const auto labels = rt::tensor<rt::Index>({5}, {3, -100, 0, 10, 7});
  const auto counted = rt::tensor<rt::Index>({4}, {0, 2, 3, 4});
  const rt::Tensor<float> spoilt = rt::masked_fill(in[0], (labels < 0).unsqueeze(1), std::nan(""));
  const rt::Parameter<float> weight(rt::concat({in[1], in[1]}));  // the first of equals wins
  rt::Tensor<rt::Index> best;
  rt::linear_cross_entropy(spoilt, weight, labels, {.predictions = &best}).backward();
  CHECK(best.to_vector() ==
        rt::index_select(rt::argmax(rt::linear(in[0], in[1]), 1), 0, counted).to_vector());
  CHECK(rt::sum(rt::isnan(weight.grad())).item() == 0);
  CHECK(rt::linear_cross_entropy(in[0], weight, rt::full<rt::Index>({5}, -100)).item() == 0);
  CHECK_THROWS_WITH(rt::linear_cross_entropy(in[0], weight, labels + 12, {.ignore_index = -88}),
                    "linear_cross_entropy: the label 22 is not one of the 22 classes");
  CHECK_THROWS_WITH(rt::linear_cross_entropy(in[0], weight, counted),
                    doctest::Contains("do not fit"));
}

TEST_CASE("linear_cross_entropy never holds all the logits, nor a second weight gradient") {
  constexpr rt::Index rows = 1000, classes = 20'000, width = 64;
  const rt::Parameter<float> weight(normal_inputs<float>({{classes, width}})[0]);
  const auto x = rt::ones<float>({rows, width}).requires_grad_();
  const std::size_t before = rt::memory_stats().activation_bytes;
  rt::reset_peak_memory_stats();
  rt::linear_cross_entropy(x, weight, rt::arange(rows)).backward();
  CHECK(rt::memory_stats().peak_activation_bytes - before < classes * width * sizeof(float));
}

TEST_CASE_TEMPLATE("gated_linear equals its twin with every activation", T, float, rt::bf16) {
  using enum rt::nn::Activation;
  for (const auto activation : {gelu, gelu_tanh, relu, silu, quick_gelu}) {
    check_twins<T>(
        {{3, 11, 53}, {3, 11, 53}, {21, 53}, {21}, {3, 11, 21}},
        [&](const Tensors<T>& x) {
          return rt::gated_linear(x[0], x[1], x[2], x[3], {activation, x[4]});
        },
        [&](const Tensors<double>& x) {
          return (x[4] + rt::linear(rt::nn::activate(x[0], activation) * x[1], x[2], x[3])).eval();
        });
  }
}

TEST_CASE_TEMPLATE("rotary equals its twin, for a table of each row or of all", T, float,
                   rt::bf16) {
  for (const rt::Shape& tokens : {rt::Shape{7}, rt::Shape{2, 7}}) {
    const auto positions = op_table::indices(tokens, 5000);
    const auto table = rt::rotary_table<double>(positions, 38).unsqueeze(-2);
    check_twins<T>(
        {{2, 7, 3, 38}},
        [&](const Tensors<T>& x) { return rt::rotary(x[0], rt::rotary_table<T>(positions, 38)); },
        [&](const Tensors<double>& x) {
          const auto half = [](const rt::Tensor<double>& all, int k) {
            return all.narrow(-1, 19 * k, 19);
          };
          const rt::Tensor<double> first =
              half(x[0], 0) * half(table, 0) - half(x[0], 1) * half(table, 1);
          const rt::Tensor<double> second =
              half(x[0], 1) * half(table, 0) + half(x[0], 0) * half(table, 1);
          return rt::concat({first, second}, -1);
        });
  }
  CHECK_THROWS_WITH(rt::rotary(rt::ones<T>({2, 3, 4, 2}), rt::rotary_table<T>(rt::arange(4), 2)),
                    doctest::Contains("does not fit a table of [4, 2]"));
  CHECK_THROWS_WITH(rt::rotary_table<T>(rt::arange(4), 3), doctest::Contains("must be even"));
}

}  // namespace
}  // namespace op_tests
