// The op table at second and third order.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include <retape/higher_order.hpp>
#include <retape/higher_order/ops/tile_size.hpp>

#include "ops/gradient_of.hpp"
#include "ops/trial.hpp"
#include "support/bits.hpp"

namespace second_order_test {

using namespace op_tests::trials;
using op_tests::check_close;
using op_tests::gradient_of;
using op_tests::recorded_gradient;

constexpr rt::GradcheckOptions tight{.atol = 1e-6, .rtol = 1e-6};

bool is_plain(const Trial& trial) { return &trial.layout == layouts.data(); }

/// The op's inputs and its output are inner values of the segment, so backward recomputes them.
Tensor in_checkpoint(const Trial& trial, const Inputs& leaves, bool enabled = true) {
  return rt::checkpoint(
      [&] {
        Inputs inputs = leaves;
        for (Tensor& input : inputs) input = input * 1;
        const Tensor output = trial(inputs);
        return rt::sin(output);
      },
      {.enabled = enabled});
}

TEST_CASE("every op passes gradgradcheck") {
  for_each_trial([](const Trial& trial) {
    if (!trial.row.differentiable) return;
    const unsigned all = trial.everything();
    for (unsigned tracked = is_plain(trial) ? 1 : all; tracked <= all; ++tracked) {
      CAPTURE(tracked);
      CHECK(rt::gradgradcheck(trial, trial.leaves(tracked), tight));
    }
  });
}

TEST_CASE("every op passes gradgradcheck inside checkpoint, with the plain run's bits") {
  for_each_trial([](const Trial& trial) {
    if (!trial.row.differentiable || !is_plain(trial)) return;
    CHECK(rt::gradgradcheck([&](const Inputs& x) { return in_checkpoint(trial, x); },
                            trial.leaves(trial.everything()), tight));
    for (unsigned tracked = 1; tracked <= trial.everything(); ++tracked) {
      CAPTURE(tracked);
      const auto second_order = [&](bool inner, bool outer) {
        const Inputs leaves = trial.leaves(tracked);
        rt::manual_seed(7);
        const Tensor gradient = rt::checkpoint(
            [&] {
              return recorded_gradient(
                  [&](const Inputs& x) { return in_checkpoint(trial, x, inner); }, leaves);
            },
            {.enabled = outer});
        std::vector all(1, rt::testing::bits(gradient));
        if (gradient.requires_grad())
          gradient.backward(op_table::numbers<double>(gradient.shape(), 4));
        for (const Tensor& leaf : leaves) all.push_back(rt::testing::gradient_bits(leaf));
        return all;
      };
      const auto plain = second_order(false, false);
      CHECK(second_order(true, false) == plain);
      CHECK(second_order(false, true) == plain);
      CHECK(second_order(true, true) == plain);
    }
  });
}

TEST_CASE("every op's third derivative matches finite differences, with fused ops in small tiles") {
  const rt::detail::ScopedValue small(rt::detail::higher::cpu_tile_size, {6, 2});
  for_each_trial([](const Trial& trial) {
    if (!trial.row.differentiable || !is_plain(trial)) return;
    const Inputs leaves = trial.leaves(trial.everything());
    CHECK(rt::gradgradcheck(trial, leaves, tight));
    CHECK(rt::gradgradcheck(gradient_of(trial.row), leaves, {.atol = 1e-5, .rtol = 1e-5}));
  });
}

TEST_CASE("a budget foresees the peak of every op's second backward") {
  for_each_trial([](const Trial& trial) {
    if (!trial.row.differentiable || !is_plain(trial)) return;
    op_tests::check_forecast(gradient_of(trial.row), trial.leaves(trial.everything()));
  });
}

/// Both sides get the same rounded inputs.
template <class T, class Wider>
void check_second_order_against(double tolerance) {
  const auto wide_rows = op_table::all_rows<Wider>();
  for (const op_table::Row<T>& row : op_table::all_rows<T>()) {
    if (!row.differentiable) continue;
    const auto& wide = *std::ranges::find(wide_rows, row.name, &op_table::Row<Wider>::name);
    for (const Shapes& shapes : row.cases) {
      INFO(row.name, " on", op_tests::describe(shapes));
      const op_tests::Tensors<T> inputs = row.inputs(shapes);
      check_close(op_tests::run(gradient_of(row), inputs),
                  op_tests::run(gradient_of(wide), op_tests::cast_all<Wider>(inputs)), tolerance);
    }
  }
}

TEST_CASE("second derivatives in float and bf16 agree with the wider type within rounding") {
  check_second_order_against<float, double>(2e-5);
  check_second_order_against<rt::bf16, float>(0x1p-4);
}

TEST_CASE("attention's second derivative takes all options together, in tiles of any size") {
  const Tensor hidden = rt::where<double>(op_table::mask({5, 7}), -INFINITY, 0);
  const auto attend = [&](const Inputs& x) {
    return rt::scaled_dot_product_attention(x[0], x[1], x[2],
                                            {.key_padding_mask = op_table::mask({3, 7}),
                                             .bias = x[3] + hidden,
                                             .dropout_p = 0.3,
                                             .is_causal = true,
                                             .scale = 0.7,
                                             .causal_offset = 1,
                                             .sliding_window = 3});
  };
  Inputs inputs;
  for (const rt::Shape& shape : Shapes{{3, 4, 5, 1}, {3, 2, 7, 1}, {3, 2, 7, 1}, {4, 1, 7}}) {
    inputs.push_back(op_table::numbers<double>(shape, inputs.size()).requires_grad_());
  }
  CHECK(rt::gradgradcheck(attend, inputs, tight));
  const auto gradient = [&](const Inputs& x) { return recorded_gradient(attend, x); };
  const op_tests::Outcome whole = op_tests::run(gradient, inputs);
  for (const rt::Index elements : {1, 30, 70, 280}) {
    CAPTURE(elements);
    const rt::detail::ScopedValue small(rt::detail::higher::cpu_tile_size, {elements, 1});
    check_close(op_tests::run(gradient, inputs), whole, 1e-13);
  }
}

}  // namespace second_order_test
