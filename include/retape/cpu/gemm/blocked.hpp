// Matrix products in blocks that stay in the second-level cache. The order of each sum follows from
// the depth alone, so threads can take over each other's blocks without changing a bit.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

#include "retape/cpu/gemm/finish.hpp"
#include "retape/cpu/gemm/packing.hpp"
#include "retape/cpu/kept_buffer.hpp"
#include "retape/cpu/threads.hpp"

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

/// What a thread keeps between products, whatever their types. Its size is bounded by the kernels.
struct GemmBuffers {
  KeptBuffer a, b, activated, tile, partial;
  std::pair<std::uint64_t, Index> in_b;  ///< a slice's number and a first panel

  static inline std::atomic<std::uint64_t> slices{0};

  [[gnu::noinline]] static GemmBuffers& of_this_thread() {
    thread_local GemmBuffers buffers;
    return buffers;
  }
};

/// The depth of each slice but the last.
template <class Kernel>
Index slice_depth(Index depth) {
  constexpr Index most = Kernel::max_words * word_depth<typename Kernel::Word>;
  return round_up(ceil_div(depth, ceil_div(depth, most)),
                  lanes * word_depth<typename Kernel::Word>);
}

/// The most columns of `b` that a thread packs at once.
template <class Kernel>
Index block_columns(Index depth) {
  const Index words = round_up(packed_words<Kernel>(depth), lanes);
  return std::max<Index>(Kernel::block_words / Kernel::panel_width / words, 1) *
         Kernel::panel_width;
}

/// Some of a product's rows and panels, and one slice of its depth. A task multiplies a few rows of
/// `a` by a block of columns of `b`, which each thread packs into panels.
template <class Kernel, class T, class Out>
class GemmSlice {
  using C = Wide<T>;
  using Word = typename Kernel::Word;

 public:
  /// `partial` holds a 16-bit result's sums between slices, for these rows and whole panels.
  GemmSlice(const GemmArguments<T, Out>& args, GemmRange rows, GemmRange panels, GemmRange depth,
            C* partial)
      : args_(args), rows_(rows), panels_(panels), depth_(depth), partial_(partial) {
    column_blocks_ = ceil_div(panels.count, block_columns<Kernel>(depth.count) / panel_width);
    // Threads that share a block each pack it, so a wide product gives them blocks of their own.
    if (panels.count * panel_width > rows.count) {
      column_blocks_ = std::min(panels.count, round_up(column_blocks_, threads_));
    }
    block_panels_ = ceil_div(panels.count, column_blocks_);
    column_blocks_ = ceil_div(panels.count, block_panels_);
  }

  void run() const {
    const Index columns =
        std::min(block_panels_ * panel_width, args_.parts[0].columns * std::ssize(args_.parts));
    const Index work = std::min(block_height, rows_.count) * columns * words_ / 32;
    parallel_for(column_blocks_ * row_blocks_, work, [this](Index task) { multiply(task); });
  }

 private:
  static constexpr Index block_height = Kernel::block_height;
  static constexpr Index panel_width = Kernel::panel_width;
  static constexpr bool is_wide = std::same_as<Out, C>;

  /// Consecutive columns of one part. They start at a panel's edge.
  struct Columns {
    Index first;
    Index count;
    const GemmPart<T, Out>* part;
    Index panel;
  };

  /// Calls `use` for each part that has columns in the block which starts at `first_panel`.
  template <class Use>
  void for_parts(Index first_panel, const Use& use) const {
    const Index end_panel = std::min(first_panel + block_panels_, panels_.end());
    Index part_panel = 0;
    for (const auto& part : args_.parts) {
      const Index panel = std::max(first_panel, part_panel);
      const Index first = (panel - part_panel) * panel_width;
      const Index end = std::min(part.columns, (end_panel - part_panel) * panel_width);
      if (first < end) use(Columns{first, end - first, &part, panel});
      part_panel += ceil_div(part.columns, panel_width);
    }
  }

  GemmRange rows_of(Index task) const {
    const Index row = rows_.first + task % row_blocks_ * block_height;
    return {row, std::min(block_height, rows_.end() - row)};
  }

  /// The block's columns in its first part.
  Columns columns_of(Index block) const {
    Columns first{};
    for_parts(panels_.first + block * block_panels_, [&](const Columns& columns) {
      if (first.part == nullptr) first = columns;
    });
    return first;
  }

