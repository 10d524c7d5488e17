// Convolutions as layers.
#pragma once

#include <algorithm>
#include <cmath>

#include "retape/nn/init.hpp"
#include "retape/ops/convolution.hpp"

namespace retape {
namespace detail {

template <Floating T, DeviceTag Device, class Options>
struct ConvLayer {
  Parameter<T, Device> weight;
  Parameter<T, Device> bias;
  Options options;

  ConvLayer() = default;

  /// Both are uniform within 1 / sqrt(the elements of `weight[0]`), as in PyTorch.
  ConvLayer(Index in_channels, Index out_channels, Size2d kernel, Options settings = {},
            bool with_bias = true)
      : options(settings) {
    constexpr bool transposed = std::same_as<Options, ConvTranspose2dOptions>;
    require(
        std::min({in_channels, out_channels, kernel.height, kernel.width, options.groups}) > 0 &&
            in_channels % options.groups == 0 && out_channels % options.groups == 0,
        transposed ? "ConvTranspose2d" : "Conv2d", "the channels ", in_channels, " and ",
        out_channels, " must be positive multiples of groups = ", options.groups,
        ", and the kernel ", kernel, " must not be empty");
    weight = Parameter<T, Device>::zeros(
        {transposed ? in_channels : out_channels,
         (transposed ? out_channels : in_channels) / options.groups, kernel.height, kernel.width});
    const double bound = 1 / std::sqrt(static_cast<double>(weight.shape().with(0, 1).numel()));
    nn::init::uniform_(weight, -bound, bound);
    if (!with_bias) return;
    bias = Parameter<T, Device>::zeros({out_channels});
    nn::init::uniform_(bias, -bound, bound);
  }

  void visit(auto& member) {
    member("weight", weight);
    member("bias", bias);
    member("options", options);
  }
};

}  // namespace detail

namespace nn {

/// `Conv2d(in_channels, out_channels, kernel, options = {}, with_bias = true)`.
template <Floating T, DeviceTag Device = Cpu>
struct Conv2d : detail::ConvLayer<T, Device, Conv2dOptions> {
  using Conv2d::ConvLayer::ConvLayer;

  Tensor<T, Device> operator()(const Tensor<T, Device>& x) const {
    return conv2d(x, this->weight, this->bias, this->options);
  }
};

/// It is constructed as a `Conv2d` is.
template <Floating T, DeviceTag Device = Cpu>
struct ConvTranspose2d : detail::ConvLayer<T, Device, ConvTranspose2dOptions> {
  using ConvTranspose2d::ConvLayer::ConvLayer;

  Tensor<T, Device> operator()(const Tensor<T, Device>& x) const {
    return conv_transpose2d(x, this->weight, this->bias, this->options);
  }
};

}  // namespace nn
}  // namespace retape
