// The sparse matrix by which resampling maps one axis of an image.
#pragma once

#include <algorithm>
#include <concepts>
#include <functional>
#include <numeric>
#include <type_traits>

#include "retape/tensor/tensor.hpp"

namespace retape::detail {

/// For each place along an axis, the places that it is a weighted sum of. It is a rule and no
/// table, so an op on the tape holds nothing that grows with the image.
struct Taps {
  using Add = std::function<void(Index input, double weight)>;

  Index inputs;
  Index outputs;
  std::function<void(Index output, const Add& add)> of_output;
};

/// Taps as compressed sparse rows on a device, in memory that a budget counts.
template <Floating C, DeviceTag Device>
class TapTable {
 public:
  TapTable(const Taps& taps, bool transposed)
      : inputs(transposed ? taps.outputs : taps.inputs),
        outputs(transposed ? taps.inputs : taps.outputs) {
    const auto for_each_tap = [&](const auto& use) {
      Index output = 0;
      const Taps::Add add = [&](Index input, double weight) {
        transposed ? use(input, output, weight) : use(output, input, weight);
      };
      for (; output < taps.outputs; ++output) taps.of_output(output, add);
    };
    Index count = 0;
    for_each_tap([&](Index /*row*/, Index /*place*/, double /*weight*/) { ++count; });
    // The name depends on Device, or clang would need the CPU's backend wherever this is included.
    using Host = std::conditional_t<std::same_as<Device, Cpu>, Device, Cpu>;
    starts_ = Array::allocate(array_type<Index, Host>, {outputs + 2});
    places_ = Array::allocate(array_type<Index, Host>, {count});
    weights_ = Array::allocate(array_type<C, Cpu>, {count});

    if (!rehearsing()) {
      // A counting sort. Each row's cursor lies one place on, and ends as the next row's start.
      auto* const starts = starts_.data<Index>();
      std::fill_n(starts, outputs + 2, 0);
      for_each_tap([&](Index row, Index /*place*/, double /*weight*/) { ++starts[row + 2]; });
      std::partial_sum(starts, starts + outputs + 2, starts);
      for_each_tap([&](Index row, Index place, double weight) {
        const Index at = starts[row + 1]++;
        places_.data<Index>()[at] = place;
        weights_.data<C>()[at] = static_cast<C>(weight);
      });
    }
    if constexpr (!std::same_as<Device, Cpu>) {
      upload<Index>(starts_);
      upload<Index>(places_);
      upload<C>(weights_);
    }
  }

  const Index* starts() const { return starts_.data<const Index>(); }
  const Index* places() const { return places_.data<const Index>(); }
  const C* weights() const { return weights_.data<const C>(); }

  Index inputs;
  Index outputs;

 private:
  template <class Number>
  static void upload(Array& array) {
    const Array on_device = Array::allocate(array_type<Number, Device>, array.shape());
    copy_across<Cpu, Device, Number>(array, on_device);
    array = on_device;
  }

  Array starts_, places_, weights_;
};

}  // namespace retape::detail
