#include <doctest/doctest.h>

#include <set>
#include <thread>

#include <retape/mpi.hpp>

#include "dist/pair.hpp"

namespace thread_streams_test {

namespace rt = retape;
using rt::testing::Pair;

TEST_CASE_FIXTURE(Pair, "under a DataParallel, no two threads of any ranks draw alike") {
  rt::manual_seed(42);
  const rt::dist::DataParallel parallel(world, all());
  std::set<double> distinct;
  for (int thread = 0; thread < 3; ++thread) {
    double drawn = 0;
    const auto draw = [&] { drawn = rt::rand<double>({}).item(); };
    thread == 0 ? draw() : std::thread(draw).join();
    for (const double number : rt::dist::all_gather(world, drawn)) distinct.insert(number);
  }
  CHECK(std::ssize(distinct) == 3 * world.size());
}

}  // namespace thread_streams_test
