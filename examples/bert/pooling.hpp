// How an embedding is taken from the tokens: the choice of --pooling, and its record in an export.
#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <iostream>
#include <string>

#include "flags.hpp"
#include "sentence_files.hpp"

namespace trainer {

inline std::string name_of(Pooling pooling) {
  if (pooling == Pooling::pooler) return "pooler";
  return pooling == Pooling::cls ? "cls" : "mean";
}

/// In config.json, for the one pooling that sentence-transformers' Pooling stage lacks.
inline constexpr const char* pooler_key = "embedding_pooling";

/// Returns the pooling that the flag names, or else the model's own.
inline Pooling choose_pooling(const rt::models::BertConfig& config, const BertOptions& own,
                              const Options& options) {
  rt::require(own.pooling.empty() || own.embeds() || own.scores_texts(), "--pooling", "--task ",
              own.task, " does not pool");
  rt::require(own.pooling != "pooler" || !own.embeds() || !config.is_distilbert(), "--pooling",
              "DistilBERT has no pooler");
  for (const Pooling pooling : {Pooling::cls, Pooling::mean, Pooling::pooler}) {
    if (own.pooling == name_of(pooling)) return pooling;
  }
  if (!own.embeds()) return config.classifier_pooling;
  if (source_keys(config)[pooler_key] == "pooler") return Pooling::pooler;
  return sentence_pooling(options.model);
}

/// Records the pooling in the config, so that the export has it.
inline void record_pooling(rt::models::BertConfig& config, const BertOptions& own,
                           Pooling pooling) {
  if (own.scores_texts()) config.classifier_pooling = pooling;
  const bool by_pooler = own.embeds() && pooling == Pooling::pooler;
  set_source_key(config, pooler_key, by_pooler ? nlohmann::json("pooler") : nullptr);
}

inline void warn_unless_portable(const rt::models::BertConfig& config, const BertOptions& own,
                                 Pooling pooling) {
  // A head without a pooler reads the first token either way.
  const bool usual =
      pooling == Pooling::pooler || (pooling == Pooling::cls && !config.head_reads_pooler());
  if (own.scores_texts() && !usual) {
    std::cerr << "warning: transformers' classifier cannot pool by " << name_of(pooling)
              << ", so transformers will refuse to load the export\n";
  }
  if (own.embeds() && pooling == Pooling::pooler) {
    std::cerr << "warning: sentence-transformers cannot pool by pooler, so it will refuse to load "
                 "the export; in transformers, this "
                 "model's embedding is pooler_output\n";
  }
}

}  // namespace trainer
