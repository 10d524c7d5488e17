// One split's file as rows of tokens: a table of texts, one of prompts and completions, or plain
// text.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "columns.hpp"
#include "vocabulary.hpp"

namespace trainer {

class LmRows {
 public:
  /// An empty `path` gives no rows.
  LmRows(const std::string& path, const LmVocabulary& vocabulary, const LmColumns& columns)
      : vocabulary_(vocabulary) {
    if (path.empty()) return;
    if (columns.is_table(path)) {
      add_table(columns.rows(path));
    } else {
      add_plain_text(rt::data::read_text(path));
    }
    rt::require(size() > 0, path, "none of its ", skipped, " rows has a token to learn",
                " within --max-length ", vocabulary.max_length);
  }

  Index size() const { return std::ssize(first_learnt); }

  std::span<const std::int32_t> tokens_of(Index row) const {
    return std::span(tokens).subspan(starts[row], starts[row + 1] - starts[row]);
  }

  std::vector<std::int32_t> tokens;  ///< of all rows, end to end
  std::vector<Index> starts{0};
  std::vector<Index> first_learnt;  ///< in each row, the first token that has a loss
  Index learnt = 0;
  Index cut = 0;
  Index skipped = 0;
  const char* kind = "plain text";

 private:
  void add_table(const rt::data::Table& table) {
    const bool pairs = table.columns.size() == 2;
    kind = pairs ? "prompts and completions" : "texts";
    for (Index row = 0; row < table.size(); ++row) {
      const std::string& text = table.columns.back()[row];
      if (text.empty()) {
        ++skipped;
        continue;
      }
      const std::string& prompt = pairs ? table.columns[0][row] : std::string();
      std::vector<Index> ids = vocabulary_.encode(prompt + text);
      // A token that spans the border has a part of the completion, and so is learnt.
      const std::vector<Index> given = pairs ? vocabulary_.encode(prompt) : std::vector<Index>();
      const Index first = std::ranges::mismatch(given, ids).in1 - given.begin();
      if (std::ssize(ids) == first || ids.back() != vocabulary_.end) ids.push_back(vocabulary_.end);
      if (std::ssize(ids) > vocabulary_.max_length) {
        ids.resize(vocabulary_.max_length);
        if (first < vocabulary_.max_length) ++cut;
      }
      add(ids, first);
    }
  }

  void add_plain_text(const std::string& text) {
    const std::vector<Index> all = vocabulary_.encode(text);
    for (Index start = 0; start < std::ssize(all); start += vocabulary_.max_length) {
      const auto rest = std::span(all).subspan(start);
      add(rest.first(std::min(vocabulary_.max_length, std::ssize(rest))), 0);
    }
  }

  void add(std::span<const Index> ids, Index first) {
    first = std::max<Index>(first, 1);  // nothing comes before a row's first token
    if (first >= std::ssize(ids)) {
      ++skipped;
      return;
    }
    tokens.insert(tokens.end(), ids.begin(), ids.end());
    starts.push_back(std::ssize(tokens));
    first_learnt.push_back(first);
    learnt += std::ssize(ids) - first;
  }

  const LmVocabulary& vocabulary_;
};

}  // namespace trainer
