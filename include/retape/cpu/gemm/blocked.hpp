// Matrix products in blocks that stay in the second-level cache. The order of each sum follows from
// the depth alone, so threads can take over each other's blocks without changing a bit.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

#include "retape/cpu/gemm/arguments.hpp"
#include "retape/cpu/gemm/panel.hpp"
#include "retape/cpu/gemm/tile_product.hpp"
#include "retape/cpu/threads.hpp"

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

/// One slice of a product's depth. A task multiplies a few rows of `a` by a block of columns of
/// `b`, which each thread packs into panels of one strip's width.
class GemmSlice {
 public:
  static constexpr Index max_depth = 384;

  GemmSlice(const GemmArguments<float>& args, bool more_follow)
      : args_(args), more_follow_(more_follow) {
    const Index panels = ceil_div(args.size.columns, panel_width);
    column_blocks_ = ceil_div(panels, std::max<Index>(packed_floats / panel_width / depth_, 1));
    // Threads that share a block each pack it, so a wide product gives them blocks of their own.
    if (args.size.columns > args.size.rows) {
      column_blocks_ = std::min(panels, round_up(column_blocks_, threads_));
    }
    block_width_ = ceil_div(panels, column_blocks_) * panel_width;
    column_blocks_ = ceil_div(args.size.columns, block_width_);
  }

  void run() const {
    const Index work = std::min(block_height, args_.size.rows) * block_width_ * depth_ / 32;
    parallel_for(column_blocks_ * row_blocks_, work, [this](Index task) { multiply(task); });
  }

 private:
  static constexpr Index block_height = tile_row_multiple;
  static constexpr Index panel_width = strip_vectors * vector_size<float>;
  static constexpr Index packed_floats = 6 * panel_width * 256;  // 384 KiB with AVX-512

  struct Buffers {
    Panel<float> a, b, edge;
    std::pair<std::uint64_t, Index> in_b;  ///< a slice's number and a first column
  };

  [[gnu::noinline]] void multiply(Index task) const {
    thread_local Buffers buffers;
    const Index row = task % row_blocks_ * block_height;
    const Index column = task / row_blocks_ * block_width_;
    const Index rows = std::min(block_height, args_.size.rows - row);
    const Index columns = std::min(block_width_, args_.size.columns - column);
    if (buffers.in_b != std::pair{number_, column}) {
      pack_b(args_.b.from(0, column), columns, buffers.b);
      buffers.in_b = {number_, column};
    }

    const GemmOperand<float> a = args_.a.from(row, 0);
    const Index leading_dimension = args_.size.columns;
    TileProduct<float> tile{a.data,  a.leading_dimension, 1,     nullptr, panel_width,
                            nullptr, leading_dimension,   depth_};
    if (a.transposed) {
      tile.a = pack_transposed_a(a, rows, buffers.a);
      tile.a_row_stride = 1;
      tile.a_depth_stride = block_height;
    }
    if (args_.start != args_.out) tile.start_row_stride = 0;

    const Index steps = ceil_div(columns, panel_width) * 2 * std::max<Index>(depth_ - 24, 1);
    Lookahead next_a = ahead_in_a(row, steps);
    Lookahead next_b = ahead_in_b(task % row_blocks_, column, steps);
    for (Index done = 0; done < columns; done += panel_width) {
      tile.b = buffers.b[0] + done * depth_;
      tile.out = args_.out + row * leading_dimension + column + done;
      if (args_.start != nullptr)
        tile.start = args_.start + row * tile.start_row_stride + column + done;
      const Index width = std::min(panel_width, columns - done);
      if (width % vector_size<float> == 0) {
        tile.run(rows, width, next_a, next_b);
      } else {
        run_through(buffers.edge, tile, rows, width, next_a, next_b);
      }
    }
  }

  /// Multiplies through a padded buffer, for a width that is no whole number of vectors.
  static void run_through(Panel<float>& buffer, const TileProduct<float>& tile, Index rows,
                          Index width, Lookahead& next_a, Lookahead& next_b) {
    buffer.resize(rows, width);
    TileProduct<float> padded = tile;
    padded.out = buffer[0];
    padded.out_row_stride = buffer.leading_dimension();
    padded.start = nullptr;
    padded.run(rows, round_up(width, vector_size<float>), next_a, next_b);
    for (Index row = 0; row < rows; ++row) {
      for (Index i = 0; i < width; ++i) {
        const float start = tile.start != nullptr ? tile.start[row * tile.start_row_stride + i] : 0;
        tile.out[row * tile.out_row_stride + i] = buffer[row][i] + start;
      }
    }
  }

