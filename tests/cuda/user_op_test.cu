// A user's op that has kernels of its own for both devices.
#include <doctest/doctest.h>

#include <cstddef>
#include <optional>
#include <vector>

#include <retape/cuda.hpp>

#include "support/fused_op.hpp"

namespace user_op_test {

namespace rt = retape;
using rt::Index;
using Row = rt::testing::GatedRow<float>;
using Tensor = rt::Tensor<float, rt::Cuda>;

__global__ void forward_rows(Row task, Index rows, float* sums, float* y) {
  const Index row = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (row < rows) task.forward(row, sums + row * task.width, y);
}

struct BackwardRow {
  Row task;
  float* sums;
  __device__ void operator()(Index row) const { task.backward(row, sums + row * task.width); }
};

struct GatedSum : rt::testing::GatedSum<float> {
  using OnCpu = rt::testing::GatedSum<float>;
  using OnCpu::backward;
  using OnCpu::forward;

  void forward(const rt::Forward<float, rt::Cuda>& pass) const {
    const Index rows = pass.input_shape(0)[0];
    const rt::Scratch<float, rt::Cuda> sums(pass.input_shape(0).numel());
    rt::cuda::launch(name, forward_rows, rt::cuda::thread_per_index(rows), inputs_of(pass), rows,
                     sums.data(), pass.output());
  }

  void backward(const rt::Backward<float, rt::Cuda>& pass) const {
    backward_with(pass, [](Index rows, const Row& task) {
      const rt::Scratch<float, rt::Cuda> sums(rows * task.width);
      rt::cuda::launch_each(name, rows, BackwardRow{task, sums.data()});
    });
  }
};

struct Outcome {
  std::vector<float> gradients;
  std::size_t peak;
};

template <class Layer>
Outcome run_chain(const Layer& layer, std::optional<std::size_t> limit = std::nullopt) {
  rt::manual_seed(0);
  const Tensor start = rt::rand<float, rt::Cuda>({40, 5}).requires_grad_();
  const Tensor w = rt::rand<float, rt::Cuda>({5}).requires_grad_();
  rt::reset_peak_memory_stats<rt::Cuda>();
  std::optional<rt::MemoryBudget> budget;
  if (limit) budget.emplace(*limit);
  Tensor x = start;
  for (int k = 0; k < 16; ++k) x = rt::tanh(layer(x, k % 2 == 0 ? x : start, w));
  rt::sum(x).backward();
  Outcome outcome{start.grad().to_vector(), rt::memory_stats<rt::Cuda>().peak_activation_bytes};
  for (const float value : w.grad().to_vector()) outcome.gradients.push_back(value);
  return outcome;
}

Tensor fused(const Tensor& x, const Tensor& a, const Tensor& w) {
  return rt::apply_op(GatedSum{}, x, a, w);
}

TEST_CASE(
    "a user's kernels give the composed form's gradients, and keep their bits when replayed") {
  const Outcome plain = run_chain(fused);
  const Outcome composed = run_chain(rt::testing::composed_gated_sum<float, rt::Cuda>);
  for (std::size_t k = 0; k < plain.gradients.size(); ++k) {
    CHECK(plain.gradients[k] == doctest::Approx(composed.gradients[k]).epsilon(1e-3));
  }
  const auto checkpointed = [](const Tensor& x, const Tensor& a, const Tensor& w) {
    return rt::checkpoint([&] { return fused(x, a, w); });
  };
  CHECK((run_chain(checkpointed).gradients == plain.gradients));
  const std::size_t limit = plain.peak * 2 / 3;
  const Outcome bounded = run_chain(fused, limit);
  CHECK((bounded.gradients == plain.gradients));
  CHECK(bounded.peak <= limit);
}

TEST_CASE("one op runs on either device") {
  const auto x = rt::tensor<float>({2, 2}, {1, 2, 3, 4});
  const auto w = rt::tensor<float>({2}, {1, 10});
  const std::vector<float> expected{1 * 1, 2 * 3 * 10, 3 * 3, 4 * 7 * 10};
  CHECK((rt::apply_op(GatedSum{}, x, x, w).to_vector() == expected));
  CHECK((fused(x.to<rt::Cuda>(), x.to<rt::Cuda>(), w.to<rt::Cuda>()).to_vector() == expected));
}

TEST_CASE("a launch of an impossible size is refused by the op's name") {
  const auto launch = [](const rt::cuda::Geometry& geometry) {
    rt::cuda::launch("mine", forward_rows, geometry, Row{}, 0, nullptr, nullptr);
  };
  const doctest::Contains name("mine: ");
  CHECK_THROWS_WITH_AS(launch({-1, 32}), name, rt::Error);
  CHECK_THROWS_WITH_AS(launch({1, (Index{1} << 32) + 32}), name, rt::Error);
  CHECK_THROWS_WITH_AS(launch({1, 2048}), name, rt::Error);
  CHECK_NOTHROW(launch({0, 32}));
}

}  // namespace user_op_test
