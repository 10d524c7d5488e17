// A batch's images, on their way from the thread that decodes them to the model's device.
#pragma once

#include <any>
#include <utility>
#include <vector>

#include <retape/tensor/pinned.hpp>

#include "options.hpp"

namespace trainer {

/// The data fills `values`, and knows nothing of precision or device. The task then calls `pin` on
/// the same worker thread, so that the training thread touches no pixel.
class Pixels {
 public:
  std::vector<float> values;

  template <rt::Floating T, rt::DeviceTag Device>
  void pin() {
    const std::vector<float> all = std::exchange(values, {});
    pinned_ = rt::Pinned<T, Device>({all.size()}, all);
  }

  template <rt::Floating T, rt::DeviceTag Device>
  rt::Tensor<T, Device> upload(const rt::Shape& shape) const {
    return std::any_cast<const rt::Pinned<T, Device>&>(pinned_).upload().reshape(shape);
  }

 private:
  std::any pinned_;
};

}  // namespace trainer