  [[gnu::noinline]] void multiply(Index task) const {
    GemmBuffers& buffers = GemmBuffers::of_this_thread();
    const GemmRange rows = rows_of(task);
    const Index first_panel = panels_.first + task / row_blocks_ * block_panels_;
    Word* const packed_b = buffers.b.room<Word>(block_panels_ * panel_words_);
    const auto panel_at = [&](Index panel) {
      return packed_b + (panel - first_panel) * panel_words_;
    };
    if (buffers.in_b != std::pair{number_, first_panel}) {
      for_parts(first_panel, [&](const Columns& at) { pack_b(at, panel_at(at.panel), buffers); });
      buffers.in_b = {number_, first_panel};
    }

    TileProduct<Word> product = left_operand(rows, buffers);
    if (args_.row_sums != nullptr && first_panel == 0) sum_rows(product, rows);
    Lookahead next;
    look_ahead(task, next);
    C* const tile = buffers.tile.room<C>(block_height * panel_width);
    [[maybe_unused]] const typename Kernel::Scope scope;
    for_parts(first_panel, [&](const Columns& all) {
      for (Index done = 0; done < all.count; done += panel_width) {
        const Columns columns{all.first + done, std::min(panel_width, all.count - done), all.part,
                              all.panel + done / panel_width};
        product.b = panel_at(columns.panel);
        multiply_panel(product, rows, columns, tile, next);
      }
    });
  }

  void multiply_panel(TileProduct<Word>& product, GemmRange rows, const Columns& columns, C* buffer,
                      Lookahead& next) const {
    const GemmPart<T, Out>& part = *columns.part;
    const GemmRange range{columns.first, columns.count};
    SumTile<C> kept{nullptr, panels_.count * panel_width, rows, range};  // the sums between slices
    if constexpr (is_wide) {
      kept.sums = part.out + rows.first * part.columns + columns.first;
      kept.leading_dimension = part.columns;
    } else if (partial_ != nullptr) {
      kept.sums =
          partial_ + ((rows.first - rows_.first) * panels_.count + columns.panel - panels_.first) *
                         panel_width;
    }
    StartRows<C> start;
    if (depth_.first > 0 || (is_wide && args_.add)) {
      start = {kept.sums, kept.leading_dimension};
    } else if (part.bias != nullptr) {
      start = {part.bias + columns.first, 0};
    }

    const SumTile<C> buffered{buffer, panel_width, rows, range};
    const bool exact = !Kernel::has_whole_tiles && columns.count % vector_size<C> == 0;
    const bool in_place = exact && (is_wide || !is_last_);
    product.out = in_place ? kept.sums : buffer;
    product.out_row_stride = in_place ? kept.leading_dimension : panel_width;
    product.start = exact ? std::exchange(start.data, nullptr) : nullptr;
    product.start_row_stride = start.row_stride;
    Kernel::multiply(product, rows.count, round_up(columns.count, vector_size<C>), next);

    if (in_place) {
      if (is_last_ && args_.epilogue.apply != nullptr) args_.epilogue.apply(args_.epilogue, kept);
    } else if (is_last_) {
      finish_tile(args_.epilogue, part, buffered, start, !is_wide && args_.add);
    } else {
      store_sums(buffered, start, kept.sums, kept.leading_dimension);
    }
  }

  /// The block itself, or a buffer with its activation.
  static GemmOperand<T> activated(GemmOperand<T> block, Index rows, Index columns,
                                  GemmBuffers& buffers) {
    if (block.activation == nullptr) return block;
    if (block.transposed) std::swap(rows, columns);
    const Index stride = round_up(columns, 2 * lanes) + 64 / Index{sizeof(T)};
    T* const to = buffers.activated.room<T>(rows * stride);
    for (Index row = 0; row < rows; ++row) {
      prefetch_row(block.data, (row + 3) * block.leading_dimension, columns);
      block.activation(block.data + row * block.leading_dimension, columns, to + row * stride);
    }
    return {to, stride, block.transposed};
  }

