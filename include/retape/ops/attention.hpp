// Fused attention, with masks, a bias and dropout.
#pragma once

#include <cmath>
#include <optional>
#include <tuple>

#include "retape/core/kernel_arguments.hpp"
#include "retape/core/random.hpp"
#include "retape/tensor/apply.hpp"

namespace retape {

template <Floating T, DeviceTag Device = Cpu>
struct AttentionOptions {
  /// [batch, keys]; true marks padding, which no query sees.
  Tensor<bool, Device> key_padding_mask{};
  /// The bias is added to the scores, and broadcasts to [batch, heads, queries, keys]. -inf hides a
  /// key.
  Tensor<T, Device> bias{};
  double dropout_p = 0;
  /// Query i sees keys 0 to i.
  bool is_causal = false;
  /// By default 1 / sqrt(width).
  std::optional<double> scale{};
  Generator* generator = nullptr;
  /// With `is_causal`, so many keys come before the first query, as the keys in a cache do. Query i
  /// then sees keys 0 to i + causal_offset.
  Index causal_offset = 0;
  /// With `is_causal`, a query sees only the last so many of those keys, its own included.
  std::optional<Index> sliding_window{};
};

namespace detail {

void check_head_groups(std::string_view op, Index heads, Index key_heads);

/// `bias` and `padding` are null if they are absent.
void check_attention(const Shape& q, const Shape& k, const Shape& v, const Shape* bias,
                     const Shape* padding);

/// Checks the options, and leaves out those that hide nothing among so many queries and keys.
CausalMask causal_mask(bool is_causal, Index offset, std::optional<Index> window, Index queries,
                       Index keys);

inline double attention_scale(std::optional<double> chosen, Index width) {
  return chosen.value_or(1 / std::sqrt(static_cast<double>(std::max<Index>(width, 1))));
}

/// Works on [batch, length, heads, width], the order in which projections write and read, so that
/// the transposes around it move no data. Its second output is each row's softmax normaliser.
template <Floating T, DeviceTag Device>
struct AttentionOp {
  static constexpr std::string_view name = "attention";
  static constexpr bool accepts_strides = true;
  static constexpr bool rehearsable = true;
  static constexpr int query = 0, key = 1, value = 2, bias = 3, padded = 4;
  double scale;
  CausalMask causal;
  DropoutMask dropout;

  std::tuple<Output<T>, Output<Wide<T>>> shape(InputShapes in) const {
    return {{in[query].with(3, in[value][3])}, {score_shape(in[query], in[key]).with(3, 2)}};
  }

  double cost(InputShapes in) const {
    return 2.0 * static_cast<double>(score_shape(in[query], in[key]).numel()) *
           static_cast<double>(in[query][3] + in[value][3]);
  }

  void forward(const Forward<T, Device>& pass) const {
    Backend<Device>::attention(arguments(pass), pass.output(0), pass.template output<Wide<T>>(1));
  }

  void backward(const Backward<T, Device>& pass) const {
    AttentionGradients<T> gradients{
        pass.input_grad(query), pass.input_grad(key), pass.input_grad(value), {}};
    if (auto* bias_grad = pass.template input_grad<Wide<T>>(bias)) {
      const Layout layout = Layout::contiguous(pass.input_shape(bias));
      Backend<Device>::fill(Strided<Wide<T>>{bias_grad, layout}, Wide<T>{0});
      gradients.bias = {
          bias_grad, layout.expanded(score_shape(pass.input_shape(query), pass.input_shape(key)))};
    }
    Backend<Device>::attention_backward(arguments(pass), pass.output_data(0),
                                        pass.template output_data<Wide<T>>(1),
                                        strided(pass.output_grad(0)), gradients);
  }

 private:
  static Shape score_shape(const Shape& queries, const Shape& keys) {
    return {queries[0], queries[2], queries[1], keys[1]};
  }

  AttentionArguments<T> arguments(const auto& pass) const {
    Strided<const T> scores_bias = strided(pass.input(bias));
    scores_bias.layout =
        scores_bias.layout.expanded(score_shape(pass.input_shape(query), pass.input_shape(key)));
    return {strided(pass.input(query)),
            strided(pass.input(key)),
            strided(pass.input(value)),
            scores_bias,
            strided(pass.template input<bool>(padded)),
            scale,
            causal,
            dropout};
  }
};

template <Floating T, DeviceTag Device>
Tensor<T, Device> attention(const Tensor<T, Device>& query, const Tensor<T, Device>& key,
                            const Tensor<T, Device>& value,
                            const AttentionOptions<T, Device>& options) {
  using Op = AttentionOp<T, Device>;
  const Shape& q = query.shape();
  check_attention(q, key.shape(), value.shape(), shape_or_null(options.bias),
                  shape_or_null(options.key_padding_mask));

  const Op op{attention_scale(options.scale, q[3]),
              causal_mask(options.is_causal, options.causal_offset, options.sliding_window, q[2],
                          key.size(2)),
              draw_dropout_mask(options.dropout_p, options.generator, Op::name)};
  const Tensor<T, Device> queries = query.transpose(1, 2);
  const Tensor<T, Device> keys = key.transpose(1, 2);
  return std::get<0>(apply_op(op, queries, keys, value.transpose(1, 2), options.bias,
                              options.key_padding_mask))
      .transpose(1, 2);
}

}  // namespace detail

/// softmax(query * transpose(key) * scale + bias) * value, over [batch, heads, length, width], in
/// tiles: neither pass stores the queries x keys matrix. A query that sees no key gives zeros.
/// Keys and values may have fewer heads, each of which then serves a group of consecutive query
/// heads.
template <FloatingTensor Q, FloatingTensor K, FloatingTensor V>
TensorOf<Q> scaled_dot_product_attention(
    const Q& query, const K& key, const V& value,
    const AttentionOptions<ElementOf<Q>, DeviceOf<Q>>& options = {}) {
  if constexpr (detail::check_same_type<Q, K, V>()) {
    return detail::attention<ElementOf<Q>, DeviceOf<Q>>(query, key, value, options);
  } else {
    return {};
  }
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/ops/attention.ipp"
#endif
