// Attention goes to cuDNN where it may, and otherwise to tiles. Either's backward can follow
// either's forward: the tiles' forward leaves cuDNN its log-sum-exps, and their backward needs
// none.
#pragma once

#include <string_view>

#include "retape/cuda/attention/fused_call.hpp"
#include "retape/cuda/attention/tiled.hpp"
#include "retape/cuda/attention_paths.hpp"

namespace retape::detail::gpu {

struct Attention {
  template <class T>
  static void attention(const AttentionArguments<T>& args, T* output, Wide<T>* normalisers) {
    // The log-sum-exps fill half of them, and DetectAnomaly reads all.
    clear_like(args.query.layout.shape.with(3, 2), normalisers);
    if (is_empty(args)) {
      return clear_like(args.query.layout.shape.with(3, args.value.layout.shape[3]), output);
    }
    if (!fused(args, [&](const auto& call) { return call.forward(output, normalisers); })) {
      TiledAttention<T>(args).forward(output, normalisers);
    }
  }

  template <class T>
  static void attention_backward(const AttentionArguments<T>& args, const T* output,
                                 const Wide<T>* normalisers, const Strided<const T>& output_grad,
                                 const AttentionGradients<T>& grads) {
    if (is_empty(args)) {
      clear_like(args.query.layout.shape, grads.query);
      clear_like(args.key.layout.shape, grads.key);
      return clear_like(args.value.layout.shape, grads.value);
    }
    const auto backward = [&](const auto& call) {
      return call.backward(output, normalisers, output_grad, grads);
    };
    if (!fused(args, backward)) TiledAttention<T>(args).backward(output_grad, grads);
  }

 private:
  template <class T>
  static bool is_empty(const AttentionArguments<T>& args) {
    return args.query.layout.shape.with(3, args.key.layout.shape[1]).numel() == 0;
  }

  template <class T>
  static void clear_like(const Shape& shape, T* data) {
    if (data != nullptr) clear(data, static_cast<std::size_t>(shape.numel()) * sizeof(T));
  }

  template <class T, class Pass>
  static bool fused(const AttentionArguments<T>& args, [[maybe_unused]] const Pass& pass) {
    std::string_view obstacle = obstacle_to_fusing(args);
    if constexpr (Half<T>) {
      if (obstacle.empty() && !pass(FusedCall<T>(args)))
        obstacle = "cuDNN has no plan for it, or a known fault";
    }
    AttentionPaths::instance().note(obstacle);
    return obstacle.empty();
  }
};

}  // namespace retape::detail::gpu