  void pack_b(GemmOperand<float> b, Index columns, Panel<float>& buffer) const {
    buffer.resize(1, round_up(columns, panel_width) * depth_);
    const Index whole = columns / panel_width * panel_width;
    float* const last = buffer[0] + whole * depth_;
    if (whole < columns) std::fill_n(last, panel_width * depth_, 0.0F);
    if (b.transposed) {
      for (Index done = 0; done < columns; done += panel_width) {
        transpose(b.from(0, done).data, b.leading_dimension, std::min(panel_width, columns - done),
                  depth_, buffer[0] + done * depth_, panel_width);
      }
      return;
    }
    for (Index step = 0, depth = depth_; step < depth; ++step) {
      const float* from = b.data + step * b.leading_dimension;
      float* to = buffer[0] + step * panel_width;
      for (Index done = 0; done < whole; done += panel_width) {
        copy_fixed<panel_width>(from + done, to + done * depth);
      }
      if (whole < columns) std::copy(from + whole, from + columns, last + step * panel_width);
    }
  }

  /// A transposed `a` is packed, since a column's elements may all fall into one cache set.
  const float* pack_transposed_a(GemmOperand<float> a, Index rows, Panel<float>& buffer) const {
    buffer.resize(1, block_height * depth_);
    float* to = buffer[0];
    for (Index step = 0, depth = depth_; step < depth; ++step, to += block_height) {
      const float* from = a.data + step * a.leading_dimension;
      if (rows == block_height) {
        copy_fixed<block_height>(from, to);
      } else {
        std::copy_n(from, rows, to);
      }
    }
    return buffer[0];
  }

  static Lookahead over(GemmOperand<float> block, Index rows, Index columns, Index steps) {
    if (block.transposed) std::swap(rows, columns);
    return {block.data, block.leading_dimension, 0, rows, columns, steps};
  }

  Lookahead ahead_in_a(Index row, Index steps) const {
    const bool last = row + block_height >= args_.size.rows;
    // Stored rows of a transposed block begin and end within cache lines.
    const Index rows = block_height + (args_.a.transposed ? lanes / 2 : 0);
    return over(args_.a.from(last ? 0 : row + block_height, 0), rows, depth_, steps);
  }

  /// Prefetches a part of the block that this thread is likely to pack next.
  Lookahead ahead_in_b(Index row_block, Index column, Index steps) const {
    GemmOperand<float> block = args_.b.from(0, column);
    if (column_blocks_ > threads_ && column + block_width_ < args_.size.columns) {
      block = block.from(0, block_width_);
    } else if (more_follow_) {
      block = block.from(depth_, 0);
    }
    const Index parts = std::clamp<Index>(row_blocks_ * column_blocks_ / threads_, 1,
                                          std::min<Index>(row_blocks_, 16));
    const Index width = std::min(block_width_, args_.size.columns - column);
    const auto [rows, columns] =
        block.transposed ? std::pair{width, depth_} : std::pair{depth_, width};
    const Index first = row_block % parts * rows / parts;
    return {block.data, block.leading_dimension, first, ceil_div(rows, parts), columns, steps};
  }

  static inline std::atomic<std::uint64_t> slices_{0};

  GemmArguments<float> args_;
  bool more_follow_;
  std::uint64_t number_ = ++slices_;
  Index threads_ = available_threads();
  Index depth_ = args_.size.depth;
  Index row_blocks_ = ceil_div(args_.size.rows, block_height);
  Index column_blocks_;
  Index block_width_;
};

inline void blocked_gemm(const GemmArguments<float>& args) {
  const auto [rows, columns, depth] = args.size;
  const Index step = round_up(ceil_div(depth, ceil_div(depth, GemmSlice::max_depth)), lanes);
  for (Index done = 0; done < depth; done += step) {
    const GemmArguments<float> slice{{rows, columns, std::min(step, depth - done)},
                                     args.a.from(0, done),
                                     args.b.from(done, 0),
                                     args.out,
                                     done == 0 ? args.start : args.out};
    GemmSlice(slice, done + step < depth).run();
  }
}

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
