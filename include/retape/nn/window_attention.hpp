// Attention within the windows of a grid of tokens.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "retape/nn/attention.hpp"
#include "retape/ops/diagonals.hpp"
#include "retape/ops/indexing.hpp"
#include "retape/ops/interpolate.hpp"

namespace retape::nn {

struct WindowAttentionOptions {
  /// The side of a window, in tokens. With 0, each token sees the whole grid.
  Index window_size = 0;
  /// The grid or window that tables of relative positions are made for. By default there are none.
  std::optional<Size2d> relative_positions{};
  bool qkv_bias = true;
};

/// ViTDet's self-attention over a grid [batch, height, width, channels]. Windows are filled up with
/// zeros on the right and at the bottom, and those are not masked. With relative positions, a score
/// gains `query . rel_pos_h[dy] + query . rel_pos_w[dx]`; tables for another grid are interpolated.
template <Floating T, DeviceTag Device = Cpu>
struct WindowAttention {
  Linear<T, Device> qkv, output;
  Parameter<T, Device> rel_pos_h, rel_pos_w;  ///< [2 * side - 1, head width], zeros at first
  Index num_heads = 1;
  Index window_size = 0;

  WindowAttention() = default;

  WindowAttention(Index embed_dim, Index heads, WindowAttentionOptions options = {})
      : qkv(embed_dim, 3 * embed_dim, options.qkv_bias),
        output(embed_dim, embed_dim),
        num_heads(heads),
        window_size(options.window_size) {
    detail::check_heads(name, embed_dim, heads);
    detail::check_window_setting(name, "the window_size", window_size, 0);
    if (!options.relative_positions) return;
    const Size2d grid = *options.relative_positions;
    detail::check_window_setting(name, "the grid of relative_positions", grid, 1);
    rel_pos_h = zeros<T, Device>({2 * grid.height - 1, embed_dim / heads});
    rel_pos_w = zeros<T, Device>({2 * grid.width - 1, embed_dim / heads});
  }

  void visit(auto& member) {
    member("qkv", qkv);
    member("output", output);
    member("rel_pos_h", rel_pos_h);
    member("rel_pos_w", rel_pos_w);
    member("num_heads", num_heads);
    member("window_size", window_size);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& x) const {
    const auto [height, width] = detail::ImageAxes(x.shape(), true, name).size();
    if (window_size == 0) return output(attend(x));
    const Index side = window_size;
    const Index rows = detail::ceil_div(height, side);
    const Index columns = detail::ceil_div(width, side);
    const Index channels = x.size(3);
    const std::vector<Index> filling{0, 0, 0, columns * side - width, 0, rows * side - height};
    const Values whole = filling[3] + filling[5] > 0 ? pad(x, filling) : x;
    const Values windows = whole.reshape({x.size(0), rows, side, columns, side, channels})
                               .transpose(2, 3)
                               .reshape({x.size(0) * rows * columns, side, side, channels});
    const Values mixed = attend(windows)
                             .reshape({x.size(0), rows, columns, side, side, channels})
                             .transpose(2, 3)
                             .reshape(whole.shape());
    return output(mixed.narrow(1, 0, height).narrow(2, 0, width));
  }

 private:
  using Values = Tensor<T, Device>;
  static constexpr std::string_view name = "WindowAttention";

  Values attend(const Values& x) const {
    const Index head_width = x.size(3) / num_heads;
    const Values all = qkv(x).reshape({x.size(0), x.size(1), x.size(2), 3, num_heads, head_width});
    Values queries = all.select(3, 0);
    Values keys = all.select(3, 1);
    const double scale = 1 / std::sqrt(static_cast<double>(head_width));
    if (rel_pos_h.defined()) append_positions(queries, keys, scale);
    const auto by_heads = [](const Values& grid) { return grid.flatten(1, 2).transpose(1, 2); };
    queries = by_heads(queries);
    keys = by_heads(keys);
    return scaled_dot_product_attention(queries, keys, by_heads(all.select(3, 2)), {.scale = scale})
        .transpose(1, 2)
        .reshape(x.shape());
  }

  /// A query gets its term for each row and column, and a key a 1 at its own two. Their product
  /// then has the relative positions in it, with no bias of queries x keys in memory.
  void append_positions(Values& queries, Values& keys, double scale) const {
    const Shape shape = queries.shape();
    const Index height = shape[1];
    const Index width = shape[2];
    std::vector<Values> longer{queries, terms_along(1, queries, rel_pos_h, scale),
                               terms_along(2, queries, rel_pos_w, scale)};
    std::vector<Values> marked{
        keys, eye<T, Device>(height).reshape({height, 1, 1, height}).expand(shape.with(4, height)),
        eye<T, Device>(width).reshape({width, 1, width}).expand(shape.with(4, width))};
    // Tensor cores want a multiple of 8.
    if (const Index spare = (8 - (shape[4] + height + width) % 8) % 8; spare > 0) {
      longer.push_back(zeros<T, Device>({}).expand(shape.with(4, spare)));
      marked.push_back(longer.back());
    }
    queries = concat(longer, 4);
    keys = concat(marked, 4);
  }

  /// `query . table[own place - other place] / scale`, for every other place along the axis.
  static Values terms_along(int axis, const Values& queries, const Values& table, double scale) {
    const Index side = queries.size(axis);
    const Index head_width = table.size(1);
    const Values fitted =
        interpolate(table.reshape({1, table.size(0), 1, head_width}), {2 * side - 1, 1},
                    {.mode = Interpolation::bilinear, .channels_last = true});
    const Values scaled = fitted.flatten(0, 2) * (1 / scale);
    std::vector<Index> offsets(side * side);
    for (Index k = 0; k < side * side; ++k) offsets[k] = k / side - k % side + side - 1;
    const Values vectors = embedding(tensor<Index, Device>({side, side}, offsets), scaled);
    const Values lines = queries.transpose(0, axis);
    return matmul(lines.flatten(1, 3), vectors.transpose(1, 2))
        .reshape(lines.shape().with(4, side))
        .transpose(0, axis);
  }
};

}  // namespace retape::nn
