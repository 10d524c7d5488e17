// Optimizer steps: one pass over each parameter, and one parallel region for all of them.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "retape/core/kernel_arguments.hpp"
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
      const auto step = static_cast<double>(task.step);
      const auto shrink = static_cast<C>(1 - task.lr * task.weight_decay);
      const auto rate = static_cast<C>(task.lr / (1 - std::pow(rule.beta1, step)));
      const auto unbias = static_cast<C>(1 / std::sqrt(1 - std::pow(rule.beta2, step)));
      const auto fresh1 = static_cast<C>(1 - rule.beta1);
      const auto fresh2 = static_cast<C>(1 - rule.beta2);
      const auto beta2 = static_cast<C>(rule.beta2);
      const auto eps = static_cast<C>(rule.eps);
      C* m = static_cast<C*>(task.first_moment) + first;
      C* v = static_cast<C*>(task.second_moment) + first;
      for_lanes(count, [=](Index i) {
        m[i] += fresh1 * (g[i] - m[i]);
        v[i] = beta2 * v[i] + fresh2 * g[i] * g[i];
        w[i] = w[i] * shrink - rate * m[i] / (std::sqrt(v[i]) * unbias + eps);
      });
    });
  }

  template <class T>
  static void sgd(std::span<const UpdateTask> tasks, const SgdRule& rule) {
    using C = Wide<T>;
    update<T>(tasks, [rule](const UpdateTask& task, Index first, Index count, C* w, const C* g) {
      const auto lr = static_cast<C>(task.lr);
      const auto decay = static_cast<C>(task.weight_decay);
      if (task.first_moment == nullptr) {
        return for_lanes(count, [=](Index i) { w[i] -= lr * (g[i] + decay * w[i]); });
      }
      const auto momentum = static_cast<C>(rule.momentum);
      C* velocity = static_cast<C*>(task.first_moment) + first;
      for_lanes(count, [=](Index i) {
        const C push = g[i] + decay * w[i];
        velocity[i] = momentum * velocity[i] + push;
        w[i] -= lr * pick(rule.nesterov, push + momentum * velocity[i], velocity[i]);
      });
    });
  }

  /// In double, so that it is infinite only if an element is.
  template <class C>
  static double sum_of_squares(std::span<const GradientSpan> gradients) {
    const std::vector<Piece> pieces = cut_into_pieces(gradients);
    std::vector<double> sums(pieces.size());
    parallel_for(std::ssize(pieces), piece_size, [&](Index k) {
      const C* g = static_cast<const C*>(gradients[pieces[k].tensor].data) + pieces[k].first;
      sums[k] = sum_lanes<double>(pieces[k].count, [g](Index i) {
        return static_cast<double>(g[i]) * static_cast<double>(g[i]);
      });
    });
    return std::accumulate(sums.begin(), sums.end(), 0.0);
  }

  template <class C>
  static void scale(std::span<const GradientSpan> gradients, double factor) {
    const std::vector<Piece> pieces = cut_into_pieces(gradients);
    parallel_for(std::ssize(pieces), piece_size, [&](Index k) {
      C* g = static_cast<C*>(gradients[pieces[k].tensor].data) + pieces[k].first;
      for_lanes(pieces[k].count, [g, by = static_cast<C>(factor)](Index i) { g[i] *= by; });
    });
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
