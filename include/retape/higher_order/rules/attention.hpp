// The composed form of attention, in tiles of queries. A tile has all the keys that its queries
// see, so its memory is linear in the length.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "retape/core/sequence_offsets.hpp"
#include "retape/higher_order/ops/program_operation.hpp"
#include "retape/higher_order/ops/tiled.hpp"
#include "retape/higher_order/rules/rule.hpp"

namespace retape::detail::higher {

struct AttentionSettings {
  double scale;
  CausalMask causal;
  DropoutMask dropout;
  /// Both are undefined unless the rows are packed.
  SequenceOffsets queries{};
  SequenceOffsets keys{};
};

/// The tensors are [batch, length, heads, width], or [tokens, heads, width] if they are packed.
class AttentionTiles {
 public:
  static constexpr int query = 0, key = 1, value = 2, bias = 3, padded = 4;

  AttentionTiles(const RecordedStep& step, const AttentionSettings& settings)
      : settings_(settings),
        scaling_(scaling_by(settings.scale)),
        heads_(step.form_of(query).shape()[-2]) {
    const Shape& q = step.form_of(query).shape();
    const Shape& k = step.form_of(key).shape();
    if (q.with(-1, 1).numel() == 0 || k.with(-1, 1).numel() == 0) return;
    group_ = heads_ / k[-2];
    const TileSize size = tile_size(*step.form_of(query).type);
    if (!is_packed()) {
      bias_ = step.form_of(bias).shape();
      dropout_ = {settings.dropout, heads_, q[1], k[1]};
      add_tiles(0, q[0], q[1], k[1], size);
      return;
    }
    dropout_ = {settings.dropout, heads_, settings.queries.max_length(),
                settings.keys.max_length()};
    for (Index b = 0; b < settings.queries.count(); ++b) {
      add_tiles(b, b + 1, settings.queries.length(b), settings.keys.length(b), size);
    }
  }

  Index count() const { return std::ssize(tiles_); }

  /// The windows of a tile, without its function.
  Tile parts(Index number) const {
    const ScoreTile& tile = tiles_[number];
    const Index key_head = tile.head / group_;
    const Index key_heads = tile.heads / group_;
    if (is_packed()) {
      const Tile::Part queries{{0, settings_.queries.values()[tile.batch] + tile.query, tile.rows},
                               {1, tile.head, tile.heads}};
      const Tile::Part keys{{0, settings_.keys.values()[tile.batch] + tile.key, tile.keys},
                            {1, key_head, key_heads}};
      return {{queries, keys, keys}, {queries}, {}};
    }
    const Window batches{0, tile.batch, tile.batches};
    const Tile::Part queries{batches, {1, tile.query, tile.rows}, {2, tile.head, tile.heads}};
    const Tile::Part keys{batches, {1, tile.key, tile.keys}, {2, key_head, key_heads}};
    Tile::Part scores;
    for (Window window : {batches, Window{1, tile.head, tile.heads},
                          Window{2, tile.query, tile.rows}, Window{3, tile.key, tile.keys}}) {
      window.axis -= 4 - bias_.rank();
      if (window.axis >= 0 && bias_[window.axis] != 1) scores.push_back(window);
    }
    return {{queries, keys, keys, scores, {batches, {1, tile.key, tile.keys}}}, {queries}, {}};
  }

  Variable attend(Index number, const Variables& in) const {
    const ScoreTile& tile = tiles_[number];
    const Kernels& kernels = Kernels::of(*in[query].array.type);
    const auto by_head = [&](const Variable& x) {
      return permute(is_packed() ? reshape(x, {1, x.shape()[0], x.shape()[1], x.shape()[2]}) : x,
                     {0, 2, 1, 3});
    };
    // The queries of a group of heads are the rows of one product with the keys that they share.
    const auto grouped = [&](const Variable& x) {
      return reshape(x, {tile.batches, tile.heads / group_, group_ * tile.rows, x.shape()[-1]});
    };
    const auto ungrouped = [&](const Variable& x) {
      return reshape(x, {tile.batches, tile.heads, tile.rows, x.shape()[-1]});
    };

    Variable scores = ungrouped(kernels.matmul(grouped(mapped(scaling_, {by_head(in[query])})),
                                               transpose(by_head(in[key]), 2, 3)));
    if (!is_packed() && in[bias].array.defined()) scores = plus(scores, in[bias]);
    const Array gaps =
        !is_packed() && in[padded].array.defined() ? in[padded].array.contiguous() : Array();
    if (settings_.causal.on || gaps.defined())
      scores = plus(scores, Variable(kernels.hidden_keys(tile, settings_.causal, gaps)));
    scores = kernels.softmax(scores, false);
    if (settings_.dropout.drops())
      scores = times(scores, Variable(kernels.dropout_factors(tile, dropout_)));
    const Variable mixed =
        permute(ungrouped(kernels.matmul(grouped(scores), by_head(in[value]))), {0, 2, 1, 3});
    return is_packed() ? reshape(mixed, mixed.shape().slice(1, 4)) : mixed;
  }

 private:
  bool is_packed() const { return settings_.queries.defined(); }

  /// A tile takes some queries of one group of heads, or whole groups, or whole sequences.
  void add_tiles(Index first_batch, Index end_batch, Index queries, Index keys, TileSize size) {
    if (queries == 0 || keys == 0) return;
    const Index rows =
        std::min(queries, std::max(size.elements / (group_ * keys), size.least_rows));
    const Index groups = std::max<Index>(size.elements / (group_ * queries * keys), 1);
    const Index heads = std::min(groups * group_, heads_);
    const Index batches = std::max<Index>(groups * group_ / heads_, 1);
    for (Index batch = first_batch; batch < end_batch; batch += batches) {
      for (Index head = 0; head < heads_; head += heads) {
        for (Index row = 0; row < queries; row += rows) {
          const Index end_row = std::min(row + rows, queries);
          const Index first_key = settings_.causal.first_key(row, keys);
          const Index end_key = settings_.causal.end_key(end_row - 1, keys);
          if (first_key >= end_key) continue;
          tiles_.push_back({batch, std::min(batches, end_batch - batch), head,
                            std::min(heads, heads_ - head), row, end_row - row, first_key,
                            end_key - first_key});
        }
      }
    }
  }

  AttentionSettings settings_;
  SharedProgram scaling_;
  Index heads_;
  Index group_ = 1;
  Shape bias_;
  ScoreDropout dropout_{};
  std::vector<ScoreTile> tiles_;
};

inline void attention_rule(RecordedStep& step, const AttentionSettings& settings) {
  const auto tiles = std::make_shared<const AttentionTiles>(step, settings);
  const Tiling tiling{std::string(step.op), step.cost(), tiles->count(), [tiles](Index number) {
                        Tile tile = tiles->parts(number);
                        tile.function = [tiles, number](const Variables& in) {
                          return Variables{tiles->attend(number, in)};
                        };
                        return tile;
                      }};
  Variables inputs;
  std::vector<const ArrayType*> types;
  for (int i = 0; i < step.input_count(); ++i) {
    inputs.push_back(step.input(i));
    types.push_back(step.gradient_type(i));
  }
  Variables terms = tiled_gradients(tiling, std::move(inputs), {step.output_grad()}, types,
                                    {step.operation, step.output_forms(), true});
  for (int i = 0; i < step.input_count(); ++i) step.give(i, std::move(terms[i]));
}

}  // namespace retape::detail::higher
