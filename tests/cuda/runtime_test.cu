// Transfers, errors, settings, and how products reach cuBLASLt.
#include <doctest/doctest.h>

#include <cmath>
#include <future>
#include <random>
#include <vector>

#include <retape/core/backend_contract.hpp>
#include <retape/cuda.hpp>

#include "ops/outcome.hpp"

#ifdef RETAPE_EMULATED
#include <emulator.hpp>
#endif

namespace cuda_tests {
namespace {

using Floats = std::vector<float>;
using GpuTensor = rt::Tensor<float, rt::Cuda>;
using doctest::Contains;

GpuTensor on_gpu(const rt::Shape& shape, std::size_t stream = 0) {
  return op_table::numbers<float, rt::Cuda>(shape, stream);
}

static_assert(retape::detail::contract::CompleteBackend<retape::Cuda>);

TEST_CASE("tensors and gradients cross between the host and the GPU") {
  const auto host = rt::tensor<float>({2, 2}, {1, 2, 3, 4}).requires_grad_();
  const auto squares = rt::square(host.transpose(0, 1).to<rt::Cuda>()).to<rt::Cpu>();
  CHECK(squares.to_vector() == Floats{1, 9, 4, 16});
  squares.backward(rt::ones<float>({2, 2}));
  CHECK(host.grad().to_vector() == Floats{2, 4, 6, 8});
}

TEST_CASE("an upload leaves alone a block that queued kernels still read") {
  constexpr rt::Index count = 20'000;  // enough for the stream of copies
  const auto upload = [](float value) {
    return rt::tensor<float, rt::Cuda>({count}, Floats(count, value));
  };
  upload(0).to_vector();
#ifdef RETAPE_EMULATED
  emulator::set_all_eager(true);
  emulator::set_eager(rt::cuda::stream(), false);
#endif
  std::vector<GpuTensor> sums;
  for (const float value : {1, 2, 3}) sums.push_back(rt::sum(upload(value)));
  CHECK(rt::stack(sums).to_vector() == Floats{count, 2 * count, 3 * count});
#ifdef RETAPE_EMULATED
  emulator::set_all_eager(false);
#endif
}

TEST_CASE("an upload of several buffers arrives whole") {
  std::vector<rt::Index> values((1 << 21) + 5);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<rt::Index>(i);
  CHECK((rt::tensor<rt::Index, rt::Cuda>({values.size()}, values).to_vector() == values));
}

TEST_CASE("pinned values are converted where they are made, and outlive their owner's handle") {
  constexpr rt::Index count = 40'000;
  const auto make = [](float value) {
    return rt::Pinned<rt::bf16, rt::Cuda>({2, count / 2}, Floats(count, value));
  };
  std::vector<GpuTensor> sums;
  for (const float value : {1, 2, 3}) {
    sums.push_back(
        rt::sum(rt::cast<float>(std::async(std::launch::async, make, value).get().upload())));
  }
  CHECK(rt::stack(sums).to_vector() == Floats{count, 2 * count, 3 * count});
}

TEST_CASE("a bad index is thrown at the next wait, and no weight moves meanwhile") {
  rt::Parameter<float, rt::Cuda> table(on_gpu({4, 8}));
  rt::optim::SGD optimizer({table}, {.lr = 1});
  const Floats before = table.to_vector();
  const auto step = [&](rt::Index id, rt::Index label) {
    const auto one = [](rt::Index value) { return rt::full<rt::Index, rt::Cuda>({1}, value); };
    optimizer.zero_grad();
    rt::cross_entropy(rt::embedding(one(id), table), one(label)).backward();
    optimizer.step();
  };

  step(1'000'000, 0);
  step(1, 2);
  CHECK_THROWS_WITH_AS(rt::cuda::synchronize(),
                       "embedding: index 1000000 is out of range for dim 0 of shape [4, 8]; it "
                       "must lie in [0, 4)",
                       rt::Error);
  step(1, -7);
  CHECK_THROWS_WITH_AS(table.to_vector(), Contains("cross_entropy: index -7"), rt::Error);
  CHECK_THROWS_WITH_AS(optimizer.step(), Contains("may come from the bad index"), rt::Error);
  CHECK(table.to_vector() == before);
  step(1, 2);
  CHECK(table.to_vector() != before);
}

TEST_CASE("a norm that follows a bad index throws whenever it is read, and an earlier one never") {
  rt::Parameter<float, rt::Cuda> table(rt::ones<float, rt::Cuda>({4, 4}));
  const auto norm_for = [&](rt::Index id) {
    table.zero_grad();
    rt::sum(rt::embedding(rt::full<rt::Index, rt::Cuda>({1}, id), table)).backward();
    return rt::optim::grad_norm({table});
  };
  const rt::optim::GradNorm good = norm_for(1);
  const rt::optim::GradNorm bad = norm_for(9);
  CHECK(static_cast<double>(good) == 2);
  for (int time = 0; time < 2; ++time) {
    CHECK_THROWS_WITH_AS(static_cast<void>(static_cast<double>(bad)),
                         Contains("embedding: index 9"), rt::Error);
  }
  CHECK(static_cast<double>(norm_for(2)) == 2);
}

TEST_CASE("gathers and scatters touch no memory for a bad index") {
  const auto bad = rt::tensor<rt::Index, rt::Cuda>({2}, {1, 1'000'000});
  const GpuTensor x = on_gpu({2}).requires_grad_();
  rt::sum(rt::gather(x, 0, bad)).backward();
  CHECK_THROWS_WITH_AS(rt::cuda::synchronize(), Contains("gather: index 1000000"), rt::Error);
  CHECK_THROWS_WITH_AS(rt::scatter(x, 0, bad, x).to_vector(), Contains("scatter: index"),
                       rt::Error);
}

TEST_CASE("a bad index is not lost among many later checks") {
  const GpuTensor x = on_gpu({2});
  rt::gather(x, 0, rt::full<rt::Index, rt::Cuda>({1}, 9));
  const auto none = rt::zeros<rt::Index, rt::Cuda>({0});
  for (int later = 0; later < 5000; ++later) rt::gather(x, 0, none);
  CHECK_THROWS_WITH_AS(rt::cuda::synchronize(), Contains("index 9 of an earlier op"), rt::Error);
}

TEST_CASE("rows that are masked, infinite or NaN give what they give on the CPU") {
  const auto x = rt::tensor<float, rt::Cuda>({3, 2}, {-INFINITY, -INFINITY, 0, -INFINITY, NAN, 1});
  const Floats p = rt::softmax(x).to_vector();
  CHECK(Floats(p.begin(), p.begin() + 4) == Floats{0, 0, 1, 0});
  CHECK(std::isnan(p[5]));
  CHECK(rt::argmax(x, 1).to_vector() == std::vector<rt::Index>{0, 0, 0});
  CHECK(std::isnan(rt::max(x).item()));
  const rt::DetectAnomaly anomalies;
  CHECK_NOTHROW(rt::softmax(x[1]));
  CHECK_THROWS_WITH_AS(rt::softmax(x), Contains("NaN"), rt::Error);
}

TEST_CASE("norms and updates cover tensors of several pieces, and leave an overflow alone") {
  std::vector<rt::Parameter<float, rt::Cuda>> weights;
  rt::ParameterList all;
  for (const rt::Index size : {3, 0, 17'001, 8192}) {
    all.push_back(weights.emplace_back(rt::zeros<float, rt::Cuda>({size})));
    rt::sum(weights.back()).backward();
  }
  const double norm = std::sqrt(3 + 17'001 + 8192);
  CHECK(rt::clip_grad_norm(all, norm / 4) == doctest::Approx(norm));
  rt::optim::SGD(all, {.lr = 1}).step();
  for (const auto& weight : weights) {
    CHECK(op_tests::error(op_tests::values_of(weight), op_tests::Values(weight.numel(), -0.25)) <
          1e-6);
  }
  rt::sum(weights[0] * INFINITY).backward();
  CHECK(std::isinf(rt::clip_grad_norm(all, 1)));
  CHECK(weights[3].grad().to_vector().back() == doctest::Approx(0.25));
}

TEST_CASE("digests tell apart any change, and a swap") {
  const auto digest = [](const Floats& values) {
    const auto x = rt::tensor<float, rt::Cuda>({values.size()}, values);
    return rt::detail::array_type<float, rt::Cuda>.digest(x.data(), values.size() * sizeof(float));
  };
  const Floats values = on_gpu({4503}).to_vector();
  CHECK(digest(values) == digest(values));
  Floats other = values;
  other.back() = -other.back();
  CHECK(digest(other) != digest(values));
  other = values;
  std::swap(other[0], other[700]);
  CHECK(digest(other) != digest(values));
}

TEST_CASE("running out of memory is an error that the program survives") {
  CHECK_THROWS_WITH_AS((rt::zeros<float, rt::Cuda>({rt::Index{1} << 40})),
                       Contains("out of memory"), rt::Error);
  CHECK(rt::sum(rt::ones<float, rt::Cuda>({5})).item() == 5);
}

TEST_CASE("the GPU cannot be changed once it is in use") {
  on_gpu({1});
  CHECK_NOTHROW(rt::cuda::set_device(rt::cuda::current_device()));
  CHECK_THROWS_WITH_AS(rt::cuda::set_device(1), Contains("already works on GPU 0"), rt::Error);
}

TEST_CASE("two threads can use the GPU at once") {
  const auto work = [] {
    GpuTensor x = on_gpu({8, 8});
    for (int round = 0; round < 20; ++round) x = rt::softmax(rt::matmul(x, on_gpu({8, 8}, 1)));
    return x.to_vector();
  };
  const Floats alone = work();
  auto other = std::async(std::launch::async, work);
  CHECK(work() == alone);
  CHECK(other.get() == alone);
}

TEST_CASE("float products are exact to float unless TF32 is allowed") {
  const GpuTensor x = rt::full<float, rt::Cuda>({128, 128}, 1 + 0x1p-15);
  const auto corner = [&] { return rt::matmul(x, rt::ones_like(x))[0][0].item(); };
  CHECK(corner() == 128 + 0x1p-8);
  rt::cuda::set_allow_tf32(true);
  CHECK(corner() == 128);
  rt::cuda::set_allow_tf32(false);
}

TEST_CASE("the short division is exact below 2^31") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20'000; ++trial) {
    const std::uint64_t by = 1 + (random() >> (1 + trial % 31));
    const std::uint64_t n = trial % 3 == 0 ? 0x7FFFFFFF / by * by - trial % 2 : random() >> 1U;
    if (n > 0x7FFFFFFF) continue;
    const auto divisor = rt::detail::gpu::divisor(static_cast<rt::Index>(by));
    const auto sum = static_cast<std::uint32_t>((n * divisor.multiplier >> 32U) + n);
    REQUIRE((sum >> divisor.shift) == n / by);
  }
}

#ifdef RETAPE_EMULATED
TEST_CASE("memory that is cached, or freed in the stream, serves a block of another size") {
  const auto make = [](rt::Index mebibytes) {
    return rt::zeros<float, rt::Cuda>({mebibytes << 18});
  };
  const auto free_bytes = [] {
    std::size_t free = 0;
    std::size_t total = 0;
    REQUIRE(cudaMemGetInfo(&free, &total) == cudaSuccess);
    return free;
  };
  rt::empty_cache<rt::Cuda>();
  rt::cuda::synchronize();
  const std::size_t capacity = emulator::default_capacity - free_bytes() + (std::size_t{16} << 20U);
  emulator::set_capacity(capacity);
  make(12);
  CHECK_NOTHROW(make(10));
  // The cache gives way before it takes the memory that other libraries need.
  make(6);
  rt::cuda::synchronize();
  CHECK(free_bytes() >= capacity / 64);

  emulator::fail_next("cudaMallocAsync", cudaErrorMemoryAllocation);
  CHECK(make(1)[-1].item() == 0);
  CHECK_THROWS_WITH_AS(make(20), Contains("out of memory"), rt::Error);
  emulator::set_capacity(emulator::default_capacity);
}

TEST_CASE("an upload that gets no landing block still arrives") {
  const Floats values(123'457, 3);
  emulator::fail_next("cudaMalloc", cudaErrorMemoryAllocation);
  CHECK((rt::tensor<float, rt::Cuda>({values.size()}, values).to_vector() == values));
  CHECK(emulator::take_failure("cudaMalloc") == 0);
}

TEST_CASE("a 16-bit weight's gradient is summed in fp32, in its bucket, by the product itself") {
  rt::Parameter<rt::bf16, rt::Cuda> weight(rt::ones<rt::bf16, rt::Cuda>({1, 1}));
  rt::dist::DataParallel parallel(rt::dist::local_world(), {weight});
  const auto loss = [&](double x) { return rt::linear(rt::full_like(weight, x), weight); };
  parallel.backward(loss(1));
  weight.zero_grad();

  const void* bucket = rt::detail::state_of(weight).gradient.home().address();
  parallel.accumulate(loss(1024));
  CHECK(emulator::counters().last_matmul.d == bucket);
  CHECK(emulator::counters().last_matmul.beta == 0);
  parallel.backward(loss(1));
  CHECK(emulator::counters().last_matmul.d == bucket);
  CHECK(emulator::counters().last_matmul.beta == 1);
  CHECK(weight.grad().item() == 512.5);
}

TEST_CASE("a failed call of the runtime or of cuBLASLt is thrown") {
  for (const char* call : {"cudaMemcpyAsync", "cudaEventRecord", "cudaMemsetAsync",
                           "cudaLaunchKernelEx", "cublasLtMatmul", "cudaStreamSynchronize"}) {
    CAPTURE(std::string(call));
    emulator::fail_next(call, 1);
    CHECK_THROWS_AS(rt::sum(rt::matmul(on_gpu({2, 2}), rt::zeros<float, rt::Cuda>({2, 2}))).item(),
                    rt::Error);
  }
}
#endif

}  // namespace
}  // namespace cuda_tests
