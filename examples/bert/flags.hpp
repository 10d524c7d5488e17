// train_bert's own flags.
#pragma once

#include <optional>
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
  bool names_label_column = false;  ///< whether the flag was given
  std::string quoting = "automatic";
  double mask_probability = 0.15;
  std::optional<Index> chunk_size;

  /// Whether the task compares texts by their embeddings.
  bool embeds() const { return task == "siamese" || task == "contrastive"; }
  /// Whether it has a head for whole texts.
  bool scores_texts() const {
    return task == "classify" || task == "regress" || task == "multilabel";
  }
};

inline void add_bert_flags(CLI::App& app, BertOptions& options) {
  app.add_option("--task", options.task,
                 "Without --train-data, the default is the model's own task")
      ->check(CLI::IsMember(
          {"classify", "regress", "multilabel", "tokens", "siamese", "contrastive", "mlm"}));
  add_text_flags(app, options, "the model's; for mlm, up to 128");
  app.add_option("--pooling", options.pooling, "Default: pooler for a head, mean for embeddings")
      ->check(CLI::IsMember({"cls", "mean", "pooler"}));
  app.add_option("--text-column", options.text_column,
                 "Default: text, or text1 of a pair; for tokens, tokens");
  app.add_option("--text2-column", options.text2_column, "Default: text2 of a pair");
  app.add_option("--label-column", options.label_column,
                 "Or else labels for multilabel, and tags or ner_tags for tokens")
      ->each([&options](const std::string&) { options.names_label_column = true; });
  add_quoting_flag(app, options.quoting);
  app.add_option("--mask-probability", options.mask_probability,
                 "The share of tokens for mlm to predict")
      ->check(number("in (0, 1]", [](double x) { return x > 0 && x <= 1; }));
  app.add_option("--chunk-size", options.chunk_size,
                 "For contrastive, the texts encoded at a time; the gradients are the same. "
                 "Default: --batch-size")
      ->group(rt::cli::groups::execution)
      ->check(whole_number(1));
}

}  // namespace trainer
