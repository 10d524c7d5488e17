// Where each sequence of a packed batch starts.
#pragma once

#include <initializer_list>
#include <memory>
#include <vector>

#include "retape/core/shape.hpp"

namespace retape {

/// A packed batch has the tokens of its sequences end to end, with no padding. Sequence k is rows
/// `start(k)` to `start(k + 1)`. The offsets stay on the host, whichever device has the tokens, and
/// copies share them.
class SequenceOffsets {
 public:
  /// Undefined offsets stand for a batch that is not packed.
  SequenceOffsets() = default;

  /// The offsets start at 0, never fall, and end with the number of tokens: `{0, 5, 5, 12}`.
  explicit SequenceOffsets(std::vector<Index> offsets);
  SequenceOffsets(std::initializer_list<Index> offsets)
      : SequenceOffsets(std::vector<Index>(offsets)) {}

  static SequenceOffsets from_lengths(const std::vector<Index>& lengths);

  bool defined() const { return offsets_ != nullptr; }
  const std::vector<Index>& values() const;

  /// The number of sequences.
  Index count() const { return std::ssize(values()) - 1; }
  Index tokens() const { return values().back(); }
  Index start(Index sequence) const;
  Index length(Index sequence) const { return start(sequence + 1) - start(sequence); }
  Index max_length() const { return max_length_; }

  /// For each token, its place within its sequence.
  std::vector<Index> positions() const;
  /// For each token, the number of its sequence.
  std::vector<Index> sequence_ids() const;

 private:
  std::shared_ptr<const std::vector<Index>> offsets_;
  Index max_length_ = 0;
};

namespace detail {
/// Throws unless the first axis of `shape` has the tokens of `offsets`.
void check_packed(const Shape& shape, const SequenceOffsets& offsets, std::string_view op,
                  std::string_view name);
}  // namespace detail

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/core/sequence_offsets.ipp"
#endif
