// Runs a check with each of the kernels that this build and CPU have for bf16.
#pragma once

#include <doctest/doctest.h>

#include <retape/autograd/grad_mode.hpp>
#include <retape/cpu/gemm/units.hpp>

namespace retape::testing {

/// For any other T, the check runs once.
template <class T, class Check>
void for_each_kernel(const Check& check) {
  using detail::cpu::Bf16Units;
  constexpr bool uses_units = std::same_as<T, bf16> || std::same_as<T, float>;
  const Bf16Units best = uses_units ? detail::cpu::bf16_units() : Bf16Units::none;
  for (const Bf16Units units : {Bf16Units::none, Bf16Units::vectors, Bf16Units::tiles}) {
    if (units > best) break;
    INFO("bf16 units: ", static_cast<int>(units));
    const detail::ScopedValue chosen(detail::cpu::bf16_units(), units);
    check();
  }
}

}  // namespace retape::testing
