// Whole training steps of a transformer.
#include <doctest/doctest.h>

#include <retape/cuda.hpp>

#include "cuda/cpu_oracle.hpp"
#include "cuda/settings.hpp"
#include "support/small_limit.hpp"

#ifdef RETAPE_EMULATED
#include <emulator.hpp>
#endif

namespace cuda_tests {
namespace {

void check_history(const History& actual, const History& expected, double tolerance) {
  CHECK(op_tests::error(actual.losses, expected.losses) <= tolerance);
  CHECK(op_tests::error(actual.norms, expected.norms) <= tolerance);
  CHECK(op_tests::error(actual.weights, expected.weights) <= tolerance);
}

TEST_CASE("a checkpointed transformer trains as on the CPU, with the same dropout masks") {
  for (const bool sgd : {false, true}) {
    CAPTURE(sgd);
    const Recipe recipe{.dropout = 0.1, .checkpointing = true, .sgd = sgd};
    check_history(train<float, rt::Cuda>(recipe), train_on_cpu(recipe), 2e-5);
  }
}

TEST_CASE("gradients on a GPU can be set and hooked") {
  using Gradient = rt::Tensor<float, rt::Cuda>;
  const rt::Parameter<rt::bf16, rt::Cuda> w(rt::ones<rt::bf16, rt::Cuda>({2}));
  w.set_grad(w.detach());
  w.register_hook([](const Gradient& gradient) { return gradient + 0.5F; });
  const rt::Tensor<rt::bf16, rt::Cuda> y = w * 2;
  y.register_hook([](const Gradient& gradient) { return gradient * 3; });
  y.backward(w.detach());
  CHECK(w.grad().to_vector() == std::vector<float>(2, 1 + 2 * 3 + 0.5F));
}

TEST_CASE("in bf16 it trains as on the CPU within rounding, on either path of attention") {
  for (const double dropout : {0.0, 0.1}) {
    CAPTURE(dropout);
    const Recipe recipe{.dropout = dropout, .checkpointing = true};
    check_history(train<rt::bf16, rt::Cuda>(recipe), train_on_cpu(recipe), 0x1p-6);
  }
}

TEST_CASE_TEMPLATE("in deterministic mode checkpointing changes no bit", T, float, rt::bf16) {
  const Deterministic deterministic;
  const History plain = train<T, rt::Cuda>({.dropout = 0.1});
  CHECK((train<T, rt::Cuda>({.dropout = 0.1, .checkpointing = true}) == plain));
}

TEST_CASE_TEMPLATE("a budget bounds the GPU's memory and changes no bit", T, float, rt::bf16) {
  const Deterministic deterministic;
  const std::size_t idle = rt::memory_stats<rt::Cuda>().activation_bytes;
  rt::reset_peak_memory_stats<rt::Cuda>();
  const History plain = train<T, rt::Cuda>({.dropout = 0.1});
  const std::size_t most = rt::memory_stats<rt::Cuda>().peak_activation_bytes - idle;

  const rt::MemoryBudget budget(idle + most * 3 / 4);
  rt::reset_peak_memory_stats<rt::Cuda>();
  CHECK((train<T, rt::Cuda>({.dropout = 0.1}) == plain));
  CHECK(rt::memory_stats<rt::Cuda>().peak_activation_bytes <= budget.bytes());
  CHECK(budget.report().cost(rt::MemoryReport::Pass::recompute) > 0);
  CHECK(budget.report().planned_backward_bytes == budget.report().backward_bytes);
}

TEST_CASE_TEMPLATE("offloading to the host changes no bit, whichever stream runs ahead", T, float,
                   rt::bf16) {
  using Limit = rt::testing::SmallLimit<rt::Cuda>;
  const Deterministic deterministic;
  const History plain = train<T, rt::Cuda>({.dropout = 0.1});
  const std::size_t bytes = rt::testing::limit_named_by([] {
    const Limit limit(1000, std::make_shared<rt::detail::gpu::HostTier>());
    const rt::detail::ScopedValue training(rt::detail::refusal_waits, true);
    train<T, rt::Cuda>({.dropout = 0.1});
  });
  for ([[maybe_unused]] const int eager : {0, 1, 2}) {
    const auto tier = std::make_shared<rt::detail::gpu::HostTier>();
#ifdef RETAPE_EMULATED
    emulator::set_eager(rt::cuda::stream(), eager == 1);
    emulator::set_eager(tier->streams().to_host, eager == 2);
    emulator::set_eager(tier->streams().to_device, eager == 2);
#endif
    const Limit limit(bytes, tier);
    CHECK((train<T, rt::Cuda>({.dropout = 0.1}) == plain));
    CHECK(limit.plan().value().optimizer_state.offloaded_bytes > 0);
    CHECK(limit.bytes_read() > 0);
  }
#ifdef RETAPE_EMULATED
  emulator::set_all_eager(false);
#endif
}

TEST_CASE("a steady step neither waits for the GPU, nor allocates, nor plans") {
  SmallBert<rt::bf16, rt::Cuda> model({.dropout = 0.1, .checkpointing = true});
  rt::optim::AdamW optimizer(rt::nn::parameters(model));
  rt::dist::DataParallel parallel(rt::dist::local_world(), optimizer.parameters());
  const auto step = [&] {
    parallel.accumulate(model.loss());
    parallel.backward(model.loss());
    rt::clip_grad_norm(optimizer.parameters(), 1);
    optimizer.step();
    optimizer.zero_grad();
  };
  for (int warm_up = 0; warm_up < 2; ++warm_up) step();
  rt::cuda::synchronize();

  const std::size_t allocations = rt::memory_stats<rt::Cuda>().system_allocations;
#ifdef RETAPE_EMULATED
  emulator::reset_counters();
#endif
  step();
  CHECK((rt::memory_stats<rt::Cuda>().system_allocations == allocations) ==
        rt::detail::gpu::caching_wanted());
#ifdef RETAPE_EMULATED
  CHECK(emulator::counters().kernel_launches > 0);
  CHECK(emulator::counters().host_synchronisations == 0);
  CHECK(emulator::counters().pinned_allocations == 0);
  CHECK(emulator::counters().heuristic_queries == 0);
#endif
  rt::cuda::synchronize();
}

TEST_CASE("in double, gradients match finite differences") {
  using Doubles = op_tests::Tensors<double, rt::Cuda>;
  Doubles inputs;
  for (const rt::Shape& shape : op_table::Shapes{{1, 2, 3, 2}, {2, 2}, {2}}) {
    inputs.push_back(op_table::numbers<double, rt::Cuda>(shape, inputs.size()).requires_grad_());
  }
  const auto layers = [](const Doubles& in) {
    const auto x = rt::linear(in[0], in[1], in[2]);
    return rt::rms_norm(rt::scaled_dot_product_attention(x, in[0], x), {2}, in[2]);
  };
  CHECK(rt::gradcheck<rt::Cuda>(layers, inputs, {.atol = 1e-7, .rtol = 1e-7}));
}

}  // namespace
}  // namespace cuda_tests
