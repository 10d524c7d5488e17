// Optimizer steps: one pass over each parameter, and one parallel region for all of them.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <vector>

#include "retape/core/update_rules.hpp"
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
  std::vector<Piece> pieces;
  for (std::size_t k = 0; k < tensors.size(); ++k) {
    for (Index first = 0; first < tensors[k].count; first += piece_size) {
      pieces.push_back({k, first, std::min(piece_size, tensors[k].count - first)});
    }
  }
  return pieces;
}

struct Updates {
  template <class T>
  static void adamw(std::span<const UpdateTask> tasks, const AdamwRule& rule) {
    using C = Wide<T>;
    update<T>(tasks, [rule](const UpdateTask& task, Index first, Index count, C* w, const C* g) {
      C* m = static_cast<C*>(task.first_moment) + first;
      C* v = static_cast<C*>(task.second_moment) + first;
      for_lanes(count, [=, step = AdamwStep<C>::of(task, rule)](Index i) {
        step(w[i], g[i], m[i], v[i]);
      });
    });
  }

  template <class T>
  static void sgd(std::span<const UpdateTask> tasks, const SgdRule& rule) {
    using C = Wide<T>;
    update<T>(tasks, [rule](const UpdateTask& task, Index first, Index count, C* w, const C* g) {
      std::array<C, piece_size> unkept;
      C* velocity =
          task.first_moment != nullptr ? static_cast<C*>(task.first_moment) + first : unkept.data();
      if (task.first_moment == nullptr) std::fill_n(velocity, count, C{0});
      for_lanes(count, [=, step = SgdStep<C>::of(task, rule)](Index i) {
        C unused{};
        step(w[i], g[i], velocity[i], unused);
      });
    });
  }

  /// In double, so that it is infinite only if an element is.
  template <class C>
  static void sum_of_squares(std::span<const GradientSpan> gradients, double* total) {
    const std::vector<Piece> pieces = cut_into_pieces(gradients);
    std::vector<double> sums(pieces.size());
    parallel_for(std::ssize(pieces), piece_size, [&](Index k) {
      const C* g = static_cast<const C*>(gradients[pieces[k].tensor].data) + pieces[k].first;
      sums[k] = sum_block<double>(pieces[k].count, [g](Index i) {
        return static_cast<double>(g[i]) * static_cast<double>(g[i]);
      });
    });
    *total = std::accumulate(sums.begin(), sums.end(), 0.0);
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

 private:
  template <class T, class Rule>
  static void update(std::span<const UpdateTask> tasks, const Rule& rule) {
    using C = Wide<T>;
    const std::vector<Piece> pieces = cut_into_pieces(tasks);
    parallel_for(std::ssize(pieces), piece_size, [&](Index k) {
      const Piece& piece = pieces[k];
      const UpdateTask& task = tasks[piece.tensor];
      C* w = static_cast<C*>(task.weights) + piece.first;
      rule(task, piece.first, piece.count, w, static_cast<const C*>(task.gradient) + piece.first);
      if constexpr (Half<T>) {
        T* rounded = static_cast<T*>(task.rounded) + piece.first;
        for_lanes(piece.count, [=](Index i) { rounded[i] = convert<T>(w[i]); });
      }
    });
  }
};

}  // namespace retape::detail::cpu
