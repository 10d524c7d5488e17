// Small models with the structures that break PyTorch's DDP. Each gives the mean loss of some rows
// of a step's batch.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include <retape/mpi.hpp>

#include "dist/twins.hpp"

namespace retape::testing {

inline constexpr Index batch_size = 8;
inline constexpr Index length = 4;
inline constexpr Index width = 8;
inline constexpr Index vocabulary = 11;

struct Pass {
  int step;
  Rows rows{0, batch_size};
  /// A pass with ranks is checkpointed. The plain one has neither.
  std::optional<dist::World> ranks{};

  auto segment(const auto& function) const { return ranks ? checkpoint(function) : function(); }

  template <Floating T = double>
  Tensor<T> patches(Index side = length) const {
    return rows.of(shared_randn<T>({batch_size, side, width}, step));
  }
  Tensor<Index> tokens(int text = 0) const {
    return rows.of(shared_randint(vocabulary, {batch_size, length}, 10 * step + text));
  }
};

template <Floating T = double>
struct Encoder {
  std::vector<nn::TransformerBlock<T>> blocks;

  explicit Encoder(int depth = 2) {
    for (int k = 0; k < depth; ++k) blocks.emplace_back(width, 2, 2 * width);
  }
  void visit(auto& member) { member("blocks", blocks); }

  Tensor<T> operator()(Tensor<T> x, const Pass& pass) const {
    for (const auto& block : blocks) x = pass.segment([&] { return block(x); });
    return x;
  }
};

/// The image stem and the first image block are frozen.
struct LockedClip {
  using Element = double;
  using Value = Tensor<double>;

  nn::Linear<double> stem{width, width};
  nn::Embedding<double> words{vocabulary, width};
  Encoder<> image{3}, text;
  Parameter<double> logit_scale{full<double>({}, 1.5)};

  LockedClip() {
    nn::freeze(stem);
    nn::freeze(image.blocks.front());
  }

  void visit(auto& member) {
    member("stem", stem);
    member("words", words);
    member("image", image);
    member("text", text);
    member("logit_scale", logit_scale);
  }

  /// Each rank scores its own pairs against those of all, which it encodes in `chunks` parts.
  Value loss(const Pass& pass, Index chunks = 1) const {
    std::vector<Value> image_parts;
    std::vector<Value> text_parts;
    for (Index chunk = 0; chunk < chunks; ++chunk) {
      const Pass part{pass.step, pass.rows.share(chunk, chunks), pass.ranks};
      image_parts.push_back(part.segment([&] { return pool(image(stem(part.patches()), part)); }));
      text_parts.push_back(part.segment([&] { return pool(text(words(part.tokens()), part)); }));
    }
    const Value images = concat(image_parts);
    const Value texts = concat(text_parts);
    const auto one_way = [&](const Value& own, const Value& others) {
      const Value all = pass.ranks ? dist::all_gather(*pass.ranks, others) : others;
      return cross_entropy(linear(own, all) * exp(logit_scale),
                           pass.rows.of(arange<Index>(batch_size)));
    };
    const Value image_loss = one_way(images, texts);
    return (image_loss + one_way(texts, images)) / 2;
  }

  static Value pool(const Value& tokens) { return normalize(tokens.select(1, 0)); }
};

/// A trained ViT, a Q-Former with a text layer that captioning never uses, and a frozen decoder.
template <Floating T>
struct Blip2 {
  using Element = T;

  Encoder<T> vit, decoder;
  Parameter<T> queries{randn<T>({1, 2, width})};
  nn::MultiheadAttention<T> cross_attention{width, 2};
  nn::Linear<T> text_layer{width, width}, head{width, vocabulary};
  nn::Embedding<T> words{vocabulary, width};

  Blip2() {
    nn::freeze(decoder);
    nn::freeze(head);
    nn::freeze(words);
  }

