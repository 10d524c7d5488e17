// The samples of --task tokens: sentences with a tag for each word.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "../common/classes.hpp"
#include "../common/predictions.hpp"
#include "entities.hpp"
#include "sentences.hpp"
#include "text_data.hpp"

namespace trainer {

class TagData final : public Data<MarkedTokens> {
 public:
  TagData(const Vocabulary& vocabulary, const rt::models::BertConfig& config,
          const BertOptions& own, const Options& options)
      : TagData(vocabulary, config,
                {read_sentences(options.train_data, own), read_sentences(options.val_data, own)},
                options) {
    unlabelled_ = read_sentences(options.predict, own, true);
    require_known_tags(unlabelled_, classes_.names(), options.predict);
  }

  const Classes& classes() const { return classes_; }

  Index size(Split split) const override { return std::ssize(sets_[place_of(split)]); }

  MarkedTokens prepare(Split split, Samples samples, Index /*epoch*/) const override {
    MarkedTokens batch;
    for (const Index sample : samples) append(batch, sets_[place_of(split)][sample]);
    return batch;
  }

  rt::train::Dataset<MarkedTokens> to_predict() const override {
    const auto prepare_words = [this](Samples samples, Index /*epoch*/) {
      MarkedTokens batch;
      for (const Index sample : samples) {
        batch.texts.samples.push_back(sample);
        batch.texts.errors.push_back(unlabelled_[sample].error);
        try {
          append(batch, encode(unlabelled_[sample].words));
        } catch (const rt::Error& unknown) {
          append(batch, encode({}));
          batch.texts.errors.back() = unknown.what();
        }
      }
      return batch;
    };
    return {.size = std::ssize(unlabelled_), .batch = prepare_words};
  }

  nlohmann::json prediction(const MarkedTokens& batch, std::size_t row,
                            const nlohmann::json& logits) const override {
    const Sentence& sentence = unlabelled_[batch.texts.samples[row]];
    nlohmann::json line{{"line", sentence.line}, {"tokens", sentence.words}, {"tags", nullptr}};
    if (const std::string error = prediction_error(batch.texts.errors[row], logits);
        !error.empty()) {
      line["error"] = error;
      return line;
    }
    for (const nlohmann::json& word : logits) {
      line["tags"].push_back(
          classes_.names().at(std::max_element(word.begin(), word.end()) - word.begin()));
    }
    return line;
  }

  Scalars measures(const Totals& totals) const override {
    Scalars all;
    if (entities_.marks_entities()) {
      all = entities_.measures(totals.gathered<Index>("predicted"), totals.gathered<Index>("tags"),
                               totals.gathered<Index>("words"));
    }
    all.push_back(accuracy(totals));
    return all;
  }

  double items_per_sample() const override {
    double words = 0;
    for (const MarkedTokens& sentence : sets_[0]) words += static_cast<double>(sentence.items());
    return words / static_cast<double>(sets_[0].size());
  }

  std::uint32_t checksum(Split split) const override {
    std::uint32_t sum = 0;
    for (const MarkedTokens& sentence : sets_[place_of(split)]) {
      sum = checksum_of(sentence.targets,
                        checksum_of(sentence.positions, checksum_of(sentence.texts.ids, sum)));
    }
    return sum;
  }

  std::string objective() const override { return "for each word, " + classes_.objective(); }
  std::vector<std::string> class_names() const override { return classes_.names(); }
  std::string new_head() const override { return classes_.has_new_head() ? "classifier.*" : ""; }
  Files preprocessing() const override { return vocabulary_.files; }

  std::string description() const override {
    Index long_ones = 0;
    for (const auto& set : sets_) {
      long_ones += std::ranges::count_if(
          set, [](const MarkedTokens& sentence) { return sentence.texts.lengths.size() > 1; });
    }
    return join(classes_.description(),
                entities_.marks_entities()
                    ? ""
                    : "            not all tags are like O, B-X and I-X, so there is no F1\n",
                "sentences   ", long_ones, " read in parts of up to ", vocabulary_.max_length,
                " tokens\n");
  }

 private:
  using Sentences = std::array<std::vector<Sentence>, 2>;

