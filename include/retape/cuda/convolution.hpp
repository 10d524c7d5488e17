// Brings a convolution's arrays into the form that cuDNN's tensor-core kernels want.
#pragma once

#include <concepts>
#include <optional>

#include "retape/cuda/copy.hpp"
#include "retape/cuda/fallbacks.hpp"
#include "retape/cuda/library_convolution.hpp"
#include "retape/cuda/routes.hpp"

namespace retape::detail::gpu {

struct Convolution {
  template <class T, class Out>
  static bool convolve(ConvPass pass, const ConvGeometry& g, const T* first, const T* second,
                       Out* result) {
    if (!std::same_as<T, double> && library_convolution != nullptr &&
        try_library(pass, g, first, second, result)) {
      return true;
    }
    Fallbacks::instance().count("convolution passes without cuDNN");
    return false;
  }

 private:
  template <class T, class Out>
  static bool try_library(ConvPass pass, const ConvGeometry& g, const T* first, const T* second,
                          Out* result) {
    const ConvElement half = std::same_as<T, bf16> ? ConvElement::bf16 : ConvElement::fp16;
    ConvProblem problem{pass, g, Half<T> ? half : ConvElement::fp32, !Half<T> && cuda::allow_tf32(),
                        cuda::is_deterministic()};
    const Layout weight = Layout::contiguous(g.weight_shape()).permuted({0, 2, 3, 1});
    const bool of_weight = pass == ConvPass::weight_grad;

    const Aligned<T> a(first, Layout::contiguous(g.first_shape(pass)));
    const Aligned<T> b(second, of_weight ? Layout::contiguous(g.output_shape()) : weight);
    if (!of_weight && aligned(result)) return library_convolution(problem, a.data, b.data, result);

    const Strided<Out> target{result,
                              of_weight ? weight : Layout::contiguous(g.result_shape(pass))};
    const bool may_narrow = of_weight && std::same_as<T, bf16>;  // in fp16 the sum could overflow
    if (!(may_narrow && routes.narrow_convolution_grads) &&
        through_scratch<Out>(problem, a.data, b.data, target)) {
      return true;
    }
    // Few of cuDNN's engines write fp32 from 16 bits, and none does for a stem or a depthwise
    // layer.
    problem.narrow_weight_grad = true;
    if (!may_narrow || !through_scratch<T>(problem, a.data, b.data, target)) return false;
    Fallbacks::instance().count("convolution weight gradients rounded to 16 bits");
    return true;
  }

  /// cuDNN writes contiguous elements of the type `Written`.
  template <class Written, class Out>
  static bool through_scratch(const ConvProblem& problem, const void* first, const void* second,
                              const Strided<Out>& target) {
    const Shape& shape = target.layout.shape;
    const Scratch<Written> packed(shape.numel());
    if (!library_convolution(problem, first, second, packed.data())) return false;
    Copying::copy(Strided<const Written>{packed.data(), Layout::contiguous(shape)}, target);
    return true;
  }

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
