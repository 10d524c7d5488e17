// Attention over packed sequences, which have no padding.
#pragma once

#include <optional>
#include <tuple>

#include "retape/core/sequence_offsets.hpp"
#include "retape/ops/attention.hpp"

namespace retape {

struct VarlenAttentionOptions {
  /// For cross-attention: as many sequences as the queries have. By default, the queries' offsets.
  SequenceOffsets key_offsets{};
  double dropout_p = 0;
  /// Query i of a sequence sees its keys 0 to i.
  bool is_causal = false;
  /// By default 1 / sqrt(width).
  std::optional<double> scale{};
  Generator* generator = nullptr;
  /// With `is_causal`, a query sees only the last so many of those keys, its own included.
  std::optional<Index> sliding_window{};
};

namespace detail {

void check_varlen_attention(const Shape& q, const Shape& k, const Shape& v,
                            const SequenceOffsets& queries, const SequenceOffsets& keys);

/// The scores of one head, over all sequences.
double score_count(const SequenceOffsets& queries, const SequenceOffsets& keys);

/// A layout of [tokens, heads, width] in the form that `AttentionArguments` has for packed rows.
Layout packed_layout(const Layout& layout, const SequenceOffsets& offsets);

/// Its second output is each row's softmax normaliser.
template <Floating T, DeviceTag Device>
struct VarlenAttentionOp {
  static constexpr std::string_view name = "attention";
  static constexpr bool accepts_strides = true;
  static constexpr bool rehearsable = true;
  static constexpr int query = 0, key = 1, value = 2;
  SequenceOffsets queries;
  SequenceOffsets keys;
  double scale;
  CausalMask causal;
  DropoutMask dropout;

  std::tuple<Output<T>, Output<Wide<T>>> shape(InputShapes in) const {
    return {{in[query].with(2, in[value][2])}, {in[query].with(2, 2)}};
  }

  double cost(InputShapes in) const {
    return 2 * score_count(queries, keys) *
           static_cast<double>(in[query][1] * (in[query][2] + in[value][2]));
  }

  void forward(const Forward<T, Device>& pass) const {
    Backend<Device>::attention(arguments(pass), pass.output(0), pass.template output<Wide<T>>(1));
  }

  void backward(const Backward<T, Device>& pass) const {
    Backend<Device>::attention_backward(
        arguments(pass), pass.output_data(0), pass.template output_data<Wide<T>>(1),
        packed(pass.output_grad(0), queries),
        {pass.input_grad(query), pass.input_grad(key), pass.input_grad(value), {}});
  }

 private:
  static Strided<const T> packed(const Tensor<T, Device>& x, const SequenceOffsets& offsets) {
    const Strided<const T> rows = strided(x);
    return {rows.data, packed_layout(rows.layout, offsets)};
  }

  AttentionArguments<T> arguments(const auto& pass) const {
    return {packed(pass.input(query), queries),
            packed(pass.input(key), keys),
            packed(pass.input(value), keys),
            {},
            {},
            scale,
            causal,
            dropout,
            {queries.values().data(), keys.values().data()}};
  }
};

template <Floating T, DeviceTag Device>
Tensor<T, Device> varlen_attention(const Tensor<T, Device>& query, const Tensor<T, Device>& key,
                                   const Tensor<T, Device>& value, const SequenceOffsets& queries,
                                   const VarlenAttentionOptions& options) {
  using Op = VarlenAttentionOp<T, Device>;
  const SequenceOffsets& keys = options.key_offsets.defined() ? options.key_offsets : queries;
  check_varlen_attention(query.shape(), key.shape(), value.shape(), queries, keys);
  const Op op{queries, keys, attention_scale(options.scale, query.size(2)),
              causal_mask(options.is_causal, 0, options.sliding_window, queries.max_length(),
                          keys.max_length()),
              draw_dropout_mask(options.dropout_p, options.generator, Op::name)};
  return std::get<0>(apply_op(op, query, key, value));
}

}  // namespace detail

/// `scaled_dot_product_attention` within each sequence of a packed batch. The inputs and the result
/// are [tokens, heads, width]. A query whose sequence has no keys gives zeros.
template <FloatingTensor Q, FloatingTensor K, FloatingTensor V>
TensorOf<Q> varlen_attention(const Q& query, const K& key, const V& value,
                             const SequenceOffsets& offsets,
                             const VarlenAttentionOptions& options = {}) {
  if constexpr (detail::check_same_type<Q, K, V>()) {
    return detail::varlen_attention<ElementOf<Q>, DeviceOf<Q>>(query, key, value, offsets, options);
  } else {
    return {};
  }
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/ops/varlen_attention.ipp"
#endif
