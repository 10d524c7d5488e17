// Products with so few rows that reading `b` takes all the time, as in generation. They read it
// once, in its stored order, and pack nothing.
#pragma once

#include <algorithm>
#include <array>

#include "retape/cpu/gemm/finish.hpp"
#include "retape/cpu/gemm/lookahead.hpp"
#include "retape/cpu/threads.hpp"

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

inline constexpr Index few_rows = 8;

template <class T, class Out>
bool has_few_rows(const GemmArguments<T, Out>& args) {
  // The blocked product takes over sooner where it need not transpose `b` to pack it.
  const Index most = args.parts[0].b.transposed ? few_rows : few_rows / 2;
  return args.rows <= most && !args.a.transposed && args.a.activation == nullptr &&
         args.row_sums == nullptr && args.parts[0].b.activation == nullptr;
}

/// One task of such a product: all rows, and some columns of one part.
template <class T, class Stored>
class FewRowsTask {
  using C = Wide<T>;

 public:
  static constexpr Index max_columns = 1024;

  FewRowsTask(GemmOperand<T> a, GemmOperand<Stored> b, Index rows, Index columns)
      : a_(a), b_(b), rows_(rows), columns_(columns) {}

  /// Writes rows of `max_columns` sums. A long depth is summed in blocks.
  [[gnu::noinline]] void run(Index depth, C* totals) const {
    alignas(64) std::array<C, few_rows * max_columns> block;
    for (Index done = 0; done < depth; done += longest_plain_sum) {
      C* const sums = done == 0 ? totals : block.data();
      const GemmRange steps{done, std::min(longest_plain_sum, depth - done)};
      b_.transposed ? dot_products(steps, sums) : scaled_rows(steps, sums);
      if (done == 0) continue;
      store_sums(SumTile<C>{sums, max_columns, {0, rows_}, {0, columns_}},
                 StartRows<C>{totals, max_columns}, totals, max_columns);
    }
  }

 private:
  static constexpr Index together = 8;  // stored rows of `b`, which keep that many loads under way

  // NOLINTBEGIN(*-avoid-c-arrays): std::array would drop the vector attribute
  void dot_products(GemmRange steps, C* sums) const {
    constexpr Index tallest = vector_registers / 4;
    for (Index column = 0; column < columns_; column += together) {
      for (Index row = 0; row < rows_;) {
        const Index left = rows_ - row;
        row += left > tallest / 2 ? dot_tiles<tallest, 2>(steps, row, column, sums)
               : left > 1         ? dot_tiles<tallest / 2, 4>(steps, row, column, sums)
                                  : dot_tiles<1, together>(steps, row, column, sums);
      }
    }
  }

  /// Multiplies `height` rows by `together` columns, `width` at a time, and returns the height.
  template <Index height, Index width>
  [[gnu::noinline]] Index dot_tiles(GemmRange steps, Index row, Index column, C* sums) const {
    const T* left[height];
    for (Index r = 0; r < height; ++r) {
      left[r] = a_.from(std::min(row + r, rows_ - 1), steps.first).data;
    }
    const Index ahead = together * b_.leading_dimension;
    for (const Index end = std::min(column + together, columns_); column < end; column += width) {
      const Stored* right[width];
      for (Index k = 0; k < width; ++k) {
        right[k] = b_.from(steps.first, std::min(column + k, columns_ - 1)).data;
      }
      Vector<C> partial[height][width] = {};
      for_vectors<C>(steps.count, [&](Index i, Index n) __attribute__((always_inline)) {
        Vector<C> weights[width];
#pragma GCC unroll 8
        for (Index k = 0; k < width; ++k) {
          // The hardware does not prefetch across pages, and a stored row is shorter than one.
          prefetch_row(right[k], ahead + i, 1);
          weights[k] = load_wide(right[k] + i, n);
        }
#pragma GCC unroll 8
        for (Index r = 0; r < height; ++r) {
          const Vector<C> x = load_wide(left[r] + i, n);
#pragma GCC unroll 8
          for (Index k = 0; k < width; ++k) partial[r][k] += x * weights[k];
        }
      });
#pragma GCC unroll 8
      for (Index r = 0; r < height; ++r) {
        if (row + r >= rows_) break;
#pragma GCC unroll 8
        for (Index k = 0; k < width; ++k) {
          sums[(row + r) * max_columns + column + k] = spread_sum<C>(partial[r][k])[0];
        }
      }
    }
    return height;
  }

  void scaled_rows(GemmRange steps, C* sums) const {
    for (Index row = 0; row < rows_; ++row) {
      std::fill_n(sums + row * max_columns, round_up(columns_, lanes), C{0});
    }
    Index step = steps.first;
    for (; step + together <= steps.end(); step += together) add_scaled_rows<together>(step, sums);
    for (; step < steps.end(); ++step) add_scaled_rows<1>(step, sums);
  }

  template <Index count>
  void add_scaled_rows(Index step, C* sums) const {
    const Stored* const right = b_.from(step, 0).data;
    for (Index row = 0; row < rows_; ++row, sums += max_columns) {
      C left[count];
      for (Index k = 0; k < count; ++k) left[k] = convert<C>(*a_.from(row, step + k).data);
      for_vectors<C>(columns_, [&, stride = b_.leading_dimension](Index i, Index n) {
        Vector<C> sum = load_vector(sums + i);
#pragma GCC unroll 8
        for (Index k = 0; k < count; ++k) sum += left[k] * load_wide(right + k * stride + i, n);
        store_vector(sum, sums + i);
      });
    }
  }
  // NOLINTEND(*-avoid-c-arrays)

  GemmOperand<T> a_;
  GemmOperand<Stored> b_;
  Index rows_;
  Index columns_;
};

template <class T, class Out>
[[gnu::noinline]] void few_rows_gemm(const GemmArguments<T, Out>& args) {
  using C = Wide<T>;
  constexpr Index max_columns = FewRowsTask<T, T>::max_columns;
  for (const GemmPart<T, Out>& part : args.parts) {
    const Index share = round_up(ceil_div(part.columns, available_threads()), 4 * lanes);
    const Index width = part.b.transposed ? 4 * lanes : std::min(share, max_columns);
    const Index work = std::min(width, part.columns) * args.depth / 2;
    parallel_for(ceil_div(part.columns, width), work, [&, width](Index task) {
      const GemmRange columns{task * width, std::min(width, part.columns - task * width)};
      alignas(64) std::array<C, few_rows * max_columns> sums;
      part.b.from(0, columns.first).as_stored([&]<class Stored>(GemmOperand<Stored> b) {
        FewRowsTask<T, Stored>(args.a, b, args.rows, columns.count).run(args.depth, sums.data());
      });
      finish_tile(args.epilogue, part, {sums.data(), max_columns, {0, args.rows}, columns},
                  {part.bias != nullptr ? part.bias + columns.first : nullptr, 0}, args.add);
    });
  }
}

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