  /// The pieces are such that stored rows are read from end to end.
  void pack_b(const Columns& columns, Word* to, GemmBuffers& buffers) const {
    const GemmOperand<T> b = columns.part->b.from(depth_.first, columns.first);
    const Index piece_words = b.transposed ? words_ : lanes;
    const Index piece_width = b.transposed ? panel_width : columns.count;
    for (Index word = 0; word < words_; word += piece_words) {
      const Index step = word * word_depth<Word>;
      const Index depth = std::min(piece_words * word_depth<Word>, depth_.count - step);
      for (Index column = 0; column < columns.count; column += piece_width) {
        const Index width = std::min(piece_width, columns.count - column);
        const GemmOperand<T> piece = activated(b.from(step, column), depth, width, buffers);
        for (Index done = 0; done < width; done += panel_width) {
          piece.from(0, done).as_stored([&](auto stored) {
            pack_by_depth(stored, depth, std::min(panel_width, width - done),
                          std::min(piece_words, words_ - word),
                          to + (column + done) / panel_width * panel_words_ + word * panel_width,
                          panel_width);
          });
        }
      }
    }
  }

  /// Whether a cache line from each stored row of a transposed block fits in the second-level
  /// cache. CPUs with AVX-512 have a large one, but rows that are pages apart share few of its
  /// sets.
  static bool stays_cached(Index leading_dimension) {
    return vector_bytes == 64 && leading_dimension * Index{sizeof(T)} % 4096 != 0;
  }

  TileProduct<Word> left_operand(GemmRange rows, GemmBuffers& buffers) const {
    const GemmOperand<T> a =
        activated(args_.a.from(rows.first, depth_.first), rows.count, depth_.count, buffers);
    TileProduct<Word> product{nullptr, 1, 1, nullptr, panel_width, nullptr, 0, words_};
    if constexpr (std::same_as<T, Word>) {
      if (!a.transposed || stays_cached(a.leading_dimension)) {
        product.a = a.data;
        (a.transposed ? product.a_depth_stride : product.a_row_stride) = a.leading_dimension;
        return product;
      }
    }
    constexpr Index height = (block_height + lanes - 1) / lanes * lanes;
    const Index row_words = (Kernel::terms * round_up(words_, lanes)) | lanes;
    Word* const to = buffers.a.room<Word>(height * row_words);
    product.a = to;
    if constexpr (Kernel::terms > 1) {
      Kernel::split_rows(a, rows.count, depth_.count, words_, to, row_words);
      product.a_row_stride = row_words;
    } else if (a.transposed && !Kernel::has_whole_tiles) {
      pack_by_depth(a.transpose(), depth_.count, rows.count, words_, to, height);
      product.a_depth_stride = height;
    } else {
      pack_by_rows(a, rows.count, depth_.count, words_, to, row_words);
      product.a_row_stride = row_words;
    }
    return product;
  }

  /// Sums the rows of a transposed `a` where the kernel reads them.
  [[gnu::noinline]] void sum_rows(const TileProduct<Word>& packed, GemmRange rows) const {
    const auto sum_of = [count = words_](const Word* words, Index stride, Index step, Index left) {
      Vector<C> even{};
      Vector<C> odd{};
      for (Index done = 0; done < count; done += 2 * step, words += 2 * stride) {
        even += word_sums(words, left);
        if (done + step < count) odd += word_sums(words + stride, left);
      }
      return even + odd;
    };
    C* const totals = args_.row_sums + rows.first;
    if (depth_.first == 0) std::fill_n(totals, rows.count, C{0});
    if constexpr (Kernel::has_whole_tiles) {
      for (Index row = 0; row < rows.count; ++row) {
        totals[row] +=
            spread_sum<C>(sum_of(packed.a + row * packed.a_row_stride, lanes, lanes, lanes))[0];
      }
    } else {
      for_vectors<C>(rows.count, [&](Index i, Index left) {
        const Vector<C> sums = sum_of(packed.a + i, packed.a_depth_stride, 1, left);
        store_rounded(load_wide(totals + i, left) + sums, left, totals + i);
      });
    }
  }

  /// The sum of the numbers in each word.
  static Vector<C> word_sums(const Word* from, [[maybe_unused]] Index left) {
    if constexpr (word_depth<Word> == 2) {
      const Vector<Word> words = load_vector(from);
      return Vector<C>(words << 16U) + Vector<C>(words & 0xFFFF0000U);
    } else {
      return load_wide(from, left);
    }
  }

