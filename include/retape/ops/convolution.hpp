// Two-dimensional convolutions and their transposes.
#pragma once

#include <string_view>

#include "retape/core/conv_geometry.hpp"
#include "retape/ops/conv_products.hpp"
#include "retape/ops/image_axes.hpp"
#include "retape/ops/linear.hpp"

namespace retape {

struct Conv2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  Index groups = 1;
  /// The input and the result are [batch, height, width, channels], which is faster.
  bool channels_last = false;
};

struct ConvTranspose2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  /// Further rows and columns at the result's bottom and right.
  Size2d output_padding = 0;
  Index groups = 1;
  Size2d dilation = 1;
  bool channels_last = false;
};

namespace detail {

/// A transposed convolution is the gradient of a plain one, so it has the same passes in other
/// places. Channels are last.
template <Floating T, DeviceTag Device>
struct ConvolutionOp {
  static constexpr bool rehearsable = true;
  static constexpr int x = 0, weight = 1, bias = 2;
  std::string_view name;
  ConvGeometry geometry;
  bool transposed;

  Shape shape(InputShapes /*in*/) const {
    return transposed ? geometry.input_shape() : geometry.output_shape();
  }
  double cost(InputShapes in) const {
    return 2.0 * static_cast<double>(geometry.output_shape().numel()) *
           static_cast<double>(in[weight].with(0, 1).numel());
  }
  Reads reads(Wanted wanted) const {
    return Reads{}.input(x, wanted[weight]).input(weight, wanted[x]);
  }

  void forward(const Forward<T, Device>& pass) const {
    map_images(transposed, pass.input_data(x), pass.input_data(weight), pass.output());
    if (const Tensor<T, Device> shift = pass.input(bias); shift.defined()) {
      const Shape& shape = pass.output_shape();
      Backend<Device>::add(strided(shift.expand(shape)),
                           Strided<T>{pass.output(), Layout::contiguous(shape)});
    }
  }

  void backward(const Backward<T, Device>& pass) const {
    const Tensor<T, Device> gradient = pass.output_grad();
    if (auto* target = pass.template input_grad<Wide<T>>(bias)) {
      Backend<Device>::template fold<Fold::sum>(split_around(gradient.shape(), 0, 3),
                                                gradient.data(), target);
    }
    if (pass.wants(weight)) {
      const T* first = transposed ? gradient.data() : pass.input_data(x);
      const T* second = transposed ? pass.input_data(x) : gradient.data();
      auto* target = pass.template input_grad<Wide<T>>(weight);
      if (!done_without_products(ConvPass::weight_grad, first, second, target)) {
        ConvProducts<T, Device>(geometry).weight_grad(first, second, target);
      }
    }
    if (pass.wants(x)) {
      map_images(!transposed, gradient.data(), pass.input_data(weight), pass.input_grad(x));
    }
  }

 private:
  void map_images(bool backwards, const T* images, const T* filters, T* result) const {
    const ConvPass pass = backwards ? ConvPass::input_grad : ConvPass::output;
    if (done_without_products(pass, images, filters, result)) return;
    const ConvProducts<T, Device> products(geometry);
    if (backwards) return products.input_grad(images, filters, result);
    products.output(images, filters, result);
  }

  template <class Out>
  bool done_without_products(ConvPass pass, const T* first, const T* second, Out* result) const {
    if (geometry.input_shape().numel() > 0 && geometry.output_shape().numel() > 0) {
      return Backend<Device>::convolve(pass, geometry, first, second, result);
    }
    Backend<Device>::fill(Strided<Out>{result, Layout::contiguous(geometry.result_shape(pass))},
                          Out{});
    return true;
  }
};

/// `given` is the input's shape as the caller has it, and `bias` is null if there is none.
ConvGeometry conv_geometry(std::string_view op, bool transposed, const Shape& given,
                           const Shape& weight, const Shape* bias,
                           const ConvTranspose2dOptions& options);

template <Floating T, DeviceTag Device>
Tensor<T, Device> convolution(bool transposed, const Tensor<T, Device>& x,
                              const Tensor<T, Device>& weight, const Tensor<T, Device>& bias,
                              const ConvTranspose2dOptions& options) {
  const std::string_view op = transposed ? "conv_transpose2d" : "conv2d";
  const ConvGeometry g =
      conv_geometry(op, transposed, x.shape(), weight.shape(), shape_or_null(bias), options);
  const Tensor<T, Device> images = options.channels_last ? x : x.permute({0, 2, 3, 1});
  const bool pointwise =
      !transposed && g.groups == 1 && g.kernel == 1 && g.stride == 1 && g.padding == 0;
  const Tensor<T, Device> result =
      pointwise ? linear(images, weight.flatten(1), bias)
                : apply_op(ConvolutionOp<T, Device>{op, g, transposed}, images, weight, bias);
  return options.channels_last ? result : result.permute({0, 3, 1, 2});
}

}  // namespace detail

/// For x [batch, in, height, width], weight [out, in / groups, height, width] and an optional bias
/// [out].
template <FloatingTensor X, FloatingTensor W, FloatingTensor B = TensorOf<X>>
TensorOf<X> conv2d(const X& x, const W& weight, const B& bias = {},
                   const Conv2dOptions& options = {}) {
  if constexpr (detail::check_same_type<X, W, B>()) {
    return detail::convolution<ElementOf<X>, DeviceOf<X>>(
        false, x, weight, bias,
        {options.stride, options.padding, 0, options.groups, options.dilation,
         options.channels_last});
  } else {
    return {};
  }
}

/// The transpose of `conv2d`, for a weight [in, out / groups, height, width].
template <FloatingTensor X, FloatingTensor W, FloatingTensor B = TensorOf<X>>
TensorOf<X> conv_transpose2d(const X& x, const W& weight, const B& bias = {},
                             const ConvTranspose2dOptions& options = {}) {
  if constexpr (detail::check_same_type<X, W, B>()) {
    return detail::convolution<ElementOf<X>, DeviceOf<X>>(true, x, weight, bias, options);
  } else {
    return {};
  }
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/ops/convolution.ipp"
#endif
