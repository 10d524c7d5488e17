// Attention's inputs and gradients in the form that cuDNN wants.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "retape/core/kernel_arguments.hpp"
#include "retape/cuda/attention/fused.hpp"
#include "retape/cuda/copy.hpp"

namespace retape::detail::gpu {

/// The layouts that a call can read, from the most to the fewest.
enum class FusedForm : std::uint8_t {
  strided,
  token_rows,  ///< evenly spaced tokens, each with its heads side by side
  contiguous,
};

/// An array [batch, length, heads, width], which is copied if cuDNN cannot read it where it is.
template <class T>
class FusedInput {
 public:
  FusedInput(const Strided<const T>& source, FusedForm form)
      : data_(first_of(source)), layout_(source.layout) {
    const Layout packed = Layout::contiguous(layout_.shape);
    Strides& strides = layout_.strides;
    for (const int axis : {2, 1}) {
      if (layout_.shape[axis] == 1) strides[axis] = packed.strides[axis];
    }
    const Index after_tokens = layout_.shape[1] * strides[1];
    if (layout_.shape[0] == 1) {
      strides[0] = form == FusedForm::token_rows ? after_tokens : packed.strides[0];
    }
    const bool has_token_rows = strides[0] == after_tokens && strides[1] >= packed.strides[1] &&
                                strides[2] == packed.strides[2];
    const auto allowed = [](Index step) { return step > 0 && step % 8 == 0; };
    if (aligned(data_) && strides[3] == 1 && std::ranges::all_of(steps(), allowed) &&
        (form == FusedForm::strided ||
         (form == FusedForm::token_rows ? has_token_rows : layout_.is_contiguous()))) {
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

 private:
  const T* data_;
  Layout layout_;
  std::optional<Scratch<T>> copy_;
};

/// cuDNN writes all three gradients, so one that is not wanted goes to scratch.
template <class T>
class FusedTarget {
 public:
  FusedTarget(T* wanted, Index count)
      : spare_(wanted == nullptr ? count : 0), data_(wanted == nullptr ? spare_.data() : wanted) {}

  T* data() const { return data_; }

 private:
  Scratch<T> spare_;
  T* data_;
};

/// The problem of a batch as it is, with these inputs.
template <class T>
FusedProblem problem_of(const AttentionArguments<T>& args, const FusedInput<T>& query,
                        const FusedInput<T>& key, const FusedInput<T>& value) {
  const Shape& queries = args.query.layout.shape;
  const Shape& values = args.value.layout.shape;
  return {.brain_float = std::same_as<T, bf16>,
          .batch = queries[0],
          .heads = queries[2],
          .key_heads = values[2],
          .queries = queries[1],
          .keys = values[1],
          .width = queries[3],
          .value_width = values[3],
          .query_steps = query.steps(),
          .key_steps = key.steps(),
          .value_steps = value.steps(),
          .scale = static_cast<float>(args.scale),
          .causal = args.causal.on};
}

}  // namespace retape::detail::gpu
