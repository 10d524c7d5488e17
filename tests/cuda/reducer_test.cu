// NCCL, on any number of ranks. nccl_faults.sh runs the last case with faults.
#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <memory>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include <retape/cuda.hpp>
#include <retape/dist/group/packet.hpp>
#include <retape/nccl.hpp>

#include "cuda/ranks.hpp"

#ifdef RETAPE_EMULATED
#include <emulator.hpp>

// OpenMPI leaks, from plug-ins that it has unloaded by then.
extern "C" int __lsan_is_turned_off() { return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr; }
#endif

namespace nccl_tests {

using Region = dist::Communicator::Region;
using Type = dist::Communicator::Type;
using Counts = std::vector<std::size_t>;
using Floats = std::vector<float>;

struct Collectives : Ranks {
  /// What a collective makes of `values`, in the memory of the named device.
  template <class T>
  std::vector<T> after(std::vector<T> values, Type type, std::string_view device,
                       const std::function<dist::Communicator::Ticket(const Region&)>& start) {
    if (device == rt::Cpu::name) {
      communicator.wait(start({values.data(), values.size(), type, device}), "a test");
      return values;
    }
    const gpu::Scratch<T> copy(std::ssize(values));
    const std::size_t bytes = values.size() * sizeof(T);
    gpu::copy_async(copy.data(), values.data(), bytes, cudaMemcpyHostToDevice, compute);
    communicator.wait(start({copy.data(), values.size(), type, device}), "a test");
    gpu::copy_async(values.data(), copy.data(), bytes, cudaMemcpyDeviceToHost, compute);
    synchronize(compute);
    return values;
  }

  template <class T>
  void check_all_reduce(Type type, std::string_view device) {
    const auto reduced = [&](dist::ReduceOp op) {
      return after<T>({T(rank + 1), T(-rank)}, type, device,
                      [&](const Region& region) { return communicator.all_reduce(region, op); });
    };
    const T triangle = T(size) * T(size + 1) / 2;
    CHECK(reduced(dist::ReduceOp::sum) == std::vector<T>{triangle, T(size) - triangle});
    CHECK(reduced(dist::ReduceOp::min) == std::vector<T>{1, T(1 - size)});
    CHECK(reduced(dist::ReduceOp::max) == std::vector<T>{T(size), 0});
  }

  void check_parts(const Counts& counts, std::string_view device) {
    const std::size_t first = std::reduce(counts.begin(), counts.begin() + rank);
    const auto own_part = [&](const Floats& all) {
      return Floats(all.begin() + first, all.begin() + first + counts[rank]);
    };
    const auto ramp = [&](int slope) {
      Floats values(std::reduce(counts.begin(), counts.end()));
      for (std::size_t k = 0; k < values.size(); ++k) values[k] = float((k + 1) * slope);
      return values;
    };

    Floats own = ramp(0);
    std::ranges::copy(own_part(ramp(1)), own.begin() + first);
    CHECK(after(own, Type::float32, device, [&](const Region& region) {
            return communicator.all_gather(region, counts);
          }) == ramp(1));
    CHECK(own_part(after(ramp(rank + 1), Type::float32, device, [&](const Region& region) {
            return communicator.reduce_scatter(region, counts);
          })) == own_part(ramp(size * (size + 1) / 2)));
  }
};

TEST_CASE_FIXTURE(Collectives, "every collective, on the device and on the host") {
  for (const std::string_view device : {rt::Cuda::name, rt::Cpu::name}) {
    CAPTURE(std::string(device));
    check_all_reduce<float>(Type::float32, device);
    check_all_reduce<double>(Type::float64, device);
    check_all_reduce<std::int64_t>(Type::int64, device);

    Counts counts(size, 0);
    check_parts(counts, device);
    check_parts(Counts(size, 3), device);
    for (const std::size_t least : {0, 1}) {
      std::iota(counts.begin(), counts.end(), least);
      check_parts(counts, device);
    }

    using Bytes = std::vector<char>;
    CHECK(after(Bytes(5, char(rank)), Type::byte, device, [&](const Region& region) {
            return communicator.broadcast(region, size - 1);
          }) == Bytes(5, char(size - 1)));
  }
  CHECK_THROWS_AS(communicator.all_gather({nullptr, 1}, Counts(size, 2)), rt::Error);
  CHECK_THROWS_AS(communicator.broadcast({}, size), rt::Error);
  CHECK_THROWS_AS(communicator.broadcast({.device = "tape"}, 0), rt::Error);
  CHECK(dist::all_gather(world, std::string(2000, char('a' + rank))).back().back() ==
        'a' + size - 1);
}

using Tensor = rt::Tensor<float, rt::Cuda>;

struct Model {
  rt::nn::Linear<float, rt::Cuda> first{4, 8};
  rt::nn::Linear<rt::bf16, rt::Cuda> second{8, 8};
  rt::nn::Linear<float, rt::Cuda> extra{8, 2};

