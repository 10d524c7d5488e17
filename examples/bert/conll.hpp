// The sentences of a CoNLL file. The format has no marks of its own, so most of this tells it from
// its lookalikes.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <retape/data/file_names.hpp>

#include "../common/label_checks.hpp"
#include "conll_lines.hpp"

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
inline constexpr const char* word_lists =
    R"(. A table of sentences needs lists such as ["a", "b"], under `tokens` and `tags` or under --text-column and --label-column)";

class ConllReader {
 public:
  /// A file `to_predict` may have the words alone.
  ConllReader(std::string path, const BertOptions& own, bool to_predict)
      : path_(std::move(path)), own_(own), to_predict_(to_predict) {
    rt::require(!rt::data::has_extension(path_, {".conllu"}), path_,
                "CoNLL-U has several kinds of tags; keep the column of words and one of tags");
    lines_ = conll_lines(rt::data::read_text(path_));
    header_ = take_header(lines_, own);
    const auto first = std::ranges::find_if(lines_, &ConllLine::has_word);
    rt::require(first != lines_.end(), path_, "it has no words");
    first_ = header_.has_word() ? header_ : *first;
    choose_columns();
  }

  std::vector<Sentence> sentences() const {
    refuse_title();
    std::vector<Sentence> all(1);
    for (const ConllLine& line : lines_) {
      if (line.has_word()) {
        add_word(all.back(), line);
      } else if (!all.back().words.empty()) {
        all.emplace_back();
      }
    }
    if (all.back().words.empty()) all.pop_back();
    refuse_comments(all);
    refuse_numbered_sentences(all.size() == 1);
    refuse_other_words(all);
    return all;
  }

 private:
  /// Without a header, the words are in the first column and the tags in the last.
  void choose_columns() {
    const Strings& fields = first_.fields;
    for (const auto& [name, flag] :
         {std::pair{own_.text_column, "--text-column"},
          {own_.names_label_column ? own_.label_column : "", "--label-column"}}) {
      rt::require(to_predict_ || name.empty() || column_named(header_.fields, {name}), path_,
                  "line ", first_.number, ": no column ", shown(name), "; see ", flag);
    }
    if (header_.has_word()) {
      words_ = column_of_words(fields, own_).value_or(0);
      tags_ = column_of_tags();
    } else if (fields.size() > 1) {
      tags_ = fields.size() - 1;
    } else {
      rt::require(
          !to_predict_ || lines_.front().starts_document || !column_of_words(fields, own_), path_,
          "line ", first_.number, ": ", shown(fields[0]),
          " may be a header or a word. Delete a header; above a word, add the line -DOCSTART-");
    }
  }

  /// Of the columns that have a name of tags or come last, it takes the only one, or the only one
  /// with entity tags. It does not pass over entity tags under another name.
  std::optional<std::size_t> column_of_tags() const {
    const Strings& names = header_.fields;
    if (own_.names_label_column) return column_named(names, {own_.label_column});
    std::vector<std::size_t> columns;
    for (std::size_t column = 0; column < names.size(); ++column) {
      if (column != words_ && (column + 1 == names.size() || names_tags(names[column], own_)))
        columns.push_back(column);
    }
    const auto has_entities = [&](std::size_t column) {
      return column != words_ && has_entity_tags(column);
    };
    if (columns.size() > 1 ||
        std::ranges::any_of(std::views::iota(std::size_t{0}, names.size()), has_entities)) {
      std::erase_if(columns, std::not_fn(has_entities));
      rt::require(to_predict_ || columns.size() == 1, path_, "line ", header_.number,
                  ": several columns may hold the tags; name one with --label-column");
    }
    return columns.size() == 1 ? std::optional(columns[0]) : std::nullopt;
  }

  bool has_entity_tags(std::size_t column) const {
    return std::ranges::all_of(lines_, [&](const ConllLine& line) {
      return line.fields.size() <= column || is_entity_tag(line.fields[column]);
    });
  }

  /// A title, or a header with names of its own, would become a word with a class of its own.
  void refuse_title() const {
    const auto body = std::ranges::find_if(lines_, &ConllLine::ends_in_entity_tag);
    if (header_.has_word() || body == lines_.end() || body->number == first_.number) return;
    bool has_outside = false;
    bool has_entity = false;
    for (const ConllLine& line : std::ranges::subrange(body, lines_.end())) {
      if (!line.has_word()) continue;
      if (!line.ends_in_entity_tag()) return;
      (line.ends_in_outside_tag() ? has_outside : has_entity) = true;
    }
    rt::require(
        !has_outside || !has_entity, path_, "line ", first_.number, " ends in ",
        shown(first_.fields.back().substr(0, 40)), ", unlike the tags from line ", body->number,
        " on. Delete a title, or give a header's names as --text-column and --label-column");
  }

  /// A comment without a space after its # looks like a hashtag, but no word has its tag.
  void refuse_comments(const std::vector<Sentence>& all) const {
    std::set<std::string> tags;
    const auto starts_with_hash = [](const Sentence& sentence) {
      return !sentence.tags.empty() && sentence.words[0].starts_with('#');
    };
    for (const Sentence& sentence : all)
      tags.insert(sentence.tags.begin() + (starts_with_hash(sentence) ? 1 : 0),
                  sentence.tags.end());
    for (const Sentence& sentence : all) {
      if (!starts_with_hash(sentence)) continue;
      const std::string& tag = sentence.tags[0];
      rt::require(is_entity_tag(tag) || tags.contains(tag), path_, "line ", sentence.line,
                  " may be a comment, or a word with the tag ", shown(tag.substr(0, 40)),
                  ". Put a space after the # of a comment; to keep such words, give the sentences "
                  "as a table");
    }
  }

