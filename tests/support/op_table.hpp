// The op table: a row for every op and view. tests/ops runs each row through finite differences,
// checkpointing, strided layouts and every precision, and compares it with PyTorch if
// tests/fixtures/make_ops.py has a line of the same name. A new op needs a row in one family.
#pragma once

#include <vector>

#include "support/op_table_elementwise.hpp"
#include "support/op_table_images.hpp"
#include "support/op_table_layers.hpp"
#include "support/op_table_movement.hpp"
#include "support/op_table_reductions.hpp"

namespace op_table {

template <class T, class D = rt::Cpu>
std::vector<Row<T, D>> all_rows() {
  Table<T, D> table;
  add_elementwise(table);
  add_movement(table);
  add_reductions(table);
  add_layers(table);
  add_images(table);
  return table.rows;
}

}  // namespace op_table
