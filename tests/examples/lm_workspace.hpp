// Runs the real train_lm on a tiny model and generated texts.
#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "examples/text_workspace.hpp"

namespace retape::testing {

/// Each completion is the name of its prompt's topic.
struct LmWorkspace : TrainerFolder {
  LmWorkspace() : TrainerFolder("train_lm") {
    write_model({{"model_type", "llama"}, {"intermediate_size", 32}, {"num_key_value_heads", 1}});
    write_tables(30, 7);
  }

  /// A folder `tiny` with no weights.
  void write_model(nlohmann::json config) const {
    config.update({{"vocab_size", 470},
                   {"hidden_size", 16},
                   {"num_hidden_layers", 2},
                   {"num_attention_heads", 2},
                   {"max_position_embeddings", 48},
                   {"initializer_range", 0.1}});
    write("tiny/config.json", config.dump());
    for (const std::string name : {"tokenizer.json", "tokenizer_config.json"}) {
      write("tiny/" + name, read_file(RETAPE_FIXTURES "/tokenizers/llama/" + name));
    }
  }

  void write_tables(int train_rows, int val_rows) const {
    std::minstd_rand random;
    for (const std::string split : {"train", "val"}) {
      std::string lines;
      for (int row = 0; row < (split == "train" ? train_rows : val_rows); ++row) {
        const nlohmann::json pair{{"prompt", TextWorkspace::text(row % 3, random) + ':'},
                                  {"completion", ' ' + TextWorkspace::topics.at(row % 3)}};
        lines += pair.dump() + '\n';
      }
      write(split + ".jsonl", lines);
    }
  }

  static inline const std::string model = "--model tiny --threads 1 --output out --batch-size 4 ";
  static inline const std::string pairs = "--train-data train.jsonl --val-data val.jsonl ";

  Run train(const std::string& flags) const { return run(model + pairs + "--lr 0.01 " + flags); }

  /// Leaves a folder with weights.
  void pretrain(const std::string& name, const std::string& flags = "--max-steps 2") const {
    train(flags);
    std::filesystem::rename(folder / "out/model", folder / name);
    std::filesystem::remove_all(folder / "out");
  }

  std::vector<nlohmann::json> predictions() const {
    std::vector<nlohmann::json> all;
    std::istringstream lines(read_file(folder / "out/predictions.jsonl"));
    for (std::string line; std::getline(lines, line);) all.push_back(nlohmann::json::parse(line));
    return all;
  }
};

}  // namespace retape::testing