  void visit(auto& member) {
    member("vit", vit);
    member("queries", queries);
    member("cross_attention", cross_attention);
    member("text_layer", text_layer);
    member("words", words);
    member("decoder", decoder);
    member("head", head);
  }

  Tensor<Wide<T>> loss(const Pass& pass) const {
    const Tensor<T> image = vit(pass.patches<T>(), pass);
    const Tensor<T> prompt = pass.segment(
        [&] { return cross_attention(queries.expand({pass.rows.count, 2, width}), image); });
    const Tensor<T> hidden = decoder(concat(std::vector{prompt, words(pass.tokens())}, 1), pass);
    return cross_entropy(head(hidden.narrow(1, 2, length)).flatten(0, 1), pass.tokens(1).flatten());
  }
};

/// One encoder for pairs, or for triplets.
template <int Calls>
struct Siamese {
  using Element = double;

  nn::Embedding<double> words{vocabulary, width};
  Encoder<> encoder;

  void visit(auto& member) {
    member("words", words);
    member("encoder", encoder);
  }

  Tensor<double> loss(const Pass& pass) const {
    const auto encode = [&](int text) {
      return mean(encoder(words(pass.tokens(text)), pass), {1});
    };
    const Tensor<double> anchor = encode(0);
    Tensor<double> distance = 1 - cosine_similarity(anchor, encode(1));
    if constexpr (Calls == 3) distance += cosine_similarity(anchor, encode(2));
    return mean(square(distance));
  }
};

/// One head of 1x1 convolutions for five pyramid levels. Only the plain pass is out of place.
struct VitDet {
  using Element = double;

  Encoder<> backbone;
  Parameter<double> tower{randn<double>({width, width, 1, 1}) * 0.3};
  Parameter<double> boxes{randn<double>({4, width, 1, 1}) * 0.3};

  void visit(auto& member) {
    member("backbone", backbone);
    member("tower", tower);
    member("boxes", boxes);
  }

  Tensor<double> loss(const Pass& pass) const {
    const Tensor<double> features = backbone(pass.patches(16), pass);
    Tensor<double> total = zeros<double>({});
    for (Index cells = 16; cells > 0; cells /= 2) {
      total += pass.segment([&] {
        const auto level = mean(features.reshape({-1, cells, 16 / cells, width}), {2});
        Tensor<double> hidden = relu(linear(level, tower.flatten(1)));
        const Tensor<double> again = pass.ranks ? relu_(hidden) : relu(hidden).eval();
        return mean(square(linear(again, boxes.flatten(1)) - 1));
      });
    }
    return total;
  }
};

/// A masked language model with a tied output matrix, and a pooler whose result it drops.
struct Roberta {
  using Element = double;

  nn::Embedding<double> words{vocabulary, width};
  Encoder<> encoder;
  nn::Linear<double> pooler{width, width}, decoder{width, vocabulary};

  Roberta() { decoder.weight.tie(words.weight); }

  void visit(auto& member) {
    member("words", words);
    member("encoder", encoder);
    member("pooler", pooler);
    member("decoder", decoder);
  }

  Tensor<double> loss(const Pass& pass) const { return loss(pass, pass.tokens(1)); }

  Tensor<double> loss(const Pass& pass, const Tensor<Index>& labels) const {
    const Tensor<double> hidden = encoder(words(pass.tokens()), pass);
    [[maybe_unused]] const Tensor<double> pooled = tanh(pooler(hidden.select(1, 0)));
    return cross_entropy(pass.segment([&] { return decoder(hidden); }).flatten(0, 1),
                         labels.flatten());
  }
};

/// The whole batch on the plain model, and this rank's share of it on the replica.
template <class Model>
void backward_on_both(Twins<Model>& twins, int step) {
  twins.plain.loss({step}).backward();
  const Rows rows = Rows{0, batch_size}.share(twins.world);
  CHECK(twins.parallel.backward(twins.model.loss({step, rows, twins.world}), rows.weight()) ==
        batch_size);
}

}  // namespace retape::testing
