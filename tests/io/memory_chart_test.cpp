#include <doctest/doctest.h>

#include <string>

#include <retape/io/memory_chart.hpp>

#include "support/files.hpp"

namespace memory_chart_test {

namespace rt = retape;
using doctest::Contains;
using Pass = rt::MemoryReport::Pass;

std::string chart_of(const rt::MemoryReport& report) {
  const rt::testing::ScratchFolder folder;
  rt::io::write_memory_chart(folder / "chart.svg", report);
  return rt::testing::read_file(folder / "chart.svg");
}

TEST_CASE("a chart's bars are as wide as their cost and as high as their bytes") {
  const std::string svg = chart_of(
      {.budget_bytes = 400,
       .peak_bytes = 400,
       .ops = {{Pass::forward, "linear", "head", 400, 1}, {Pass::recompute, "gelu", "", 100, 3}}});
  CHECK(svg.c_str() ==
        Contains(R"(x="90.00" y="56.00" width="197.50" height="284.00" fill="#4477aa")"));
  CHECK(svg.c_str() ==
        Contains(R"(x="287.50" y="269.00" width="592.50" height="71.00" fill="#ee7733")"));
  CHECK(svg.c_str() == Contains("<title>forward linear (head): 400 B</title>"));
  CHECK(svg.c_str() == Contains("budget 400 B"));
  CHECK_THROWS_WITH_AS(chart_of({}), Contains("no backward pass has run"), rt::Error);
}

TEST_CASE("names stay text in a chart") {
  const std::string svg = chart_of(
      {.peak_bytes = 1, .ops = {{Pass::backward, "<script>&\x01", "é\xFF\xEF\xBF\xBF", 1, 1}}});
  CHECK(svg.c_str() == Contains("backward &#60;script&#62;&#38;  (é\uFFFD\uFFFD)"));
}

TEST_CASE("a long tape makes a small chart") {
  rt::MemoryReport report{.peak_bytes = 1};
  report.ops.resize(100'000, {Pass::forward, "add", "", 1, 1});
  CHECK(chart_of(report).size() < 300'000);
}

}  // namespace memory_chart_test
