// The samples of --task mlm.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <retape/data/masking.hpp>
#include <retape/data/text_file.hpp>

#include "../common/data.hpp"
#include "batches.hpp"
#include "vocabulary.hpp"

namespace trainer {

/// Plain text, cut into blocks of --max-length tokens. The last block is short.
class MlmData final : public Data<MarkedTokens> {
 public:
  MlmData(const Vocabulary& vocabulary, const BertOptions& own, const Options& options)
      : vocabulary_(vocabulary),
        block_(vocabulary.max_length - vocabulary.tokenizer().num_special_tokens()),
        probability_(own.mask_probability),
        masker_(make_masker()),
        tokens_{encode(options.train_data), encode(options.val_data)},
        seed_(options.seed) {}

  Index size(Split split) const override {
    return (std::ssize(tokens(split)) + block_ - 1) / block_;
  }

  /// Each epoch has new masks. Validation has the same in every epoch and every run.
  MarkedTokens prepare(Split split, Samples samples, Index epoch) const override {
    MarkedTokens batch;
    for (const Index sample : samples) {
      const auto rest = std::span(tokens(split)).subspan(sample * block_);
      const std::vector<Index> ids(rest.begin(), rest.begin() + std::min(block_, std::ssize(rest)));
      auto random = split == Split::train ? rt::data::SampleRandom(seed_, epoch, sample)
                                          : rt::data::SampleRandom(0, -1, sample);
      const rt::data::MaskedTokens row =
          masker_(vocabulary_.tokenizer().add_special_tokens(ids).ids, random);
      const Index start = std::ssize(batch.texts.ids);
      for (const Index position : row.positions) batch.positions.push_back(start + position);
      batch.targets.insert(batch.targets.end(), row.targets.begin(), row.targets.end());
      batch.texts.add(row.ids);
    }
    return batch;
  }

  double items_per_sample() const override {
    return std::max(static_cast<double>(block_) * probability_, 1.0);
  }

  Scalars measures(const Totals& totals) const override {
    return {accuracy(totals), {"perplexity", std::exp(totals.loss())}};
  }

  std::string objective() const override { return "masked tokens"; }
  std::uint32_t checksum(Split split) const override {
    return checksum_of(tokens_[place_of(split)], block_);
  }
  Files preprocessing() const override { return vocabulary_.files; }

  std::string description() const override {
    return "tokens      " + std::to_string(tokens_[0].size()) + " and " +
           std::to_string(tokens_[1].size()) + ", in samples of " + std::to_string(block_) + '\n';
  }

 private:
  using Tokens = std::vector<std::int32_t>;

  rt::data::TokenMasker make_masker() const {
    const rt::data::Tokenizer& tokenizer = vocabulary_.tokenizer();
    rt::require(tokenizer.mask_id().has_value(), vocabulary_.folder.string(),
                "its tokenizer has no mask token, which --task mlm needs");
    vocabulary_.require_known(*tokenizer.mask_id());
    std::vector<bool> special;
    for (Index id = 0; id < vocabulary_.vocab_size; ++id)
      special.push_back(tokenizer.is_special(id));
    return {*tokenizer.mask_id(), special, {.probability = probability_}};
  }

  Tokens encode(const std::string& path) const {
    if (path.empty()) return {};
    Tokens all;
    for (const std::string& line : rt::data::read_lines(path)) {
      // To byte-level BPE, the line's end is all that parts its last word from the next.
      const auto text = vocabulary_.known(
          vocabulary_.tokenizer().encode(line + '\n', {.add_special_tokens = false}));
      all.insert(all.end(), text.ids.begin(), text.ids.end());
    }
    const auto special = [&](Index id) { return vocabulary_.tokenizer().is_special(id); };
    rt::require(
        !std::ranges::all_of(all, special), path,
        "it has no token to predict: it is empty, or all of it is unknown to the tokenizer");
    return all;
  }

  const Tokens& tokens(Split split) const { return tokens_[split == Split::train ? 0 : 1]; }

  const Vocabulary& vocabulary_;
  Index block_;
  double probability_;
  rt::data::TokenMasker masker_;
  std::array<Tokens, 2> tokens_;
  std::uint64_t seed_;
};

}  // namespace trainer
