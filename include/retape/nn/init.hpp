// Initial weights. Each function takes its draw from the generator at once, but the numbers are
// computed only when the parameter is first used, and never if a file's weights replace them first.
// They are drawn in the wide type, so a 16-bit parameter's master is not rounded.
#pragma once

#include <array>
#include <optional>

#include "retape/tensor/parameter.hpp"
#include "retape/tensor/random.hpp"

namespace retape {

namespace detail {

/// A WeightSource of `sample * scale + shift`, computed in the wide type W. It calls the backend
/// itself, because an op would be recorded by whichever step first reads the parameter.
template <class Distribution, Floating W, DeviceTag Device>
struct RandomWeights {
  RandomDraw draw;
  W scale;
  W shift;
  std::optional<Index> zero_row{};

  void operator()(const Array& target) const {
    if (target.shape().numel() == 0) return;
    if (target.type->wide != nullptr) {
      const Array wide = Array::allocate(*target.type->wide, target.shape(), MemoryKind::parameter);
      (*this)(wide);
      return wide.copy_to(target);
    }
    using Scaled = Call<Multiply, Argument<false>, Constant<W>>;
    const Scaled scaled{{Argument<false>{}}, {Constant<W>{scale}}, Multiply{}};
    const Call<Add, Scaled, Constant<W>> formula{{scaled}, {Constant<W>{shift}}, Add{}};
    Backend<Device>::template sample<Distribution>(draw, target.shape().numel(), target.data<W>());
    const std::array<Strided<const void>, 1> samples{target.strided<const void>()};
    Backend<Device>::template map<W>(formula, samples, target.strided<W>());
    if (zero_row) target.type->zero(target.viewed(target.layout.sliced(0, *zero_row, 1)));
  }
};

template <class Distribution, Floating T, DeviceTag Device>
void draw_weights(Parameter<T, Device>& parameter, double scale, double shift,
                  std::optional<Index> zero_row = {}) {
  if (!parameter.defined()) detail::refuse_undefined("Parameter");
  Access::state(parameter)->initialize(RandomWeights<Distribution, Wide<T>, Device>{
      default_generator().draw(), static_cast<Wide<T>>(scale), static_cast<Wide<T>>(shift),
      zero_row});
}

}  // namespace detail

namespace nn::init {

/// Like the functions of `torch.nn.init`, these set a parameter in place. The random ones use the
/// default generator.
template <Floating T, DeviceTag Device>
void constant_(Parameter<T, Device>& parameter, double value) {
  if (!parameter.defined()) detail::refuse_undefined("Parameter");
  detail::Access::state(parameter)->initialize([value](const detail::Array& target) {
    using Storage = detail::StorageBackend<Device>;
    if (target.type->wide != nullptr) {
      return Storage::fill(target.strided<T>(), detail::convert<T>(value));
    }
    Storage::fill(target.strided<Wide<T>>(), detail::convert<Wide<T>>(value));
  });
}

template <Floating T, DeviceTag Device>
void uniform_(Parameter<T, Device>& parameter, double low = 0, double high = 1) {
  detail::draw_weights<detail::Uniform<Wide<T>>>(parameter, high - low, low);
}

template <Floating T, DeviceTag Device>
void normal_(Parameter<T, Device>& parameter, double mean = 0, double stddev = 1) {
  detail::draw_weights<detail::Normal>(parameter, stddev, mean);
}

/// Normal rows for an embedding table. The row `padding_idx` is all zeros.
template <Floating T, DeviceTag Device>
void embedding_(Parameter<T, Device>& table, double stddev = 1,
                std::optional<Index> padding_idx = {}) {
  require(table.dim() == 2, "embedding_", "the table must be a matrix, but it is ", table.shape());
  require(!padding_idx || (*padding_idx >= 0 && *padding_idx < table.size(0)), "Embedding",
          "padding_idx ", padding_idx.value_or(0), " must be a row of ", table.shape());
  // Adding a negative zero changes no number, not even the sign of a zero.
  detail::draw_weights<detail::Normal>(table, stddev, -0.0, padding_idx);
}

}  // namespace nn::init
}  // namespace retape
