// Batch normalization, with its running statistics.
#pragma once

#include "retape/ops/statistics.hpp"
#include "retape/tensor/buffer.hpp"
#include "retape/tensor/parameter.hpp"

namespace retape::nn {

struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
};

/// Normalises each channel of [batch, channels, ...], for any number of further axes. The running
/// statistics move once per call, and never when backward recomputes or the batch is empty.
template <Floating T, DeviceTag Device = Cpu>
struct BatchNorm {
  Parameter<T, Device> weight;
  Parameter<T, Device> bias;
  mutable Buffer<Wide<T>, Device> running_mean;
  mutable Buffer<Wide<T>, Device> running_var;
  mutable Buffer<Index, Device> num_batches_tracked;
  BatchNormOptions options;
  bool training = true;

  BatchNorm() = default;
  BatchNorm(Index channels, BatchNormOptions settings = {})
      : weight(ones<T, Device>({channels})),
        bias(zeros<T, Device>({channels})),
        running_mean(zeros<Wide<T>, Device>({channels})),
        running_var(ones<Wide<T>, Device>({channels})),
        num_batches_tracked(zeros<Index, Device>({})),
        options(settings) {}

  void visit(auto& member) {
    member("weight", weight);
    member("bias", bias);
    member("running_mean", running_mean);
    member("running_var", running_var);
    member("num_batches_tracked", num_batches_tracked);
    member("options", options);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& input) const {
    require(input.dim() >= 2 && input.size(1) == weight.size(0), "BatchNorm", "an input of shape ",
            input.shape(), " must be [batch, ", weight.size(0), ", ...]");
    const auto x = cast<Wide<T>>(input).reshape(
        {input.size(0), input.size(1), detail::split_around(input.shape(), 1).inner});
    const auto [center, variance] = training && x.numel() > 0
                                        ? track_batch(x)
                                        : Statistics{running_mean.eval(), running_var.eval()};
    const Wides scale = cast<Wide<T>>(weight) * rsqrt(variance + options.eps);
    const Wides shift = cast<Wide<T>>(bias);
    return cast<T>((x - center.unsqueeze(1)) * scale.unsqueeze(1) + shift.unsqueeze(1))
        .reshape(input.shape());
  }

 private:
  using Wides = Tensor<Wide<T>, Device>;

  struct Statistics {
    Wides mean;
    Wides variance;
  };

  Statistics track_batch(const Wides& x) const {
    const auto count = static_cast<double>(x.size(0) * x.size(2));
    require(count > 1, "BatchNorm",
            "training needs more than one value per channel, but [batch, "
            "channels, positions] is ",
            x.shape());
    Statistics batch{mean(x, {0, 2}), var(x, {0, 2}, {.correction = 0})};
    running_mean.lerp_(batch.mean, options.momentum);
    running_var.lerp_(batch.variance.detach() * (count / (count - 1)), options.momentum);
    num_batches_tracked.copy_(num_batches_tracked + 1);
    return batch;
  }
};

}  // namespace retape::nn
