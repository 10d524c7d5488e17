// Attention goes to cuDNN where it may, and otherwise to tiles. Either's backward can follow
// either's forward: the tiles' forward leaves cuDNN its log-sum-exps, and their backward needs
// none.
#pragma once

#include <optional>
#include <string_view>

#include "retape/cuda/attention/choice.hpp"
#include "retape/cuda/attention/dense_call.hpp"
#include "retape/cuda/attention/padded_run.hpp"
#include "retape/cuda/attention/ragged_call.hpp"
#include "retape/cuda/attention/tiled.hpp"
#include "retape/cuda/attention_paths.hpp"

namespace retape::detail::gpu {

struct Attention {
  template <class T>
  static void attention(const AttentionArguments<T>& args, T* output, Wide<T>* normalisers) {
    const auto batch = as_batch(args);
    const auto pass = [&](const auto& call) { return call.forward(output, normalisers); };
    if (fused(batch.value_or(args), args.packed.queries != nullptr, pass)) return;
    if (batch) return tiled_forward(*batch, whole_mask(args), output, normalisers);
    const Shape& shape = args.query.layout.shape;
    clear_like({args.packed.queries[shape[0]], shape[2], 2}, normalisers);
    PaddedRun<T>::for_each(args, [&, width = args.value.layout.shape[3]](PaddedRun<T>& run) {
      T* const padded = run.room(false, width);
      tiled_forward(run.arguments(), run.mask_layout(), padded, run.log_sums());
      run.unpad(padded, false, width, output);
      run.save_log_sums(normalisers);
    });
  }

  template <class T>
  static void attention_backward(const AttentionArguments<T>& args, const T* output,
                                 const Wide<T>* normalisers, const Strided<const T>& output_grad,
                                 const AttentionGradients<T>& grads) {
    const auto batch = as_batch(args);
    const bool packed = args.packed.queries != nullptr;
    const Strided<const T> incoming =
        batch && packed ? with_batch_stride(output_grad) : output_grad;
    const auto pass = [&](const auto& call) {
      if (has_unseen_keys(args)) clear_key_grads(args, grads);
      return call.backward(output, normalisers, incoming, grads);
    };
    if (fused(batch.value_or(args), packed, pass)) return;
    if (batch) return tiled_backward(*batch, whole_mask(args), incoming, grads);
    const Index width = args.query.layout.shape[3];
    const Index value_width = args.value.layout.shape[3];
    PaddedRun<T>::for_each(args, [&](PaddedRun<T>& run) {
      const AttentionGradients<T> padded{
          grads.query != nullptr ? run.room(false, width) : nullptr,
          grads.key != nullptr ? run.room(true, width) : nullptr,
          grads.value != nullptr ? run.room(true, value_width) : nullptr,
          {}};
      tiled_backward(run.arguments(), run.mask_layout(), run.pad(output_grad, false), padded);
      run.unpad(padded.query, false, width, grads.query);
      run.unpad(padded.key, true, width, grads.key);
      run.unpad(padded.value, true, value_width, grads.value);
    });
  }

 private:
  /// The arguments for an ordinary batch. Packed sequences of one length are such a batch already.
  template <class T>
  static std::optional<AttentionArguments<T>> as_batch(AttentionArguments<T> args) {
    if (args.packed.queries == nullptr) return args;
    const Index batch = args.query.layout.shape[0];
    if (args.packed.queries[batch] != batch * args.query.layout.shape[1] ||
        args.packed.keys[batch] != batch * args.key.layout.shape[1]) {
      return std::nullopt;
    }
    for (auto* input : {&args.query, &args.key, &args.value}) *input = with_batch_stride(*input);
    args.packed = {};
    return args;
  }

  template <class T>
  static Strided<const T> with_batch_stride(Strided<const T> rows) {
    rows.layout.strides[0] = rows.layout.shape[1] * rows.layout.strides[1];
    return rows;
  }

  template <class T>
  static kernels::MaskLayout whole_mask(const AttentionArguments<T>& args) {
    return {0, args.query.layout.shape[1], args.key.layout.shape[1]};
  }

  template <class T>
  static void tiled_forward(const AttentionArguments<T>& args, const kernels::MaskLayout& mask,
                            T* output, Wide<T>* normalisers) {
    // The log-sum-exps fill half of them, and DetectAnomaly reads all.
    clear_like(args.query.layout.shape.with(3, 2), normalisers);
    if (is_empty(args)) {
      return clear_like(args.query.layout.shape.with(3, args.value.layout.shape[3]), output);
    }
    TiledAttention<T>(args, mask).forward(output, normalisers);
  }

  template <class T>
  static void tiled_backward(const AttentionArguments<T>& args, const kernels::MaskLayout& mask,
                             const Strided<const T>& output_grad,
                             const AttentionGradients<T>& grads) {
    if (is_empty(args)) {
      clear_like(args.query.layout.shape, grads.query);
      clear_like(args.key.layout.shape, grads.key);
      return clear_like(args.value.layout.shape, grads.value);
    }
    TiledAttention<T>(args, mask).backward(output_grad, grads);
  }

  /// Whether a causal mask may hide some key from every query.
  template <class T>
  static bool has_unseen_keys(const AttentionArguments<T>& args) {
    if (args.packed.queries != nullptr)
      return args.causal.on && args.packed.queries != args.packed.keys;
    return args.causal.on && args.key.layout.shape[1] > args.query.layout.shape[1];
  }

  template <class T>
  static void clear_key_grads(const AttentionArguments<T>& args,
                              const AttentionGradients<T>& grads) {
    const Shape& key = args.key.layout.shape;
    const Index tokens = args.packed.keys != nullptr ? args.packed.keys[key[0]] : key[0] * key[1];
    clear_like({tokens, key[2], key[3]}, grads.key);
    clear_like({tokens, key[2], args.value.layout.shape[3]}, grads.value);
  }

  template <class T>
  static bool is_empty(const AttentionArguments<T>& args) {
    return args.query.layout.shape.with(3, args.key.layout.shape[1]).numel() == 0;
  }

  template <class T>
  static void clear_like(const Shape& shape, T* data) {
    if (data != nullptr) clear(data, static_cast<std::size_t>(shape.numel()) * sizeof(T));
  }

  /// Returns whether cuDNN has run the pass. Sequences that came `packed` are ragged even if they
  /// have one length, since the next batch will have another.
  template <class T, class Pass>
  static bool fused(const AttentionArguments<T>& args, [[maybe_unused]] bool packed,
                    [[maybe_unused]] const Pass& pass) {
    if (is_empty(args)) return false;
    std::string_view obstacle = obstacle_to_fusing(args);
    if constexpr (Half<T>) {
      if (obstacle.empty() && !(!packed && suits_dense_plan(args) ? pass(DenseCall<T>(args))
                                                                  : pass(RaggedCall<T>(args)))) {
        obstacle = "cuDNN has no plan for it, or a known fault";
      }
    }
    AttentionPaths::instance().note(obstacle);
    return obstacle.empty();
  }
};

}  // namespace retape::detail::gpu
