// The op table's products, fused transformer ops and losses.
#pragma once

#include "support/op_table_row.hpp"

namespace op_table {

template <class T, class D>
void add_products(Table<T, D>& t) {
  using X = const rt::Tensor<T, D>&;

  t.add("matmul", "2x3 3x4 | 1x3 3x1 | 3x1 1x2 | 0x3 3x2 | 2x0 0x3 | 2x3 3x0",
        [](X a, X b) { return rt::matmul(a, b); });
  t.add("matmul/batched", "2x1x2x3 2x3x2 | 2x2x3 3x2 | 2x3 2x3x2 | 0x2x3 1x3x2 | 2x2x0 2x0x2",
        [](X a, X b) { return rt::matmul(a, b); });
  t.add("matmul/vectors", "3 2x3x2 | 3 3 | 2x3 3 | 3 3x2 | 2x2x3 3 | 0 0",
        [](X a, X b) { return rt::matmul(a, b); });
  t.add("matmul/itself", "3x3 | 2x2x2", [](X x) { return rt::matmul(x, x); });
  t.add("linear", "2x2x3 4x3 4 | 3 2x3 2 | 0x3 2x3 2 | 2x0 3x0 3 | 2x3 0x3 0",
        [](X x, X w, X b) { return rt::linear(x, w, b); });
  t.add("linear/no_bias", "2x3 4x3 | 2x0 3x0", [](X x, X w) { return rt::linear(x, w); });
  t.add("linear/itself", "3x3", [](X x) { return rt::linear(x, x, x[0]); });

  using enum rt::nn::Activation;
  constexpr auto fused =
      "2x2x3 4x3 4 2x2x4 | 3 2x3 2 2 | 0x3 2x3 2 0x2 | 2x0 3x0 3 2x3 | 2x3 0x3 0 2x0";
  t.add("fused_linear", fused, [](X x, X w, X b, X r) {
    return rt::fused_linear(x, w, b, {.input_activation = gelu, .residual = r});
  });
  t.add("fused_linear/dropout", fused, [](X x, X w, X b, X r) {
    return rt::fused_linear(x, w, b, {.dropout_p = 0.4, .residual = r});
  });
  t.add("fused_linear/itself", "3x3", [](X x) {
    return rt::fused_linear(x, x, x[0], {.input_activation = silu, .residual = x});
  });
  t.add("gated_linear", "2x2x3 2x2x3 4x3 4 | 0x3 0x3 2x3 2 | 2x0 2x0 3x0 3 | 2x3 2x3 0x3 0",
        [](X gate, X up, X w, X b) { return rt::gated_linear(gate, up, w, b); });
  t.add("gated_linear/itself", "3x3", [](X x) { return rt::gated_linear(x, x, x, {}, {gelu, x}); });
  t.add("projections", "2x2x3 4x3 4 2x3 | 0x3 2x3 2 1x3 | 2x0 1x0 1 2x0", [](X x, X w, X b, X v) {
    const rt::Tensor<T, D> none;
    const auto [queries, keys, values] =
        rt::apply_op(rt::detail::ProjectionsOp<T, D>{}, x, w, b, w, none, v, none);
    return rt::concat({queries, keys, values}, -1);
  });
}

template <class T, class D>
void add_row_ops(Table<T, D>& t) {
  using X = const rt::Tensor<T, D>&;
  constexpr auto rows = "2x3x4 | 0x2x3 | 2x2x0";

  t.add("softmax", rows, [](X x) { return rt::softmax(x); });
  t.add("softmax/first", rows, [](X x) { return rt::softmax(x, 0); });
  t.add("log_softmax", rows, [](X x) { return rt::log_softmax(x); });
  t.add("log_softmax/middle", rows, [](X x) { return rt::log_softmax(x, 1); });
  t.add("layer_norm", "2x2x4 4 4 | 2x2x3 2x3 2x3 | 0x4 4 4 | 2x0 0 0",
        [](X x, X w, X b) { return rt::layer_norm(x, w.shape(), w, b); });
  t.add("layer_norm/plain", "2x4", [](X x) { return rt::layer_norm(x, {4}); });
  t.add("layer_norm/itself", "4", [](X x) { return rt::layer_norm(x, {4}, x, x, 0.1); });
  t.add("layer_norm/residual", "2x4 4", [](X x, X w) {
    const rt::Tensor<T, D> inner = rt::linear(x, w.expand({4, 4})) + x;
    return inner + rt::layer_norm(inner, {4}, w, {}, 0.1);
  });
  t.add("add_layer_norm", "2x2x4 2x2x4 4 4 | 0x4 0x4 4 4", [](X x, X r, X w, X b) {
    const auto [output, sum] = rt::add_layer_norm(x, r, w.shape(), w, b);
    return rt::concat({output, sum}, -1);
  });
  t.add("add_layer_norm/output", "2x4 2x4",
        [](X x, X r) { return rt::add_layer_norm(x, r, {4}).output; });
  t.add("add_rms_norm", "2x2x3 2x2x3 2x3", [](X x, X r, X w) {
    const auto [output, sum] = rt::add_rms_norm(x, r, w.shape(), w);
    return rt::concat({output, sum}, -1);
  });
  t.add("add_rms_norm/sum_of_itself", "2x4", [](X x) { return rt::add_rms_norm(x, x, {4}).sum; });
  t.add("rms_norm", "2x2x4 4 | 2x2x3 2x3 | 0x4 4",
        [](X x, X w) { return rt::rms_norm(x, w.shape(), w); });
  t.add("rms_norm/plain", "2x4", [](X x) { return rt::rms_norm(x, {4}); });
  t.add("rotary", "2x3x2x4 | 0x3x1x2 | 1x0x2x2 | 1x2x2x0", [](X x) {
    const rt::RotaryOptions options{4, rt::RotaryScaling::linear, 2};
    return rt::rotary(x, rt::rotary_table<T>(indices<D>({x.size(1)}, 4), x.size(3), options));
  });
  t.map("dropout", [](X x) { return rt::dropout(x, 0.4); });
  t.add("drop_path", "6x2 | 6 | 0x2 | 2x0", [](X x) { return rt::drop_path(x, 0.4); });
}

template <class T, class D>
void add_attention(Table<T, D>& t) {
  using X = const rt::Tensor<T, D>&;
  constexpr auto heads =
      "2x2x2x2 2x2x3x2 2x2x3x1 | 1x1x4x3 1x1x2x3 1x1x2x2 | 0x1x2x2 0x1x2x2 0x1x2x2 | "
      "1x2x0x2 1x2x2x2 1x2x2x2 | 1x2x2x2 1x2x0x2 1x2x0x2 | 1x1x2x0 1x1x2x0 1x1x2x2";
  constexpr auto biased =
      "2x2x2x2 2x2x3x2 2x2x3x1 2x1x3 | 2x2x2x1 2x2x2x1 2x2x2x1 2x1x2x2 | "
      "1x2x2x1 1x2x2x1 1x2x2x1 1x2x2x2 | 2x1x2x1 2x1x2x1 2x1x2x1 2 | 0x1x2x1 0x1x2x1 0x1x2x1 2x2";

  t.add("attention", heads,
        [](X q, X k, X v) { return rt::scaled_dot_product_attention(q, k, v); });
  t.add("attention/itself", "1x2x3x2",
        [](X x) { return rt::scaled_dot_product_attention(x, x, x, {.scale = 0.3}); });
  t.add("attention/causal", heads, [](X q, X k, X v) {
    return rt::scaled_dot_product_attention(q, k, v, {.is_causal = true});
  });
  t.add("attention/padded", heads, [](X q, X k, X v) {
    const auto padding = mask<D>({k.size(0), k.size(2)});
    return rt::scaled_dot_product_attention(q, k, v, {.key_padding_mask = padding});
  });
  t.add("attention/biased", biased, [](X q, X k, X v, X bias) {
    return rt::scaled_dot_product_attention(q, k, v, {.bias = bias});
  });
  t.add("attention/dropout", biased, [](X q, X k, X v, X bias) {
    return rt::scaled_dot_product_attention(q, k, v, {.bias = bias, .dropout_p = 0.3});
  });
  constexpr auto grouped =
      "2x4x3x2 2x2x5x2 2x2x5x1 | 1x2x4x1 1x1x1x1 1x1x1x2 | 1x2x0x2 1x1x2x2 1x1x2x2";
  t.add("attention/grouped", grouped,
        [](X q, X k, X v) { return rt::scaled_dot_product_attention(q, k, v); });
  t.add("attention/window", grouped, [](X q, X k, X v) {
    return rt::scaled_dot_product_attention(
        q, k, v, {.is_causal = true, .causal_offset = 1, .sliding_window = 2});
  });

  constexpr auto packed = "5x2x2 5x2x2 5x2x1 | 5x0x2 5x0x2 5x0x2 | 5x1x0 5x1x0 5x1x2";
  t.add("varlen_attention", packed,
        [](X q, X k, X v) { return rt::varlen_attention(q, k, v, {0, 1, 1, 5}); });
  t.add("varlen_attention/causal", packed, [](X q, X k, X v) {
    return rt::varlen_attention(q, k, v, {0, 3, 5}, {.is_causal = true});
  });
  t.add("varlen_attention/window", "5x4x2 5x2x2 5x2x1", [](X q, X k, X v) {
    return rt::varlen_attention(q, k, v, {0, 1, 5}, {.is_causal = true, .sliding_window = 2});
  });
  t.add("varlen_attention/cross", "4x2x2 6x2x2 6x2x1", [](X q, X k, X v) {
    return rt::varlen_attention(q, k, v, {0, 1, 3, 4},
                                {.key_offsets = {0, 4, 4, 6}, .dropout_p = 0.3});
  });
  t.add("varlen_attention/equal_lengths", "4x2x2 | 0x2x2", [](X x) {
    return rt::varlen_attention(x, x, x, {0, x.size(0) / 2, x.size(0)}, {.dropout_p = 0.3});
  });
  t.add("sequence_mean", "5x2 | 5 | 5x0", [](X x) { return rt::sequence_mean(x, {0, 1, 1, 5}); });
}

template <class T, class D>
void add_losses(Table<T, D>& t) {
  using X = const rt::Tensor<T, D>&;
  using C = rt::Wide<T>;
  using enum rt::Reduction;
  constexpr auto logits = "5x4 | 2x4x3 | 0x4";
  constexpr auto pairs = "2x3 2x3 | scalar scalar | 0x3 0x3";
  using Labels = decltype([](X x) { return indices<D>(x.select(1, 0).shape(), 4); });

  t.add("cross_entropy", logits, [](X x) { return rt::cross_entropy(x, Labels{}(x)); });
  t.add("cross_entropy/unbatched", "4",
        [](X x) { return rt::cross_entropy(x, indices<D>({}, 4)); });
  t.add("cross_entropy/ignored", logits, [](X x) {
    return rt::cross_entropy(x, Labels{}(x), {.ignore_index = 2, .reduction = none});
  });
  t.add("cross_entropy/smoothed", logits, [](X x) {
    return rt::cross_entropy(x, Labels{}(x), {.reduction = sum, .label_smoothing = 0.2});
  });
  t.add("cross_entropy/weighted", logits, [](X x) {
    const auto weight = numbers<C, D>({4}, 1, positive);
    return rt::cross_entropy(x, Labels{}(x),
                             {.weight = weight, .ignore_index = 2, .label_smoothing = 0.2});
  });
  using Targets = decltype([](X x) { return indices<D>(x.shape().slice(0, x.dim() - 1), 4); });
  t.add("linear_cross_entropy", "2x3x2 4x2 4 | 3 4x3 4 | 0x2 4x2 4 | 3x0 4x0 4", [](X x, X w, X b) {
    return rt::linear_cross_entropy(x, w, b, Targets{}(x), {2, mean, 0.2});
  });
  t.add("linear_cross_entropy/frozen", "2x3x2 | 0x2 | 3x0", [](X x) {
    return rt::linear_cross_entropy(x, numbers<T, D>({4, x.size(-1)}, 1), Targets{}(x), {2, none});
  });
  t.add("linear_cross_entropy/itself", "4x4",
        [](X x) { return rt::linear_cross_entropy(x, x, x[0], Targets{}(x)); });
  t.add("mse_loss", pairs, [](X x, X y) { return rt::mse_loss(x, y); });
  t.add("l1_loss", pairs, [](X x, X y) { return rt::l1_loss(x, y, {sum}); });
  t.add("smooth_l1_loss", pairs, [](X x, X y) { return rt::smooth_l1_loss(x, y, {none, 1.5}); });
  t.add("kl_div", pairs, [](X x, X y) { return rt::kl_div(x, y, {sum}); }, positive);
  t.add("binary_cross_entropy", pairs,
        [](X x, X y) { return rt::binary_cross_entropy_with_logits(x, y); });
  t.add("binary_cross_entropy/pos_weight", "2x3 2x3 3 | 0x3 0x3 3", [](X x, X y, X w) {
    return rt::binary_cross_entropy_with_logits(x, y, {none, rt::cast<C>(w)});
  });
  t.add("cosine_embedding_loss", "5x3 5x3 | 0x3 0x3", [](X a, X b) {
    const auto target = indices<D>({a.size(0)}, 2) * 2 - 1;
    return rt::cosine_embedding_loss(a, b, target, {.margin = -0.2});
  });
}

template <class T, class D>
void add_layers(Table<T, D>& t) {
  add_products(t);
  add_row_ops(t);
  add_attention(t);
  add_losses(t);
}

}  // namespace op_table
