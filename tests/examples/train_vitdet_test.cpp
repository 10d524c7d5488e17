#include <doctest/doctest.h>
#include <pugixml.hpp>

#include <filesystem>
#include <string>

#include <retape/io/safetensors.hpp>
#include <retape/retape.hpp>

#include "examples/box_workspace.hpp"

namespace {

using namespace retape;
using namespace retape::testing;

TEST_CASE_FIXTURE(BoxWorkspace, "train_vitdet learns to find boxes, and writes them out") {
  // No detection can match a box of zero area, so with it an AP of 1 would be out of reach.
  nlohmann::json val = json_in("annotations/instances_val.json");
  val["annotations"].erase(0);
  write("annotations/instances_val.json", val.dump());
  const Run result = train("--epochs 50 --lr 0.01 --layer-decay 1 --warmup 20 --schedule cosine");
  CHECK(result["val_ap50"].back() > 0.8);
  check_contains(result.out,
                 "17 in annotations/instances_train.json; images with no object: 4; left out for "
                 "zero area: 1");

  const nlohmann::json best = json_in("out/detections.json")[0];
  const nlohmann::json truth = val["annotations"][0];
  CHECK(best["image_id"] == 100);
  CHECK(best["category_id"] == 5);
  for (int k = 0; k < 4; ++k)
    CHECK(std::abs(best["bbox"][k].get<double>() - truth["bbox"][k].get<double>()) < 4);
  pugi::xml_document picture;
  REQUIRE(picture.load_file((folder / "out/boxes.svg").c_str()));
  CHECK(picture.select_nodes("//image").size() == 6);
  CHECK(!picture.select_nodes("//text[starts-with(., '<red> ')]").empty());

  const nlohmann::json object =
      predict("--model out/model --output out --predict val").at(0)["objects"].at(0);
  CHECK(object["label"] == "<red>");
  check_close(object["bbox"].get<Numbers>(), best["bbox"].get<Numbers>());

  const Run again = evaluate("--model out/model --output out --batch-size 3 " + val_data);
  CHECK(again["val_ap"][0] == doctest::Approx(result["val_ap"].back()));
  CHECK(again["val_loss"][0] == doctest::Approx(result["val_loss"].back()));
}

// An epoch's last step has one image, so two ranks are idle in it.
TEST_CASE_FIXTURE(BoxWorkspace, "a detector's run is the same on any ranks, and under a budget") {
  const std::string flags = "--max-steps 8 --optimizer sgd --lr 0.002 ";
  write_coco("train", 19);
  const Run alone = train(flags + "--batch-size 6");
  launcher = mpirun(3);
  check_same_run(train(flags + "--batch-size 1 --accum-steps 2 --grad-checkpointing"), alone, 1e-3);
  launcher = mpirun(2);
  const Run budgeted = train(flags + "--batch-size 3 --memory-budget 600KiB");
  check_same_run(budgeted, alone, 1e-3);
}

TEST_CASE_FIXTURE(BoxWorkspace, "it starts from a plain ViT, and lower layers learn more slowly") {
  write("vit/config.json", R"({"model_type": "vit", "hidden_size": 16, "num_hidden_layers": 2,
      "num_attention_heads": 2, "intermediate_size": 32, "image_size": 16, "patch_size": 8})");
  write("classes/a/0.png", read_file(folder / "train/0.png"));
  write("classes/b/1.png", read_file(folder / "train/1.png"));
  REQUIRE(
      run_command(program("train_vit") + "--model vit --train-data classes --output plain", folder)
          .status == 0);
  const Run result =
      train("--model plain/model --image-size 16x24 --max-steps 1 --lr 0.01 --weight-decay 0");
  check_contains(result.out, "missing from the file: encoder.layer.0.attention.rel_pos_h");

  // Adam's first step moves a weight by the learning rate.
  const io::Safetensors before(folder / "plain/model/model.safetensors");
  const io::Safetensors after(folder / "out/model/model.safetensors");
  const auto moved = [&](const std::string& old_name, const std::string& name) {
    return std::abs(after.read<float>(name).to_vector()[0] -
                    before.read<float>("vit." + old_name).to_vector()[0]);
  };
  CHECK(moved("encoder.layer.0.output.dense.bias", "encoder.layer.0.mlp.fc2.bias") ==
        doctest::Approx(0.0049).epsilon(1e-5));
  CHECK(moved("embeddings.patch_embeddings.projection.bias", "embeddings.projection.bias") ==
        doctest::Approx(0.00343).epsilon(1e-5));

  std::filesystem::copy(folder / "out/model", folder / "backbone");
  std::filesystem::remove(folder / "backbone/detector.safetensors");
  check_contains(train("--model backbone --max-steps 1").out, "missing from the file: detector.");
  run_command(program("train_vit") + "--model vit --train-data classes --output out", folder);
  CHECK_FALSE(std::filesystem::exists(folder / "out/model/detector.safetensors"));
}

TEST_CASE_FIXTURE(BoxWorkspace, "train_vitdet names the flag or file at fault") {
  check_fails(model + train_data + "--image-size 18", "do not tile");
  check_fails(model + train_data + "--train-images val", "there is no image val/7.png");
  train("--max-steps 1");
  nlohmann::json coco = json_in("annotations/instances_val.json");
  coco["categories"][1]["name"] = "blue";
  write("annotations/other_val.json", coco.dump());
  check_fails("--model out/model --val-data annotations/other_val.json",
              "the label 'blue' is not one");
  coco["images"][0]["height"] = 48;
  coco["images"][0]["width"] = 32;
  write("annotations/other_val.json", coco.dump());
  check_fails(model + "--val-data annotations/other_val.json", "0.png: upright it is 32x48");
  for (nlohmann::json& object : coco["annotations"]) object["bbox"] = {0.1, 0.1, 0.3, 0.3};
  write("annotations/other_val.json", coco.dump());
  check_fails(model + "--train-data annotations/other_val.json", "are they in pixels?");
  coco.erase("annotations");
  write("annotations/other_val.json", coco.dump());
  check_fails(model + "--train-data annotations/other_val.json", "none of its 7 images has a box");
}

}  // namespace