  void visit(auto& member) {
    member("first", first);
    member("second", second);
    member("extra", extra);
  }

  Tensor operator()(const Tensor& x) const {
    return rt::checkpoint(
        [&] { return Tensor(rt::cast<float>(second(rt::cast<rt::bf16>(first(x))))); });
  }

  static Tensor penalty(const Tensor& y) { return rt::mean(Tensor(rt::square(y))); }

  /// Scores a rank's rows against those of all ranks. Only rank 0 uses `extra`.
  Tensor loss(const Tensor& own, const Tensor& all, int rank) const {
    const Tensor scores = penalty(rt::linear(own, all));
    return rank == 0 ? Tensor(scores + penalty(extra(own))) : scores;
  }
};

Model seeded_model(int seed) {
  rt::manual_seed(seed);
  return {};
}

Tensor samples(int first, int count) {
  Floats values(4 * count);
  for (int k = 0; k < 4 * count; ++k) values[k] = std::sin(float(4 * first + k));
  return rt::tensor<float, rt::Cuda>({count, 4}, values);
}

struct Trainer : Ranks {
  Model plain = seeded_model(0);  ///< before `parallel` gives each rank its own random stream
  Model model = seeded_model(rank);
  rt::ParameterList parameters = rt::nn::parameters(model);
  rt::optim::SGD optimizer{parameters, {.lr = 0.1}};
  dist::DataParallel parallel{world, parameters, {.bucket_bytes = 512, .warn = nullptr}};
  Tensor batch = samples(rank, 2);

