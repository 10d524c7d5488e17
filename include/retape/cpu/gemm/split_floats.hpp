// fp32 products on the tile registers, at fp32's precision. They apply where every element of `b`
// is a bf16 number, as in a frozen model from a bf16 file. A float is the exact sum of three bf16,
// each of those times a bf16 is exact in a float, and the tiles add in floats.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "retape/core/allocation_hooks.hpp"
#include "retape/cpu/conversion.hpp"
#include "retape/cpu/gemm/arguments.hpp"
#include "retape/cpu/gemm/units.hpp"

#ifdef RETAPE_HAS_AMX

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

struct SplitKernel : AmxKernelWith<3> {
  /// The values decide, and not their stored type, so that widening a weight changes no bit. For a
  /// weight that trains, the first row settles it.
  template <class Out>
  static bool suits(const GemmArguments<float, Out>& args) {
    constexpr Index least = 32;      // a smaller product leaves most of a tile empty
    if (rehearsing()) return false;  // there are no values, and no kernel allocates
    return bf16_units() == Bf16Units::tiles && !args.a.transposed && args.depth >= least &&
           std::ranges::all_of(args.parts, [&](const GemmPart<float, Out>& part) {
             return part.columns >= least && part.b.activation == nullptr &&
                    has_only_bf16(part.b, args.depth, part.columns);
           });
  }

  /// Writes each row's three terms one after the other, with `words` words each.
  [[gnu::noinline]] static void split_rows(GemmOperand<float> a, Index rows, Index depth,
                                           Index words, Word* to, Index to_row_stride) {
    for (Index row = 0; row < rows; ++row, to += to_row_stride) {
      const float* const from = a.from(row, 0).data;
      const auto load = [&](Index i) {
        return i < depth ? load_wide(from + i, depth - i) : Vector<float>{};
      };
      for (Index word = 0; word < words; word += lanes) {
        Vector<float> first = load(2 * word);
        Vector<float> second = load(2 * word + lanes);
#pragma GCC unroll 3
        for (Index term = 0; term < terms; ++term) {
          // NOLINTNEXTLINE(portability-simd-intrinsics)
          const __m512bh pairs = _mm512_cvtne2ps_pbh(take_term(second), take_term(first));
          store_vector(Vector<Word>(pairs), to + term * words + word);
        }
      }
    }
  }

 private:
  /// Returns the leading 8 digits of `rest`, and leaves the others there. Cutting cannot overflow,
  /// as rounding could, and an infinity leaves 0.
  [[gnu::always_inline]] static Vector<float> take_term(Vector<float>& rest) {
    const auto term = Vector<float>(Vector<Word>(rest) & 0xFFFF0000U);
    rest = rest == term ? Vector<float>{} : rest - term;
    return term;
  }

  [[gnu::noinline]] static bool has_only_bf16(GemmOperand<float> b, Index rows, Index columns) {
    if (b.narrow == Narrow::bf16) return true;
    if (b.transposed) std::swap(rows, columns);
    std::uint32_t low_bits = 0;
    b.as_stored([&](auto stored) {
      for (Index row = 0; row < rows && low_bits == 0; ++row) {
        Vector<Word> bits{};
        for_vectors<float>(columns, [&](Index i, Index left) {
          bits |= Vector<Word>(load_wide(stored.data + row * stored.leading_dimension + i, left));
        });
        low_bits = spread<Word>(bits, [](auto x, auto y) { return x | y; })[0] & 0xFFFFU;
      }
    });
    return low_bits == 0;
  }
};

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
#endif
