#include <doctest/doctest.h>

#include <string>

#include <retape/cli/flags.hpp>

#include "support/memory_cap.hpp"

namespace sizes_limits_test {

using namespace retape::testing;

/// The number of bytes, or the refusal.
std::string converted(std::string size) {
  const MemoryCap cap(64);
  const std::string refusal = retape::cli::byte_size()(size);
  return refusal.empty() ? size : refusal;
}

TEST_CASE("sizes: fractions round down to whole bytes") {
  CHECK(converted("1") == "1");
  CHECK(converted("1.9") == "1");
  CHECK(converted("1.5 GB") == "1500000000");
  CHECK(converted("0.45MiB") == "471859");
  CHECK(converted("1024TiB") == "1125899906842624");
}

TEST_CASE("sizes: what is below a byte, too large or not a size is refused") {
  for (const char* size : {"", "0", "0.9", "1e-400G", "-1", "-1GiB", "1125899906842625", "1025TiB",
                           "18446744073709551617", "1e308T", "inf", "nan", "GiB", "1GiB1"}) {
    CAPTURE(size);
    CHECK(converted(size).starts_with("must be a size from 1 byte to 1024TiB"));
  }
  CHECK(converted(repeat("9", 1'000'000)).starts_with("must be a size"));
}

}  // namespace sizes_limits_test
