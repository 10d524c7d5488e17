// The op table in double: finite differences, strides, checkpointing and PyTorch's values.
#include <doctest/doctest.h>

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <vector>

#include <retape/retape.hpp>

#include "ops/outcome.hpp"
#include "ops/pytorch.hpp"
#include "ops/trial.hpp"

namespace op_tests {
namespace {

using namespace trials;

struct Replay {
  std::vector<std::uint64_t> bits;  ///< of the output and of every gradient
  int input_runs = 0;
};

/// Tracked inputs are made inside the segment, and the op's output is only an inner value there.
/// The gradient of `scale` is that output again, so backward has to replay all of them.
Replay run_segment(const Trial& trial, unsigned tracked, bool checkpointed) {
  Replay replay;
  Inputs leaves = trial.leaves(tracked);
  Tensor scale;
  const auto segment = [&] {
    Inputs inputs = leaves;
    for (Tensor& input : inputs) {
      if (input.requires_grad()) input = rt::apply_op(CountedCopy{&replay.input_runs}, input);
    }
    const Tensor output = trial(inputs);
    scale = rt::ones_like(output).requires_grad_();
    return Tensor(output * scale);
  };
  rt::manual_seed(7);
  const Tensor result = checkpointed ? rt::checkpoint(segment) : segment();
  result.backward(op_table::numbers<double>(result.shape(), op_table::weight_stream));

  leaves.push_back(scale);
  const auto record = [&](const Tensor& x) {
    for (const double value : x.to_vector())
      replay.bits.push_back(std::bit_cast<std::uint64_t>(value));
  };
  record(result);
  for (const Tensor& leaf : leaves) {
    CHECK(leaf.has_grad() ==
          (&leaf == &leaves.back() || (trial.row.differentiable && leaf.requires_grad())));
    if (leaf.has_grad()) record(leaf.grad());
  }
  return replay;
}

TEST_CASE("every op's gradient matches finite differences") {
  for_each_trial([](const Trial& trial) {
    const unsigned all = trial.everything();
    REQUIRE(trial(trial.leaves(all)).requires_grad() == trial.row.differentiable);
    CHECK(!trial(trial.leaves(0)).requires_grad());
    if (!trial.row.differentiable) return;
    for (unsigned tracked = 1; tracked <= all; ++tracked) {
      CAPTURE(tracked);
      CHECK(rt::gradcheck(trial, trial.leaves(tracked), {.atol = 1e-7, .rtol = 1e-7}));
    }
  });
}

TEST_CASE("strides change no op's value or gradient") {
  for_each_trial([](const Trial& trial) {
    const Inputs strided = trial.views(trial.leaves(0));
    Inputs packed;
    for (const Tensor& x : strided) packed.push_back(rt::tensor<double>(x.shape(), x.to_vector()));
    check_close(run(trial.row.function, strided), run(trial.row.function, packed), 1e-13);
  });
}

TEST_CASE("every op accepts a strided gradient, and leaves it as it was") {
  for_each_trial([](const Trial& trial) {
    if (!trial.row.differentiable) return;
    const auto gradients = [&](bool packed) {
      const Inputs inputs = Trial{trial.row, trial.shapes, layouts[0]}.leaves(trial.everything());
      rt::manual_seed(7);
      const Tensor output = trial.row.function(inputs);
      const rt::Shape& shape = output.shape();
      const Tensor seed = trial.layout.of(trial.layout.base(shape, op_table::weight_stream), shape);
      const Values before = seed.to_vector();
      output.backward(packed ? rt::tensor<double>(shape, before) : seed);
      CHECK(seed.to_vector() == before);
      Outcome outcome;
      for (const Tensor& input : inputs) outcome.gradients.push_back(input.grad().to_vector());
      return outcome;
    };
    check_close(gradients(false), gradients(true), 1e-13);
  });
}

TEST_CASE("every op replays bit for bit inside checkpoint") {
  for_each_trial([](const Trial& trial) {
    for (unsigned tracked = 0; tracked <= trial.everything(); ++tracked) {
      CAPTURE(tracked);
      const Replay plain = run_segment(trial, tracked, false);
      const Replay replayed = run_segment(trial, tracked, true);
      CHECK(replayed.bits == plain.bits);
      CHECK(plain.input_runs == std::popcount(tracked));
      CHECK(replayed.input_runs == plain.input_runs * (trial.row.differentiable ? 2 : 1));
    }
  });
}

TEST_CASE("a budget foresees the peak of every op's backward") {
  for_each_trial([](const Trial& trial) {
    for (unsigned tracked = 1; tracked <= trial.everything(); ++tracked) {
      CAPTURE(tracked);
      check_forecast(trial, trial.leaves(tracked));
    }
  });
}

TEST_CASE("ops in double give PyTorch's values and gradients") {
  check_against_pytorch(rows(), 1e-10);
}

/// x^3, with a derivative that is too large by the given factor.
struct Cube {
  static constexpr std::string_view name = "cube";
  double factor;
  double value(double x) const { return x * x * x; }
  double derivative(double x) const { return factor * 3 * x * x; }
};

TEST_CASE("gradcheck fails on a wrong derivative") {
  const Inputs inputs{rt::tensor<double>({2}, {0.0, 2.0}).requires_grad_()};
  const auto cube = [](double factor) {
    return [factor](const Inputs& x) { return rt::elementwise(Cube{factor}, x[0]); };
  };
  const rt::GradcheckOptions quiet{.atol = 1e-7, .rtol = 1e-7, .raise_exception = false};
  CHECK(rt::gradcheck(cube(1), inputs, quiet));
  CHECK(!rt::gradcheck(cube(1 + 1e-6), inputs, quiet));
  CHECK(!rt::gradcheck(cube(std::nan("")), inputs, quiet));
  CHECK_THROWS_WITH_AS(rt::gradcheck(cube(2), inputs),
                       "gradcheck: the derivative of output element 1 by element 1 of input 0 is "
                       "24, but finite differences give 12",
                       rt::Error);
}

TEST_CASE("gradcheck fails on a cut graph, and when there is nothing to check") {
  const Tensor x = rt::tensor<double>({2}, {1.0, 2.0}).requires_grad_();
  const rt::GradcheckOptions quiet{.raise_exception = false};
  CHECK(!rt::gradcheck([](const Inputs& in) { return in[0].detach(); }, {x}, quiet));
  CHECK(!rt::gradcheck([](const Inputs& in) { return in[0] * in[1].detach(); }, {x, x}, quiet));
  CHECK_THROWS_WITH_AS(rt::gradcheck([](const Inputs& in) { return in[0]; }, {x.detach()}),
                       "gradcheck: no input needs a gradient", rt::Error);
}

}  // namespace
}  // namespace op_tests
