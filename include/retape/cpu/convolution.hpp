#pragma once

#include <concepts>

#include "retape/core/conv_geometry.hpp"
#include "retape/cpu/copy.hpp"
#include "retape/cpu/memory.hpp"

#ifdef RETAPE_USE_ONEDNN
#include "retape/cpu/onednn_convolution.hpp"
#endif

namespace retape::detail::cpu {

struct Convolution {
  /// One pass through the backend's library; no array is empty. If the library does not take it,
  /// this does nothing and returns false. `Out` is the wide type for a weight's gradient.
  template <class T, class Out>
  static bool convolve([[maybe_unused]] ConvPass pass, [[maybe_unused]] const ConvGeometry& g,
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

 private:
  template <class From, class To>
  static void convert_all(const Shape& shape, const From* from, To* to) {
    const Layout layout = Layout::contiguous(shape);
    Copying::copy(Strided<const From>{from, layout}, Strided<To>{to, layout});
  }
};

}  // namespace retape::detail::cpu
