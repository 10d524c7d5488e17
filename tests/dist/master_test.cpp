// Masters that only some ranks have.
#include <doctest/doctest.h>

#include <retape/mpi.hpp>

namespace dist_master_test {

using namespace retape;

struct Average {
  Parameter<bf16> weight = ones<bf16>({1});
  Buffer<bf16> mean = ones<bf16>({1});

  void visit(auto& member) {
    member("weight", weight);
    member("mean", mean);
  }

  void add(double step) {
    weight.add_(ones<float>({}), step);
    mean.add_(ones<float>({}), step);
  }
};

TEST_CASE("a broadcast gives every rank the masters of rank 0, or its lack of them") {
  const dist::World world = dist::mpi_world();
  for (const bool on_first : {true, false}) {
    Average average;
    nn::freeze(average);
    // One such step rounds to 1 in bf16, and two round to the next number.
    if ((world.rank() == 0) == on_first) average.add(0x3p-10);
    const dist::DataParallel parallel(world, nn::parameters(average));
    average.add(0x3p-10);
    CHECK(average.weight.item() == (on_first ? 1 + 0x1p-7 : 1));
    CHECK(average.mean.item() == average.weight.item());
  }
}

}  // namespace dist_master_test
