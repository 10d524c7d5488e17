// CoNLL files. The format has no marks of its own, so most of this tells it from its lookalikes.
#pragma once

#include <algorithm>
#include <ranges>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <retape/data/file_names.hpp>

#include "../common/label_checks.hpp"
#include "list_cell.hpp"

namespace trainer {

struct Sentence {
  Strings words{};
  Strings tags{};
  Index line = 0;       ///< where it starts
  std::string error{};  ///< why it cannot be predicted
};

inline constexpr const char* conll_layout =
    "CoNLL has one word on each line, and a blank line after each sentence";
inline constexpr const char* running_text =
    ". For a sentence on each line, name the file .tsv and add the header `text`";

struct ConllLine {
  Index number = 0;
  Strings fields{};  ///< none between sentences
};

inline bool is_conll_header(const Strings& fields) {
  return fields.size() > 1 &&
         is_one_of(folded(fields[0]), {"word", "words", "token", "tokens", "text", "id"}) &&
         is_one_of(folded(fields.back()),
                   {"tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags", "pos"});
}

/// The lines of a file, without its comments and its header.
inline std::vector<ConllLine> conll_lines(const std::string& text) {
  std::vector<ConllLine> lines;
  std::vector<std::size_t> hashes;  // the lines that are a comment, or the word "#" with its tag
  std::set<std::string> tags;
  std::size_t columns = 0;
  bool starts_sentence = true;
  for (const auto piece : std::views::split(text, '\n')) {
    const std::string_view row = rt::data::trim({piece.begin(), piece.end()});
    Strings fields = split_at(row, row.find('\t') == std::string_view::npos ? " " : "\t");
    if (row.starts_with("-DOCSTART-")) fields.clear();
    if (starts_sentence && row.starts_with("# ")) {
      hashes.push_back(lines.size());
    } else {
      starts_sentence = fields.empty();
      if (!fields.empty()) tags.insert(fields.back());
      columns = std::max(columns, fields.size());
    }
    lines.push_back({std::ssize(lines) + 1, std::move(fields)});
  }
  const auto is_word = [](const ConllLine& line) { return !line.fields.empty(); };
  for (const std::size_t at : hashes) {
    const Strings& fields = lines[at].fields;
    if (fields[0] != "#" || fields.size() != columns || !tags.contains(fields.back()))
      lines[at].number = 0;
  }
  std::erase_if(lines, [](const ConllLine& line) { return line.number == 0; });
  const auto first = std::ranges::find_if(lines, is_word);
  if (first != lines.end() && is_conll_header(first->fields)) lines.erase(first);
  return lines;
}

/// Each line has a word in its first column and a tag in its last. A blank line ends a sentence.
/// A file `to_predict` may have the words alone.
inline std::vector<Sentence> read_conll(const std::string& path, bool to_predict) {
  rt::require(!rt::data::has_extension(path, {".conllu"}), path,
              "CoNLL-U has several kinds of tags; keep the column of words and one of tags");
  std::vector<Sentence> sentences(1);
  ConllLine first;
  bool all_numbers = true;
  for (const ConllLine& line : conll_lines(rt::data::read_text(path))) {
    const Strings& fields = line.fields;
    if (fields.empty()) {
      if (!sentences.back().words.empty()) sentences.emplace_back();
      continue;
    }
    if (first.fields.empty()) first = line;
    rt::require(to_predict || fields.size() > 1, path, "line ", line.number, ": ",
                shown(fields[0].substr(0, 40)), " is not a word with a tag");
    rt::require(fields.size() == first.fields.size(), path, "line ", line.number, " has ",
                fields.size(), " columns and line ", first.number, " has ", first.fields.size(),
                "; ", conll_layout, to_predict ? running_text : "");
    rt::require(
        to_predict || !(list_in(fields.back()) || fields.back().find(' ') != std::string::npos),
        path, "line ", line.number, ": ", shown(fields.back().substr(0, 40)),
        R"( is not one tag. A table of sentences needs lists such as ["a", "b"], under `tokens` and `tags` or under --text-column and --label-column)");
    Sentence& sentence = sentences.back();
    if (sentence.words.empty()) sentence.line = line.number;
    sentence.words.push_back(fields.front());
    if (fields.size() > 1) sentence.tags.push_back(fields.back());
    all_numbers = all_numbers && number_in(fields.front());
  }
  if (sentences.back().words.empty()) sentences.pop_back();
  rt::require(!sentences.empty(), path, "it has no words");
  rt::require(!all_numbers || first.fields.size() == 1, path,
              "its first column holds only numbers, and CoNLL has the words there");
  return sentences;
}

/// Refuses a file to predict whose columns are no words with tags, but the words of sentences.
inline void require_known_tags(const std::vector<Sentence>& sentences, const Strings& known,
                               const std::string& path) {
  Index lead = 0;  // of the known tags over the others
  for (const Sentence& sentence : sentences) {
    for (const std::string& tag : sentence.tags)
      lead += std::ranges::count(known, tag) > 0 ? 1 : -1;
  }
  rt::require(lead >= 0, path,
              "it has several columns, and the last does not hold the model's tags, so keep only "
              "the words; ",
              conll_layout, running_text);
}

}  // namespace trainer