  /// Lists what the thread's next task is likely to touch, if it goes on through its even share of
  /// the tasks, and then starts on the same share of the next slice.
  [[gnu::noinline]] void look_ahead(Index task, Lookahead& next) const {
    const Index tasks = column_blocks_ * row_blocks_;
    const Index share = ((task + 1) * threads_ - 1) / tasks;
    const Index share_first = tasks * share / threads_;
    const Index share_end = tasks * (share + 1) / threads_;
    const auto add = [&](GemmOperand<T> block, Index rows, Index columns, Index piece, Index of) {
      if (block.transposed) std::swap(rows, columns);
      const Index first = piece * rows / of;
      block.as_stored([&](auto stored) {
        next.add(stored.data, stored.leading_dimension, first, (piece + 1) * rows / of - first,
                 columns);
      });
    };
    const GemmRange next_depth{depth_.end(), std::min(depth_.count, args_.depth - depth_.end())};

    if (task + 1 < share_end) {
      const GemmRange rows = rows_of(task + 1);
      const Columns columns = columns_of((task + 1) / row_blocks_);
      add(args_.a.from(rows.first, depth_.first), rows.count, depth_.count, 0, 1);
      const auto add_result = [&](const auto* result) {
        next.add(result + columns.first, columns.part->columns, rows.first, rows.count,
                 columns.count);
      };
      if (is_last_ && args_.epilogue.input != nullptr) add_result(args_.epilogue.input);
      // A kernel that writes in place fetches its results itself.
      if (is_wide ? Kernel::has_whole_tiles : is_last_) add_result(columns.part->out);
    } else if (!is_last_) {
      const GemmRange rows = rows_of(share_first);
      add(args_.a.from(rows.first, next_depth.first), rows.count, next_depth.count, 0, 1);
    }

    // The last tasks with this block of `b` each fetch a piece of the next.
    const Index block = task / row_blocks_;
    const Index end = std::min((block + 1) * row_blocks_, share_end);
    const Index pieces = std::min<Index>(end - std::max(block * row_blocks_, share_first), 12);
    if (end - task <= pieces && (end < share_end || !is_last_)) {
      const GemmRange depth = end < share_end ? depth_ : next_depth;
      const Columns columns = columns_of(end < share_end ? block + 1 : share_first / row_blocks_);
      add(columns.part->b.from(depth.first, columns.first), depth.count, columns.count,
          pieces - (end - task), pieces);
    }
    Kernel::plan(next, std::min(block_panels_, panels_.count - block * block_panels_), words_);
  }

  const GemmArguments<T, Out>& args_;
  GemmRange rows_;
  GemmRange panels_;
  GemmRange depth_;
  C* partial_;
  bool is_last_ = depth_.end() == args_.depth;
  std::uint64_t number_ = ++GemmBuffers::slices;
  Index threads_ = available_threads();
  Index words_ = packed_words<Kernel>(depth_.count);
  Index panel_words_ = round_up(words_, lanes) * panel_width;
  Index row_blocks_ = ceil_div(rows_.count, block_height);
  Index column_blocks_;
  Index block_panels_;
};

/// A 16-bit result cannot hold its sums between slices. Such a product goes through its result in
/// bands, whose sums fit a buffer of 2 MiB that the calling thread keeps.
template <class Kernel, class T, class Out>
[[gnu::noinline]] void blocked_gemm(const GemmArguments<T, Out>& args) {
  constexpr Index most_sums = Index{1} << 19U;
  const Index step = slice_depth<Kernel>(args.depth);
  Index panels = 0;
  for (const auto& part : args.parts) panels += ceil_div(part.columns, Kernel::panel_width);

  Index band_rows = args.rows;
  Index band_panels = panels;
  Wide<T>* partial = nullptr;
  if (Half<Out> && step < args.depth) {
    const auto evenly = [](Index all, Index most) { return ceil_div(all, ceil_div(all, most)); };
    // Each band of rows packs `b` again, which fewer rows than these would not repay.
    band_rows = evenly(args.rows, std::max<Index>(most_sums / Kernel::panel_width / panels, 512));
    band_panels = evenly(panels, most_sums / Kernel::panel_width / band_rows);
    partial = GemmBuffers::of_this_thread().partial.room<Wide<T>>(band_rows * band_panels *
                                                                  Kernel::panel_width);
  }
  for (Index row = 0; row < args.rows; row += band_rows) {
    for (Index panel = 0; panel < panels; panel += band_panels) {
      for (Index done = 0; done < args.depth; done += step) {
        GemmSlice<Kernel, T, Out>(args, {row, std::min(band_rows, args.rows - row)},
                                  {panel, std::min(band_panels, panels - panel)},
                                  {done, std::min(step, args.depth - done)}, partial)
            .run();
      }
    }
  }
}

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
