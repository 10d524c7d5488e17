// train_lm's own flags.
#pragma once

#include <string>

#include <retape/models/common/generation.hpp>

#include "../common/table_flags.hpp"
#include "../common/tokenizer_folder.hpp"

namespace trainer {

struct LmOptions : TextOptions {
  std::string text_column;
  std::string prompt_column;
  std::string completion_column;
  std::string quoting = "automatic";
  bool no_packing = false;
  rt::models::GenerateOptions generation{.max_new_tokens = 256};
};

inline void add_lm_flags(Program& program, LmOptions& options) {
  CLI::App& app = program.flags();
  app.remove_option(app.get_option("--no-augment"));
  add_text_flags(app, options, "the model's, up to 1024");
  app.add_option("--text-column", options.text_column,
                 "Learn every token of this column. Default: text");
  app.add_option("--prompt-column", options.prompt_column, "Default: prompt");
  app.add_option("--completion-column", options.completion_column,
                 "Learn only this column's tokens, after the prompt's. Default: completion");
  add_quoting_flag(app, options.quoting);
  app.add_flag("--no-packing", options.no_packing, "Pad a batch's rows; the results are the same")
      ->group(rt::cli::groups::execution);

  program.add_predict_flag("A table of prompts to continue, into predictions.jsonl");
  rt::models::GenerateOptions& generation = options.generation;
  app.add_option("--max-new-tokens", generation.max_new_tokens)->check(whole_number(1));
  app.add_option("--temperature", generation.temperature, "0 takes the likeliest token")
      ->check(number("0 or more", [](double x) { return x >= 0; }));
  app.add_option("--top-k", generation.top_k, "Sample from so many tokens; 0 is off")
      ->check(whole_number(0));
  app.add_option("--top-p", generation.top_p,
                 "Sample from the likeliest tokens that add up to this")
      ->check(number("in (0, 1]", [](double x) { return x > 0 && x <= 1; }));
}

/// Checks the rules that no single flag can.
inline void check_lm_flags(const LmOptions& own) {
  const rt::models::GenerateOptions& generation = own.generation;
  rt::require(generation.temperature > 0 || (generation.top_k == 0 && generation.top_p == 1),
              generation.top_k > 0 ? "--top-k" : "--top-p", "it needs a --temperature above 0");
}

}  // namespace trainer
