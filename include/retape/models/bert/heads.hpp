// BERT and its relatives with their heads. The families name and arrange those differently.
#pragma once

#include <array>
#include <cstddef>

#include "retape/models/bert/model.hpp"

namespace retape::detail {

/// A head visits it first, so that a clone has it before it names the other members.
struct BertHeadNames {
  BertHeadNames() = default;
  explicit BertHeadNames(const models::BertConfig& config)
      : family_(config.is_roberta()      ? 1
                : config.is_distilbert() ? 2
                                         : 0) {}

  const char* choose(const char* bert, const char* roberta, const char* distilbert) const {
    return std::array{bert, roberta, distilbert}.at(family_);
  }

  const char* encoder() const { return choose("bert", "roberta", "distilbert"); }

 private:
  std::size_t family_ = 0;
};

}  // namespace retape::detail

namespace retape::models {

/// Maps token ids to logits [batch, num_labels].
template <Floating T, DeviceTag Device = Cpu>
class BertForSequenceClassification {
 public:
  Bert<T, Device> bert;
  nn::Dropout dropout;
  nn::Linear<T, Device> dense;  ///< in place of a pooler, in all families but BERT
  nn::Linear<T, Device> classifier;

  BertForSequenceClassification() = default;
  explicit BertForSequenceClassification(const BertConfig& settings)
      : bert(settings, settings.head_reads_pooler()),
        dropout{settings.classifier_dropout.value_or(settings.hidden_dropout_prob)},
        names_(settings) {
    detail::check_labels(settings.num_labels, settings.id2label, "BertForSequenceClassification");
    const Index width = settings.hidden_size;
    const double stddev = settings.initializer_range;
    if (!settings.head_reads_pooler())
      dense = detail::normal_linear<T, Device>(width, width, stddev);
    classifier = detail::normal_linear<T, Device>(width, settings.num_labels, stddev);
  }

  const BertConfig& config() const { return bert.config; }

  void visit(auto& member) {
    member("names", names_);
    member(names_.encoder(), bert);
    member("dropout", dropout);
    member(names_.choose("classifier.dense", "classifier.dense", "pre_classifier"), dense);
    member(names_.choose("classifier", "classifier.out_proj", "classifier"), classifier);
  }

  Tensor<T, Device> operator()(const TokenBatch<Device>& batch) const {
    return classifier(dropout(features(batch)));
  }

  /// What `classifier` reads, before its dropout: [batch, hidden_size].
  Tensor<T, Device> features(const TokenBatch<Device>& batch) const {
    const Pooling pooling = config().classifier_pooling;
    if (config().head_reads_pooler()) return bert.embed(batch, pooling);
    const auto pooled = bert.embed(batch, pooling == Pooling::mean ? pooling : Pooling::cls);
    if (config().is_distilbert()) return nn::activate(dense(pooled), nn::Activation::relu);
    return tanh(dense(dropout(pooled)));
  }

 private:
  detail::BertHeadNames names_;
};

/// Maps token ids to logits for each token.
template <Floating T, DeviceTag Device = Cpu>
class BertForTokenClassification {
 public:
  Bert<T, Device> bert;
  nn::Dropout dropout;
  nn::Linear<T, Device> classifier;

  BertForTokenClassification() = default;
  explicit BertForTokenClassification(const BertConfig& settings)
      : bert(settings, false),
        dropout{settings.is_distilbert()
                    ? settings.hidden_dropout_prob
                    : settings.classifier_dropout.value_or(settings.hidden_dropout_prob)},
        names_(settings) {
    detail::check_labels(settings.num_labels, settings.id2label, "BertForTokenClassification");
    classifier = detail::normal_linear<T, Device>(settings.hidden_size, settings.num_labels,
                                                  settings.initializer_range);
  }

  const BertConfig& config() const { return bert.config; }

  void visit(auto& member) {
    member("names", names_);
    member(names_.encoder(), bert);
    member("dropout", dropout);
    member("classifier", classifier);
  }

  /// Returns [batch, length, num_labels], or [tokens, num_labels] for a packed batch.
  Tensor<T, Device> operator()(const TokenBatch<Device>& batch) const {
    return classifier(dropout(bert(batch)));
  }

  /// Returns [count, num_labels] for the positions `row * length + column`, or for those tokens of
  /// a packed batch.
  Tensor<T, Device> operator()(const TokenBatch<Device>& batch,
                               const Tensor<Index, Device>& positions) const {
    return classifier(dropout(bert(batch, positions)));
  }

 private:
  detail::BertHeadNames names_;
};

/// Maps token ids to logits over the vocabulary.
template <Floating T, DeviceTag Device = Cpu>
class BertForMaskedLM {
 public:
  Bert<T, Device> bert;
  nn::Linear<T, Device> dense;
  nn::LayerNorm<T, Device> norm;
  nn::Linear<T, Device> decoder;

  BertForMaskedLM() = default;
  explicit BertForMaskedLM(const BertConfig& settings)
      : bert(settings, false),
        dense(detail::normal_linear<T, Device>(settings.hidden_size, settings.hidden_size,
                                               settings.initializer_range)),
        norm(settings.hidden_size, settings.layer_norm_eps),
        names_(settings) {
    if (settings.tie_word_embeddings) {
      decoder.weight.tie(bert.words.weight);
      decoder.bias = Parameter<T, Device>::zeros({settings.vocab_size});
    } else {
      decoder = detail::normal_linear<T, Device>(settings.hidden_size, settings.vocab_size,
                                                 settings.initializer_range);
    }
  }

  const BertConfig& config() const { return bert.config; }

  void visit(auto& member) {
    member("names", names_);
    member(names_.encoder(), bert);
    // Files hold a tied decoder's bias under this name.
    if (config().tie_word_embeddings && !config().is_distilbert()) {
      member(config().is_roberta() ? "lm_head.bias" : "cls.predictions.bias", decoder.bias);
    }
    member(names_.choose("cls.predictions.transform.dense", "lm_head.dense", "vocab_transform"),
           dense);
    member(names_.choose("cls.predictions.transform.LayerNorm", "lm_head.layer_norm",
                         "vocab_layer_norm"),
           norm);
    member(names_.choose("cls.predictions.decoder", "lm_head.decoder", "vocab_projector"), decoder);
  }

  /// Returns [batch, length, vocab_size], or [tokens, vocab_size] for a packed batch.
  Tensor<T, Device> operator()(const TokenBatch<Device>& batch) const {
    return decoder(transformed(bert(batch)));
  }

  /// Returns [count, vocab_size] for the positions `row * length + column`, or for those tokens of
  /// a packed batch. Only those go through the head.
  Tensor<T, Device> operator()(const TokenBatch<Device>& batch,
                               const Tensor<Index, Device>& positions) const {
    return decoder(hidden_states(batch, positions));
  }

  /// What `decoder` reads at those positions, for its `cross_entropy`.
  Tensor<T, Device> hidden_states(const TokenBatch<Device>& batch,
                                  const Tensor<Index, Device>& positions) const {
    return transformed(bert(batch, positions));
  }

 private:
  Tensor<T, Device> transformed(const Tensor<T, Device>& tokens) const {
    // RoBERTa's head ignores hidden_act.
    const nn::Activation activation =
        config().is_roberta() ? nn::Activation::gelu : config().hidden_act;
    return norm(nn::activate(dense(tokens), activation));
  }

  detail::BertHeadNames names_;
};

}  // namespace retape::models
