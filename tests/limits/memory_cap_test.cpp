#include "support/memory_cap.hpp"

#include <doctest/doctest.h>

#include <string>

namespace memory_cap_test {

TEST_CASE("the cap on memory holds, and ends with its scope") {
  std::string block;
  const auto allocate = [&] { block.reserve(512U << 20U); };
  CHECK(retape::testing::capped_outcome(allocate) == "out of memory");
  CHECK_NOTHROW(allocate());
}

}  // namespace memory_cap_test
