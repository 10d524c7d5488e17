// Runs the real train_clip and train_blip2 on tiny models and generated shards.
#pragma once

#include <nlohmann/json.hpp>

#include <array>
#include <filesystem>
#include <random>
#include <string>

#include "examples/workspace.hpp"
#include "support/images.hpp"
#include "support/tar.hpp"

namespace retape::testing {

/// Noisy red, green and blue images, each captioned with its colour's word: 26 in one shard for
/// training, and 9 for validation.
struct CaptionWorkspace : TrainerFolder {
  CaptionWorkspace(const std::string& name, const std::string& tokenizer,
                   const nlohmann::json& config)
      : TrainerFolder(name) {
    write("tiny/config.json", config.dump());
    for (const std::string file : {"tokenizer.json", "tokenizer_config.json"}) {
      write("tiny/" + file,
            read_file(std::filesystem::path(RETAPE_FIXTURES) / "tokenizers" / tokenizer / file));
    }
    write("train.tar", tar_bytes(samples(0, 26)));
    write("val.tar", tar_bytes(samples(30, 9)));
    write("names.txt", "cat\r\ncard\r\nfilm\r\n");
  }

  static inline const std::array<std::string, 3> words{"cat", "card", "film"};
  static inline const nlohmann::json tower{{"hidden_size", 16},
                                           {"num_hidden_layers", 2},
                                           {"num_attention_heads", 2},
                                           {"intermediate_size", 32}};

  static nlohmann::json tower_with(nlohmann::json more) {
    more.update(tower);
    return more;
  }

  static std::string picture(int number) {
    std::minstd_rand random(number + 1);
    data::Image image{10, 12, 3, {}};
    for (int k = 0; k < 360; ++k)
      image.pixels.push_back(random() % 60 + (k % 3 == number % 3 ? 150 : 0));
    return png_bytes(image);
  }

  static TarMembers samples(int first, int count) {
    TarMembers members;
    for (int k = first; k < first + count; ++k) {
      members.emplace_back(std::to_string(k) + ".png", picture(k));
      members.emplace_back(std::to_string(k) + ".txt", "the " + words.at(k % 3));
      members.emplace_back(std::to_string(k) + ".cls", std::to_string(k % 3));
    }
    return members;
  }

  static inline const std::string usual =
      "--model tiny --threads 1 --output out --train-data train.tar --val-data val.tar ";

  Run train(const std::string& flags, const std::string& warning = "") const {
    return run(usual + flags, warning);
  }
};

struct ClipWorkspace : CaptionWorkspace {
  ClipWorkspace()
      : CaptionWorkspace(
            "train_clip", "clip",
            {{"text_config", tower_with({{"vocab_size", 600}, {"max_position_embeddings", 16}})},
             {"vision_config", tower_with({{"image_size", 8}, {"patch_size", 4}})},
             {"projection_dim", 8}}) {}
};

struct Blip2Workspace : CaptionWorkspace {
  Blip2Workspace()
      : CaptionWorkspace("train_blip2", "roberta",
                         {{"text_config", tower_with({{"vocab_size", 401},
                                                      {"ffn_dim", 32},
                                                      {"dropout", 0},
                                                      {"init_std", 0.3},
                                                      {"max_position_embeddings", 16}})},
                          {"vision_config", tower_with({{"image_size", 8}, {"patch_size", 4}})},
                          {"qformer_config", tower_with({{"hidden_dropout_prob", 0},
                                                         {"attention_probs_dropout_prob", 0}})},
                          {"initializer_range", 0.1},
                          {"num_query_tokens", 2}}) {}
};

}  // namespace retape::testing
