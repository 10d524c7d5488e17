// train_lm's samples: rows to learn from, and prompts to continue.
#pragma once

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <string>
#include <vector>

#include "rows.hpp"
#include "task.hpp"

namespace trainer {

class LmData final : public Data<LmBatch> {
 public:
  LmData(const LmVocabulary& vocabulary, const LmOptions& own, const Options& options)
      : vocabulary_(vocabulary),
        packs_(!own.no_packing),
        columns_(own, options),
        rows_{LmRows(options.train_data, vocabulary, columns_),
              LmRows(options.val_data, vocabulary, columns_)} {
    if (!options.predict.empty()) prompts_ = columns_.prompts(options.predict);
  }

  Index size(Split split) const override { return rows(split).size(); }

  LmBatch prepare(Split split, Samples samples, Index /*epoch*/) const override {
    const LmRows& all = rows(split);
    LmBatch batch;
    for (const Index sample : samples) batch.lengths.push_back(std::ssize(all.tokens_of(sample)));
    if (!packs_ && !samples.empty()) batch.padded_length = std::ranges::max(batch.lengths);
    for (const Index sample : samples) {
      const auto row = all.tokens_of(sample);
      const std::size_t end = batch.ids.size() + std::max(batch.padded_length, std::ssize(row));
      batch.ids.insert(batch.ids.end(), row.begin(), row.end());
      batch.labels.insert(batch.labels.end(), all.first_learnt[sample], LmBatch::ignored);
      batch.labels.insert(batch.labels.end(), row.begin() + all.first_learnt[sample], row.end());
      batch.ids.resize(end, vocabulary_.end);
      batch.labels.resize(end, LmBatch::ignored);
    }
    return batch;
  }

  rt::train::Dataset<LmBatch> to_predict() const override {
    const auto prepare_prompts = [this](Samples samples, Index /*epoch*/) {
      LmBatch batch{.samples = {samples.begin(), samples.end()}};
      for (const Index sample : samples) {
        std::string prompt = prompts_.columns[0][sample];
        const bool is_gap = prompt.empty();
        if (ends_in_one_space(prompt)) prompt.pop_back();
        batch.prompts.push_back(is_gap ? std::vector<Index>() : vocabulary_.encode(prompt));
      }
      return batch;
    };
    return {.size = prompts_.size(), .batch = prepare_prompts};
  }

  /// `value` has the new tokens, or is null for a prompt that the model cannot take.
  nlohmann::json prediction(const LmBatch& batch, std::size_t row,
                            const nlohmann::json& value) const override {
    std::vector<Index> ids = batch.prompts[row];
    const Index sample = batch.samples[row];
    const std::string& prompt = prompts_.columns[0][sample];
    nlohmann::json line{{"prompt", prompt}, {"completion", nullptr}};
    if (prompts_.faults.contains(sample)) {
      line["error"] = prompts_.faults.at(sample);
      return line;
    }
    if (value.is_null()) {
      line["error"] = join("the prompt has ", ids.size(), " tokens, but the model takes from 1 to ",
                           vocabulary_.max_positions);
      return line;
    }
    // A decoder may drop the space that starts a text, so the new tokens are decoded in their
    // place.
    const std::string before = vocabulary_.tokenizer().decode(ids);
    for (const nlohmann::json& id : value) ids.push_back(id.get<Index>());
    const std::string all = vocabulary_.tokenizer().decode(ids);
    std::string completion(std::ranges::mismatch(before, all).in2, all.end());
    if (ends_in_one_space(prompt) && completion.starts_with(' ')) completion.erase(0, 1);
    line["completion"] = completion;
    return line;
  }

  double items_per_sample() const override {
    return static_cast<double>(rows_[0].learnt) / static_cast<double>(rows_[0].size());
  }

  Scalars measures(const Totals& totals) const override {
    return {{"perplexity", std::exp(totals.loss())}};
  }

  std::string objective() const override { return "next tokens"; }
  Files preprocessing() const override { return vocabulary_.files; }

  std::uint32_t checksum(Split split) const override {
    const LmRows& all = rows_[place_of(split)];
    return checksum_of(all.tokens, checksum_of(all.starts, checksum_of(all.first_learnt)));
  }

  std::string description() const override {
    std::string lines;
    for (const Split split : {Split::train, Split::val}) {
      const LmRows& all = rows(split);
      if (all.size() == 0) continue;
      lines += join(split == Split::train ? "train       " : "val         ", all.kind, ": ",
                    all.tokens.size(), " tokens, ", all.learnt, " with a loss; ", all.cut,
                    " rows cut off at ", vocabulary_.max_length, " tokens, ", all.skipped,
                    " skipped with nothing to learn\n");
    }
    return lines;
  }

 private:
  /// In training, such a space joins the next word's token, so the model has never seen it alone.
  /// It is left for the model to write.
  static bool ends_in_one_space(const std::string& prompt) {
    return prompt.size() > 1 && prompt.back() == ' ' &&
           std::isspace(static_cast<unsigned char>(prompt[prompt.size() - 2])) == 0;
  }

  const LmRows& rows(Split split) const { return rows_[split == Split::train ? 0 : 1]; }

  const LmVocabulary& vocabulary_;
  bool packs_;
  LmColumns columns_;
  std::array<LmRows, 2> rows_;
  rt::data::Table prompts_;
};

}  // namespace trainer
