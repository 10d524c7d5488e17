// Steps that are interrupted, interleaved or uneven: each must be right, or throw on all ranks.
#include <doctest/doctest.h>

#include <optional>
#include <stdexcept>
#include <string_view>

#include <retape/mpi.hpp>

#include "dist/pair.hpp"

namespace recovery_test {

namespace rt = retape;
namespace dist = rt::dist;
using doctest::Contains;
using rt::testing::Pair;
using Value = rt::Tensor<double>;

TEST_CASE_FIXTURE(Pair, "micro-batches are dropped only by discard_step") {
  dist::DataParallel parallel(world, all());
  parallel.accumulate(both() * 100);
  SUBCASE("not by freezing for a while") {
    a.requires_grad_(!last);
    a.requires_grad_(true);
  }
  SUBCASE("not by freezing for a micro-batch") {
    b.requires_grad_(false);
    parallel.accumulate(both());
    b.requires_grad_(true);
  }
  SUBCASE("not by zero_grad") { rt::nn::zero_grad(all()); }
  CHECK_THROWS_WITH_AS(parallel.backward(both()), Contains("in the middle of a step"),
                       dist::GroupError);
  check_next_step_is_right(parallel);

  rt::nn::zero_grad(all());
  parallel.accumulate(both() * 100, 7);
  parallel.discard_step();
  CHECK(parallel.backward(both(), {}) == world.size());
  CHECK(a.grad().item() == doctest::Approx(5).epsilon(1e-12));
}

TEST_CASE_FIXTURE(Pair, "a failed step leaves no weight behind, even on a rank with no gradient") {
  dist::DataParallel parallel(world, all());
  const auto step = [&] {
    parallel.accumulate(last ? rt::ones<double>({1}) : both(), 8);
    if (last) throw std::runtime_error("a bad sample");
    parallel.backward(both(), 8);
  };
  CHECK_THROWS_WITH_AS(dist::fail_together(world, step), Contains("a bad sample"),
                       dist::GroupError);
  check_next_step_is_right(parallel);
}

TEST_CASE_FIXTURE(Pair, "a parameter that is frozen in the middle of a step has no gradient") {
  dist::DataParallel parallel(world, all());
  parallel.accumulate(both());
  b.requires_grad_(false);
  parallel.backward(both());
  CHECK(a.grad().item() == doctest::Approx(5).epsilon(1e-12));
  CHECK_FALSE(b.has_grad());
}

TEST_CASE_FIXTURE(Pair, "a pass through a gather is discarded on all ranks or on none") {
  dist::DataParallel parallel(world, all());
  const auto accumulate_gathered = [&] {
    parallel.accumulate(rt::mean(dist::all_gather(world, both())) * (last ? 1000 : 1));
  };
  if (world.size() > 1) {
    accumulate_gathered();
    if (last) parallel.discard_step();
    CHECK_THROWS_WITH_AS(parallel.backward(both()), Contains("discard_step() on every rank"),
                         dist::GroupError);
    rt::nn::zero_grad(all());
  }
  accumulate_gathered();
  parallel.discard_step();
  check_next_step_is_right(parallel);
}

TEST_CASE_FIXTURE(Pair, "static_graph stays in step when only some ranks see a freeze") {
  dist::DataParallel parallel(world, all(), {.static_graph = true});
  check_next_step_is_right(parallel);
  rt::nn::zero_grad(all());
  b.requires_grad_(false);
  parallel.accumulate(both(), last ? 0 : 1);
  b.requires_grad_(true);
  CHECK(parallel.backward(both()) == 2 * world.size() - 1);
  CHECK(b.grad().item() == doctest::Approx(world.size() / (2.0 * world.size() - 1)).epsilon(1e-12));
  check_next_step_is_right(parallel);
}

TEST_CASE_FIXTURE(Pair, "a gather is retained on all ranks if any rank retains it") {
  dist::DataParallel parallel(world, all());
  const Value gathered = dist::all_gather(world, both());
  if (world.rank() == 0) parallel.accumulate(rt::mean(gathered) * 3, {.retain_graph = true});
  parallel.backward(rt::mean(gathered));
  CHECK(a.grad().item() ==
        doctest::Approx(5 * (world.size() + 3.0) / (world.size() + 1)).epsilon(1e-12));
  check_next_step_is_right(parallel);
}

TEST_CASE_FIXTURE(Pair, "after a failure, no rank goes through an earlier gather") {
  if (world.size() == 1) return;
  dist::DataParallel parallel(world, all());
  const Value loss = rt::sum(dist::all_gather(world, both()));
  loss.backward({.retain_graph = last});
  rt::nn::zero_grad(all());
  CHECK_THROWS_AS(parallel.backward(both()), dist::GroupError);
  CHECK_THROWS_WITH(parallel.backward(last ? loss : both()), Contains("op 'all_gather'"));
  check_next_step_is_right(parallel);
}

struct MeanOverRanks {
  static constexpr std::string_view name = "mean_over_ranks";
  const dist::World* world;

  rt::Output<double> shape(rt::InputShapes in) const { return {in[0]}; }
  void forward(const rt::Forward<double>& pass) const { pass.set_output(0, pass.input(0)); }
  void backward(const rt::Backward<double>& pass) const {
    pass.add_input_grad(0, dist::all_reduce(*world, pass.output_grad(0)));
  }
};

// With more ranks it aborts the job, as any exception does while buckets are in flight.
TEST_CASE_FIXTURE(Pair, "a collective inside an op's backward is refused") {
  const dist::World alone = dist::local_world();
  dist::DataParallel parallel(alone, all());
  CHECK_THROWS_WITH(parallel.backward(rt::apply_op(MeanOverRanks{&alone}, both())),
                    Contains("cannot run inside an op's backward"));
}

TEST_CASE_FIXTURE(Pair, "two DataParallels train side by side, and share the rank's stream") {
  std::optional<dist::DataParallel> first(std::in_place, world, rt::ParameterList{a});
  dist::DataParallel second(world, {b});
  first->accumulate(a * b.detach());
  second.backward(a.detach() * b * (world.rank() + 1));
  first->backward(a * b.detach() * 3);
  CHECK(a.grad().item() == doctest::Approx(10).epsilon(1e-12));
  CHECK(b.grad().item() == doctest::Approx((world.size() + 1) / 2.0).epsilon(1e-12));
  first.reset();
  CHECK(rt::default_generator().stream() == world.rank());
}

TEST_CASE_FIXTURE(Pair, "a DataParallel in a local world does not hold the rank's stream back") {
  const dist::DataParallel alone(dist::local_world(), {a});
  const dist::DataParallel together(world, {b});
  CHECK(rt::default_generator().stream() == world.rank());
}

TEST_CASE("a rank with an empty batch leaves BatchNorm's statistics alone") {
  const dist::World world = dist::mpi_world();
  rt::nn::BatchNorm<double> norm(2);
  dist::DataParallel parallel(world, rt::nn::parameters(norm));
  const rt::Index rows = world.rank() == 1 ? 0 : 4;
  parallel.backward(rt::mean(norm(rt::randn<double>({rows, 2}))), rows);
  CHECK(norm.bias.grad().to_vector()[0] == doctest::Approx(0.5).epsilon(1e-12));
  CHECK(norm.num_batches_tracked.item() == rows / 4);
}

}  // namespace recovery_test
