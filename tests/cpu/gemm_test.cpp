// Blocks are 24 or 32 rows by up to 1,024 of depth, and panels up to 64 columns. With small
// integers, every order of summation is exact, and a 16-bit result is rounded only once.
#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <random>
#include <vector>

#include <retape/cpu/gemm/gemm.hpp>
#include <retape/cpu/products.hpp>

#include "support/bf16_units.hpp"
#include "support/threads.hpp"

namespace cpu_tests {
namespace {

using retape::bf16;
using retape::fp16;
using retape::Index;
using retape::testing::for_each_kernel;
using retape::testing::ScopedThreads;
namespace cpu = retape::detail::cpu;

enum class Start : std::uint8_t { zeros, bias, out };

struct Size {
  Index rows;
  Index columns;
  Index depth;
};

template <class To, class From>
std::vector<To> converted(const std::vector<From>& values) {
  std::vector<To> result;
  result.reserve(values.size());
  for (const From value : values) result.push_back(retape::detail::convert<To>(value));
  return result;
}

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
  retape::detail::Layout layout(Index rows, Index columns) const {
    return {{rows, columns}, {place(1, 0), place(0, 1)}};
  }

  bool transposed;
  Index leading_dimension;
  std::vector<float> values;
};

class Product {
 public:
  Product(Size size, unsigned variant, std::mt19937& random)
      : size_(size),
        variant_(variant),
        start_(static_cast<Start>(variant / 4 % 3)),
        a_(size.rows, size.depth, variant % 2 != 0, variant / 12 % 2 == 0 ? 0 : 3, random),
        b_(size.depth, size.columns, variant / 2 % 2 != 0, variant / 12 % 2 == 0 ? 0 : 3, random),
        bias_(Matrix(1, size.columns, false, 0, random).values),
        before_(Matrix(size.rows, size.columns, false, 0, random).values),
        expected_(before_) {
    for (Index i = 0; i < std::ssize(expected_); ++i) {
      const Index column = i % size.columns;
      if (start_ != Start::out) expected_[i] = start_ == Start::bias ? bias_[column] : 0;
      const float* left = &a_.values[a_.place(i / size.columns, 0)];
      const float* right = &b_.values[b_.place(0, column)];
      const Index left_step = a_.place(0, 1);
      const Index right_step = b_.place(1, 0);
      float sum = 0;
      for (Index k = 0; k < size.depth; ++k) sum += left[k * left_step] * right[k * right_step];
      expected_[i] += sum;
    }
  }

  template <class T, class Out>
  void check() const {
    INFO(size_.rows, " x ", size_.columns, " x ", size_.depth, ", variant ", variant_, ", ",
         retape::detail::element_name<T>(), " to ", retape::detail::element_name<Out>());
    const std::vector<T> a = converted<T>(a_.values);
    const std::vector<T> b = converted<T>(b_.values);
    const std::vector<Out> bias = converted<Out>(bias_);
    for_each_kernel<T>([&] {
      std::vector<Out> out = converted<Out>(before_);
      cpu::Products::matmul<T, Out>({a.data(), a_.layout(size_.rows, size_.depth)},
                                    {b.data(), b_.layout(size_.depth, size_.columns)},
                                    start_ == Start::bias ? bias.data() : nullptr,
                                    start_ == Start::out, out.data());
      CHECK(converted<float>(out) == converted<float>(converted<Out>(expected_)));
    });
  }

  void check_all_types() const {
    check<float, float>();
    check<double, double>();
    check<bf16, bf16>();
    check<bf16, float>();
    check<fp16, fp16>();
  }

 private:
  Size size_;
  unsigned variant_;
  Start start_;
  Matrix a_;
  Matrix b_;
  std::vector<float> bias_;
  std::vector<float> before_;
  std::vector<float> expected_;
};

TEST_CASE("a product is exact at every size around a block, however it is stored and started") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  for (const Size size : std::vector<Size>{{49, 129, 385},
                                           {25, 530, 370},
                                           {24, 64, 384},
                                           {7, 112, 1025},
                                           {3, 5, 5000},
                                           {5, 9, 33},
                                           {8, 67, 130},
                                           {9, 33, 47},
                                           {2, 70, 4100},
                                           {4, 1030, 19},
                                           {23, 47, 25},
                                           {1, 1, 1}}) {
    for (unsigned variant = 0; variant < 12; ++variant) {
      const Product product(size, variant + 12 * (random() % 2), random);
      product.check<float, float>();
      if (size.rows < 24 || variant % 5 == 0) product.check_all_types();
    }
  }
}

