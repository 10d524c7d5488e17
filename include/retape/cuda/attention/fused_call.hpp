// Which attention cuDNN may take, and its inputs in the form that it wants.
#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

#include "retape/core/kernel_arguments.hpp"
#include "retape/cuda/attention/fused.hpp"
#include "retape/cuda/copy.hpp"
#include "retape/kernels/key_order.cuh"

namespace retape::detail::gpu {

/// The reason not to give this call to cuDNN, or an empty text if there is none.
template <class T>
std::string_view obstacle_to_fusing(const AttentionArguments<T>& args) {
  const Shape& query = args.query.layout.shape;
  const Shape& value = args.value.layout.shape;
  const auto fits = [](Index width) { return width > 0 && width <= 128 && width % 8 == 0; };
  if (!Half<T>) return "cuDNN takes only bf16 and fp16";
  if (fused_attention == nullptr) return "no file of this program includes retape/cudnn.hpp";
  if (runtime().properties.major < 8) return "cuDNN needs an Ampere GPU or a later one";
  if (cuda::is_deterministic()) return "deterministic mode";
  if (args.dropout.drops()) return "cuDNN may round a dropout probability, and has other masks";
  if (args.bias.data != nullptr) return "cuDNN promises nothing if a bias hides a row";
  if (args.causal && args.padded.data != nullptr) return "it is both causal and padded";
  if (!fits(query[3]) || !fits(value[3])) return "cuDNN needs head widths of 8, 16, ... 128";
  if (query[1] == 1 || value[1] == 1) return "cuDNN can be wrong for a single query or key";
  if (query[0] > 65535 || query[2] > 65535) return "cuDNN takes at most 65535 sequences or heads";
  return {};
}

/// An array [batch, length, heads, width], which is copied if cuDNN cannot read it where it is.
template <class T>
class FusedInput {
 public:
  explicit FusedInput(const Strided<const T>& source, bool only_contiguous = false)
      : data_(first_of(source)), layout_(source.layout) {
    const Layout packed = Layout::contiguous(layout_.shape);
    for (int axis = 0; axis < 3; ++axis) {
      if (layout_.shape[axis] == 1) layout_.strides[axis] = packed.strides[axis];
    }
    const auto allowed = [](Index step) { return step > 0 && step % 8 == 0; };
    if (aligned(data_) && layout_.strides[3] == 1 && std::ranges::all_of(steps(), allowed) &&
        (!only_contiguous || layout_.is_contiguous())) {
      return;
    }
    T* copy = copy_.emplace(packed.shape.numel()).data();
    Copying::copy(source, Strided<T>{copy, packed});
    data_ = copy;
    layout_ = packed;
  }

  const T* data() const { return data_; }
  FusedProblem::Steps steps() const {
    return {layout_.strides[0], layout_.strides[1], layout_.strides[2]};
  }

  /// Writes the array to `to` in the order of keys, or `back` from that order.
  void move_keys(const kernels::KeyOrder& order, bool back, T* to) const {
    const Shape& shape = layout_.shape;
    const auto [batch, length, head] = steps();
    launch_each(
        "attention", shape.numel() / lanes<T>,
        kernels::MoveKeys<T>{order, shape[2], shape[3], {batch, length, head}, back, data_, to});
  }

  void put_visible_keys_first(const kernels::KeyOrder& order) {
    T* moved = moved_.emplace(layout_.shape.numel()).data();
    move_keys(order, false, moved);
    data_ = moved;
    layout_ = Layout::contiguous(layout_.shape);
  }

 private:
  const T* data_;
  Layout layout_;
  std::optional<Scratch<T>> copy_;
  std::optional<Scratch<T>> moved_;
};

template <class T>
class FusedCall {
 public:
  explicit FusedCall(const AttentionArguments<T>& args)
      : args_(args), query_(args.query), key_(args.key), value_(args.value) {
    if (args.padded.data == nullptr) return;
    const Index batch = args.key.layout.shape[0];
    const Index keys = args.key.layout.shape[1];
    const Index lengths = round_up(batch, 4);  // both lists start on 16 bytes
    query_lengths_ = integers_.emplace(2 * lengths + batch * keys).data();
    key_lengths_ = query_lengths_ + lengths;
    order_ = {batch, keys, key_lengths_ + lengths};
    launch("attention", kernels::order_keys<std::int32_t>, warp_per_row(batch), order_,
           first_of(args.padded), args.padded.layout.strides[0], args.padded.layout.strides[1],
           static_cast<std::int32_t>(args.query.layout.shape[1]), query_lengths_, key_lengths_);
    key_.put_visible_keys_first(order_);
    value_.put_visible_keys_first(order_);
  }

  bool forward(T* output, float* log_sums) const {
    return fused_attention->forward(problem(), tensors(), output, log_sums);
  }

  bool backward(const T* output, const float* log_sums, const Strided<const T>& output_grad,
                const AttentionGradients<T>& grads) const {
    const FusedInput<T> incoming(output_grad, true);
    const bool moved = integers_.has_value();
    const Target query(grads.query, args_.query, false);
    const Target key(grads.key, args_.key, moved);
    const Target value(grads.value, args_.value, moved);
    const FusedGradients targets{query.data, key.data, value.data};
    if (!fused_attention->backward(problem(), tensors(), output, log_sums, incoming.data(),
                                   targets)) {
      return false;
    }
    if (moved) {
      key.move_back(order_);
      value.move_back(order_);
    }
    return true;
  }

 private:
  /// cuDNN writes all three gradients, wanted or not.
  struct Target {
    Target(T* gradient, const Strided<const T>& of, bool moved)
        : wanted(gradient), data(gradient), layout(Layout::contiguous(of.layout.shape)) {
      if (wanted == nullptr || moved) data = spare.emplace(layout.shape.numel()).data();
    }

    void move_back(const kernels::KeyOrder& order) const {
      if (wanted != nullptr) FusedInput<T>({data, layout}).move_keys(order, true, wanted);
    }

    T* wanted;
    T* data;
    Layout layout;
    std::optional<Scratch<T>> spare;
  };

  FusedProblem problem() const {
    const Shape& query = args_.query.layout.shape;
    const Shape& value = args_.value.layout.shape;
    return {.brain_float = std::same_as<T, bf16>,
            .batch = query[0],
            .heads = query[2],
            .queries = query[1],
            .keys = value[1],
            .width = query[3],
            .value_width = value[3],
            .query_steps = query_.steps(),
            .key_steps = key_.steps(),
            .value_steps = value_.steps(),
            .scale = static_cast<float>(args_.scale),
            .causal = args_.causal,
            .padded = integers_.has_value()};
  }

  FusedTensors tensors() const {
    return {query_.data(), key_.data(), value_.data(), query_lengths_, key_lengths_};
  }

  const AttentionArguments<T>& args_;
  FusedInput<T> query_;
  FusedInput<T> key_;
  FusedInput<T> value_;
  std::optional<Scratch<std::int32_t>> integers_;
  std::int32_t* query_lengths_ = nullptr;
  std::int32_t* key_lengths_ = nullptr;
  kernels::KeyOrder order_{};
};

}  // namespace retape::detail::gpu
