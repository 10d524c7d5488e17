#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <numeric>
#include <vector>

#include <retape/cpu/random_words.hpp>

namespace cpu_tests {
namespace {

using retape::Index;
namespace cpu = retape::detail::cpu;

TEST_CASE("vectors of Philox blocks hold the words of single ones, past 2^32 blocks too") {
  const retape::RandomDraw draw{.key = 0xFFFFFFFE'9ABCDEF1, .call = 0x87654321'FEDCBA98};
  for (const Index first : {Index{0}, Index{3}, Index{1021}, (Index{1} << 34) - 22}) {
    for (const Index count : {Index{1}, Index{62}, cpu::chunk_size}) {
      std::vector<std::uint32_t> expected;
      for (Index word = first; word < first + count; ++word) {
        const auto [a, b, c, d] = retape::detail::philox(draw, word / 4);
        expected.push_back(std::array{a, b, c, d}[word % 4]);
      }
      cpu::RandomWords random;
      const std::uint32_t* words = random.generate(draw, first, count);
      CHECK(std::vector(words, words + count) == expected);
    }
  }
}

TEST_CASE_TEMPLATE("a transpose moves each element, and writes nowhere else", T, float, double) {
  for (const Index rows : {1, 7, 16, 37}) {
    for (const Index columns : {3, 16, 33}) {
      const Index from_row_stride = columns + 2;
      const Index to_row_stride = rows + 1;
      std::vector<T> from(rows * from_row_stride);
      std::iota(from.begin(), from.end(), T{1});
      std::vector<T> expected(columns * to_row_stride);
      std::vector<T> to = expected;
      for (Index i = 0; i < rows * columns; ++i) {
        expected[i % columns * to_row_stride + i / columns] =
            from[i / columns * from_row_stride + i % columns];
      }
      cpu::transpose(from.data(), from_row_stride, rows, columns, to.data(), to_row_stride);
      CHECK(to == expected);
    }
  }
}

TEST_CASE_TEMPLATE("the largest value is found in every lane, beside NaN", T, float, double) {
  for (Index place = 0; place < 32; ++place) {
    std::vector<T> values(32, -3);
    values[place] = -2;
    values[(place + 16) % 32] = std::numeric_limits<T>::quiet_NaN();
    CHECK(cpu::largest_of<T>(values.data(), 32, -5) == -2);
    CHECK(cpu::largest_of<T>(values.data(), 32, -1) == -1);
  }
}

}  // namespace
}  // namespace cpu_tests
