#pragma once

#include "retape/core/instances.hpp"
#include "retape/cpu/indexing.hpp"

namespace retape::detail::cpu {

/// The indices that occur too often for a plain sum, as a token type's does. Each gets a slot.
class FrequentRows {
 public:
  FrequentRows(Index rows, Index count, const Index* indices)
      : capacity_(std::min(rows, count / (longest_plain_sum + 1))),
        slots_(capacity_ > 0 ? rows : 0),
        indices_(capacity_) {
    if (capacity_ == 0 || rehearsing()) return;
    Index* const counts = slots_.data();
    std::fill_n(counts, rows, 0);
    for (Index j = 0; j < count; ++j) ++counts[indices[j]];
    for (Index row = 0; row < rows; ++row) {
      const bool frequent = counts[row] > longest_plain_sum;
      slots_.data()[row] = frequent ? size_ : -1;
      if (frequent) indices_.data()[size_++] = row;
    }
  }

  /// The most frequent indices that there can be. A rehearsal needs it to depend on shapes alone.
  Index capacity() const { return capacity_; }
  Index size() const { return size_; }
  /// Gives -1 for an index that is not frequent. It may be called only if `size()` is above 0.
  Index slot_of(Index index) const { return slots_.data()[index]; }
  Index index_in(Index slot) const { return indices_.data()[slot]; }

 private:
  Index capacity_;
  Index size_ = 0;
  Scratch<Index> slots_;
  Scratch<Index> indices_;
};

template <class From, class To>
void add_row(const From* from, Index width, To* to) {
  for_lanes(width, [=](Index i) { to[i] += static_cast<To>(convert<Wide<From>>(from[i])); });
}

RETAPE_INLINE void Indexing::check_indices(const Index* indices, Index count, Index limit,
                                           std::optional<Index> ignored,
                                           const std::function<void(Index)>& refuse) {
  if (rehearsing()) return;
  for (Index i = 0; i < count; ++i) {
    if ((indices[i] < 0 || indices[i] >= limit) && indices[i] != ignored) refuse(indices[i]);
  }
}

template <class T>
void Indexing::add_rows(AxisSplit split, Index count, const T* source, const Index* indices,
                        std::optional<Index> skipped, Wide<T>* out) {
  using C = Wide<T>;
  constexpr Index strip = 4 * lanes;
  const Index strips = ceil_div(split.inner, strip);
  const FrequentRows frequent(split.size, count, indices);
  const Index slots = frequent.size();
  // A frequent row is summed in `partials` for one block of indices, and the blocks in `totals`.
  const Scratch<C> partials(split.outer * strips * frequent.capacity() * strip);
  const Scratch<double> totals(split.outer * strips * frequent.capacity() * strip);
  const Index block = slots > 0 ? std::max<Index>(256, slots) : count;
  parallel_for(split.outer * strips, count * strip, [=, &frequent, &partials, &totals](Index task) {
    const Index outer = task / strips;
    const Index column = task % strips * strip;
    const Index width = std::min(strip, split.inner - column);
    const T* const from = source + outer * count * split.inner + column;
    C* const to = out + outer * split.size * split.inner + column;
    C* const partial = partials.data() + task * slots * strip;
    double* const total = totals.data() + task * slots * strip;
    std::fill_n(total, slots * strip, 0.0);
    for (Index first = 0; first < count; first += block) {
      std::fill_n(partial, slots * strip, C{0});
      for (Index j = first; j < std::min(first + block, count); ++j) {
        if (indices[j] == skipped) continue;
        const Index slot = slots > 0 ? frequent.slot_of(indices[j]) : -1;
        add_row(from + j * split.inner, width,
                slot >= 0 ? partial + slot * strip : to + indices[j] * split.inner);
      }
      add_row(partial, slots * strip, total);
    }
    for (Index slot = 0; slot < slots; ++slot) {
      add_row(total + slot * strip, width, to + frequent.index_in(slot) * split.inner);
    }
  });
}

#ifdef RETAPE_COMPILED
#define RETAPE_INDEXING_KERNELS(MARK, T) MARK(Indexing::add_rows<T>)
RETAPE_FOR_FLOATING_TYPES(RETAPE_INDEXING_KERNELS, RETAPE_INSTANTIATE)
#endif

}  // namespace retape::detail::cpu
