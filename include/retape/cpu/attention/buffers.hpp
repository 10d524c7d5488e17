// The memory that attention packs a head's matrices into. It is linear in the lengths.
#pragma once

#include <algorithm>
#include <cstddef>

#include "retape/cpu/gemm/packing.hpp"

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

/// A row-major matrix in a buffer. Both of its sizes are padded to multiples of `lanes`.
template <class U>
struct Panel {
  U* data = nullptr;
  Index leading_dimension = 0;

  U* operator[](Index row) const { return data + row * leading_dimension; }
  GemmOperand<U> operand() const { return {data, leading_dimension, false}; }
};

struct HeadSize {
  Index queries;
  Index keys;
  Index width;
  Index value_width;
  bool padded;
};

/// The panels of one head, one after another from `memory` on. With null, it only counts `bytes`.
template <class Kernel, class T>
class AttentionBuffers {
  using C = Wide<T>;
  using Word = typename Kernel::Word;

 public:
  static constexpr Index tile_queries = 2 * Kernel::block_height;
  static constexpr Index tile_keys = 256;

  AttentionBuffers(std::byte* memory, const HeadSize& size, bool backward) : memory_(memory) {
    const auto words = &packed_words<Kernel>;
    const Index rows = std::min(tile_queries, size.queries);
    const Index columns = std::min(tile_keys, size.keys);
    const Index widest = std::max(size.width, size.value_width);
    key_t = take<Word>(words(size.width), size.keys);
    query_left = take<Word>(rows, words(size.width));
    scores = take<C>(rows, columns);
    sums = take<C>(rows, widest);
    if (word_depth<Word> == 2) {
      weights = take<Word>(std::max(rows, columns), words(std::max(rows, columns)));
    }
    if (size.padded) without_gaps = take<T>(size.keys, round_up(widest, 2 * lanes));
    if (!backward) {
      value = take<Word>(words(size.keys), size.value_width);
      return;
    }
    key = take<Word>(words(size.keys), size.width);
    value_t = take<Word>(words(size.value_width), size.keys);
    query = take<Word>(words(rows), size.width);
    output_grad = take<Word>(words(rows), size.value_width);
    output_grad_left = take<Word>(rows, words(size.value_width));
    score_grads = take<C>(rows, columns);
    key_grad = take<C>(size.keys, size.width);
    value_grad = take<C>(size.keys, size.value_width);
  }

  Index bytes = 0;
  /// Right operands: those of keys cover the whole head, and those of queries one tile.
  Panel<Word> key, key_t, value, value_t, query, output_grad;
  /// Left operands, for a kernel that cannot read them where they are.
  Panel<Word> query_left, output_grad_left, weights;
  Panel<C> scores, score_grads, sums, key_grad, value_grad;
  Panel<T> without_gaps;

 private:
  /// An odd number of cache lines per row keeps a column's elements in different cache sets.
  template <class U>
  Panel<U> take(Index rows, Index columns) {
    const Index padded = round_up(columns, lanes);
    const Index stride = padded > 4 * lanes ? padded | lanes : padded;
    U* const data = memory_ != nullptr ? reinterpret_cast<U*>(memory_ + bytes) : nullptr;
    bytes += round_up(rows, lanes) * stride * Index{sizeof(U)};
    return {data, stride};
  }

  std::byte* memory_;
};

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
