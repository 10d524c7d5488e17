// The op table in float and in 16 bits.
#include <doctest/doctest.h>

#include <algorithm>
#include <vector>

#include <retape/retape.hpp>

#include "ops/outcome.hpp"
#include "ops/pytorch.hpp"
#include "support/op_table.hpp"

namespace op_tests {
namespace {

TEST_CASE("ops in float give PyTorch's values and gradients") {
  check_against_pytorch(op_table::all_rows<float>(), 2e-6);
}

/// Both sides get the same rounded inputs. `spacing` is that of T's numbers just above 1.
template <class T>
void check_against_float(const std::vector<op_table::Row<T>>& rows, double spacing) {
  const auto wide_rows = op_table::all_rows<float>();
  for (const op_table::Row<T>& row : rows) {
    const auto& wide = *std::ranges::find(wide_rows, row.name, &op_table::Row<float>::name);
    for (const op_table::Shapes& shapes : row.cases) {
      INFO(row.name, " on", describe(shapes));
      const Tensors<T> inputs = row.inputs(shapes);
      check_close(run(row.function, inputs), run(wide.function, cast_all<float>(inputs)),
                  2 * spacing);
      check_forecast(row.function, tracked(inputs));
    }
  }
}

TEST_CASE("ops in bf16 agree with float within rounding") {
  check_against_float(op_table::all_rows<rt::bf16>(), 0x1p-7);
}

// fp16 differs from bf16 only in its conversions, so one family is worth the compile time.
TEST_CASE("layers and losses in fp16 agree with float within rounding") {
  op_table::Table<rt::fp16> table;
  op_table::add_layers(table);
  check_against_float(table.rows, 0x1p-10);
}

TEST_CASE("a 16-bit gradient's bits do not depend on which other operands need one") {
  const auto gradient = [](bool both) {
    const auto x = op_table::numbers<rt::bf16>({16, 16}, 0).requires_grad_();
    const auto b = op_table::numbers<rt::bf16>({16}, 1).requires_grad_(both);
    const rt::Tensor<rt::bf16> a = -x;
    const rt::Tensor<rt::bf16> y = a * b;
    (y + a).backward(op_table::numbers<rt::bf16>({16, 16}, 2));
    return values_of(x.grad());
  };
  CHECK(gradient(true) == gradient(false));
}

TEST_CASE_TEMPLATE("16-bit sums and their gradients accumulate in float", T, rt::bf16, rt::fp16) {
  constexpr rt::Index count = 8192;  // adding ones stalls at 256 in bf16, and at 2048 in fp16
  const auto ones = rt::ones<T>({count, 1});
  CHECK(values_of(rt::sum(ones)) == Values{count});
  CHECK(values_of(rt::mean(ones * 16)) == Values{16});
  CHECK(values_of(rt::cumsum(ones, 0)).back() == count);
  CHECK(values_of(rt::matmul(ones.transpose(0, 1), ones)) == Values{count});

  const auto gradient = [&](auto function) {
    const auto x = rt::ones<T>({1, 1}).requires_grad_();
    function(x).backward(ones);
    return values_of(x.grad());
  };
  using X = const rt::Tensor<T>&;
  const auto ids = rt::zeros<rt::Index>({count, 1});
  CHECK(gradient([&](X x) { return x * ones; }) == Values{count});
  CHECK(gradient([&](X x) { return rt::linear(ones, x, x[0]); }) == Values{2 * count});
  CHECK(gradient([&](X x) { return rt::embedding(ids.flatten(), x); }) == Values{count});
  CHECK(gradient([&](X x) { return rt::gather(-(-x), 0, ids); }) == Values{count});
}

}  // namespace
}  // namespace op_tests
