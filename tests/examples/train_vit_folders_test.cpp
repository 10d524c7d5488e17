// train_vit on class folders, and with Hugging Face folders.
#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <cstdint>
#include <filesystem>
#include <random>
#include <string>

#include "examples/workspace.hpp"
#include "support/images.hpp"

namespace {

using namespace retape::testing;

/// Noisy images of many sizes, in which the class's own channel is brighter.
struct ClassFolders : TrainerFolder {
  ClassFolders() : TrainerFolder("train_vit") {
    write("tiny/config.json", R"({"model_type": "vit", "image_size": 8, "patch_size": 4,
        "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2,
        "intermediate_size": 16})");
    std::minstd_rand random;
    for (const std::string split : {"train/", "val/"}) {
      for (int channel = 0; const std::string name : {"red/", "green/", "blue/"}) {
        for (int k = 0; k < 6; ++k) {
          retape::data::Image image{6 + k, 20 - k, 3, {}};
          for (int i = 0; i < image.height * image.width * 3; ++i) {
            image.pixels.push_back(random() % 100 + (i % 3 == channel ? 150 : 0));
          }
          write(split + name + std::to_string(k) + ".png", png_bytes(image));
        }
        ++channel;
      }
    }
  }

  static inline const std::string common =
      "--model tiny --threads 1 --output out --batch-size 4 --lr 0.01 --val-data val ";
  static inline const std::string training = common + "--train-data train ";
};

TEST_CASE_FIXTURE(ClassFolders, "other validation images of the same names are another set") {
  const std::string flags = training + "--best-by loss --resume latest --epochs ";
  run(flags + "2");
  write("val/red/0.png", png_bytes({1, 1, 3, {0, 0, 0}}));
  retape::testing::check_contains(launch(flags + "3").out, "changed     the validation set");
}

TEST_CASE_FIXTURE(ClassFolders, "train_vit learns class folders, and exports what it learnt") {
  write("train/red/Thumbs.db", "x");
  const Run result = run(training + "--epochs 8");
  CHECK(result["val_accuracy"].back() == 1);
  CHECK(json_in("out/model/config.json")["label2id"] ==
        nlohmann::json{{"blue", 0}, {"green", 1}, {"red", 2}});
  CHECK(evaluate(common + "--model out/model")["val_loss"].at(0) == result["val_loss"].back());

  write("val/blue/00.png", "not an image");
  const auto lines = predict("--model out/model --output out --batch-size 4 --predict val");
  REQUIRE(lines.size() == 19);
  for (const nlohmann::json& line : lines) {
    const std::filesystem::path image = line["image"].get<std::string>();
    CHECK(line.contains("error") == (image == "val/blue/00.png"));
    CHECK((line.contains("error") || line["label"] == image.parent_path().filename().string()));
  }

  // The model's labels decide, not the places of the folders.
  std::filesystem::remove_all(folder / "val/blue");
  CHECK(evaluate(common + "--model out/model")["val_accuracy"].at(0) == 1);
}

TEST_CASE_FIXTURE(ClassFolders,
                  "DINOv2 trains at its processor's size, and keeps its table of positions") {
  write("tiny/config.json", R"({"model_type": "dinov2", "image_size": 20, "patch_size": 4,
      "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2})");
  write("tiny/preprocessor_config.json", R"({"size": {"shortest_edge": 10}, "crop_size": 8})");
  const Run result = run(training + "--epochs 8 --grad-checkpointing");
  check_contains(result.out, "8x8");
  CHECK(result["val_accuracy"].back() == 1);
  CHECK(json_in("out/model/config.json")["image_size"] == 20);
  CHECK(evaluate(common + "--model out/model")["val_loss"].at(0) == result["val_loss"].back());
}

TEST_CASE_FIXTURE(ClassFolders, "augmentation follows the seed and the epoch, not the workers") {
  const std::string flags = training + "--lr 0 --epochs 2 --no-shuffle --batch-size 18 ";
  const Run plain = run(flags + "--no-augment");
  const Run augmented = run(flags + "--workers 0");
  CHECK(plain["loss"].at(0) == plain["loss"].at(1));
  CHECK(augmented["loss"].at(0) != augmented["loss"].at(1));
  CHECK(augmented["val_loss"] == plain["val_loss"]);
  CHECK(run(flags + "--workers 4")["loss"] == augmented["loss"]);
  for (const std::string flag :
       {"--crop-scale 1", "--flip 1", "--color-jitter 0.4", "--random-erasing 1"}) {
    CHECK(run(flags + flag)["loss"] != augmented["loss"]);
  }
}

TEST_CASE_FIXTURE(ClassFolders, "preprocessor_config.json says how images are prepared") {
  const Numbers usual = run(common)["val_loss"];
  write("tiny/preprocessor_config.json", R"({"size": 8, "image_mean": [0.5, 0.5, 0.5]})");
  CHECK(run(common)["val_loss"] == usual);
  write("tiny/preprocessor_config.json", R"({"size": 8, "image_mean": [0.1, 0.5, 0.9]})");
  CHECK(run(training + "--lr 0")["val_loss"] != usual);
  CHECK(json_in("out/model/preprocessor_config.json")["image_mean"][0] == 0.1);
  write("tiny/preprocessor_config.json", R"({"size": 12})");
  check_contains(run(common).out, "8x8, as preprocessor_config.json says but for the size");
}

TEST_CASE_FIXTURE(ClassFolders, "--image-size fits a pretrained model to other images") {
  run(training + "--epochs 8");
  std::filesystem::rename(folder / "out/model", folder / "base");
  const std::string flags = training + "--model base --image-size 12x20 --lr 1e-4 --save-every 2 ";
  const Run wide = run(flags);
  CHECK(wide["val_accuracy"].back() == 1);
  CHECK(json_in("out/model/config.json")["image_size"] == nlohmann::json{12, 20});
  CHECK(run(flags + "--resume out/checkpoints/step-00000002")["loss"] == wide["loss"]);
  CHECK(evaluate(common + "--model out/model")["val_loss"] == wide["val_loss"]);
  check_fails(flags + "--image-size 10", "do not tile");
  check_fails(flags + "--patch-size 2", "are for patches of 4");
}

TEST_CASE_FIXTURE(ClassFolders, "a corrupt image is named, and the steps before it are saved") {
  for (const int ranks : {1, 2}) {
    for (const std::string name : {"train/red/5.png", "val/red/5.png"}) {
      CAPTURE(ranks);
      CAPTURE(name);
      launcher = ranks > 1 ? mpirun(ranks) : "";
      const std::string flags = training + "--no-shuffle --epochs 2 --resume latest";
      std::filesystem::remove_all(folder / "out");
      const Run whole = run(flags);
      std::filesystem::remove_all(folder / "out");

      const std::string good = read_file(folder / name);
      write(name, good.substr(0, good.size() / 2));
      const ProgramResult failed = launch(flags);
      CHECK(failed.status == 1);
      CHECK(occurrences(failed.err, name) == 1);

      write(name, good);
      const Run resumed = run(flags);
      check_contains(resumed.out, "resumed     after step");
      for (const char* key : {"loss", "val_loss"}) CHECK(resumed[key] == whole[key]);
    }
  }
}

}  // namespace
