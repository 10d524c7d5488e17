// Sharded training against the same training with nothing sharded.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <retape/dist/process/launcher.hpp>
#include <retape/io/pretrained.hpp>
#include <retape/io/save_history.hpp>
#include <retape/mpi.hpp>

#include "dist/twins.hpp"
#include "support/files.hpp"

namespace sharding_test {
namespace {

namespace rt = retape;
namespace dist = rt::dist;
using namespace rt::testing;
using dist::Shard;
using rt::Index;

/// Its sizes divide by no number of ranks, one layer is tied, and one is never used.
template <class T>
struct Model {
  rt::nn::Linear<T> up{37, 101}, down{101, 37}, tied{37, 101}, last{101, 1}, unused{3, 3};

  Model() { tied.weight.tie(up.weight); }

  void visit(auto& member) {
    member("up", up);
    member("down", down);
    member("tied", tied);
    member("last", last);
    member("unused", unused);
  }
};

template <class T>
struct Run {
  explicit Run(Shard level, const dist::World& ranks = dist::mpi_world()) : world(ranks) {
    optimizer.set_rule(parameters.matching("down.weight"), rt::optim::MuonOptions{});
    shard(level);
  }

  void shard(Shard level) {
    parallel.reset();
    parallel.emplace(world, parameters,
                     dist::DataParallelOptions{.bucket_bytes = 16000, .warn = {}, .shard = level});
  }

  /// The six micro-batches of a step are the same on any number of ranks.
  void compute_gradients(int step) {
    optimizer.zero_grad();
    for (int batch = world.rank(); batch < 6; batch += world.size()) {
      const auto x = shared_randn<T>({2, 37}, 6 * step + batch);
      const auto y = model.last(rt::tanh(model.tied(model.down(rt::tanh(model.up(x))))));
      const auto loss = scaler.scale(rt::mean(rt::square(rt::cast<rt::Wide<T>>(y))));
      if (batch + world.size() < 6) {
        parallel->accumulate(loss);
      } else {
        parallel->backward(loss);
      }
    }
  }

  Run& steps(int first, int end) {
    for (int step = first; step < end; ++step) {
      model.last.weight.requires_grad_(step >= 1);
      compute_gradients(step);
      scaler.unscale_(optimizer);
      rt::clip_grad_norm(parameters, 0.5);
      scaler.step(optimizer);
      scaler.update();
    }
    return *this;
  }

  rt::io::TrainingState state() {
    return {.parameters = parameters,
            .optimizers = {&optimizer},
            .scaler = &scaler,
            .parallel = &*parallel};
  }

  /// The masters, and a state of each rule.
  std::vector<double> numbers() const {
    using Wide = rt::Wide<T>;
    std::vector<double> all;
    const auto append = [&](const rt::Tensor<Wide>& tensor) {
      std::ranges::copy(tensor.to_vector(), std::back_inserter(all));
    };
    for (const rt::AnyParameter& parameter : parameters) {
      append(rt::detail::constant<Wide, rt::Cpu>(rt::detail::state_of(parameter).widened_copy()));
    }
    append(optimizer.template state<Wide>(parameters.matching("up.weight")[0], "exp_avg_sq"));
    append(
        optimizer.template state<Wide>(parameters.matching("down.weight")[0], "momentum_buffer"));
    return all;
  }

  static Model<T> seeded(int seed) {
    rt::manual_seed(seed);
    return {};
  }

  dist::World world;
  Model<T> model = seeded(world.rank());
  rt::ParameterList parameters = rt::nn::parameters(model);
  rt::optim::AdamW optimizer{parameters, {.lr = 0.01, .eps = 1e-3}};
  rt::optim::GradScaler scaler{{.init_scale = 8}};
  std::optional<dist::DataParallel> parallel;
};

void check_close(const std::vector<double>& actual, const std::vector<double>& expected,
                 double tolerance) {
  CHECK(std::ranges::equal(actual, expected,
                           [&](double a, double b) { return std::abs(a - b) <= tolerance; }));
}

struct SharedFolder {
  dist::World world = dist::mpi_world();
  ScratchFolder own;
  std::string folder = dist::all_gather(world, own / "save").front();

