// BERT and RoBERTa with their heads. The two families name and arrange those differently.
#pragma once

#include "retape/models/bert/model.hpp"

namespace retape::models {

/// Maps token ids to logits [batch, num_labels].
template <Floating T, DeviceTag Device = Cpu>
class BertForSequenceClassification {
 public:
  Bert<T, Device> bert;
  nn::Dropout dropout;
  nn::Linear<T, Device> dense;  ///< RoBERTa's head has this layer in place of a pooler
  nn::Linear<T, Device> classifier;

  BertForSequenceClassification() = default;
  explicit BertForSequenceClassification(const BertConfig& settings)
      : bert(settings, !settings.is_roberta()),
        dropout{settings.classifier_dropout.value_or(settings.hidden_dropout_prob)},
        roberta_(settings.is_roberta()) {
    detail::check_labels(settings.num_labels, settings.id2label, "BertForSequenceClassification");
    const Index width = settings.hidden_size;
    const double stddev = settings.initializer_range;
    if (roberta_) dense = detail::normal_linear<T, Device>(width, width, stddev);
    classifier = detail::normal_linear<T, Device>(width, settings.num_labels, stddev);
  }

  const BertConfig& config() const { return bert.config; }

  void visit(auto& member) {
    member("is_roberta", roberta_);  // first, so that a clone has it before it names the rest
    member(roberta_ ? "roberta" : "bert", bert);
    member("dropout", dropout);
    member("classifier.dense", dense);
    member(roberta_ ? "classifier.out_proj" : "classifier", classifier);
  }

  Tensor<T, Device> operator()(const TokenBatch<Device>& batch) const {
    const Pooling pooling = config().classifier_pooling;
    if (!roberta_) return classifier(dropout(bert.embed(batch, pooling)));
    const auto pooled = bert.embed(batch, pooling == Pooling::mean ? pooling : Pooling::cls);
    const Tensor<T, Device> hidden = tanh(dense(dropout(pooled)));
    return classifier(dropout(hidden));
  }

 private:
  bool roberta_ = false;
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
        roberta_(settings.is_roberta()) {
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
    member("is_roberta", roberta_);  // first, so that a clone has it before it names the rest
    member(roberta_ ? "roberta" : "bert", bert);
    // Files hold a tied decoder's bias under this name.
    if (config().tie_word_embeddings) {
      member(roberta_ ? "lm_head.bias" : "cls.predictions.bias", decoder.bias);
    }
    member(roberta_ ? "lm_head.dense" : "cls.predictions.transform.dense", dense);
    member(roberta_ ? "lm_head.layer_norm" : "cls.predictions.transform.LayerNorm", norm);
    member(roberta_ ? "lm_head.decoder" : "cls.predictions.decoder", decoder);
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
    const nn::Activation activation = roberta_ ? nn::Activation::gelu : config().hidden_act;
    return norm(nn::activate(dense(tokens), activation));
  }

  bool roberta_ = false;
};

}  // namespace retape::models
