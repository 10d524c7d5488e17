// The table through which one launch works on many tensors.
#pragma once

#include <span>
#include <vector>

#include "retape/cuda/transfers.hpp"
#include "retape/kernels/table.cuh"

namespace retape::detail::gpu {

/// A kernel's table, with a row for each of some tensors.
template <class Item>
class DeviceTable {
  using Row = kernels::TableRow<Item>;

 public:
  template <class Tensor, class MakeItem>
  DeviceTable(std::span<const Tensor> tensors, const MakeItem& make_item)
      : memory_(std::ssize(tensors)) {
    std::vector<Row> rows;
    for (const Tensor& tensor : tensors) {
      if (tensor.count == 0) continue;
      rows.push_back({pieces_, tensor.count, make_item(tensor)});
      pieces_ += ceil_div(tensor.count, kernels::piece_size);
    }
    size_ = static_cast<int>(rows.size());
    Transfers::upload(rows.data(), memory_.data(), rows.size() * sizeof(Row));
  }

  kernels::Table<Item> table() const { return {memory_.data(), size_}; }
  Geometry geometry() const { return {pieces_, block_size, 1, kernels::row_shared_bytes}; }

 private:
  Scratch<Row> memory_;
  Index pieces_ = 0;
  int size_ = 0;
};

}  // namespace retape::detail::gpu
