// Tiled attention with an online softmax. Forward keeps two numbers per query, from which backward
// recomputes each tile's probabilities.
#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "retape/core/instances.hpp"
#include "retape/cpu/attention.hpp"
#include "retape/cpu/attention/panels.hpp"

namespace retape::detail::cpu {

template <class T>
NextHeadFetch<T> next_head_fetch(const AttentionArguments<T>& args, const T* output) {
  NextHeadFetch<T> fetch;
  for (const auto* input : {&args.query, &args.key, &args.value})
    fetch.add(input->data, input->layout);
  fetch.add(output,
            Layout::contiguous(args.query.layout.shape.with(3, args.value.layout.shape[3])));
  return fetch;
}

template <class T>
Index work_per_head(const AttentionArguments<T>& args) {
  return 4 * args.query.layout.shape[1] * args.key.layout.shape[1];
}

template <class T, class C>
void store_scaled(const C* from, C factor, Index count, T* to) {
  for_lanes(count, [=](Index i) { to[i] = convert<T>(from[i] * factor); });
}

/// Brings each row's peak and total up to date. Separate loops let the rows' latencies overlap.
template <class T, class C>
void exponentiate_scores(const AttentionHead<T>& head, const Tile& tile, C* peak, C* total,
                         AttentionPanels<C>& p) {
  const Index columns = tile.padded_columns();
  for (Index row = 0; row < tile.rows; ++row) {
    const C top = largest_of(p.scores[row], columns, peak[row]);
    if (tile.key > 0) {
      const C decay = math::exp(peak[row] - top);
      total[row] *= decay;
      store_scaled(p.sums[row], decay, p.sums.columns(), p.sums[row]);
    }
    peak[row] = top;
  }
  for (Index row = 0; row < tile.rows; ++row) {
    if (tile.key == 0) head.fetch.row(head.batch, head.head, tile.query + row);
    total[row] += sum_block<C>(columns, [s = p.scores[row], top = peak[row]](Index i) {
      return s[i] = math::exp(s[i] - top);
    });
  }
  for (Index row = 0; head.args.dropout.drops() && row < tile.rows; ++row) {
    head.drop(tile, row, p.scores[row]);
  }
}

template <class T, class C>
void forward_head(const AttentionHead<T>& head, T* output, C* normalisers, AttentionPanels<C>& p) {
  p.prepare(head);
  head.pack(head.args.value, true, 1, p.value);

  for (Index query = 0; query < head.queries; query += tile_queries) {
    const Index rows = std::min(tile_queries, head.queries - query);
    const Index keys = head.visible_keys(query + rows);
    std::array<C, tile_queries> peak;
    std::array<C, tile_queries> total{};
    peak.fill(std::numeric_limits<C>::lowest());  // finite, so a masked row never meets inf - inf
    p.sums.reset(rows, head.value_width);

    for (Index key = 0; key < keys; key += tile_keys) {
      const Tile tile{query, rows, key, std::min(tile_keys, keys - key)};
      head.score(tile, p.query, p.key_t, p.key_mask, p.scores);
      exponentiate_scores(head, tile, peak.data(), total.data(), p);
      TileProduct<C>{p.scores[0],
                     p.scores.leading_dimension(),
                     1,
                     p.value[key],
                     p.value.leading_dimension(),
                     p.sums[0],
                     p.sums.leading_dimension(),
                     tile.columns,
                     p.sums[0]}
          .run(tile.rows, p.sums.columns());
    }

    for (Index row = 0; row < rows; ++row) {
      const C inverse = total[row] == 0 ? C{0} : 1 / total[row];
      store_scaled(p.sums[row], inverse, head.value_width,
                   head.row_of(output, head.queries, head.value_width, query + row));
      normalisers[2 * head.flat_row(query + row)] = peak[row];
      normalisers[2 * head.flat_row(query + row) + 1] = inverse;
    }
  }
}

/// The scores of a tile that share an element of the bias are summed first, as one block.
template <class T, class C>
void add_to_bias(const AttentionHead<T>& head, const Tile& tile, const Panel<C>& score_grads,
                 const Strided<C>& bias_grad) {
  const Index stride = bias_grad.layout.strides[3];
  const Index together = bias_grad.layout.strides[2] == 0 ? tile.rows : 1;
  for (Index row = 0; row < tile.rows; row += together) {
    const C* ds = score_grads[row];
    std::array<C, tile_keys> sums;
    if (together > 1) {
      sums.fill(0);
      for (Index k = 0; k < together; ++k) {
        for_lanes(tile.columns, [&, from = score_grads[k]](Index i) { sums[i] += from[i]; });
      }
      ds = sums.data();
    }
    C* db = head.bias_at(bias_grad, tile.query + row, tile.key);
    if (stride == 0) {
      *db += sum_block<C>(tile.columns, [ds](Index i) { return ds[i]; });
    } else {
      for (Index i = 0; i < tile.columns; ++i) db[i * stride] += ds[i];
    }
  }
}

/// Leaves the tile's probabilities, after dropout, in `scores` and the scores' gradients in
/// `score_grads`.
template <class T, class C>
void differentiate_scores(const AttentionHead<T>& head, const Tile& tile, const C* normalisers,
                          const C* along, const Strided<C>& bias_grad, AttentionPanels<C>& p) {
  head.score(tile, p.query, p.key_t, p.key_mask, p.scores);
  TileProduct<C>{p.output_grad[tile.query],
                 p.output_grad.leading_dimension(),
                 1,
                 p.value_t[0] + tile.key,
                 p.value_t.leading_dimension(),
                 p.score_grads[0],
                 p.score_grads.leading_dimension(),
                 head.value_width}
      .run(tile.rows, tile.padded_columns());

  RandomWords random;
  for (Index row = 0; row < tile.rows; ++row) {
    if (tile.key == 0) head.fetch.row(head.batch, head.head, tile.query + row);
    C* s = p.scores[row];
    C* ds = p.score_grads[row];
    const C* normaliser = normalisers + 2 * head.flat_row(tile.query + row);
    const auto differentiate = [=, top = normaliser[0], inverse = normaliser[1], dot = along[row]](
                                   Index i, C kept) {
      const C probability = math::exp(s[i] - top) * inverse;
      ds[i] = probability * (ds[i] * kept - dot);
      s[i] = probability * kept;
    };
    if (const DropoutMask& mask = head.args.dropout; mask.drops()) {
      const std::uint32_t* words =
          random.generate(mask.draw, head.place_in_mask(tile, row), tile.padded_columns());
      for_whole_blocks(tile.padded_columns(), [=, threshold = mask.threshold,
                                               scale = static_cast<C>(mask.scale)](Index i) {
        differentiate(i, pick(words[i] >= threshold, scale, C{0}));
      });
    } else {
      for_whole_blocks(tile.padded_columns(), [=](Index i) { differentiate(i, 1); });
    }
  }
  if (bias_grad.data != nullptr) add_to_bias(head, tile, p.score_grads, bias_grad);
}

template <class T, class C>
void spread_tile_gradients(const Tile& tile, const AttentionGradients<T>& grads,
                           AttentionPanels<C>& p) {
  const auto onto_keys = [&](const Panel<C>& weights, const Panel<C>& rows, Panel<C>& target) {
    TileProduct<C>{weights[0],
                   1,
                   weights.leading_dimension(),
                   rows[tile.query],
                   rows.leading_dimension(),
                   target[tile.key],
                   target.leading_dimension(),
                   tile.rows,
                   target[tile.key]}
        .run(tile.columns, target.columns());
  };
  if (grads.value != nullptr) onto_keys(p.scores, p.output_grad, p.value_grad);
  if (grads.key != nullptr) onto_keys(p.score_grads, p.query, p.key_grad);
  if (grads.query == nullptr) return;
  TileProduct<C>{p.score_grads[0],
                 p.score_grads.leading_dimension(),
                 1,
                 p.key[tile.key],
                 p.key.leading_dimension(),
                 p.sums[0],
                 p.sums.leading_dimension(),
                 tile.columns,
                 p.sums[0]}
      .run(tile.rows, p.sums.columns());
}

template <class T, class C>
void backward_head(const AttentionHead<T>& head, const T* output, const C* normalisers,
                   const Strided<const T>& output_grad, const AttentionGradients<T>& grads,
                   AttentionPanels<C>& p) {
  p.prepare(head);
  head.pack_transposed(head.args.value, p.value, p.value_t);
  head.pack(output_grad, false, 1, p.output_grad);
  p.score_grads.resize(tile_queries, std::min(tile_keys, head.keys));
  p.key_grad.reset(head.keys, head.width);
  p.value_grad.reset(head.keys, head.value_width);

  for (Index query = 0; query < head.queries; query += tile_queries) {
    const Index rows = std::min(tile_queries, head.queries - query);
    const Index keys = head.visible_keys(query + rows);
    std::array<C, tile_queries> along{};  // each row's sum of probability times its gradient
    for (Index row = 0; row < rows; ++row) {
      const T* y = head.row_of(output, head.queries, head.value_width, query + row);
      along[row] = sum_lanes<C>(head.value_width, [y, dy = p.output_grad[query + row]](Index i) {
        return convert<C>(y[i]) * dy[i];
      });
    }
    p.sums.reset(rows, head.width);
    for (Index key = 0; key < keys; key += tile_keys) {
      const Tile tile{query, rows, key, std::min(tile_keys, keys - key)};
      differentiate_scores(head, tile, normalisers, along.data(), grads.bias, p);
      spread_tile_gradients(tile, grads, p);
    }
    for (Index row = 0; grads.query != nullptr && row < rows; ++row) {
      store_scaled(p.sums[row], static_cast<C>(head.args.scale), head.width,
                   head.row_of(grads.query, head.queries, head.width, query + row));
    }
  }

  for (Index key = 0; key < head.keys; ++key) {
    if (grads.key != nullptr) {
      store_scaled(p.key_grad[key], C{1}, head.width,
                   head.row_of(grads.key, head.keys, head.width, key));
    }
    if (grads.value != nullptr) {
      store_scaled(p.value_grad[key], C{1}, head.value_width,
                   head.row_of(grads.value, head.keys, head.value_width, key));
    }
  }
}

template <class T>
void Attention::attention(const AttentionArguments<T>& args, T* output, Wide<T>* normalisers) {
  const Index heads = args.query.layout.shape[2];
  const NextHeadFetch<T> fetch = next_head_fetch(args, output);
  const Index tasks = args.query.layout.shape[0] * heads;
  AttentionMemory<Wide<T>> memory(args, false, tasks);
  parallel_for(tasks, work_per_head(args), [&](Index task) {
    forward_head(AttentionHead<T>(args, fetch, task / heads, task % heads), output, normalisers,
                 memory.for_task(task));
  });
}

template <class T>
void Attention::attention_backward(const AttentionArguments<T>& args, const T* output,
                                   const Wide<T>* normalisers, const Strided<const T>& output_grad,
                                   const AttentionGradients<T>& grads) {
  // Heads that add to the same part of a broadcast bias run in order, in one task.
  const auto span = [&](int bias_axis, Index size) {
    const bool shared = grads.bias.data != nullptr && grads.bias.layout.strides[bias_axis] == 0;
    return shared ? std::max<Index>(size, 1) : 1;
  };
  const Shape& shape = args.query.layout.shape;
  const Index batch_span = span(0, shape[0]);
  const Index head_span = span(1, shape[2]);
  const Index head_tasks = shape[2] / head_span;
  NextHeadFetch<T> fetch = next_head_fetch(args, output);
  fetch.add(output_grad.data, output_grad.layout);
  fetch.add(grads.query, Layout::contiguous(shape));
  fetch.add(grads.key, Layout::contiguous(args.key.layout.shape));
  fetch.add(grads.value, Layout::contiguous(args.value.layout.shape));
  const Index tasks = shape[0] / batch_span * head_tasks;
  AttentionMemory<Wide<T>> memory(args, true, tasks);
  parallel_for(tasks, work_per_head(args), [&](Index task) {
    for (Index k = 0; k < batch_span * head_span; ++k) {
      const AttentionHead<T> head(args, fetch, task / head_tasks + k / head_span,
                                  task % head_tasks + k % head_span);
      backward_head(head, output, normalisers, output_grad, grads, memory.for_task(task));
    }
  });
}

#ifdef RETAPE_COMPILED
#define RETAPE_ATTENTION_KERNELS(MARK, T) \
  MARK(Attention::attention<T>)           \
  MARK(Attention::attention_backward<T>)
RETAPE_FOR_FLOATING_TYPES(RETAPE_ATTENTION_KERNELS, RETAPE_INSTANTIATE)
#endif

}  // namespace retape::detail::cpu
