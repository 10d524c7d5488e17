// bf16 products on Intel's tile registers (AMX). oneDNN has such kernels, but it generates code for
// each new shape, and packed sequences bring new shapes in every step.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "retape/cpu/gemm/tile_product.hpp"

#if defined(__AMX_BF16__) && defined(__AVX512BF16__) && defined(__linux__)
#define RETAPE_HAS_AMX
#include <sys/syscall.h>
#include <unistd.h>

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

/// Tiles 0 to 3 hold 32 x 32 sums, 4 and 5 hold `a`, and 6 and 7 hold `b`. The instructions are in
/// assembly, since GCC 12's intrinsics do not tell the compiler which memory they read. Each
/// row of `a` is the sum of `term_count` rows of bf16, which lie one after the other.
template <Index term_count>
struct AmxKernelWith {
  using Word = Bf16Pair;
  static constexpr Index terms = term_count;
  static constexpr Index block_height = 32;
  static constexpr Index panel_width = 32;
  static constexpr Index max_words = 512;
  static constexpr Index word_multiple = 16;
  static constexpr Index block_words = 384 * max_words;  // 768 KiB of a cache of 2 MiB
  static constexpr bool has_whole_tiles = true;

  /// Linux 5.16 and later let a process use the tile registers once it has asked.
  static bool permitted() {
    constexpr long request_permission = 0x1023;
    constexpr long tile_data = 18;
    static const bool granted = syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
    return granted;
  }

  /// Shapes all tiles as 16 rows of 64 bytes. They are released afterwards, since other libraries
  /// shape them differently, and live tiles make each switch of threads save 8 KiB.
  struct Scope {
    Scope() {
      alignas(64) static constexpr std::array<std::uint8_t, 64> shapes = [] {
        std::array<std::uint8_t, 64> bytes{1};
        for (std::size_t tile = 0; tile < 8; ++tile) {
          bytes[16 + 2 * tile] = 64;
          bytes[48 + tile] = 16;
        }
        return bytes;
      }();
      asm volatile("ldtilecfg %0" : : "m"(shapes));
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { asm volatile("tilerelease"); }
  };

  static void plan(Lookahead& next, Index panels, Index words) {
    next.spread_over(panels * words / word_multiple, most_fetches_per_step);
  }

  /// `start` is null, or `out` itself.
  template <std::same_as<Lookahead>... Next>
  [[gnu::noinline]] static void multiply(const TileProduct<Word>& tile, Index rows, Index columns,
                                         Next&... next) {
    for (Index row = 0; row < rows; row += 32) {
      for (Index column = 0; column < columns; column += 32) {
        const bool tall = rows - row > 16;
        if (columns - column > 16) {
          tall ? square<true, true>(tile, row, column, next...)
               : square<false, true>(tile, row, column, next...);
        } else {
          tall ? square<true, false>(tile, row, column, next...)
               : square<false, false>(tile, row, column, next...);
        }
      }
    }
  }

 private:
  static constexpr Index most_fetches_per_step = 16;

  template <int tile>
  [[gnu::always_inline]] static void load(const void* from, Index row_bytes) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2"
                 :
                 : "r"(from), "r"(row_bytes), "i"(tile)
                 : "memory");
  }

  /// Loads what is used once, so that it leaves `a` in the first-level cache.
  template <int tile>
  [[gnu::always_inline]] static void stream(const void* from, Index row_bytes) {
    asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2"
                 :
                 : "r"(from), "r"(row_bytes), "i"(tile)
                 : "memory");
  }

  template <int tile>
  [[gnu::always_inline]] static void begin(const void* from, Index row_bytes, bool add) {
    if (add) return load<tile>(from, row_bytes);
    asm volatile("tilezero %%tmm%c0" : : "i"(tile));
  }

  template <int tile>
  [[gnu::always_inline]] static void store(void* to, Index row_bytes) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)"
                 :
                 : "r"(to), "r"(row_bytes), "i"(tile)
                 : "memory");
  }

  template <int sums, int a, int b>
  [[gnu::always_inline]] static void multiply_add() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(a), "i"(b));
  }

  [[gnu::always_inline]] static void fetch(Lookahead& next) {
    Lookahead::Cursor cursor = next.cursor;
    for (Index k = next.steps_per_round(); k > 0; --k) next.step(cursor);
    next.cursor = cursor;
  }

  template <bool tall, bool wide, class... Next>
  static void square(const TileProduct<Word>& tile, Index row, Index column, Next&... next) {
    const Index depth = tile.depth;
    const Index a_row_stride = tile.a_row_stride;
    const Index b_row_stride = tile.b_row_stride;
    const Index a_bytes = 4 * a_row_stride;
    const Index b_bytes = 4 * b_row_stride;
    const Index out_bytes = 4 * tile.out_row_stride;
    const Word* a = tile.a + row * tile.a_row_stride;
    const Word* b = tile.b + column;
    float* const upper = tile.out + row * tile.out_row_stride + column;
    float* const lower = tall ? upper + 16 * tile.out_row_stride : upper;
    const bool add = tile.start != nullptr;

    begin<0>(upper, out_bytes, add);
    if (wide) begin<1>(upper + 16, out_bytes, add);
    if (tall) begin<2>(lower, out_bytes, add);
    if (tall && wide) begin<3>(lower + 16, out_bytes, add);
    for (Index left = depth; left > 0; left -= 16, a += 16, b += 16 * b_row_stride) {
      load<4>(a, a_bytes);
      sizeof...(Next) > 0 ? stream<6>(b, b_bytes) : load<6>(b, b_bytes);
      multiply_add<0, 4, 6>();
      if (wide) sizeof...(Next) > 0 ? stream<7>(b + 16, b_bytes) : load<7>(b + 16, b_bytes);
      if (wide) multiply_add<1, 4, 7>();
      if (tall) load<5>(a + 16 * a_row_stride, a_bytes);
      if (tall) multiply_add<2, 5, 6>();
      if (tall && wide) multiply_add<3, 5, 7>();
#pragma GCC unroll 2
      for (Index term = 1; term < terms; ++term) {
        load<4>(a + term * depth, a_bytes);
        multiply_add<0, 4, 6>();
        if (wide) multiply_add<1, 4, 7>();
        if (tall) load<5>(a + term * depth + 16 * a_row_stride, a_bytes);
        if (tall) multiply_add<2, 5, 6>();
        if (tall && wide) multiply_add<3, 5, 7>();
      }
      (fetch(next), ...);
    }
    store<0>(upper, out_bytes);
    if (wide) store<1>(upper + 16, out_bytes);
    if (tall) store<2>(lower, out_bytes);
    if (tall && wide) store<3>(lower + 16, out_bytes);
  }
};

using AmxKernel = AmxKernelWith<1>;

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
#endif