TEST_CASE("products of random sizes are exact on any number of threads") {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): repeatable
  const auto up_to = [&](unsigned most) { return static_cast<Index>(1 + random() % most); };
  for (int trial = 0; trial < 100; ++trial) {
    const ScopedThreads threads(static_cast<int>(up_to(5)));
    Product({up_to(80), up_to(150), up_to(trial % 4 == 0 ? 900 : 40)}, random() % 24, random)
        .check_all_types();
  }
}

/// Multiplies by a row-major `b`, which may be stored in bf16.
template <class Stored>
std::vector<float> float_product(Size size, const std::vector<float>& a,
                                 const std::vector<Stored>& b) {
  using retape::detail::Narrow;
  std::vector<float> out(size.rows * size.columns);
  const cpu::GemmPart<float, float> part{
      cpu::GemmOperand<float>::of(
          {b.data(), std::same_as<Stored, bf16> ? Narrow::bf16 : Narrow::no}, size.columns, false),
      size.columns, out.data()};
  cpu::gemm<float, float>({size.rows, size.depth, {a.data(), size.depth, false}, {&part, 1}});
  return out;
}

TEST_CASE("floats times bf16 numbers keep a float's precision, however those are stored") {
  constexpr Size size{37, 70, 1100};
  std::mt19937 random(5);  // NOLINT(bugprone-random-generator-seed): repeatable
  std::normal_distribution<float> normal;
  std::vector<float> a(size.rows * size.depth);
  std::vector<bf16> b(size.depth * size.columns);
  for (float& x : a) x = normal(random) * std::exp(normal(random));
  for (bf16& x : b) x = bf16(normal(random));
  std::vector<float> inexact = converted<float>(b);
  inexact.back() = 100.2F;  // bf16 would make it 100

  const auto worst_error = [&](const std::vector<float>& right) {
    const std::vector<float> out = float_product(size, a, right);
    double worst = 0;
    for (Index i = 0; i < std::ssize(out); ++i) {
      double sum = 0;
      double squares = 0;
      for (Index k = 0; k < size.depth; ++k) {
        const double term = static_cast<double>(a[i / size.columns * size.depth + k]) *
                            right[k * size.columns + i % size.columns];
        sum += term;
        squares += term * term;
      }
      worst = std::max(worst, std::abs(out[i] - sum) / std::sqrt(squares));
    }
    return worst;
  };
  for_each_kernel<float>([&] {
    CHECK(worst_error(converted<float>(b)) < 2e-6);  // two bf16 for each float would give 3e-5
    CHECK(worst_error(inexact) < 2e-6);
    CHECK(float_product(size, a, b) == float_product(size, a, converted<float>(b)));
  });
}

TEST_CASE("a float times 1 is itself, up to the largest, and infinities and NaN stay") {
  constexpr Size size{16, 32, 32};
  using Limits = std::numeric_limits<float>;
  const std::vector<bf16> ones(size.depth * size.columns, bf16(1));
  for (const float x : {1.2345678F, -3.3333333e-20F, Limits::max(), -Limits::infinity(),
                        std::bit_cast<float>(0x7F800001U)}) {
    std::vector<float> a(size.rows * size.depth);
    a[3] = x;
    for_each_kernel<float>([&] {
      const float result = float_product(size, a, ones)[0];
      CHECK((std::isnan(x) ? std::isnan(result) : result == x));
    });
  }
}

TEST_CASE("a 16-bit result keeps wide sums between the slices of its depth") {
  std::mt19937 random(4);  // NOLINT(bugprone-random-generator-seed): repeatable
  for (const unsigned variant : {6, 9}) {
    Product({33, 500, 1030}, variant, random).check<bf16, bf16>();
  }
}

#ifdef __OPTIMIZE__
constexpr bool unoptimised = false;
#else
constexpr bool unoptimised = true;  // a billion multiplications would take minutes
#endif

