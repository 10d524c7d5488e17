#include <doctest/doctest.h>

#include <string>
#include <vector>

#include <retape/data/brace_pattern.hpp>

#include "support/memory_cap.hpp"

namespace braces_limits_test {

using namespace retape::testing;
using retape::data::expand_braces;

void check_pattern(const std::string& pattern, const std::string& cause) {
  check_capped_refusal([&] { expand_braces(pattern); }, cause);
}

TEST_CASE("braces: too many names are refused before any is made") {
  const std::string cause = "more than 1048576 names";
  check_pattern(repeat("a", 100) + repeat("{a,b}", 21), cause);
  check_pattern(repeat("a", 100) + "{1..1048576}::b", cause);
  check_pattern('{' + repeat(",", 10'000'000) + '}', cause);
  check_pattern(repeat("::", 10'000'000), cause);
}

TEST_CASE("braces: too many bytes are refused, wherever they stand") {
  const std::string cause = "exceed the limit of 268435456 bytes";
  const std::string long_text = repeat("0", 10'000);
  check_pattern(long_text + "{1..1000000}", cause);
  check_pattern("{1..1000000}" + long_text, cause);
  check_pattern('{' + long_text + "..1000000}", cause);
  check_pattern("{1..500000}{a," + long_text + '}', cause);
  check_pattern("{1..1000000}" + repeat("{}", 10'000), cause);
  check_pattern(repeat(long_text + "{1..1000}::", 100), cause);
}

TEST_CASE("braces: they do not nest") { check_pattern(repeat("{", 1'000'000), "the brace in"); }

TEST_CASE("braces: patterns within the limits take time in line with their names") {
  CHECK(expand_braces(repeat("{7..7}", 500'000)) == std::vector{repeat("7", 500'000)});
  const std::vector<std::string> names = expand_braces("shards/{0..1023}/{0000..1023}.tar");
  REQUIRE(names.size() == 1U << 20U);
  CHECK(names[1025] == "shards/1/0001.tar");
  CHECK(names.back() == "shards/1023/1023.tar");
}

}  // namespace braces_limits_test