  void step() {
    parallel.backward(Model::penalty(model(batch)));
    optimizer.step();
    optimizer.zero_grad();
  }
};

/// Of two micro-batches, the first has unequal shares. Rank r's rows begin where r - 1's end.
int first_row(int micro_batch, int rank) {
  return micro_batch == 0 ? rank * (rank + 3) / 2 : 100 + 3 * rank;
}

int rows_of(int micro_batch, int rank, int ranks = 1) {
  return first_row(micro_batch, rank + ranks) - first_row(micro_batch, rank);
}

void plain_backward(const Model& model, int ranks) {
  const int total = rows_of(0, 0, ranks) + rows_of(1, 0, ranks);
  for (const int k : {0, 1}) {
    for (int rank = 0; rank < ranks; ++rank) {
      const Tensor loss = model.loss(model(samples(first_row(k, rank), rows_of(k, rank))),
                                     model(samples(first_row(k, 0), rows_of(k, 0, ranks))), rank);
      Tensor(loss * (double(rows_of(k, rank)) / total)).backward();
    }
  }
}

void check_close(const dist::World& world, const Floats& actual, const Floats& expected) {
  REQUIRE(actual.size() == expected.size());
  float largest = 0;
  for (const float value : expected) largest = std::max(largest, std::abs(value));
  for (std::size_t k = 0; k < actual.size(); ++k) {
    CHECK(std::abs(actual[k] - expected[k]) < 0.02 * largest);  // bf16 rounds each rank's terms
  }
  const std::string bits = rt::detail::pack(actual);
  CHECK(std::ranges::count(dist::all_gather(world, bits), bits) == world.size());
}

TEST_CASE_FIXTURE(Trainer, "DataParallel gives the gradients of one process") {
  rt::optim::SGD plain_optimizer(rt::nn::parameters(plain), {.lr = 0.1});
  for (int step = 0; step < 3; ++step) {
    CAPTURE(step);
#ifdef RETAPE_EMULATED  // neither stream runs ahead, then each in turn
    emulator::set_eager(side, step == 1);
    emulator::set_eager(compute, step == 2);
#endif
    const auto loss = [&](int k) {
      const Tensor own = model(samples(first_row(k, rank), rows_of(k, rank)));
      return model.loss(own, dist::all_gather(world, own), rank);
    };
    parallel.accumulate(loss(0), rows_of(0, rank));
    parallel.backward(loss(1), rows_of(1, rank));
    plain_backward(plain, size);

    check_close(world, model.first.weight.grad().to_vector(),
                plain.first.weight.grad().to_vector());
    check_close(world, model.second.bias.grad().to_vector(), plain.second.bias.grad().to_vector());
    check_close(world, model.extra.weight.grad().to_vector(),
                plain.extra.weight.grad().to_vector());
    for (rt::optim::SGD* each : {&optimizer, &plain_optimizer}) {
      each->step();
      each->zero_grad();
    }
  }
  CHECK(rt::detail::join(parallel.schedule()).find("bucket 2") != std::string::npos);
#ifdef RETAPE_EMULATED
  emulator::set_all_eager(false);
#endif
}

TEST_CASE_FIXTURE(Ranks, "sharding trains as without, whichever stream runs ahead") {
  const auto trained = [&](dist::Shard level) {
    Model model = seeded_model(rank);
    const rt::ParameterList parameters = rt::nn::parameters(model);
    rt::optim::AdamW optimizer(parameters, {.lr = 0.01, .eps = 1e-2});
    dist::DataParallel parallel(world, parameters,
                                {.bucket_bytes = 512, .warn = nullptr, .shard = level});
    for (int step = 0; step < 3; ++step) {
#ifdef RETAPE_EMULATED
      emulator::set_eager(side, step == 1);
      emulator::set_eager(compute, step == 2);
#endif
      if (rank == 0) parallel.accumulate(Model::penalty(model.extra(model(samples(step, 2)))));
      parallel.backward(Model::penalty(model(samples(step + rank, 3))));
      rt::clip_grad_norm(parameters, 0.1);
      optimizer.step();
      optimizer.zero_grad();
    }
#ifdef RETAPE_EMULATED
    emulator::set_all_eager(false);
#endif
    return std::vector<Floats>{
        model.first.weight.to_vector(), model.extra.bias.to_vector(),
        optimizer.state<float, rt::Cuda>(parameters.matching("second.weight")[0], "exp_avg")
            .to_vector()};
  };
  const std::vector<Floats> whole = trained(dist::Shard::none);
  for (const dist::Shard level : {dist::Shard::optimizer, dist::Shard::gradients}) {
    const std::vector<Floats> sharded = trained(level);
    for (std::size_t k = 0; k < whole.size(); ++k) check_close(world, sharded[k], whole[k]);
  }
}

TEST_CASE_FIXTURE(Ranks, "a bad index on one rank holds back every update, and then fails all") {
  rt::Parameter<float, rt::Cuda> table(rt::ones<float, rt::Cuda>({3, 4}));
  rt::optim::SGD optimizer({table}, {.lr = 1});
  dist::DataParallel parallel(world, {table});
  const auto step = [&](rt::Index id) {
    optimizer.zero_grad();
    parallel.backward(rt::sum(rt::embedding(rt::full<rt::Index, rt::Cuda>({1}, id), table)));
    optimizer.step();
  };
  step(rank == size - 1 ? 3 : 0);
  const auto next = [&] { size > 1 ? step(0) : rt::cuda::synchronize(); };
  CHECK_THROWS_WITH_AS(next(), doctest::Contains("embedding: index 3 is out of range"), rt::Error);
  CHECK(table.to_vector() == Floats(12, 1));
  step(2);
  step(2);
  CHECK(table[2].to_vector() == Floats(4, -1));

  // A rank that waits for its GPU learns of it then.
  step(rank == size - 1 ? 7 : 0);
  CHECK_THROWS_WITH_AS(rt::cuda::synchronize(), doctest::Contains("index 7"), rt::Error);
}

TEST_CASE_FIXTURE(Trainer, "replicas that differ are found a step later, unless they were mended" *
                               doctest::skip(!dist::launched())) {
  const auto spoil = [&] {
    if (rank == 1) model.first.bias.copy_(model.first.bias.detach() + 1);
  };
  step();
  spoil();
  step();
  parallel.broadcast_parameters();
  CHECK_NOTHROW(step());
  CHECK_NOTHROW(step());
  spoil();
  step();
  CHECK_THROWS_WITH_AS(step(), doctest::Contains("'first.bias' on rank 1 differs"), rt::Error);
}

#ifdef RETAPE_EMULATED
TEST_CASE_FIXTURE(Trainer, "a steady step never waits for a whole stream") {
  step();
  step();
  emulator::reset_counters();
  step();
  CHECK(emulator::counters().drains == 0);
  // It waits for the header, and on several ranks for the last step's verdict and digests.
  CHECK(emulator::counters().host_synchronisations == (size > 1 ? 3 : 1));
}

TEST_CASE_FIXTURE(Ranks, "a header does not wait for the compute stream") {
  const auto open = std::make_shared<std::atomic<bool>>(false);
  REQUIRE(emulator::enqueue(compute, [open] { return open->load(); }) == cudaSuccess);
  dist::barrier(world);
  *open = true;
}
#endif

/// Before the second step.
void strike(std::string_view fault, const Trainer& trainer) {
  const bool last = trainer.rank == trainer.size - 1;
  if (fault == "stall" && last) std::this_thread::sleep_for(3s);
  if (fault == "slow-compute") delay(trainer.compute, 2s);
#ifdef RETAPE_EMULATED
  if (fault == "network-error") {
    synchronize(trainer.side);
    emulator::fail_next("NCCL transfer", ncclRemoteError);
  }
  if (fault == "refused-call") emulator::fail_next("ncclAllReduce", ncclSystemError);
#endif
}

TEST_CASE("a whole job, with the fault that RETAPE_FAULT names") {
  const std::string_view fault = rt::detail::environment("RETAPE_FAULT");
  if (fault == "describe")
    std::cout << rt::cuda::device_name() << ", GPUs: " << rt::cuda::device_count() << ".\n";
  if (fault == "early-tensor") samples(0, 1);
  if (fault == "missing-rank") dist::nccl_world({.timeout = 1s});

  Trainer trainer;
  trainer.step();
  synchronize(trainer.compute);
  if (fault == "stall" || fault == "stuck-transfer" || fault.starts_with("slow-")) {
    dist::barrier(trainer.world);
    dist::nccl_world({.timeout = 1s});
  }
  if (fault == "return" && trainer.rank == 1) return;
  strike(fault, trainer);
  const Tensor loss = Model::penalty(trainer.model(trainer.batch));
  trainer.parallel.backward(loss);
  if (fault == "stuck-transfer") {
    const gpu::Scratch<float> number(1);
    delay(trainer.side, 1min);
    const Region region{number.data(), 1, Type::float32, rt::Cuda::name};
    trainer.communicator.wait(trainer.communicator.all_reduce(region, dist::ReduceOp::sum),
                              "the last all-reduce");
  }
  CHECK(std::isfinite(loss.item()));
  if (fault == "slow-exit" && trainer.rank == 0) std::this_thread::sleep_for(2s);
  if (!fault.empty()) std::cout << rt::detail::join("rank ", trainer.rank, " trained\n");
}

}  // namespace nccl_tests
