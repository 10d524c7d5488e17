// What every causal language model does in the same way: logits, the loss, and generation.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "retape/models/common/generation.hpp"
#include "retape/nn/attention_mask.hpp"
#include "retape/nn/linear.hpp"
#include "retape/ops/ranking.hpp"

namespace retape {
namespace detail {

/// Moves each label one place back within its sequence, whose last place gets -100.
std::vector<Index> successor_labels(std::vector<Index> labels, const Shape& shape, const Shape& ids,
                                    const SequenceOffsets& offsets);

}  // namespace detail

namespace models {

/// Where the tokens of one call of a decoder stand, and what they may see.
template <Floating T, DeviceTag Device = Cpu>
struct DecoderContext {
  /// Each token's place in its text: [length], [batch, length], or [tokens] for a packed batch.
  Tensor<Index, Device> positions;
  Index length;  ///< above every position
  nn::AttentionMask<T, Device> mask;
  std::span<nn::KeyValueCache<T, Device>> caches{};  ///< one for each block, or none

  nn::AttentionMask<T, Device> mask_of(std::size_t block) const {
    nn::AttentionMask<T, Device> own = mask;
    if (!caches.empty()) own.cache = &caches[block];
    return own;
  }
};

/// The base of a `Model` that has these members:
///   words, blocks, head           an nn::Embedding, a container and an nn::Linear
///   decode(embeddings, context)   the hidden states that `head` reads
///   max_length(), end_tokens()    where generation stops
///
/// Token ids are [batch, length], padded on the right, which needs no mask. With `offsets` they are
/// packed, [tokens], and attention and positions start again in each sequence.
template <class Model, Floating T, DeviceTag Device = Cpu>
class CausalLM {
 public:
  using Ids = Tensor<Index, Device>;
  using Tokens = std::vector<Index>;

  /// Returns the logits [..., vocab_size] of each token's successor.
  Tensor<T, Device> operator()(const Ids& input_ids, const SequenceOffsets& offsets = {}) const {
    return model().head(hidden_states(input_ids, offsets));
  }

  /// Returns what the head reads, [..., hidden_size].
  Tensor<T, Device> hidden_states(const Ids& input_ids, const SequenceOffsets& offsets = {}) const {
    const bool packed = offsets.defined();
    require(input_ids.dim() == (packed ? 1 : 2), "CausalLM", "input_ids of shape ",
            input_ids.shape(), " must be [batch, length], or else [tokens] with offsets");
    if (packed) detail::check_packed(input_ids.shape(), offsets, "CausalLM", "input_ids");
    const Index length = packed ? offsets.max_length() : input_ids.size(1);
    const Ids positions =
        packed ? detail::index_tensor<Device>(offsets.positions()) : arange<Index, Device>(length);
    return model().decode(
        model().words(input_ids),
        DecoderContext<T, Device>{positions, length, {.is_causal = true, .offsets = offsets}});
  }

  /// The cross-entropy of predicting each label from the tokens before it. As in transformers, the
  /// labels line up with the ids, and -100 marks those to leave out. Labels on the Cpu spare the
  /// host a wait for a GPU.
  template <DeviceTag Where>
  Tensor<Wide<T>, Device> loss(const Ids& input_ids, const Tensor<Index, Where>& labels,
                               const SequenceOffsets& offsets = {},
                               Reduction reduction = Reduction::mean) const {
    const Tokens targets =
        detail::successor_labels(labels.to_vector(), labels.shape(), input_ids.shape(), offsets);
    return model().head.cross_entropy(hidden_states(input_ids, offsets),
                                      tensor<Index>(labels.shape(), targets),
                                      {.reduction = reduction});
  }

  /// Continues each prompt up to an end token, which is left out. Call `nn::eval` first.
  std::vector<Tokens> generate(const std::vector<Tokens>& prompts,
                               const GenerateOptions& options = {}) const {
    Tokens lengths;
    for (const Tokens& prompt : prompts) lengths.push_back(std::ssize(prompt));
    detail::Continuations texts(lengths, model().max_length(), model().end_tokens(), options);
    Tokens padded;
    for (const Tokens& prompt : prompts) {
      padded.insert(padded.end(), texts.columns() - std::ssize(prompt), prompt.front());
      padded.insert(padded.end(), prompt.begin(), prompt.end());
    }
    const NoGrad no_grad;
    const auto ids = tensor<Index, Device>({prompts.size(), texts.columns()}, padded);
    return extend(model().words(ids), std::move(texts), options);
  }

  /// Does the same for prompts of one length that are embeddings, [batch, length, hidden_size].
  std::vector<Tokens> generate(const Tensor<T, Device>& embeddings,
                               const GenerateOptions& options = {}) const {
    const Index width = model().words.weight.size(1);
    require(embeddings.dim() == 3 && embeddings.size(2) == width, "generate",
            "embeddings of shape ", embeddings.shape(), " must be [batch, length, ", width, "]");
    const NoGrad no_grad;
    return extend(embeddings,
                  {Tokens(embeddings.size(0), embeddings.size(1)), model().max_length(),
                   model().end_tokens(), options},
                  options);
  }

 private:
  friend Model;
  CausalLM() = default;

  const Model& model() const { return static_cast<const Model&>(*this); }

  std::vector<Tokens> extend(Tensor<T, Device> x, detail::Continuations texts,
                             const GenerateOptions& options) const {
    const Index rows = x.size(0);
    std::vector<nn::KeyValueCache<T, Device>> caches(model().blocks.size(),
                                                     {.capacity = texts.capacity()});
    const std::vector<int> on_host = texts.padding();
    Tensor<bool, Device> padding;
    if (!on_host.empty()) padding = tensor<bool, Device>({rows, texts.capacity()}, on_host);
    while (!texts.finished()) {
      DecoderContext<T, Device> context{
          tensor<Index, Device>({rows, x.size(1)}, texts.positions(x.size(1))),
          std::min(texts.columns(), model().max_length()),
          {.is_causal = true},
          caches};
      if (padding.defined()) context.mask.key_padding_mask = padding.narrow(1, 0, texts.columns());
      const Tensor<T, Device> all = model().head(model().decode(x, context).select(1, -1));
      const Tensor<T, Device> logits = all.slice(1, 0, options.vocab_size.value_or(all.size(1)));
      Tokens next;
      if (options.temperature > 0) {
        next = texts.sample(cast<float>(logits).to_vector());
      } else {
        const auto [values, indices] = max(logits, 1);  // NaN counts as the largest
        texts.require_finite(cast<float>(values).to_vector());
        next = indices.to_vector();
      }
      texts.take(next);
      x = model().words(tensor<Index, Device>({rows, 1}, next));
    }
    return std::move(texts.rows);
  }
};

}  // namespace models
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/models/common/causal_lm.ipp"
#endif
