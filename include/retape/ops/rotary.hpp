// Rotary positions (Su et al., 2021), with the halves of a head as the pairs, as in transformers.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "retape/core/kernel_arguments.hpp"
#include "retape/tensor/cast.hpp"
#include "retape/tensor/creation.hpp"

namespace retape {

/// How the frequencies are lowered, for a model that was extended to longer texts.
enum class RotaryScaling : std::uint8_t { none, linear, llama3 };

/// The fields have the names of transformers' `rope_parameters`.
struct RotaryOptions {
  double theta = 10000;
  RotaryScaling scaling = RotaryScaling::none;
  double factor = 1;
  /// These three are for `llama3`.
  double low_freq_factor = 1;
  double high_freq_factor = 4;
  Index original_max_position_embeddings = 8192;

  friend bool operator==(const RotaryOptions&, const RotaryOptions&) = default;
};

namespace detail {

/// The angle by which each of `width / 2` pairs turns from one position to the next.
std::vector<float> rotary_frequencies(Index width, const RotaryOptions& options);

void check_rotary(const Shape& x, const Shape& table, bool table_requires_grad);

/// Models were trained with angles that are rounded to float, which at position 4,096 moves them by
/// up to 2e-4. So every type rounds them likewise.
template <Floating C>
struct WriteRotaryTable {
  const Index* positions;
  const float* frequencies;
  Index pairs;
  C* table;

  RETAPE_HOST_DEVICE void operator()(Index i) const {
    const Index token = i / pairs;
    const C angle = static_cast<float>(positions[token]) * frequencies[i % pairs];
    C* const row = table + token * 2 * pairs;
    row[i % pairs] = std::cos(angle);
    row[pairs + i % pairs] = std::sin(angle);
  }
};

/// A cell is one pair of one head of one token. The table repeats after `rows` tokens.
template <Floating T>
struct TurnPairs {
  using C = Wide<T>;
  const T* from;
  const C* table;
  Index rows;
  Index heads;
  Index pairs;
  C direction;
  T* to;

  template <int n>
  RETAPE_HOST_DEVICE void run(Index token, Index head, Index pair) const {
    const C* const cos = table + token % rows * 2 * pairs + pair;
    const Index at = (token * heads + head) * 2 * pairs + pair;
    std::array<C, n> first;
    std::array<C, n> second;
    for (int i = 0; i < n; ++i) {
      const C a = convert<C>(from[at + i]);
      const C b = convert<C>(from[at + pairs + i]);
      const C sin = direction * cos[pairs + i];
      first[i] = a * cos[i] - b * sin;
      second[i] = b * cos[i] + a * sin;
    }
    for (int i = 0; i < n; ++i) to[at + i] = convert<T>(first[i]);
    for (int i = 0; i < n; ++i) to[at + pairs + i] = convert<T>(second[i]);
  }
};

/// Backward turns the gradient the other way, so it saves only the table.
template <Floating T, DeviceTag Device>
struct RotaryOp {
  static constexpr std::string_view name = "rotary";
  static constexpr bool rehearsable = true;
  static constexpr int x = 0, table = 1;

  Shape shape(InputShapes in) const { return in[x]; }
  Reads reads(Wanted /*wanted*/) const { return Reads{}.input(table); }

  void forward(const Forward<T, Device>& pass) const {
    turn(pass, pass.input_data(x), 1, pass.output());
  }

  void backward(const Backward<T, Device>& pass) const {
    turn(pass, pass.output_grad_data(), -1, pass.input_grad(x));
  }

 private:
  static void turn(const auto& pass, const T* from, Wide<T> direction, T* to) {
    const Shape& shape = pass.input_shape(x);
    const AxisSplit grid{Rows::of(shape, 2).count, shape[-2], shape[-1] / 2};
    Backend<Device>::each_cell(name, grid,
                               TurnPairs<T>{from, pass.template input_data<Wide<T>>(table),
                                            Rows::of(pass.input_shape(table)).count, grid.size,
                                            grid.inner, direction, to});
  }
};

}  // namespace detail

/// The cosines, and then the sines, of the angles for heads of `width` at these positions: [...,
/// width], in the wide type of T. All layers of a model can share one table.
template <Floating T, IndexTensor Positions>
Tensor<Wide<T>, DeviceOf<Positions>> rotary_table(const Positions& positions, Index width,
                                                  const RotaryOptions& options = {}) {
  using Device = DeviceOf<Positions>;
  constexpr std::string_view op = "rotary_table";
  const std::vector<float> on_host = detail::rotary_frequencies(width, options);
  const auto frequencies = tensor<float, Device>({on_host.size()}, on_host);
  const Tensor<Index, Device> places = cast<Index>(positions).contiguous();
  Shape shape = places.shape();
  shape.push_back(width);
  return detail::make_tensor<Wide<T>, Device>(shape, op, [&](Wide<T>* table) {
    for_each_index<Device>(
        op, shape.numel() / 2, 32,
        detail::WriteRotaryTable<Wide<T>>{places.data(), frequencies.data(), width / 2, table});
  });
}

/// Turns each head of `x` [..., heads, width] by its token's row of a `rotary_table`. A table of
/// [length, width] serves every row of a batch [batch, length, heads, width].
template <FloatingTensor X>
TensorOf<X> rotary(const X& x, const Tensor<Wide<ElementOf<X>>, DeviceOf<X>>& table) {
  detail::check_rotary(x.shape(), table.shape(), table.requires_grad());
  return apply_op(detail::RotaryOp<ElementOf<X>, DeviceOf<X>>{}, x, table);
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/ops/rotary.ipp"
#endif
