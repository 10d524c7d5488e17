#pragma once

#include "retape/cpu/updates.hpp"

namespace retape::detail::cpu {

template <Half T>
void round_piece(const UpdateTask& task, const Piece& piece) {
  const float* master = static_cast<const float*>(task.weights) + piece.first;
  T* rounded = static_cast<T*>(task.rounded) + piece.first;
  for_lanes(piece.count, [=](Index i) { rounded[i] = convert<T>(master[i]); });
}

RETAPE_INLINE void update_pieces(std::span<const UpdateTask> tasks, const void* functors,
                                 PieceUpdate update) {
  const std::vector<Piece> pieces = cut_into_pieces(tasks);
  parallel_for(std::ssize(pieces), piece_size, [&](Index k) {
    const UpdateTask& task = tasks[pieces[k].tensor];
    update(task, functors, pieces[k]);
    if (task.rounding == Rounding::to_bf16) round_piece<bf16>(task, pieces[k]);
    if (task.rounding == Rounding::to_fp16) round_piece<fp16>(task, pieces[k]);
  });
}

}  // namespace retape::detail::cpu
