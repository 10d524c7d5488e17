// Chooses the kernel for an element type, from the units that the build's target has.
#pragma once

#include <type_traits>

#include "retape/cpu/gemm/amx.hpp"
#include "retape/cpu/gemm/tile_product.hpp"

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

enum class Bf16Units : std::uint8_t { none, vectors, tiles };

/// The units that multiply bf16. Tests lower it, so that one machine checks every kernel.
inline Bf16Units& bf16_units() {
#if defined(RETAPE_HAS_AMX)
  // These CPUs multiply pairs in vectors no faster than floats.
  static Bf16Units units = AmxKernel::permitted() ? Bf16Units::tiles : Bf16Units::none;
#elif defined(__AVX512BF16__)
  static Bf16Units units = Bf16Units::vectors;
#else
  static Bf16Units units = Bf16Units::none;
#endif
  return units;
}

/// Calls `use` with the kernel for T, which is `Widening` unless the CPU has units for T.
template <class T, class Widening, class Use>
auto with_kernel(const Use& use) {
#ifdef __AVX512BF16__
  if constexpr (std::same_as<T, bf16>) {
#ifdef RETAPE_HAS_AMX
    if (bf16_units() == Bf16Units::tiles) return use(AmxKernel{});
#endif
    if (bf16_units() == Bf16Units::vectors) return use(VectorKernel<Bf16Pair>{});
  }
#endif
  return use(Widening{});
}

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
