// Initial weights. They are drawn in the wide type, so a 16-bit parameter's master is not rounded.
#pragma once

#include "retape/tensor/parameter.hpp"
#include "retape/tensor/random.hpp"

namespace retape::nn::init {

/// These set a parameter in place, as those of `torch.nn.init` do, from the default generator.
template <Floating T, DeviceTag Device>
void constant_(Parameter<T, Device>& parameter, double value) {
  parameter.copy_(full<Wide<T>, Device>({}, value));
}

template <Floating T, DeviceTag Device>
void uniform_(Parameter<T, Device>& parameter, double low = 0, double high = 1) {
  parameter.copy_(rand<Wide<T>, Device>(parameter.shape()) * (high - low) + low);
}

template <Floating T, DeviceTag Device>
void normal_(Parameter<T, Device>& parameter, double mean = 0, double stddev = 1) {
  parameter.copy_(randn<Wide<T>, Device>(parameter.shape()) * stddev + mean);
}

}  // namespace retape::nn::init
