// Which columns of a table train_lm reads.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include <retape/data/file_names.hpp>
#include <retape/data/table.hpp>

#include "flags.hpp"

namespace trainer {

class LmColumns {
 public:
  LmColumns(const LmOptions& own, const Options& options)
      : text_(own.text_column.empty() ? "text" : own.text_column),
        prompt_(own.prompt_column.empty() ? "prompt" : own.prompt_column),
        completion_(own.completion_column.empty() ? "completion" : own.completion_column),
        reading_(table_options(own.quoting)),
        names_prompt_(!own.prompt_column.empty()),
        wants_texts_(!own.text_column.empty()),
        // With --predict, --prompt-column may be meant for that table alone.
        wants_pairs_(!own.completion_column.empty() || (names_prompt_ && options.predict.empty())) {
    rt::require(!wants_texts_ || !wants_pairs_, "--text-column",
                "a row has either a text, or a prompt and a completion; name only one kind");
  }

  /// A folder counts too, because `read_table` explains what to do with one of shards.
  bool is_table(const std::string& path) const {
    std::error_code ignored;
    return wants_texts_ || wants_pairs_ || std::filesystem::is_directory(path, ignored) ||
           rt::data::has_extension(path,
                                   {".csv", ".json", ".jsonl", ".ndjson", ".parquet", ".tsv"});
  }

  /// Returns one column of texts, or one of prompts and one of completions.
  rt::data::Table rows(const std::string& path) const {
    const bool pairs = wants_pairs_ || (!wants_texts_ && looks_like_pairs(path));
    rt::data::Table table = read(
        path, pairs ? std::vector{prompt_, completion_} : std::vector{text_},
        "name the columns with --text-column, or with --prompt-column and --completion-column");
    rt::require(
        !pairs || wants_pairs_ || !has(path, text_), path, "it has both 'text' and '", prompt_,
        "' with 'completion'; choose with --text-column text or --completion-column completion");
    return table;
  }

  rt::data::Table prompts(const std::string& path) const {
    return read(path, {prompt_}, "see --prompt-column", true);
  }

 private:
  /// A table that cannot be read counts as having the column, so that reading it reports the cause.
  bool has(const std::string& path, const std::string& name) const try {
    rt::data::read_table(path, {name}, reading_);
    return true;
  } catch (const rt::data::MissingColumn&) {
    return false;
  } catch (const rt::Error&) {
    return true;
  }

  bool looks_like_pairs(const std::string& path) const {
    if (!has(path, prompt_)) return has(path, completion_) && !has(path, text_);
    return names_prompt_ || has(path, completion_) || !has(path, text_);
  }

  rt::data::Table read(const std::string& path, const std::vector<std::string>& names,
                       const char* remedy, bool keep_gaps = false) const try {
    if (names[0] == "messages") refuse_chats(path);
    rt::data::TableOptions reading = reading_;
    reading.keep_gaps = keep_gaps;
    return rt::data::read_table(path, names, reading);
  } catch (const rt::data::MissingColumn& missing) {
    if (has(path, "messages")) refuse_chats(path);
    throw rt::Error(join(missing.what(), "; ", remedy));
  } catch (const rt::Error& error) {
    if (std::string_view(error.what()).find("' is an array") == std::string_view::npos) throw;
    throw rt::Error(join(error.what(),
                         "; render a chat as text first, with transformers' apply_chat_template"));
  }

  [[noreturn]] static void refuse_chats(const std::string& path) {
    fail(path,
         "it has a 'messages' column, and retape does not apply chat templates. With `pip install "
         "transformers jinja2`, this renders each chat as a prompt and its last answer:\n",
         R"py(python -c "import json, sys, transformers
render = transformers.AutoTokenizer.from_pretrained(sys.argv[1]).apply_chat_template
for line in filter(str.strip, sys.stdin):
  chat = json.loads(line)['messages']
  prompt = render(chat[:-1], tokenize=False, add_generation_prompt=True)
  whole = render(chat, tokenize=False).rstrip()
  answer = whole[len(prompt):] if whole.startswith(prompt) else chat[-1]['content']
  print(json.dumps({'prompt': prompt, 'completion': answer}))" MODEL <chats.jsonl >rendered.jsonl)py");
  }

  std::string text_;
  std::string prompt_;
  std::string completion_;
  rt::data::TableOptions reading_;
  bool names_prompt_;
  bool wants_texts_;
  bool wants_pairs_;
};

}  // namespace trainer
