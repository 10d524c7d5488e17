// Replicas that part, whatever the cause. One rank has nothing to part from, and trains on.
#include <doctest/doctest.h>

#include <filesystem>

#include <retape/io/pretrained.hpp>
#include <retape/io/state/save_state.hpp>
#include <retape/mpi.hpp>

#include "dist/pair.hpp"
#include "support/files.hpp"

namespace drift_test {

namespace rt = retape;
namespace dist = rt::dist;
using doctest::Contains;
using rt::testing::Pair;

constexpr int never = 0;

/// The first of `steps` steps, counted from 1, that finds the replicas apart.
int refused_step(int steps, const auto& train) {
  for (int step = 1; step <= steps; ++step) {
    try {
      train(step);
    } catch (const dist::GroupError& error) {
      CHECK(error.what() == Contains("differs from rank 0's"));
      return step;
    }
  }
  return never;
}

int with_several_ranks(int step) { return dist::mpi_world().size() > 1 ? step : never; }

TEST_CASE_FIXTURE(Pair, "replicas that part are named, and broadcast_parameters joins them") {
  dist::DataParallel parallel(world, all());
  if (last) b.copy_(rt::full<double>({1}, 5));  // an update that changes nothing
  check_next_step_is_right(parallel);
  if (world.size() == 1) return;

  if (last) rt::optim::SGD({b}, {.lr = 1}).step();
  rt::nn::zero_grad(all());
  CHECK_THROWS_WITH(parallel.backward(both()), Contains("parameter 'b' on rank"));
  parallel.broadcast_parameters();
  check_next_step_is_right(parallel);
}

TEST_CASE_FIXTURE(Pair, "ranks that update different parameters are refused in the next step") {
  dist::DataParallel parallel(world, all());
  const int refused = refused_step(8, [&](int step) {
    rt::nn::zero_grad(all());
    parallel.backward(both());
    if (step == 4) rt::optim::SGD(all().matching(last ? "a" : "b"), {.lr = 0.1}).step();
  });
  CHECK(refused == with_several_ranks(5));
}

TEST_CASE_FIXTURE(Pair, "a master that one rank rounds away is refused in the next step") {
  rt::Parameter<rt::bf16> weight(rt::ones<rt::bf16>({1}));
  rt::nn::init::constant_(weight, 1 + 0x1p-12);
  dist::DataParallel parallel(world, {weight});
  const int refused = refused_step(8, [&](int step) {
    parallel.backward(weight * 1);
    weight.zero_grad();
    if (step != 4 || !last) return;
    weight.requires_grad_(false);
    weight.requires_grad_(true);
  });
  CHECK(refused == with_several_ranks(5));
}

TEST_CASE_FIXTURE(Pair, "a rate that one rank lowers at step 300 is refused in the next step") {
  dist::DataParallel parallel(world, all());
  rt::optim::AdamW optimizer(all());
  const int refused = refused_step(500, [&](int step) {
    optimizer.zero_grad();
    parallel.backward(both());
    if (step == 300 && world.rank() == 0) optimizer.set_lr(1e-4);
    optimizer.step();
  });
  CHECK(refused == with_several_ranks(301));
}

TEST_CASE_FIXTURE(Pair, "one bit of any weight is noticed, trained or frozen") {
  constexpr rt::Index count = 40'001;  // several pieces, and a tail that is no whole word
  const auto initial = rt::ones<float>({count});
  rt::Parameter<float> table(initial);
  SUBCASE("trained") {}
  SUBCASE("frozen") { table.requires_grad_(false); }
  dist::DataParallel parallel(world, all() + rt::ParameterList{table}, {.warn = nullptr});
  for (const rt::Index place : {rt::Index{0}, rt::Index{16'385}, count - 1}) {
    const auto changed = rt::where(rt::arange(count) == place, 1 + 0x1p-23, initial).eval();
    const int refused = refused_step(4, [&](int step) {
      rt::nn::zero_grad(all());
      parallel.backward(both());
      table.copy_(step == 2 && last ? changed : initial);
    });
    CHECK(refused == with_several_ranks(3));
    parallel.broadcast_parameters();
  }
}

TEST_CASE_FIXTURE(Pair, "replicas that differ are neither saved nor exported") {
  if (world.size() == 1) return;
  const rt::testing::ScratchFolder folder;
  dist::DataParallel parallel(world, all());
  rt::optim::SGD optimizer(all(), {.lr = last ? 0.1 : 0.2});
  parallel.backward(both());
  optimizer.step();

  Pair& model = *this;
  const rt::io::TrainingState state{.parameters = all(), .parallel = &parallel};
  CHECK_THROWS_WITH_AS(rt::io::save_state(folder / "state", state, 1),
                       Contains("differs from rank 0's"), dist::GroupError);
  CHECK_THROWS_WITH(rt::io::save_pretrained(model, folder / "model"),
                    Contains("'a' differs between ranks"));
  CHECK_THROWS_WITH(rt::io::save_pretrained(b, folder / "model"),
                    Contains("differs between ranks"));
  CHECK(!std::filesystem::exists(folder / "state"));
  CHECK(!std::filesystem::exists(folder / "model"));

  parallel.broadcast_parameters();
  rt::io::save_state(folder / "state", state, 1);
  rt::io::save_pretrained(model, folder / "model");
  CHECK(std::filesystem::exists(folder / "model/model.safetensors"));
}

TEST_CASE_FIXTURE(Pair, "a broadcast does not hide optimizers whose moments differ") {
  dist::DataParallel parallel(world, all());
  rt::optim::AdamW optimizer(all(), {.lr = 0.1});
  const auto train = [&](int step) {
    optimizer.zero_grad();
    parallel.backward(both());
    if (step != 20 || !last) optimizer.step();
  };
  CHECK(refused_step(21, train) == with_several_ranks(21));
  parallel.broadcast_parameters();
  CHECK(refused_step(2, train) == with_several_ranks(2));
}

}  // namespace drift_test
