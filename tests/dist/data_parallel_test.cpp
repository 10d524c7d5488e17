// The start of a DataParallel, and all that it refuses instead of training wrong.
#include <doctest/doctest.h>

#include <cmath>
#include <set>
#include <string>
#include <vector>

#include <retape/mpi.hpp>

#include "dist/pair.hpp"
#include "dist/spy.hpp"

namespace data_parallel_test {

namespace rt = retape;
namespace dist = rt::dist;
using doctest::Contains;
using rt::testing::Pair;
using Doubles = std::vector<double>;

TEST_CASE_FIXTURE(Pair, "all ranks start from the parameters and buffers of rank 0") {
  b.requires_grad_(false);
  const dist::DataParallel parallel(world, all());
  CHECK(a.item() == 1);
  CHECK(b.item() == 5);
  CHECK(count.item() == 9);

  count.copy_(rt::full<double>({1}, 20 + world.rank()));
  parallel.broadcast_buffers();
  CHECK(count.item() == 20);
}

TEST_CASE_FIXTURE(Pair, "each rank has its own random stream, also after manual_seed") {
  const auto distinct_draws = [&] {
    rt::manual_seed(3);
    const Doubles draws = dist::all_gather(world, rt::rand<double>({}).item());
    return std::ssize(std::set(draws.begin(), draws.end()));
  };
  {
    const dist::DataParallel parallel(world, all());
    CHECK(distinct_draws() == world.size());
  }
  CHECK(distinct_draws() == 1);
}

TEST_CASE_FIXTURE(Pair, "a total weight of 0 gives no gradient") {
  dist::DataParallel parallel(world, all());
  parallel.accumulate(both() * NAN, 0);
  CHECK(parallel.backward(rt::Tensor<double>(), 0) == 0);
  CHECK_FALSE(a.has_grad());
  check_next_step_is_right(parallel);
}

TEST_CASE_FIXTURE(Pair, "an optimizer refuses gradients that were not reduced") {
  dist::DataParallel parallel(world, all());
  rt::optim::SGD optimizer(all(), {.lr = 1});
  SUBCASE("from a plain backward") { both().backward(); }
  SUBCASE("from accumulate alone") { parallel.accumulate(both()); }
  SUBCASE("with a plain backward on top") {
    parallel.backward(both());
    only_a().backward();
  }
  CHECK_THROWS_WITH(optimizer.step(), Contains("parameter 'a'"));
  CHECK(a.item() == 1);
  parallel.discard_step();
  check_next_step_is_right(parallel);
}

TEST_CASE_FIXTURE(Pair, "an optimizer refuses a parameter that DataParallel was not given") {
  dist::DataParallel parallel(world, all().matching("a"));
  rt::optim::SGD optimizer(all(), {.lr = 1});
  parallel.backward(both());
  CHECK_THROWS_WITH(optimizer.step(), Contains("parameter 'b'"));
}

TEST_CASE_FIXTURE(Pair, "a mistake on one rank throws on all, and the next step is right") {
  dist::DataParallel parallel(world, all());
  rt::Tensor<double> loss = both();
  double weight = 1;
  std::string cause;
  SUBCASE("no zero_grad") {
    parallel.backward(both());
    if (!last) rt::nn::zero_grad(all());
    cause = "call zero_grad() between steps";
  }
  SUBCASE("a plain backward in the step") {
    parallel.accumulate(both());
    if (last) only_a().backward();
    cause = "not this DataParallel's";
  }
  SUBCASE("a negative weight") {
    if (last) weight = -1;
    cause = "must be finite and not negative";
  }
  SUBCASE("a loss of several elements") {
    if (last) loss = loss.expand({2});
    cause = "must be a single element";
  }
  SUBCASE("a stale parameter") {
    if (last) b.copy_(rt::full<double>({1}, 5));
    cause = "'b'";
  }
  CHECK_THROWS_WITH(parallel.backward(loss, weight), Contains(cause.c_str()));
  check_next_step_is_right(parallel);
}

TEST_CASE_FIXTURE(Pair, "a step in which no rank's loss is on the tape is an error") {
  dist::DataParallel parallel(world, all());
  CHECK_THROWS_WITH(parallel.backward(both().detach()), Contains("no rank's loss is on the tape"));
}

TEST_CASE_FIXTURE(Pair, "static_graph names what changed") {
  dist::DataParallel parallel(world, all(), {.static_graph = true});
  check_next_step_is_right(parallel);
  rt::nn::zero_grad(all());
  SUBCASE("a missing parameter") {
    CHECK_THROWS_WITH(parallel.backward(last ? only_a() : both()),
                      Contains("static_graph: parameter 'b' is missing from this backward pass"));
  }
  SUBCASE("in a micro-batch") {
    parallel.accumulate(last ? only_a() : both());
    CHECK_THROWS_WITH(parallel.backward(both()), Contains("parameter 'b' is missing"));
  }
  SUBCASE("another order") {
    CHECK_THROWS_WITH(parallel.backward(last ? (b * a).eval() : both()),
                      Contains("completes before"));
  }
  check_next_step_is_right(parallel);
}

TEST_CASE_FIXTURE(Pair, "ranks must agree on their parameters and settings") {
  CHECK_THROWS_WITH(dist::DataParallel(world, all(), {.bucket_bytes = last ? 0U : 1U}),
                    Contains("bucket_bytes must be positive"));
  if (world.size() > 1) {
    CHECK_THROWS_WITH(dist::DataParallel(world, all(), {.static_graph = last}),
                      Contains("has static_graph on where rank 0 has static_graph off"));
    CHECK_THROWS_WITH(dist::DataParallel(world, last ? all().matching("a") : all()),
                      Contains("where rank 0 has parameter 'b'"));
  }
  dist::DataParallel parallel(world, all(), {.static_graph = true, .warn = {}});
  CHECK_THROWS_WITH(dist::DataParallel(world, all()), Contains("belongs to another DataParallel"));
  if (world.size() > 1) {
    CHECK_THROWS_WITH(parallel.backward(last ? only_a() : both()),
                      Contains("is missing from this backward pass, but is in the pass of rank 0"));
    rt::nn::zero_grad(all());
    b.requires_grad_(!last);
    CHECK_THROWS_WITH(parallel.backward(both()), Contains("parameter 'b' is frozen on rank"));
  }
}

TEST_CASE("the reducer never touches a device's memory from the host") {
  using rt::testing::Remote;
  const rt::testing::SpiedWorld spied;
  const dist::World& world = spied.world;
  rt::Parameter<double, Remote> remote(rt::full<double>({2}, 3 + world.rank()).to<Remote>());
  rt::Parameter<double> host(rt::full<double>({}, 2));
  dist::DataParallel parallel(world, {remote, host});

  for (int step = 0; step < 2; ++step) {
    // In the second step, only rank 0 uses the device's parameter.
    const bool uses = step == 0 || world.rank() == 0;
    const auto loss = [&] {
      return uses ? rt::sum(remote.to<rt::Cpu>() * host) : (host * 6).eval();
    };
    parallel.accumulate(loss());
    parallel.backward(loss());
    CHECK(host.grad().item() == doctest::Approx(6).epsilon(1e-12));
    CHECK(remote.grad().to_vector()[1] ==
          doctest::Approx(step == 0 ? 2 : 2.0 / world.size()).epsilon(1e-12));
    rt::nn::zero_grad(rt::ParameterList{remote, host});
  }
  CHECK(spied.spy.sums.size() == 4);

  const rt::Tensor<double, Remote> gathered = dist::all_gather(world, remote);
  parallel.backward(rt::sum(gathered.to<rt::Cpu>()));
  CHECK(remote.grad().to_vector()[0] == doctest::Approx(world.size()).epsilon(1e-12));

  CHECK_THROWS_WITH(dist::mpi_world().communicator().broadcast({.device = Remote::name}, 0),
                    Contains("MPI moves only host memory"));
}

}  // namespace data_parallel_test
