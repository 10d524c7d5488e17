// Expressions run chunk by chunk. Strided, broadcast and 16-bit leaves pass through small buffers,
// so a formula compiles to a single contiguous loop, and an element gets the same bits wherever it
// lies.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "retape/core/instances.hpp"
#include "retape/cpu/copy.hpp"

namespace retape::detail::cpu {

/// A loop reads at most so many arrays: a formula's leaves and the incoming gradient.
inline constexpr std::size_t max_streams = 17;

template <class C>
struct InputStream {
  Strided<const void> source;  ///< without data if the loop's results do not depend on it
  const C* (*read)(const Strided<const void>&, Index, Index, C*);
};

/// Runs a formula over `count` elements, a multiple of `lanes`.
template <class C>
using ChunkLoop = void (*)(const void* formula, const C* const* in, C* const* out, Index count);

/// `outputs` are contiguous; a null one is discarded. Those with a bit in `wide` hold C, not Out.
template <class C, class Out>
[[gnu::noinline]] void run_chunks(Index total, std::span<const InputStream<C>> inputs,
                                  std::span<void* const> outputs, unsigned wide, ChunkLoop<C> loop,
                                  const void* formula) {
  parallel_chunks(total, [=](Index first, Index count) {
    alignas(64) static constexpr std::array<C, chunk_size> unread{};
    alignas(64) std::array<std::array<C, chunk_size>, 2 * max_streams> buffers;
    std::array<const C*, max_streams> in;
    std::array<C*, max_streams> out;
    const Index padded = round_up(count, lanes);

    for (std::size_t k = 0; k < inputs.size(); ++k) {
      C* buffer = buffers[k].data();
      const auto& [source, read] = inputs[k];
      in[k] = source.data != nullptr ? read(source, first, count, buffer) : unread.data();
      if (padded == count) continue;
      if (in[k] != buffer) std::copy_n(in[k], count, buffer);
      std::fill(buffer + count, buffer + padded, buffer[0]);
      in[k] = buffer;
    }
    const auto spare = [&](std::size_t k) { return buffers[inputs.size() + k].data(); };
    const auto is_wide = [&](std::size_t k) {
      return std::same_as<C, Out> || (wide >> k & 1U) != 0;
    };
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      const bool direct = is_wide(k) && outputs[k] != nullptr && padded == count;
      out[k] = direct ? static_cast<C*>(outputs[k]) + first : spare(k);
    }

    loop(formula, in.data(), out.data(), padded);

    for (std::size_t k = 0; k < outputs.size(); ++k) {
      if (outputs[k] == nullptr || out[k] != spare(k)) continue;
      if (is_wide(k)) {
        std::copy_n(out[k], count, static_cast<C*>(outputs[k]) + first);
        continue;
      }
      for_lanes(count, [to = static_cast<Out*>(outputs[k]) + first, from = out[k]](Index i) {
        to[i] = convert<Out>(from[i]);
      });
    }
  });
}

template <class Formula, class C, std::size_t... leaf>
[[gnu::flatten]] void value_loop(const void* state, const C* const* in, C* const* out,
                                 Index count) {
  const Formula formula = *static_cast<const Formula*>(state);
  const std::array from{in[leaf]...};
  C* to = out[0];
  for_whole_blocks(count, [&](Index i) {
    const std::array x{from[leaf][i]...};
    to[i] = formula.value(x.data());
  });
}

template <class Formula, class C, std::size_t... leaf>
[[gnu::flatten]] void gradient_loop(const void* state, const C* const* in, C* const* out,
                                    Index count) {
  const Formula formula = *static_cast<const Formula*>(state);
  const std::array from{in[leaf]...};
  const C* gradient = in[sizeof...(leaf)];
  const std::array to{out[leaf]...};
  for_whole_blocks(count, [&](Index i) {
    const std::array x{from[leaf][i]...};
    std::array<C, sizeof...(leaf)> dx{};
    formula.backward(x.data(), gradient[i], dx.data());
    ((to[leaf][i] = dx[leaf]), ...);
  });
}

struct Elementwise {
  template <class T, class Formula, std::size_t n, class Out>
  static void map(const Formula& formula, const std::array<Strided<const void>, n>& leaves,
                  const Strided<Out>& out) {
    using C = Wide<T>;
    [&]<std::size_t... leaf>(std::index_sequence<leaf...>) {
      const std::array inputs{stream<T, Formula, leaf>(leaves[leaf])...};
      run_chunks<C, Out>(out.layout.shape.numel(), inputs, std::array<void*, 1>{out.data}, 0,
                         &value_loop<Formula, C, leaf...>, &formula);
    }(std::make_index_sequence<n>{});
  }

  template <class T, class Formula, std::size_t n>
  static void map_backward(const Formula& formula, const std::array<Strided<const void>, n>& leaves,
                           const Strided<const T>& gradient, const std::array<void*, n>& targets,
                           unsigned wide) {
    using C = Wide<T>;
    [&]<std::size_t... leaf>(std::index_sequence<leaf...>) {
      const std::array inputs{stream<T, Formula, leaf>(leaves[leaf])...,
                              stream<T, Formula, n>({gradient.data, gradient.layout})};
      run_chunks<C, T>(gradient.layout.shape.numel(), inputs, targets, wide,
                       &gradient_loop<Formula, C, leaf...>, &formula);
    }(std::make_index_sequence<n>{});
  }

 private:
  template <class T, class Formula, std::size_t leaf>
  static InputStream<Wide<T>> stream(const Strided<const void>& source) {
    static_assert(leaf < max_streams, "retape: a functor takes at most 16 tensors");
    using Stored = std::conditional_t<((Formula::masks >> leaf) & 1U) != 0, bool, T>;
    return {{source.data, source.layout.collapsed()}, &read_run<Stored, Wide<T>>};
  }
};

// retape::compiled holds these instances. A file that needs another compiles it itself.
#define RETAPE_CHUNKS_OF(MARK, T) MARK(run_chunks<Wide<T>, T>)
#define RETAPE_ELEMENTWISE_KERNELS(MARK)            \
  RETAPE_FOR_FLOATING_TYPES(RETAPE_CHUNKS_OF, MARK) \
  MARK(run_chunks<float, bool>)                     \
  MARK(run_chunks<Index, Index>)                    \
  MARK(run_chunks<Index, bool>)

#ifdef RETAPE_COMPILED
RETAPE_ELEMENTWISE_KERNELS(RETAPE_EXTERN)
#endif

}  // namespace retape::detail::cpu
