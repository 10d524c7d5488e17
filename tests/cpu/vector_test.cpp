#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <vector>

#include <retape/cpu/conversion.hpp>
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

TEST_CASE("rows of Philox words are those of their places, at any alignment") {
  const retape::RandomDraw draw{.key = 7, .call = 9};
  for (const Index columns : {Index{1}, Index{14}, Index{64}, cpu::chunk_size}) {
    for (const Index row_stride : {columns, columns + 3, Index{600}}) {
      Index rows = 0;
      const auto check_row = [&](Index row, const std::uint32_t* words) {
        cpu::RandomWords alone;
        CHECK(row == rows++);
        CHECK(std::equal(words, words + columns,
                         alone.generate(draw, 8 + row * row_stride, columns)));
      };
      cpu::RandomWords().for_rows(draw, 8, row_stride, 40, columns, check_row);
      CHECK(rows == 40);
    }
  }
}

TEST_CASE_TEMPLATE("a transpose moves each element, and writes nowhere else", T, float, double) {
  constexpr Index n = cpu::vector_size<T>;
  std::vector<T> from(n * (n + 2));
  std::iota(from.begin(), from.end(), T{1});
  std::vector<T> expected(n * (n + 1));
  std::vector<T> to = expected;
  for (Index i = 0; i < n * n; ++i)
    expected[i % n * (n + 1) + i / n] = from[i / n * (n + 2) + i % n];
  cpu::transpose_square(from.data(), n + 2, to.data(), n + 1);
  CHECK(to == expected);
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

TEST_CASE_TEMPLATE("a vector widens every 16-bit number as a single one does", T, retape::bf16,
                   retape::fp16) {
  constexpr Index n = cpu::vector_size<float>;
  Index wrong = 0;
  for (Index first = 0; first < 65536; first += n) {
    std::array<T, n> narrow;
    for (Index i = 0; i < n; ++i) narrow[i].bits = static_cast<std::uint16_t>(first + i);
    std::array<float, n> wide;
    cpu::store_vector(cpu::load_wide(narrow.data()), wide.data());
    for (Index i = 0; i < n; ++i) {
      const float expected = narrow[i];
      const bool same = std::bit_cast<int>(wide[i]) == std::bit_cast<int>(expected);
      wrong += same || (std::isnan(wide[i]) && std::isnan(expected)) ? 0 : 1;
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("a vector rounds to fp16 as a single number does, at every tie and beside it") {
  constexpr Index n = cpu::vector_size<float>;
  Index wrong = 0;
  for (std::uint32_t tie = 0; tie < 0x7F800000U; tie += 0x1000U) {
    std::array<float, n> wide;
    for (Index i = 0; i < n; ++i) {
      const std::uint32_t bits = tie + std::array{0U, 1U, 0xFFFU, 0x80000000U}[i % 4];
      wide[i] = std::bit_cast<float>(bits);
    }
    std::array<retape::fp16, n> narrow;
    cpu::store_rounded(cpu::load_vector(wide.data()), narrow.data());
    for (Index i = 0; i < n; ++i) wrong += narrow[i].bits == retape::fp16(wide[i]).bits ? 0 : 1;
  }
  CHECK(wrong == 0);
}

}  // namespace
}  // namespace cpu_tests