TEST_CASE("a 16-bit result that is too large for the kept sums is computed in bands" *
          doctest::skip(unoptimised)) {
  // Row i of `a` has a 1 in each half of the depth, so the result has a closed form.
  constexpr Size size{520, 2100, 1040};
  constexpr Index half = size.depth / 2;
  const auto b_at = [](Index step, Index column) {
    return static_cast<float>((step + 3 * column) % 61);
  };
  std::vector<bf16> a(size.rows * size.depth, bf16(0));
  std::vector<bf16> b(size.depth * size.columns);
  for (Index i = 0; i < size.rows; ++i)
    a[i * size.depth + i] = a[i * size.depth + half + i] = bf16(1);
  for (Index i = 0; i < std::ssize(b); ++i) b[i] = bf16(b_at(i / size.columns, i % size.columns));
  std::vector<bf16> out(size.rows * size.columns);
  using retape::detail::Layout;
  cpu::Products::matmul<bf16, bf16>({a.data(), Layout::contiguous({size.rows, size.depth})},
                                    {b.data(), Layout::contiguous({size.depth, size.columns})},
                                    nullptr, false, out.data());
  Index wrong = 0;
  for (Index i = 0; i < std::ssize(out); ++i) {
    const Index row = i / size.columns;
    const Index column = i % size.columns;
    wrong += out[i] == b_at(row, column) + b_at(half + row, column) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a weight's gradient brings the bias's with it") {
  std::mt19937 random(5);  // NOLINT(bugprone-random-generator-seed): repeatable
  const auto check = [&]<class T>(Index rows, Index in, Index out) {
    INFO(rows, " rows, from ", in, " to ", out);
    const std::vector<T> x = converted<T>(Matrix(rows, in, false, 0, random).values);
    const std::vector<T> dy = converted<T>(Matrix(rows, out, false, 0, random).values);
    std::vector<float> expected(out);
    for (Index i = 0; i < rows * out; ++i) expected[i % out] += dy[i];
    for_each_kernel<T>([&] {
      std::vector<float> dw(in * out);
      std::vector<float> db(out, std::nanf(""));
      cpu::Products::linear_weight_grad<T, float>({rows, in}, x.data(), out, dy.data(), false,
                                                  dw.data(), db.data());
      CHECK(db == expected);
    });
  };
  for (const Size size :
       std::vector<Size>{{1, 3, 2}, {37, 5, 1024}, {1100, 9, 41}, {1030, 260, 65}}) {
    check.operator()<float>(size.rows, size.columns, size.depth);
    check.operator()<bf16>(size.rows, size.columns, size.depth);
  }
}

void multiply_in_blocks(Size size, cpu::GemmOperand<float> a, cpu::GemmOperand<float> b,
                        float* out) {
  const cpu::GemmPart<float, float> part{b, size.columns, out};
  cpu::blocked_gemm<cpu::VectorKernel<float>, float, float>({size.rows, size.depth, a, {&part, 1}});
}

TEST_CASE("a product's rounding does not depend on which thread takes a block") {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): repeatable
  const Size size{75, 200, 500};
  Matrix a(size.rows, size.depth, true, 0, random);
  const Matrix b(size.depth, size.columns, false, 0, random);
  for (float& value : a.values) value /= 7;
  const auto product = [&](int count) {
    const ScopedThreads threads(count);
    std::vector<float> out(size.rows * size.columns);
    multiply_in_blocks(size, a.operand(), b.operand(), out.data());
    return out;
  };
  const std::vector<float> alone = product(1);
  for (const int count : {2, 2, 3, 7}) CHECK(product(count) == alone);
}

TEST_CASE("a product still works after its thread's buffers have been freed") {
  struct Late {
    float* out;
    ~Late() { multiply(); }
    void multiply() const {
      const std::vector<float> ones(64UL * 64, 1);
      std::vector<float> product(ones.size());
      multiply_in_blocks({64, 64, 64}, {ones.data(), 64, false}, {ones.data(), 64, false},
                         product.data());
      *out += product.back();
    }
  };
  // At a process's exit, the main thread's own objects are destroyed before the static ones.
  const pid_t child = fork();
  if (child == 0) {
    static float sum = 0;
    std::atexit([] { _exit(sum == 128 ? 0 : 1); });
    static const Late late{&sum};
    late.multiply();
    std::exit(1);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
}

TEST_CASE("a product sees new values at the address that the last one packed") {
  std::vector<float> a{1, 2};
  std::vector<float> b{3, 4};
  float out = 0;
  multiply_in_blocks({1, 1, 2}, {a.data(), 2, false}, {b.data(), 1, false}, &out);
  CHECK(out == 11);
  b[1] = 5;
  multiply_in_blocks({1, 1, 2}, {a.data(), 2, false}, {b.data(), 1, false}, &out);
  CHECK(out == 13);
}

}  // namespace
}  // namespace cpu_tests
