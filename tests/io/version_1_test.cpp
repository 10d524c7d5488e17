#include <doctest/doctest.h>

#include <cstddef>
#include <vector>

#include "retape/io/state/saved_state.hpp"
#include "support/run_of_version_1.hpp"

namespace version_1_test {

using namespace retape;

TEST_CASE("a save of format version 1 resumes, and goes on as its run did") {
  manual_seed(99);
  testing::RunOfVersion1 run;
  const io::SavedState saved(RETAPE_FIXTURES "/state_v1");
  saved.restore(run.state());
  CHECK(saved.step() == 5);

  const auto later = saved.notes().at("later").get<std::vector<std::vector<double>>>();
  REQUIRE(later.size() == 6);
  for (const std::vector<double>& expected : later) {
    const std::vector<double> actual = run.step();
    for (std::size_t k = 0; k < expected.size(); ++k) {
      CHECK(actual.at(k) == doctest::Approx(expected[k]).epsilon(1e-5));  // CPUs round differently
    }
  }
}

}  // namespace version_1_test
