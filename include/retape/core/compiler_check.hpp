// g++ 12.1 and 12.2 can store the words {a, a, 0, 0} as {a, a, a, a} (GCC bug 108599), which turns
// a convolution's stride into its padding. No macro shows the flags that prevent it, so each file
// tries such a store before main() starts.
#pragma once

#if __GNUC__ == 12 && __GNUC_MINOR__ < 3 && defined(__AVX2__) && !defined(__CUDA_ARCH__)

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace retape::detail {

[[gnu::noipa]] static void store_two_ones_and_two_zeros(void* words) {
  __builtin_memcpy(words, "\1\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", 32);
}

[[gnu::constructor]] static void refuse_miscompiled_constants() {
  std::array<std::uint64_t, 4> words;
  store_two_ones_and_two_zeros(words.data());
  if (words.back() == 0) return;
  std::fputs("retape: g++ " __VERSION__ " miscompiles " __BASE_FILE__
             " for this CPU; add -mmove-max=128 -mstore-max=128, or use g++ 12.3 or later\n",
             stderr);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace retape::detail

#endif
