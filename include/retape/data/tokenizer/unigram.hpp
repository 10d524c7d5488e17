// The Unigram model, which cuts a word into the tokens whose scores have the highest sum. It finds
// them with the Viterbi algorithm.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"
#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/piece_trie.hpp"
#include "retape/data/tokenizer/scores.hpp"
#include "retape/data/tokenizer/utf8.hpp"
#include "retape/data/tokenizer/vocabulary.hpp"

namespace retape::detail::tokenizing {

class Unigram {
 public:
  /// transformers' classes read the scores with Python, and all others with the package.
  Unigram(const Field& model, const Vocabulary& vocabulary, bool is_read_by_package)
      : vocabulary_(&vocabulary),
        scores_(read_scores(model["vocab"], is_read_by_package)),
        pieces_(vocabulary),
        unknown_score_(*std::ranges::min_element(scores_) - 10),
        unknown_(model["unk_id"].absent() ? no_id : model["unk_id"].id()),
        unknown_place_(model["unk_id"].place()),
        falls_back_to_bytes_(model["byte_fallback"].flag_or(false)) {
    model.allow_options({"vocab", "unk_id", "byte_fallback"});
    if (unknown_ >= vocabulary.end()) {
      model["unk_id"].refuse(
          join("it is ", unknown_, ", but there are only ", vocabulary.end(), " tokens"));
    }
  }

  void operator()(std::string_view word, std::vector<Index>& ids) const {
    const std::vector<Cut> best = best_cuts(word);
    const std::size_t before = ids.size();
    for (std::size_t end = word.size(), start = 0; end > 0; end = start) {
      start = best[end].start;
      if (best[end].id != unknown_) {
        ids.push_back(best[end].id);
        continue;
      }
      while (start > 0 && best[start].id == unknown_) start = best[start].start;
      append_unknown_backwards(word.substr(start, end - start), ids);
    }
    std::reverse(ids.data() + before, ids.data() + ids.size());
  }

 private:
  /// The most bytes in all tokens. Their trie can take nine times as much.
  static constexpr std::size_t max_bytes = 32U << 20U;

  /// The best cut of a word's first bytes: its score, and its last token.
  struct Cut {
    double score = 0;
    std::uint32_t start = 0;
    Id id = no_id;
  };

  static std::vector<double> read_scores(const Field& vocab, bool is_read_by_package) {
    std::vector<double> scores;
    std::size_t bytes = 0;
    for (std::size_t i = 0; i < vocab.size(); ++i) {
      const Field entry = vocab.at(i);
      entry.expect(entry.size() == 2 && entry.json()[1].is_number(), "a token and its score");
      const double score = entry.json()[1].get<double>();
      scores.push_back(is_read_by_package ? as_package_reads(score) : score);
      bytes += entry.at(0).text().size();
      if (bytes > max_bytes) vocab.refuse(join("it exceeds the limit of ", max_bytes, " bytes"));
    }
    return scores;
  }

  /// Of two cuts with the same score, the one with the longer last token wins.
  std::vector<Cut> best_cuts(std::string_view word) const {
    std::vector<Cut> best(word.size() + 1);
    for (std::size_t start = 0, next = 0; start < word.size(); start = next) {
      next_char(word, next);
      const auto offer = [&](Id id, double own_score, std::size_t end) {
        const double score = best[start].score + own_score;
        if (best[end].id != no_id && score <= best[end].score) return;
        require(id != no_id, "Tokenizer", unknown_place_, ": there is none, but the text has \"",
                word.substr(start, end - start), "\", which is not in the vocabulary");
        best[end] = {score, static_cast<std::uint32_t>(start), id};
      };
      bool is_known = false;
      pieces_.for_each_prefix(word.substr(start), [&](Id id, std::size_t bytes) {
        offer(id, scores_[id], start + bytes);
        is_known = is_known || start + bytes == next;
      });
      if (!is_known) offer(unknown_, unknown_score_, next);
    }
    return best;
  }

  /// A run of unknown characters is one token, unless the vocabulary can spell all of its bytes.
  void append_unknown_backwards(std::string_view run, std::vector<Index>& ids) const {
    const Id whole = vocabulary_->find(run);
    if (whole != no_id) return ids.push_back(whole);
    if (!falls_back_to_bytes_) return ids.push_back(unknown_);
    const std::size_t before = ids.size();
    for (; !run.empty(); run.remove_suffix(1)) {
      static constexpr std::string_view hex = "0123456789ABCDEF";
      const auto byte = static_cast<std::uint8_t>(run.back());
      ids.push_back(
          vocabulary_->find(std::string{'<', '0', 'x', hex[byte / 16], hex[byte % 16], '>'}));
      if (ids.back() != no_id) continue;
      ids.resize(before);
      return ids.push_back(unknown_);
    }
  }

  const Vocabulary* vocabulary_;
  std::vector<double> scores_;
  PieceTrie pieces_;
  double unknown_score_;
  Id unknown_;
  std::string unknown_place_;
  bool falls_back_to_bytes_;
};

}  // namespace retape::detail::tokenizing
