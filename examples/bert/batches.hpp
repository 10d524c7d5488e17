// The settings of train_bert's tasks, and their batches as plain numbers.
#pragma once

#include <nlohmann/json.hpp>

#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include <retape/dist/world.hpp>
#include <retape/models/bert/batch.hpp>
#include <retape/models/bert/config.hpp>

#include "../common/options.hpp"

namespace trainer {

/// Texts end to end, with no padding.
struct TokenRows {
  std::vector<Index> ids;
  std::vector<Index> types;  ///< as many as the ids, or none for zeros
  std::vector<Index> lengths;

  /// For --predict: the samples' numbers, and what is wrong with each, or "".
  std::vector<Index> samples;
  std::vector<std::string> errors;

  void add(const std::vector<Index>& text) {
    ids.insert(ids.end(), text.begin(), text.end());
    lengths.push_back(std::ssize(text));
  }

  /// The `count` texts from number `first` on.
  TokenRows part(Index first, Index count) const {
    TokenRows rows;
    rows.lengths.assign(lengths.begin() + first, lengths.begin() + first + count);
    const Index start = std::reduce(lengths.begin(), lengths.begin() + first);
    const Index end = start + std::reduce(rows.lengths.begin(), rows.lengths.end());
    rows.ids.assign(ids.begin() + start, ids.begin() + end);
    if (!types.empty()) rows.types.assign(types.begin() + start, types.begin() + end);
    return rows;
  }

  template <rt::DeviceTag Device>
  rt::models::TokenBatch<Device> on() const {
    rt::models::TokenBatch<Device> batch{rt::tensor<Index, Device>({ids.size()}, ids)};
    if (!types.empty()) batch.token_type_ids = rt::tensor<Index, Device>({ids.size()}, types);
    batch.offsets = rt::SequenceOffsets::from_lengths(lengths);
    return batch;
  }
};

struct LabelledTexts {
  TokenRows texts{};
  std::vector<Index> labels{};    ///< for classify
  std::vector<double> targets{};  ///< for regress and multilabel, one for each text and output

  Index items() const { return std::ssize(texts.lengths); }
};

struct TextPairs {
  TokenRows first{};
  TokenRows second{};
  std::vector<float> scores{};         ///< for siamese
  std::vector<nlohmann::json> keys{};  ///< in contrastive's validation, each pair's two texts

  Index items() const { return std::ssize(first.lengths); }
};

/// Texts with a target at some of their tokens: the masked ones, or the first of each word.
struct MarkedTokens {
  TokenRows texts{};
  std::vector<Index> positions{};  ///< among the tokens of all texts
  std::vector<Index> targets{};
  std::vector<Index> words{};  ///< for tokens, how many positions each sample has

  Index items() const { return std::ssize(targets); }
};

/// The mean and the standard deviation of a regression's training labels.
struct LabelScale {
  double mean = 0;
  double deviation = 1;
};

struct BertSettings {
  rt::models::BertConfig config;
  rt::models::Pooling pooling;
  std::string task;
  LabelScale labels{};
  /// For regress, training samples that show whether a trained head suits the labels.
  std::vector<LabelledTexts> trial{};
  /// For multilabel, how likely each class is in the training set.
  std::vector<float> log_odds{};
  /// For contrastive, whose loss spans the ranks.
  std::optional<rt::dist::World> world{};
  Index chunk_size = 0;
};

}  // namespace trainer
