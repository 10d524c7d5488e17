// Runs the real train_vitdet on a tiny model and generated images.
#pragma once

#include <nlohmann/json.hpp>

#include <random>
#include <string>

#include "examples/workspace.hpp"
#include "support/images.hpp"

namespace retape::testing {

/// Images of 32 x 48 with a red or a green rectangle. Every fifth has none.
struct BoxWorkspace : TrainerFolder {
  BoxWorkspace() : TrainerFolder("train_vitdet") {
    write(
        "tiny/config.json",
        R"({"model_type": "vitdet", "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2,
              "patch_size": 4, "image_size": [16, 24], "pretrain_image_size": 8, "window_size": 3,
              "window_block_indices": [0], "use_relative_position_embeddings": true,
              "pyramid_channels": 8, "head_layers": 1})");
    write_coco("train", 21);
    write_coco("val", 7);
  }

  /// The first image also has a box of zero area.
  void write_coco(const std::string& split, int count) const {
    std::minstd_rand random(count);
    nlohmann::json coco{
        {"categories", {{{"id", 5}, {"name", "<red>"}}, {{"id", 8}, {"name", "green"}}}},
        {"annotations", {{{"image_id", 100}, {"category_id", 5}, {"bbox", {3, 3, 0, 4}}}}}};
    for (int k = 0; k < count; ++k) {
      data::Image image{32, 48, 3, std::vector<std::uint8_t>(4608, 20)};
      const std::array box{random() % 30, random() % 16, 10 + random() % 8, 10 + random() % 6};
      if (k % 5 != 4) {
        for (std::size_t i = 0; i < box[2] * box[3]; ++i) {
          image.pixels[3 * ((box[1] + i / box[2]) * 48 + box[0] + i % box[2]) + k % 2] = 230;
        }
        coco["annotations"].push_back(
            {{"image_id", 100 + k}, {"category_id", 5 + 3 * (k % 2)}, {"bbox", box}});
      }
      const std::string name = std::to_string(k) + ".png";
      write(std::filesystem::path(split) / name, png_bytes(image));
      coco["images"].push_back(
          {{"id", 100 + k}, {"file_name", name}, {"height", 32}, {"width", 48}});
    }
    write("annotations/instances_" + split + ".json", coco.dump());
  }

  static inline const std::string model = "--model tiny --threads 1 --output out ";
  static inline const std::string train_data = "--train-data annotations/instances_train.json ";
  static inline const std::string val_data = "--val-data annotations/instances_val.json ";

  Run train(const std::string& flags) const { return run(model + train_data + val_data + flags); }
};

}  // namespace retape::testing
