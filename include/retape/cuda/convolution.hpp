// Brings a convolution's arrays into the form that cuDNN's tensor-core kernels want.
#pragma once

#include <concepts>
#include <optional>

#include "retape/cuda/copy.hpp"
#include "retape/cuda/library_convolution.hpp"

namespace retape::detail::gpu {

struct Convolution {
  template <class T, class Out>
  static bool convolve(ConvPass pass, const ConvGeometry& g, const T* first, const T* second,
                       Out* result) {
    if (std::same_as<T, double> || library_convolution == nullptr) return false;
    const ConvElement half = std::same_as<T, bf16> ? ConvElement::bf16 : ConvElement::fp16;
    const ConvProblem problem{pass, g, Half<T> ? half : ConvElement::fp32,
                              !Half<T> && cuda::allow_tf32(), cuda::is_deterministic()};
    const Layout weight = Layout::contiguous(g.weight_shape()).permuted({0, 2, 3, 1});
    const bool of_weight = pass == ConvPass::weight_grad;

    const Aligned<T> a(first, Layout::contiguous(g.first_shape(pass)));
    const Aligned<T> b(second, of_weight ? Layout::contiguous(g.output_shape()) : weight);
    if (!of_weight && aligned(result)) return library_convolution(problem, a.data, b.data, result);

    const Layout target = of_weight ? weight : Layout::contiguous(g.result_shape(pass));
    const Scratch<Out> packed(target.shape.numel());
    if (!library_convolution(problem, a.data, b.data, packed.data())) return false;
    Copying::copy(Strided<const Out>{packed.data(), Layout::contiguous(target.shape)},
                  Strided<Out>{result, target});
    return true;
  }

 private:
  /// An array where it lies, if it is contiguous and aligned, and otherwise a copy that is.
  template <class T>
  struct Aligned {
    Aligned(const T* source, const Layout& layout) : data(source) {
      if (layout.is_contiguous() && aligned(source)) return;
      data = copy.emplace(layout.shape.numel()).data();
      Copying::copy(Strided<const T>{source, layout},
                    Strided<T>{copy->data(), Layout::contiguous(layout.shape)});
    }

    const T* data;
    std::optional<Scratch<T>> copy;
  };
};

}  // namespace retape::detail::gpu
