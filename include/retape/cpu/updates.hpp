// Optimizer steps and gradient norms: one pass over each tensor, and one parallel region for all.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/core/kernel_arguments.hpp"
#include "retape/core/updates.hpp"
#include "retape/cpu/threads.hpp"

namespace retape::detail::cpu {

/// Elements [first, first + count) of tensor number `tensor`.
struct Piece {
  std::size_t tensor;
  Index first;
  Index count;
};

inline constexpr Index piece_size = 4096;

template <class Tensors>
std::vector<Piece> cut_into_pieces(const Tensors& tensors) {
  Index total = 0;
  for (const auto& tensor : tensors) total += ceil_div(tensor.count, piece_size);
  std::vector<Piece> pieces(total);
  for (std::size_t k = 0, next = 0; k < tensors.size(); ++k) {
    for (Index first = 0; first < tensors[k].count; first += piece_size) {
      pieces[next++] = {k, first, std::min(piece_size, tensors[k].count - first)};
    }
  }
  return pieces;
}

using PieceUpdate = void (*)(const UpdateTask& task, const void* functors, const Piece& piece);

/// Calls `update` for each piece on all threads, and rounds a master while it is still in cache.
void update_pieces(std::span<const UpdateTask> tasks, const void* functors, PieceUpdate update);

/// This loop is all the CPU code that an element-wise rule adds to a program.
template <class C, class Functor, std::size_t... k>
[[gnu::flatten]] void update_piece(const UpdateTask& task, const void* functors,
                                   const Piece& piece) {
  [[maybe_unused]] std::array<std::array<C, piece_size>, sizeof...(k)> discarded;
  [[maybe_unused]] const auto state_at = [&](std::size_t position) {
    if (task.state[position] != nullptr) return static_cast<C*>(task.state[position]) + piece.first;
    std::fill_n(discarded[position].data(), piece.count, C{0});
    return discarded[position].data();
  };
  [[maybe_unused]] const std::array<C*, sizeof...(k)> state{state_at(k)...};
  const Functor functor = static_cast<const Functor*>(functors)[piece.tensor];
  C* w = static_cast<C*>(task.weights) + piece.first;
  const C* g = static_cast<const C*>(task.gradient) + piece.first;
  for_lanes(piece.count, [=](Index i) { functor(w[i], g[i], state[k][i]...); });
}

template <class C, class Functor, std::size_t... k>
PieceUpdate piece_update(std::index_sequence<k...> /*states*/) {
  return &update_piece<C, Functor, k...>;
}

struct Updates {
  /// Calls `functors[k](weight, gradient, state...)` on each element of task k, with
  /// `Functor::states` states of type C. `name` is for a GPU's error messages.
  template <class C, class Functor>
  static void update(std::string_view /*name*/, std::span<const UpdateTask> tasks,
                     const Functor* functors) {
    update_pieces(tasks, functors,
                  piece_update<C, Functor>(std::make_index_sequence<Functor::states>()));
  }

  static constexpr Index norm_piece = piece_size;

  /// The sums are taken in double, so that they are infinite only if an element is.
  template <class C>
  static void sum_squares(std::span<const GradientSpan> gradients, double* sums) {
    const std::vector<Piece> pieces = cut_into_pieces(gradients);
    parallel_for(std::ssize(pieces), piece_size, [&](Index k) {
      const C* g = static_cast<const C*>(gradients[pieces[k].tensor].data) + pieces[k].first;
      sums[k] = sum_block<double>(pieces[k].count, [g](Index i) {
        return static_cast<double>(g[i]) * static_cast<double>(g[i]);
      });
    });
  }

  static void add_up(const double* sums, Index count, double* total) {
    *total = std::accumulate(sums, sums + count, 0.0);
  }

  template <class C>
  static void scale(std::span<const GradientSpan> gradients, double factor) {
    if (factor == 1) return;
    const std::vector<Piece> pieces = cut_into_pieces(gradients);
    parallel_for(std::ssize(pieces), piece_size, [&](Index k) {
      C* g = static_cast<C*>(gradients[pieces[k].tensor].data) + pieces[k].first;
      for_lanes(pieces[k].count, [g, by = static_cast<C>(factor)](Index i) { g[i] *= by; });
    });
  }

  template <class C>
  static void clip(std::span<const GradientSpan> gradients, const double* sum_of_squares,
                   double max_norm) {
    scale<C>(gradients, clip_factor(*sum_of_squares, max_norm));
  }
};

}  // namespace retape::detail::cpu

#ifndef RETAPE_COMPILED
#include "retape/cpu/updates.ipp"
#endif
