// Blocks are 24 rows by 384 of depth, and panels up to 64 columns. With small integers, every
// order of summation is exact.
#include <doctest/doctest.h>

#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include <retape/cpu/gemm/blocked.hpp>
#include <retape/cpu/products.hpp>

#include "support/threads.hpp"

namespace cpu_tests {
namespace {

using retape::Index;
using retape::testing::ScopedThreads;
namespace cpu = retape::detail::cpu;

enum class Start : std::uint8_t { zeros, bias, out };

/// What lies between its rows is NaN, and nothing lies beyond the last.
struct Matrix {
  Matrix(Index rows, Index columns, bool is_transposed, Index gap, std::mt19937& random)
      : transposed(is_transposed), leading_dimension((transposed ? rows : columns) + gap) {
    values.assign((transposed ? columns : rows) * leading_dimension - gap,
                  std::numeric_limits<float>::quiet_NaN());
    for (Index i = 0; i < rows * columns; ++i) {
      values[place(i / columns, i % columns)] = static_cast<float>(random() % 9) - 4;
    }
  }

  Index place(Index row, Index column) const {
    return transposed ? column * leading_dimension + row : row * leading_dimension + column;
  }
  cpu::GemmOperand<float> operand() const { return {values.data(), leading_dimension, transposed}; }

  retape::detail::Strided<const float> strided(Index rows, Index columns) const {
    return {values.data(), {{rows, columns}, {place(1, 0), place(0, 1)}}};
  }

  bool transposed;
  Index leading_dimension;
  std::vector<float> values;
};

void check_product(cpu::GemmSize size, unsigned variant, std::mt19937& random) {
  INFO(size.rows, " x ", size.columns, " x ", size.depth, ", variant ", variant);
  const Index gap = variant / 12 % 2 == 0 ? 0 : 3;
  const Matrix a(size.rows, size.depth, variant % 2 != 0, gap, random);
  const Matrix b(size.depth, size.columns, variant / 2 % 2 != 0, gap, random);
  const auto start = static_cast<Start>(variant / 4 % 3);
  const std::vector<float> bias = Matrix(1, size.columns, false, 0, random).values;
  const std::vector<float> before = Matrix(size.rows, size.columns, false, 0, random).values;

  std::vector<float> expected = before;
  for (Index i = 0; i < std::ssize(expected); ++i) {
    const Index column = i % size.columns;
    if (start != Start::out) expected[i] = start == Start::bias ? bias[column] : 0;
    const float* left = &a.values[a.place(i / size.columns, 0)];
    const float* right = &b.values[b.place(0, column)];
    const Index left_step = a.place(0, 1);
    const Index right_step = b.place(1, 0);
    float sum = 0;
    for (Index k = 0; k < size.depth; ++k) sum += left[k * left_step] * right[k * right_step];
    expected[i] += sum;
  }

  const float* given_bias = start == Start::bias ? bias.data() : nullptr;
  std::vector<float> out = before;
  cpu::blocked_gemm(
      {size, a.operand(), b.operand(), out.data(), start == Start::out ? out.data() : given_bias});
  CHECK(out == expected);

  out = before;
  cpu::Products::matmul(a.strided(size.rows, size.depth), b.strided(size.depth, size.columns),
                        given_bias, start == Start::out, out.data());
  CHECK(out == expected);
}

TEST_CASE("a product is exact at every size around a block, however it is stored and started") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  for (const cpu::GemmSize size : std::vector<cpu::GemmSize>{{49, 129, 385},
                                                             {25, 530, 370},
                                                             {24, 64, 384},
                                                             {7, 112, 1025},
                                                             {3, 5, 5000},
                                                             {23, 47, 25},
                                                             {1, 1, 1}}) {
    for (unsigned variant = 0; variant < 12; ++variant) {
      check_product(size, variant + 12 * (random() % 2), random);
    }
  }
}

TEST_CASE("products of random sizes are exact on any number of threads") {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): repeatable
  const auto up_to = [&](unsigned most) { return static_cast<Index>(1 + random() % most); };
  for (int trial = 0; trial < 100; ++trial) {
    const ScopedThreads threads(static_cast<int>(up_to(5)));
    check_product({up_to(80), up_to(150), up_to(trial % 4 == 0 ? 900 : 40)}, random() % 24, random);
  }
}

TEST_CASE("a product's rounding does not depend on which thread takes a block") {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): repeatable
  const cpu::GemmSize size{75, 200, 500};
  Matrix a(size.rows, size.depth, true, 0, random);
  const Matrix b(size.depth, size.columns, false, 0, random);
  for (float& value : a.values) value /= 7;
  const auto product = [&](int count) {
    const ScopedThreads threads(count);
    std::vector<float> out(size.rows * size.columns);
    cpu::blocked_gemm({size, a.operand(), b.operand(), out.data()});
    return out;
  };
  const std::vector<float> alone = product(1);
  for (const int count : {2, 2, 3, 7}) CHECK(product(count) == alone);
}

TEST_CASE("a product sees new values at the address that the last one packed") {
  std::vector<float> a{1, 2};
  std::vector<float> b{3, 4};
  float out = 0;
  const cpu::GemmArguments<float> args{{1, 1, 2}, {a.data(), 2, false}, {b.data(), 1, false}, &out};
  cpu::blocked_gemm(args);
  CHECK(out == 11);
  b[1] = 5;
  cpu::blocked_gemm(args);
  CHECK(out == 13);
}

}  // namespace
}  // namespace cpu_tests
