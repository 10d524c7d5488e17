// Rows for the op table whose sizes reach every path of the GPU's kernels: packs and their tails,
// rows of one warp and of many, rows too wide for registers, and folds and sorts in several rounds.
#pragma once

#include "support/op_table_row.hpp"

namespace op_table {

template <class T, class D>
void add_large_maps(Table<T, D>& t) {
  using X = const rt::Tensor<T, D>&;
  constexpr auto pairs = "3x203 3x203 | 5x3x16 16 | 5x1x16 3x1 | 7x24 scalar | 2x3x5x8 3x1x8";

  t.add("large/chain", pairs, [](X a, X b) { return rt::gelu(a * b); });
  t.add("large/where", pairs, [](X a, X b) { return rt::where(a > 0, a, b); });
  t.add("large/pad", "9x16 | 3x5x13", [](X x) { return rt::pad(x, {8, 8, 1, 0}, 0.5); });
  t.add("large/dropout", "1003 | 7x64", [](X x) { return rt::dropout(x, 0.3); });
  t.add("large/drop_path", "21x16 | 21x5", [](X x) { return rt::drop_path(x, 0.3); });
  t.add("large/random", "301", [](X x) {
    const auto uniform = rt::rand<float, D>(x.shape());
    const auto normal = rt::randn<float, D>(x.shape());
    const auto whole = rt::cast<float>(rt::randint<rt::Index, D>(-3, 4, x.shape()));
    return rt::concat({uniform, normal, whole}).detach();
  });
}

template <class T, class D>
void add_large_reductions(Table<T, D>& t) {
  using X = const rt::Tensor<T, D>&;
  constexpr auto folds = "5x77x1 | 2x3001x1 | 1x35003x1 | 2x300x16 | 1x9000x3 | 3x5x520 | 300x7x1";

  t.add("large/sum", folds, [](X x) { return rt::sum(x, 1); }, positive);
  t.add("large/cumsum", "5x77 | 2x40x3", [](X x) { return rt::cumsum(x, 1); }, positive);
  t.add("large/sort", "2x333 | 1x129x2 | 1x64", [](X x) { return rt::argsort(x, 1, true); });
  t.add("large/topk", "3x200", [](X x) { return rt::topk(x, 5, 1, false).indices; });
  t.add("large/argmax", "6x100 | 2x1500 | 2x70x3", [](X x) { return rt::argmax(x, 1); });
  t.add("large/embedding", "9x16 | 200x5",
        [](X w) { return rt::embedding(indices<D>({3, 111}, w.size(0)), w, 2); });
  t.add("large/embedding/one_token", "2x8",
        [](X w) { return rt::embedding(rt::ones<rt::Index, D>({100}), w); });
  t.add("large/index_select", "3x4x8",
        [](X x) { return rt::index_select(x, 1, indices<D>({70}, 4)); });
  t.add("large/gather", "2x7x3", [](X x) { return rt::gather(x, 1, indices<D>({2, 150, 3}, 7)); });
}

template <class T, class D>
void add_large_layers(Table<T, D>& t) {
  using X = const rt::Tensor<T, D>&;
  constexpr auto rows = "9x64 | 5x203 | 2x2051";
  constexpr auto norms =
      "70x64 70x64 64 64 | 19x768 19x768 768 768 | 3x2051 3x2051 2051 2051 | "
      "3x16400 3x16400 16400 16400";

  t.add("large/linear", "3x11x24 40x24 40 | 9x13 5x13 5",
        [](X x, X w, X b) { return rt::linear(x, w, b); });
  t.add("large/fused_linear", "3x11x24 40x24 40 3x11x40 | 9x13 5x13 5 9x5", [](X x, X w, X b, X r) {
    return rt::fused_linear(x, w, b, {rt::nn::Activation::gelu, 0.2, r});
  });
  t.add("large/linear_cross_entropy", "9x8 611x8", [](X x, X w) {
    const rt::detail::ScopedValue tiles(rt::detail::logit_tile_limits<D>, {5, 1500});
    const auto labels = indices<D>({9}, 7) * 100;
    rt::Tensor<rt::Index, D> best;
    const auto frozen = rt::linear_cross_entropy(x, w.detach(), labels, {.predictions = &best});
    return frozen + rt::linear_cross_entropy(x, w, labels) +
           rt::cast<rt::Wide<T>>(rt::sum(best)) / 1000;
  });
  t.add("large/fused_linear/residual", "9x13 5x13 5 9x5",
        [](X x, X w, X b, X r) { return rt::fused_linear(x, w, b, {.residual = r}); });
  t.add("large/matmul", "2x3x9x16 2x3x16x8 | 2x1x9x5 3x5x7",
        [](X a, X b) { return rt::concat({rt::matmul(a, b), rt::matmul(a, b)}); });
  t.add("large/conv2d", "2x8x7x6 16x8x3x3 16",
        [](X x, X w, X b) { return rt::conv2d(x, w, b, {.padding = 1}); }, {-1, 1});
  t.add("large/max_pool2d", "2x9x7x24 | 1x5x5x67",
        [](X x) { return rt::max_pool2d(x, 2, {.ceil_mode = true, .channels_last = true}); });
  t.add("large/interpolate", "2x5x4x24 | 1x3x3x67", [](X x) {
    return rt::interpolate(x, {7, 9}, {.mode = rt::Interpolation::bilinear, .channels_last = true});
  });
  t.add("large/softmax", rows, [](X x) { return rt::softmax(x); }, {-9, 9});
  t.add("large/log_softmax", rows, [](X x) { return rt::log_softmax(x); }, {-9, 9});
  t.add("large/cross_entropy", rows, [](X x) {
    return rt::cross_entropy(x, indices<D>({x.size(0)}, x.size(1)),
                             {.weight = numbers<rt::Wide<T>, D>({x.size(1)}, 1, positive),
                              .ignore_index = 4,
                              .reduction = rt::Reduction::none,
                              .label_smoothing = 0.1});
  });
  t.add("large/layer_norm", "70x64 64 64 | 3x1100 1100 1100",
        [](X x, X w, X b) { return rt::layer_norm(x, w.shape(), w, b); });
  t.add("large/add_layer_norm", norms, [](X x, X r, X w, X b) {
    const auto [output, sum] = rt::add_layer_norm(x, r, w.shape(), w, b);
    return rt::concat({output, sum});
  });
  t.add("large/add_rms_norm", "5x2056 5x2056 2056",
        [](X x, X r, X w) { return rt::add_rms_norm(x, r, w.shape(), w).output; });
}

/// Widths that cuDNN takes. Inputs are [batch, heads, length, width].
template <class T, class D>
void add_large_attention(Table<T, D>& t) {
  using X = const rt::Tensor<T, D>&;
  constexpr auto heads =
      "2x3x19x16 2x3x19x16 2x3x19x16 | 3x2x5x8 3x2x37x8 3x2x37x16 | 1x1x2x8 1x1x600x8 1x1x600x8";
  constexpr auto biased =
      "2x3x7x8 2x3x9x8 2x3x9x8 2x3x7x9 | 2x3x7x8 2x3x9x8 2x3x9x8 3x7x9 | "
      "2x3x7x8 2x3x9x8 2x3x9x8 2x1x1x9 | 2x3x7x8 2x3x9x8 2x3x9x8 7x9 | "
      "2x3x7x8 2x3x9x8 2x3x9x8 3x7x1";
  constexpr Domain mild{-1, 1};

  t.add(
      "large/attention", heads,
      [](X q, X k, X v) { return rt::scaled_dot_product_attention(q, k, v); }, mild);
  t.add(
      "large/attention/causal", heads,
      [](X q, X k, X v) { return rt::scaled_dot_product_attention(q, k, v, {.is_causal = true}); },
      mild);
  t.add(
      "large/attention/padded", heads,
      [](X q, X k, X v) {
        const auto padding = mask<D>({k.size(0), k.size(2)});
        return rt::scaled_dot_product_attention(q, k, v, {.key_padding_mask = padding});
      },
      mild);
  t.add(
      "large/attention/everything", biased,
      [](X q, X k, X v, X bias) {
        const auto padding = mask<D>({k.size(0), k.size(2)});
        return rt::scaled_dot_product_attention(
            q, k, v,
            {.key_padding_mask = padding, .bias = bias, .dropout_p = 0.2, .is_causal = true});
      },
      mild);
  constexpr auto packed = "41x3x16 41x3x16 41x3x8";
  t.add(
      "large/varlen_attention", packed,
      [](X q, X k, X v) { return rt::varlen_attention(q, k, v, {0, 2, 2, 21, 41}); }, mild);
  t.add(
      "large/varlen_attention/causal", packed,
      [](X q, X k, X v) { return rt::varlen_attention(q, k, v, {0, 30, 41}, {.is_causal = true}); },
      mild);
  t.add(
      "large/varlen_attention/grouped", "41x6x8 41x2x8 41x2x16",
      [](X q, X k, X v) { return rt::varlen_attention(q, k, v, {0, 30, 41}, {.is_causal = true}); },
      mild);
  t.add(
      "large/attention/grouped", "2x6x19x16 2x2x19x16 2x2x19x8",
      [](X q, X k, X v) {
        const auto padding = mask<D>({k.size(0), k.size(2)});
        return rt::scaled_dot_product_attention(q, k, v) +
               rt::scaled_dot_product_attention(q, k, v, {.key_padding_mask = padding});
      },
      mild);
}

template <class T, class D>
std::vector<Row<T, D>> large_rows() {
  Table<T, D> table;
  add_large_maps(table);
  add_large_reductions(table);
  add_large_layers(table);
  add_large_attention(table);
  return table.rows;
}

}  // namespace op_table
