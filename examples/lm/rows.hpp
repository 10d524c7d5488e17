// One split's file as rows of tokens: a table of texts, one of prompts and completions, or plain
// text.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <retape/data/file_names.hpp>
#include <retape/data/table.hpp>

#include "vocabulary.hpp"

namespace trainer {

class LmRows {
 public:
  /// An empty `path` gives no rows.
  LmRows(const std::string& path, const LmVocabulary& vocabulary, const LmOptions& own)
      : path_(path), vocabulary_(vocabulary), own_(own) {
    if (path.empty()) return;
    const bool is_table =
        rt::data::has_extension(path, {".csv", ".json", ".jsonl", ".ndjson", ".tsv"});
    if (is_table || !own.text_column.empty() || !own.completion_column.empty()) {
      add_table(read_table());
    } else {
      add_plain_text();
    }
    rt::require(size() > 0, path, "none of its ", skipped, " rows has a token to learn",
                cut > 0 ? join(" within --max-length ", vocabulary.max_length) : "");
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
  static std::string column(const std::string& given, const char* usual) {
    return given.empty() ? usual : given;
  }

  bool has_column(const std::string& name) const try {
    rt::data::read_table(path_, {name}, table_options(own_.quoting));
    return true;
  } catch (const rt::data::MissingColumn&) {
    return false;
  } catch (const rt::Error&) {
    return true;  // its cells may be lists; reading the table in earnest reports what is wrong
  }

  rt::data::Table read_table() const {
    const std::string text = column(own_.text_column, "text");
    const std::string prompt = column(own_.prompt_column, "prompt");
    const std::string completion = column(own_.completion_column, "completion");
    if (text == "messages") refuse_messages();
    const bool chosen = !own_.text_column.empty() || !own_.completion_column.empty();
    const bool pairs = chosen ? own_.text_column.empty() : has_column(completion);
    if (pairs && !chosen && has_column(text) && has_column(prompt)) {
      fail(path_, "it has both 'text' and '", prompt,
           "' with 'completion'; choose with "
           "--text-column text or --completion-column completion");
    }
    try {
      return rt::data::read_table(path_,
                                  pairs ? std::vector{prompt, completion} : std::vector{text},
                                  table_options(own_.quoting));
    } catch (const rt::data::MissingColumn& missing) {
      if (has_column("messages")) refuse_messages();
      if (!chosen && !pairs && has_column(prompt)) {
        rt::data::read_table(path_, {prompt, completion}, table_options(own_.quoting));
      }
      throw rt::Error(join(missing.what(),
                           "; name the columns with --text-column, or with "
                           "--prompt-column and --completion-column"));
    }
  }

  [[noreturn]] void refuse_messages() const {
    fail(path_,
         "it has a 'messages' column, and retape does not apply chat templates. With `pip install "
         "transformers jinja2`, this renders each chat as a prompt and its last answer:\n",
         R"py(python -c "import json, sys, transformers
render = transformers.AutoTokenizer.from_pretrained(sys.argv[1]).apply_chat_template
for line in filter(str.strip, sys.stdin):
  chat = json.loads(line)['messages']
  prompt = render(chat[:-1], tokenize=False, add_generation_prompt=True)
  print(json.dumps({'prompt': prompt, 'completion': chat[-1]['content']}))" MODEL <chats.jsonl >rendered.jsonl)py");
  }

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
        ++cut;
      }
      add(ids, first);
    }
  }

  void add_plain_text() {
    const std::vector<Index> all = vocabulary_.encode(rt::data::read_text(path_));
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

  std::string path_;
  const LmVocabulary& vocabulary_;
  const LmOptions& own_;
};

}  // namespace trainer
