#pragma once

#include <concepts>

#include "retape/core/instances.hpp"
#include "retape/cpu/convolution.hpp"
#include "retape/cpu/copy.hpp"

#ifdef RETAPE_USE_ONEDNN
#include "retape/cpu/onednn_convolution.hpp"
#endif

namespace retape::detail::cpu {

template <class From, class To>
void convert_all(const Shape& shape, const From* from, To* to) {
  const Layout layout = Layout::contiguous(shape);
  Copying::copy(Strided<const From>{from, layout}, Strided<To>{to, layout});
}

template <class T, class Out>
bool Convolution::convolve([[maybe_unused]] ConvPass pass, [[maybe_unused]] const ConvGeometry& g,
                           [[maybe_unused]] const T* first, [[maybe_unused]] const T* second,
                           [[maybe_unused]] Out* result) {
#ifdef RETAPE_USE_ONEDNN
  if constexpr (std::same_as<Wide<T>, float>) {
    const OneDnnConvolution* plan = OneDnnConvolution::find(pass, g);
    if (plan == nullptr) return false;
    if constexpr (std::same_as<T, float>) {
      plan->run(first, second, result);
    } else {
      const Scratch<float> a(g.first_shape(pass).numel());
      const Scratch<float> b(g.second_shape(pass).numel());
      const Scratch<float> wide(g.result_shape(pass).numel());
      convert_all(g.first_shape(pass), first, a.data());
      convert_all(g.second_shape(pass), second, b.data());
      plan->run(a.data(), b.data(), wide.data());
      convert_all<float>(g.result_shape(pass), wide.data(), result);
    }
    return true;
  }
#endif
  return false;
}

#ifdef RETAPE_COMPILED
// NOLINTNEXTLINE(bugprone-macro-parentheses): T is a type
#define RETAPE_CONVOLUTION_KERNELS(MARK, T) MARK(Convolution::convolve<T, Wide<T>>)
RETAPE_FOR_FLOATING_TYPES(RETAPE_CONVOLUTION_KERNELS, RETAPE_INSTANTIATE)
RETAPE_INSTANTIATE(Convolution::convolve<bf16, bf16>)
RETAPE_INSTANTIATE(Convolution::convolve<fp16, fp16>)
#endif

}  // namespace retape::detail::cpu
