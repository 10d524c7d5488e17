// The lengths and offsets of one piece of ragged attention, which reach the GPU in one upload.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include "retape/cuda/attention/fused.hpp"
#include "retape/cuda/attention/ragged_pieces.hpp"
#include "retape/cuda/transfers.hpp"

namespace retape::detail::gpu {

class RaggedTable {
 public:
  /// The problem has the piece's rounded shape.
  RaggedTable(const RaggedPiece& piece, const FusedProblem& problem)
      : room_(static_cast<std::size_t>(round_up(problem.batch + 1, 4))),
        memory_(static_cast<Index>(lengths_at(2))) {
    struct Steps {
      bool of_keys;
      Index token;
    };
    const std::array<Steps, ragged_arrays> arrays{
        {{false, problem.query_steps[1]},
         {true, problem.key_steps[1]},
         {true, problem.value_steps[1]},
         {false, problem.heads * problem.value_width},
         {false, problem.heads * problem.width},
         {true, problem.key_heads * problem.width},
         {true, problem.key_heads * problem.value_width}}};
    const kernels::RaggedSequence& last = piece.sequences.back();
    const kernels::RaggedSequence empty{0, last.query_start + last.queries, 0,
                                        last.key_start + last.keys, 0};
    std::vector<std::byte> bytes(lengths_at(2));
    for (std::size_t slot = 0; slot < room_; ++slot) {
      const auto put = [&](std::size_t list, const auto& value) {
        std::memcpy(&bytes[list + slot * sizeof value], &value, sizeof value);
      };
      const auto& sequence = slot < piece.sequences.size() ? piece.sequences[slot] : empty;
      put(0, sequence);
      for (int k = 0; k < ragged_arrays; ++k) {
        const Index start = arrays[k].of_keys ? sequence.key_start : sequence.query_start;
        put(offsets_at(k), start * arrays[k].token);
      }
      put(lengths_at(0), static_cast<std::int32_t>(sequence.queries));
      put(lengths_at(1), static_cast<std::int32_t>(sequence.keys));
    }
    Transfers::upload(bytes.data(), memory_.data(), bytes.size());
  }

  const kernels::RaggedSequence* sequences() const { return list<kernels::RaggedSequence>(0); }

  /// A padding mask's lengths are known only on the GPU, which then writes them here.
  std::int32_t* key_lengths() const { return list<std::int32_t>(lengths_at(1)); }

  void describe(FusedTensors& tensors) const {
    tensors.query_lengths = list<std::int32_t>(lengths_at(0));
    tensors.key_lengths = key_lengths();
    for (int k = 0; k < ragged_arrays; ++k) tensors.offsets[k] = list<std::int64_t>(offsets_at(k));
  }

 private:
  std::size_t offsets_at(int array) const {
    return room_ * (sizeof(kernels::RaggedSequence) + array * sizeof(std::int64_t));
  }
  std::size_t lengths_at(int side) const {
    return offsets_at(ragged_arrays) + room_ * side * sizeof(std::int32_t);
  }

  template <class Item>
  Item* list(std::size_t byte) const {
    return reinterpret_cast<Item*>(memory_.data() + byte);
  }

  std::size_t room_;  ///< the items in each list, so many that every list starts on 16 bytes
  Scratch<std::byte> memory_;
};

}  // namespace retape::detail::gpu