  ~SharedFolder() { dist::barrier(world); }  // NOLINT(bugprone-exception-escape)
};

const bool is_alone = rt::detail::announced_ranks() <= 1;

TEST_CASE_TEMPLATE("sharded state changes no bit, and sharded gradients only round otherwise", T,
                   double, rt::bf16, rt::fp16) {
  const std::vector<double> whole = Run<T>(Shard::none).steps(0, 3).numbers();
  CHECK(Run<T>(Shard::optimizer).steps(0, 3).numbers() == whole);
  Run<T> run(Shard::gradients);
  check_close(run.steps(0, 3).numbers(), whole, std::same_as<T, double> ? 1e-12 : 2e-3);
  CHECK_FALSE(run.model.unused.weight.has_grad());
  for (const rt::AnyParameter& parameter : run.parameters)
    check_same_on_all_ranks(run.world, bits(parameter.as<T>()));
}

TEST_CASE("a rank holds its share of the gradients, the masters and the state") {
  const dist::World world = dist::mpi_world();
  dist::barrier(world);  // frees the masters that earlier models have left for other ranks
  const rt::MemoryStats before = rt::memory_stats();
  rt::nn::Linear<rt::bf16> layer(480, 100, false);
  rt::optim::AdamW optimizer(rt::nn::parameters(layer));
  dist::DataParallel parallel(world, optimizer.parameters(), {.shard = Shard::gradients});
  parallel.backward(rt::sum(layer(rt::ones<rt::bf16>({1, 480}))));
  optimizer.step();
  const rt::MemoryStats after = rt::memory_stats();
  const std::size_t share = 4 * 48000 / world.size();
  CHECK(after.parameter_bytes - before.parameter_bytes == 2 * 48000 + share);
  CHECK(after.gradient_bytes - before.gradient_bytes == share);
  CHECK(after.optimizer_bytes - before.optimizer_bytes == 2 * share);
  CHECK(parallel.schedule().steps[parallel.schedule().buckets.at(0).launch].op ==
        (world.size() > 1 ? "reduce_scatter" : "all_reduce"));
}

TEST_CASE_FIXTURE(SharedFolder,
                  "a sharded save resumes exactly, and on any level and number of ranks") {
  const auto check = [&]<class T>(T tolerance) {
    const std::string save = folder + std::to_string(sizeof(T));
    Run<T> run(Shard::gradients);
    rt::io::save_state(save, run.steps(0, 2).state(), 2);
    const std::vector<double> saved = run.numbers();
    const std::vector<double> expected = run.steps(2, 4).numbers();
    for (const Shard level : {Shard::none, Shard::optimizer, Shard::gradients}) {
      for (const dist::World& ranks : {world, dist::local_world()}) {
        Run<T> resumed(level, ranks);
        rt::io::SavedState(save).restore(resumed.state());
        CHECK(resumed.numbers() == saved);
        const bool is_same = level == Shard::gradients && ranks.size() == world.size();
        check_close(resumed.steps(2, 4).numbers(), expected,
                    is_same ? 0 : static_cast<double>(tolerance));
      }
    }
  };
  check(1e-12);
  check(rt::bf16(2e-3F));
}

TEST_CASE("an optimizer goes on under another DataParallel, or under none") {
  const auto numbers = [](Shard first, Shard second) {
    Run<rt::bf16> run(first);
    run.steps(0, 2).shard(second);
    run.steps(2, 3).compute_gradients(3);
    run.parallel.reset();
    run.optimizer.step();
    return run.numbers();
  };
  const std::vector<double> whole = numbers(Shard::none, Shard::none);
  CHECK(numbers(Shard::optimizer, Shard::none) == whole);
  CHECK(numbers(Shard::none, Shard::optimizer) == whole);
  CHECK(numbers(Shard::optimizer, Shard::optimizer) == whole);
  check_close(numbers(Shard::optimizer, Shard::gradients), whole, 2e-3);
}

TEST_CASE("updates by hand, averages and a broadcast keep the precision of sharded masters") {
  const auto numbers = [](Shard level) {
    Run<rt::bf16> run(level);
    Run<rt::bf16> average(Shard::none);
    average.steps(0, 2);
    run.steps(0, 2).model.up.weight.add_(rt::full<float>({}, 1e-4));
    if (run.world.rank() == 0) run.model.last.weight.copy_(rt::full<float>({}, 0.1001));
    run.parallel->broadcast_parameters();
    rt::nn::lerp_(average.model, run.steps(2, 3).model, 0.5);
    return average.numbers();
  };
  CHECK(numbers(Shard::optimizer) == numbers(Shard::none));
}

TEST_CASE_FIXTURE(SharedFolder,
                  "one rank can export the masters, even if the others are done with the model") {
  for (const Shard level : {Shard::none, Shard::optimizer}) {
    Run<rt::bf16> run(level);
    run.steps(0, 2);
    if (world.rank() == 0)
      rt::io::save_pretrained(run.model, folder + rt::detail::shard_name(level));
    if (world.rank() == 0 || level == Shard::none) dist::barrier(world);
  }
  if (world.rank() != 0) dist::barrier(world);
  CHECK(read_file(folder + "optimizer/model.safetensors") ==
        read_file(folder + "none/model.safetensors"));
}

TEST_CASE("an overflow in one rank's range skips the step on all") {
  Run<float> run(Shard::gradients);
  const std::vector<double> before = run.steps(0, 1).numbers();
  run.model.up.bias.register_hook([](const rt::Tensor<float>& gradient) {
    return gradient / rt::cast<float>(rt::arange(101));
  });
  CHECK(run.steps(1, 2).numbers() == before);
  CHECK(run.scaler.get_scale() == 4);
}

TEST_CASE("what sharding cannot do is refused" * doctest::skip(is_alone)) {
  Run<double> run(Shard::gradients);
  const dist::World& world = run.world;
  const auto& weight = run.model.up.weight;

  run.compute_gradients(0);
  CHECK_THROWS_WITH(rt::sum(weight).backward(), doctest::Contains("still has a sharded gradient"));
  run.optimizer.set_lr(0.1 * (1 + world.rank()));
  CHECK_THROWS_WITH(run.optimizer.step(), doctest::Contains("rank 1 has the rate"));

  if (world.rank() == 1) run.optimizer.zero_grad();
  CHECK_THROWS_WITH(world.rank() == 0 ? static_cast<void>(weight.grad()) : dist::barrier(world),
                    doctest::Contains("no longer has its part"));

  run.optimizer.zero_grad();
  run.parallel->accumulate(rt::sum(weight));
  CHECK_THROWS_WITH(weight.grad(), doctest::Contains("wait for the step's backward()"));
  CHECK_THROWS_WITH(weight.set_grad(weight), doctest::Contains("wait for the step's backward()"));
  if (world.rank() == 1) run.parallel->discard_step();
  CHECK_THROWS_WITH(run.parallel->backward(rt::sum(weight)),
                    doctest::Contains("rank 1 is at micro-batch 1"));

  run.optimizer.set_range(run.parameters.matching("up.bias")[0], 0, 16);
  run.compute_gradients(0);
  CHECK_THROWS_WITH(run.optimizer.step(), doctest::Contains("cannot also have set_range"));
}

}  // namespace
}  // namespace sharding_test
