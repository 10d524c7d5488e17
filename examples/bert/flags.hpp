// train_bert's own flags.
#pragma once

#include <string>

#include "../common/table_flags.hpp"
#include "../common/tokenizer_folder.hpp"

namespace trainer {

struct BertOptions : TextOptions {
  std::string task = "classify";
  std::string pooling;
  std::string text_column;
  std::string text2_column;
  std::string label_column = "label";
  std::string quoting = "automatic";
  double mask_probability = 0.15;
};

inline void add_bert_flags(CLI::App& app, BertOptions& options) {
  app.add_option("--task", options.task)->check(CLI::IsMember({"classify", "siamese", "mlm"}));
  add_text_flags(app, options, "the model's; for mlm, up to 128");
  app.add_option("--pooling", options.pooling, "Default: pooler for classify, mean for siamese")
      ->check(CLI::IsMember({"cls", "mean", "pooler"}));
  app.add_option("--text-column", options.text_column, "Default: text, or text1 of a pair");
  app.add_option("--text2-column", options.text2_column, "Default: text2 of a pair");
  app.add_option("--label-column", options.label_column);
  add_quoting_flag(app, options.quoting);
  app.add_option("--mask-probability", options.mask_probability,
                 "The share of tokens for mlm to predict")
      ->check(number("in (0, 1]", [](double x) { return x > 0 && x <= 1; }));
}

}  // namespace trainer