  TagData(const Vocabulary& vocabulary, const rt::models::BertConfig& config,
          const Sentences& sentences, const Options& options)
      : vocabulary_(vocabulary),
        word_start_(word_start(vocabulary.tokenizer())),
        classes_(count_tags(sentences, options),
                 head_outputs(config, is_model_for("ForTokenClassification", config), options),
                 options),
        entities_(classes_.names()) {
    std::vector<bool> is_known(classes_.names().size(),
                               !classes_.has_new_head() || sentences[0].empty());
    for (std::size_t set = 0; set < sentences.size(); ++set) {
      for (const Sentence& sentence : sentences[set]) {
        MarkedTokens& encoded = sets_[set].emplace_back(encode(sentence.words));
        for (const std::string& tag : sentence.tags) {
          const Index id = encoded.targets.emplace_back(classes_.id(tag));
          if (set == 0) is_known[id] = true;
          rt::require(is_known[id], options.val_data, "the sentence at line ", sentence.line,
                      " has the tag ", shown(tag), ", which is not in the training set");
        }
      }
    }
  }

  static LabelCounts count_tags(const Sentences& sentences, const Options& options) {
    LabelCounts counts;
    for (const Split split : {Split::train, Split::val}) {
      const std::string& path = split == Split::train ? options.train_data : options.val_data;
      for (const Sentence& sentence : sentences[place_of(split)]) {
        for (const std::string& tag : sentence.tags) {
          counts.add(split, tag,
                     [&] { return join(path, ": the sentence at line ", sentence.line); });
        }
      }
    }
    return counts;
  }

  /// RoBERTa's tokens include the space before a word, so a word alone must be given one.
  static std::string word_start(const rt::data::Tokenizer& tokenizer) {
    const auto last_of = [&](const char* text) {
      const std::vector<Index> ids = tokenizer.encode(text, {.add_special_tokens = false}).ids;
      return std::pair(ids.size(), ids.empty() ? 0 : ids.back());
    };
    const auto [count, last] = last_of("a");
    return last_of("a a") == std::pair(2 * count, last) ? "" : " ";
  }

  /// A sentence that is too long becomes several texts, so that every word gets its tag.
  MarkedTokens encode(const Strings& words) const {
    const rt::data::Tokenizer& tokenizer = vocabulary_.tokenizer();
    const Index room = vocabulary_.max_length - tokenizer.num_special_tokens();
    MarkedTokens sentence{.words = {std::ssize(words)}};
    std::vector<Index> ids;
    std::vector<Index> starts;
    const auto end_text = [&] {
      const std::vector<Index> marked = tokenizer.add_special_tokens(std::vector<Index>{-1}).ids;
      const Index first =
          std::ssize(sentence.texts.ids) + (std::ranges::find(marked, -1) - marked.begin());
      for (const Index start : starts) sentence.positions.push_back(first + start);
      sentence.texts.add(vocabulary_.known(tokenizer.add_special_tokens(ids)).ids);
      ids.clear();
      starts.clear();
    };
    for (const std::string& word : words) {
      std::vector<Index> pieces =
          tokenizer.encode(word_start_ + word, {.max_length = room, .add_special_tokens = false})
              .ids;
      // A normalizer removes some characters, and with them a whole word.
      if (pieces.empty()) pieces.push_back(tokenizer.unk_id().value_or(0));
      if (std::ssize(ids) + std::ssize(pieces) > room) end_text();
      starts.push_back(std::ssize(ids));
      ids.insert(ids.end(), pieces.begin(), pieces.end());
    }
    end_text();
    return sentence;
  }

  static void append(MarkedTokens& batch, const MarkedTokens& sentence) {
    const auto extend = [](std::vector<Index>& all, const std::vector<Index>& more) {
      all.insert(all.end(), more.begin(), more.end());
    };
    for (const Index position : sentence.positions)
      batch.positions.push_back(std::ssize(batch.texts.ids) + position);
    extend(batch.texts.ids, sentence.texts.ids);
    extend(batch.texts.lengths, sentence.texts.lengths);
    extend(batch.targets, sentence.targets);
    extend(batch.words, sentence.words);
  }

  const Vocabulary& vocabulary_;
  std::string word_start_;
  Classes classes_;
  EntityTags entities_;
  std::array<std::vector<MarkedTokens>, 2> sets_;
  std::vector<Sentence> unlabelled_;
};

}  // namespace trainer
