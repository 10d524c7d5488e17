// A transformer block.
#pragma once

#include <concepts>
#include <optional>

#include "retape/nn/attention.hpp"
#include "retape/nn/dropout.hpp"
#include "retape/nn/feed_forward.hpp"
#include "retape/nn/normalization.hpp"
#include "retape/nn/one_token.hpp"

namespace retape::nn {

struct TransformerBlockOptions {
  /// Pre-norm, `x + f(norm(x))`, as in ViT; with false post-norm, `norm(x + f(x))`, as in BERT.
  bool norm_first = true;
  Activation activation = Activation::gelu;
  /// Of each branch's result.
  double dropout = 0;
  double attention_dropout = 0;
  double drop_path = 0;
  double layer_norm_eps = 1e-5;
  bool qkv_bias = true;
  /// With false, `dropout` applies to the feed-forward branch alone, as in DistilBERT.
  bool dropout_after_attention = true;
  /// The initial value of a learnt factor for each channel of each branch, as in DINOv2.
  std::optional<double> layer_scale{};
};

/// Self-attention, then a feed-forward network, over [batch, length, width] or packed sequences.
template <Floating T, DeviceTag Device = Cpu,
          std::constructible_from<Index, Index, MultiheadAttentionOptions> Attention =
              MultiheadAttention<T, Device>>
struct TransformerBlock {
  LayerNorm<T, Device> attention_norm;
  Attention attention;
  LayerNorm<T, Device> mlp_norm;
  FeedForward<T, Device> mlp;
  Parameter<T, Device> attention_scale, mlp_scale;  ///< undefined without `layer_scale`
  Dropout dropout;
  DropPath drop_path;
  bool norm_first = true;
  bool dropout_after_attention = true;

  TransformerBlock() = default;
  TransformerBlock(Index width, Index heads, Index mlp_width, TransformerBlockOptions options = {})
      : attention_norm(width, options.layer_norm_eps),
        attention(width, heads,
                  {.dropout = options.attention_dropout, .qkv_bias = options.qkv_bias}),
        mlp_norm(width, options.layer_norm_eps),
        mlp(width, mlp_width, options.activation),
        dropout{options.dropout},
        drop_path{options.drop_path},
        norm_first(options.norm_first),
        dropout_after_attention(options.dropout_after_attention) {
    if (!options.layer_scale) return;
    for (Parameter<T, Device>* scale : {&attention_scale, &mlp_scale}) {
      *scale = Parameter<T, Device>::zeros({width});
      init::constant_(*scale, *options.layer_scale);
    }
  }

  void visit(auto& member) {
    member("attention_norm", attention_norm);
    member("attention", attention);
    member("mlp_norm", mlp_norm);
    member("mlp", mlp);
    member("attention_scale", attention_scale);
    member("mlp_scale", mlp_scale);
    member("dropout", dropout);
    member("drop_path", drop_path);
    member("norm_first", norm_first);
    member("dropout_after_attention", dropout_after_attention);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& x,
                               const AttentionMask<T, Device>& mask = {}) const {
    return feed_forward(with_attention(x, mask), mask.offsets);
  }

  /// The block's result for one token of each sequence, [sequences, width]. The other tokens serve
  /// only as keys and values. An empty sequence of a packed batch gives zeros.
  Tensor<T, Device> one_token(const Tensor<T, Device>& x, Token token,
                              const AttentionMask<T, Device>& mask = {}) const {
    detail::check_tokens("TransformerBlock", x.shape(), mask);
    detail::check_one_token(x.shape(), token, mask);
    const detail::OneToken<T, Device> chosen(token, mask.offsets);
    if constexpr (std::same_as<Attention, MultiheadAttention<T, Device>>) {
      if (mask.cache == nullptr && !mask.sliding_window) {
        const AttentionMask<T, Device> seen = chosen.mask_for(mask);
        const Values context = norm_first ? attention_norm(x) : x;
        const Values own = chosen.pick(x);
        const Values heads =
            attention.attend(norm_first ? chosen.pick(context) : own, context, seen);
        return chosen.as_rows(feed_forward(add_attention(own, heads, seen.offsets), seen.offsets));
      }
    }
    return chosen.as_rows(chosen.pick((*this)(x, mask)));
  }

 private:
  using Values = Tensor<T, Device>;

  /// A user's attention, even one derived from these, is only ever called as a whole.
  static constexpr bool has_own_attention =
      std::same_as<Attention, MultiheadAttention<T, Device>> ||
      std::same_as<Attention, PackedAttention<T, Device>>;

  Values with_attention(const Values& x, const AttentionMask<T, Device>& mask) const {
    if constexpr (has_own_attention) {
      const Values heads = attention.attend(norm_first ? attention_norm(x) : x, mask);
      return add_attention(x, heads, mask.offsets);
    } else {
      const Values branch = attention(norm_first ? attention_norm(x) : x, mask);
      const Values kept = dropout_after_attention ? dropout(branch) : branch;
      return x + dropped_paths(scaled(kept, attention_scale), mask.offsets);
    }
  }

  Values add_attention(const Values& x, const Values& heads, const SequenceOffsets& offsets) const
    requires has_own_attention
  {
    const double rate = dropout_after_attention ? dropout.rate() : 0;
    return add_branch(x, attention_scale, offsets, [&](const Values& residual) {
      return attention.output.fused(heads, {.dropout_p = rate, .residual = residual});
    });
  }

  /// The rest of the block, from the sum of its input and its attention.
  Values feed_forward(const Values& sum, const SequenceOffsets& offsets) const {
    const Values x = norm_first ? sum : attention_norm(sum);
    const Values result = add_branch(x, mlp_scale, offsets, [&](const Values& residual) {
      return mlp.fused(norm_first ? mlp_norm(x) : x, residual, dropout.rate());
    });
    return norm_first ? result : mlp_norm(result);
  }

  /// The branch adds the residual itself, unless a scale or stochastic depth comes between them.
  Values add_branch(const Values& x, const Parameter<T, Device>& scale,
                    const SequenceOffsets& offsets, const auto& branch) const {
    if (drop_path.rate() == 0 && !scale.defined()) return branch(x);
    return x + dropped_paths(scaled(branch(Values{}), scale), offsets);
  }

  static Values scaled(const Values& branch, const Parameter<T, Device>& scale) {
    if (!scale.defined()) return branch;
    return branch * Values(scale);
  }

  /// In a packed batch, all tokens of a sequence are dropped together.
  Values dropped_paths(const Values& branch, const SequenceOffsets& offsets) const {
    if (!offsets.defined() || drop_path.rate() == 0) return drop_path(branch);
    const Values factors = drop_path(ones<T, Device>({offsets.count(), 1}));
    return branch * index_select(factors, 0, detail::index_tensor<Device>(offsets.sequence_ids()));
  }
};

}  // namespace retape::nn