  static bool has_digit(const std::string& field) {
    return field.find_first_of("0123456789") != std::string::npos;
  }

  /// Whether every value has a digit, some repeat, and none comes back after another.
  bool holds_runs_of_ids(std::size_t column) const {
    std::set<std::string> ids;
    const std::string* last = nullptr;
    bool repeats = false;
    for (const ConllLine& line : lines_) {
      if (!line.has_word()) continue;
      const std::string& id = line.fields[column];
      const bool goes_on = last != nullptr && id == *last;
      if (!has_digit(id) || (!goes_on && !ids.insert(id).second)) return false;
      repeats = repeats || goes_on;
      last = &id;
    }
    return repeats;
  }

  /// Some files number their sentences in a column, and have no blank lines.
  void refuse_numbered_sentences(bool is_one_block) const {
    for (std::size_t column = 0; column < first_.fields.size(); ++column) {
      if (column == words_ || column == tags_) continue;
      const bool is_named = header_.has_word() && names_sentence_ids(header_.fields[column]);
      if (!is_named && !(is_one_block && holds_runs_of_ids(column))) continue;
      const auto joined =
          std::ranges::adjacent_find(lines_, [&](const ConllLine& a, const ConllLine& b) {
            return a.has_word() && b.has_word() && a.fields[column] != b.fields[column];
          });
      if (joined == lines_.end()) continue;
      fail(path_, "it has no blank line where column ", column + 1, " changes, after line ",
           joined->number, ", so that column seems to number its sentences; ", conll_layout);
    }
  }

  static bool is_one_tag(const std::string& tag) {
    const Strings parts = split_at(tag, " ,;");
    if (list_in(tag) || (parts.size() > 1 && std::ranges::all_of(parts, is_entity_tag)))
      return false;
    return tag.find(' ') == std::string::npos || is_entity_tag(tag);
  }

  void add_word(Sentence& sentence, const ConllLine& line) const {
    const Strings& fields = line.fields;
    rt::require(to_predict_ || (tags_ && fields.size() > 1), path_, "line ", line.number, ": ",
                shown(fields[0].substr(0, 40)), " is not a word with a tag");
    rt::require(fields.size() == first_.fields.size(), path_, "line ", line.number, " has ",
                fields.size(), " columns and line ", first_.number, " has ", first_.fields.size(),
                "; ", conll_layout, to_predict_ ? running_text : "");
    if (sentence.words.empty()) sentence.line = line.number;
    sentence.words.push_back(fields[words_]);
    if (!tags_) return;
    const std::string& tag = sentence.tags.emplace_back(fields[*tags_]);
    rt::require(to_predict_ || is_one_tag(tag), path_, "line ", line.number, ": ",
                shown(tag.substr(0, 40)), " is not one tag", word_lists);
  }

  /// Any word may be a number or have a space, but not most of them.
  void refuse_other_words(const std::vector<Sentence>& all) const {
    Index words = 0;
    Index numbers = 0;
    Index with_digit = 0;
    Index phrases = 0;
    Index with_tag = 0;
    for (const Sentence& sentence : all) {
      for (const std::string& word : sentence.words) {
        const std::size_t separator = word.find_last_of(",;|");
        ++words;
        numbers += number_in(word) ? 1 : 0;
        with_digit += has_digit(word) ? 1 : 0;
        phrases += word.find(' ') != std::string::npos ? 1 : 0;
        with_tag +=
            separator != std::string::npos && is_entity_tag(word.substr(separator + 1)) ? 1 : 0;
      }
    }
    // One word that is no number may be a header that was not recognised.
    const Index nearly_all = words - (words > 2 ? 1 : 0);
    rt::require(!tags_ || header_.has_word() || numbers < nearly_all, path_,
                "its first column holds only numbers, and CoNLL has the words there");
    rt::require(header_.has_word() || first_.fields.size() < 3 || with_digit < nearly_all, path_,
                "its first column seems to hold ids, and CoNLL has the words there; delete that "
                "column, or add a header that names the columns `word` and `tag`");
    rt::require(2 * with_tag <= words, path_,
                "its words end in their tags; CoNLL has a tab or a space between the columns");
    // A language without spaces shows only in the header of its table.
    const bool has_texts = header_.has_word() &&
                           is_one_of(folded(header_.fields[words_]), {"text", "sentence"}) &&
                           all.size() == 1 && tags_ && !has_entity_tags(*tags_);
    rt::require(2 * phrases <= words && (to_predict_ || !has_texts), path_,
                "its rows are whole texts; ", conll_layout,
                to_predict_ ? running_text : word_lists);
    rt::require(words_ == 0 || tags_ == 0 || all.size() > 1, path_,
                "it has no blank line, and the column ", shown(first_.fields[0]),
                " does not end sentences; ", conll_layout);
  }

  std::string path_;
  const BertOptions& own_;
  bool to_predict_;
  std::vector<ConllLine> lines_;
  ConllLine header_;
  ConllLine first_;  ///< the header, or else the first word
  std::size_t words_ = 0;
  std::optional<std::size_t> tags_;
};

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
