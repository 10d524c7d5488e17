// Each family of kernels in each precision, against the CPU backend.
#include <doctest/doctest.h>

#include "cuda/check_rows.hpp"
#include "cuda/kernel_table.hpp"
#include "cuda/settings.hpp"
#include "support/long_sums.hpp"
#include "support/op_table_layers.hpp"

namespace cuda_tests {
namespace {

// A functor computes in float whatever the type, so these need only the families with kernels of
// their own; the large rows have expressions too.
TEST_CASE_TEMPLATE("products, norms and attention in 16 bits agree with the CPU", T, rt::bf16,
                   rt::fp16) {
  op_table::Table<T, rt::Cuda> table;
  op_table::add_products(table);
  op_table::add_row_ops(table);
  op_table::add_attention(table);
  check_rows(table.rows, 4);
}

TEST_CASE_TEMPLATE("every kernel agrees with the CPU at sizes that reach all of its paths", T,
                   float, rt::bf16, rt::fp16) {
  check_rows(op_table::large_rows<T, rt::Cuda>(), 4);
  const Deterministic deterministic;
  check_rows(op_table::large_rows<T, rt::Cuda>(), 1);
}

TEST_CASE("long sums stay accurate") {
  const rt::testing::LongSums<rt::Cuda> sums(20'001);
  sums.check_norms();
  sums.check_softmax();
  sums.check_indexing();
  sums.check_reductions();
}

}  // namespace
}  // namespace cuda_tests
