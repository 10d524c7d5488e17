// train_vitdet scores an annotation file as pycocotools would.
#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <string>
#include <utility>

#include "examples/box_workspace.hpp"

namespace box_annotations_test {

using namespace retape::testing;

struct Annotated : BoxWorkspace {
  /// Trains a model that finds some of the objects, and keeps it as "trained".
  void train_a_little() const {
    run(model + train_data + "--epochs 12 --lr 0.01 --layer-decay 1 --warmup 10 --batch-size 4");
    std::filesystem::copy(folder / "out/model", folder / "trained");
  }

  Run score(const nlohmann::json& coco, const std::string& flags = "") const {
    write("annotations/other_val.json", coco.dump());
    return evaluate(scoring + flags);
  }

  /// Adds an EXIF orientation to a PNG, and leaves its pixels as they are.
  void turn(const std::string& name, char orientation) const {
    std::string exif("MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0?\0\0\0\0\0\0", 26);
    exif[19] = orientation;
    write(name, read_file(folder / name).insert(33, png_chunk("eXIf", exif)));
  }

  static inline const std::string scoring =
      "--model trained --threads 1 --output out --val-data annotations/other_val.json ";
};

TEST_CASE_FIXTURE(Annotated,
                  "images that EXIF turns are named, and a flag says what boxes are on") {
  train_a_little();
  const nlohmann::json coco = json_in("annotations/instances_val.json");
  const Run plain = score(coco);
  REQUIRE(plain["val_ap50"][0] > 0.1);
  CHECK(occurrences(plain.out, "EXIF") == 0);

  turn("val/0.png", 3);
  turn("val/1.png", 2);
  const Run upright = score(coco);
  check_contains(upright.out, "images that EXIF turns: 2, such as ");
  check_contains(upright.out, "val/1.png; their boxes are taken as drawn on the upright image");
  CHECK(upright["val_loss"][0] > plain["val_loss"][0]);

  turn("val/2.png", 6);
  check_fails(scoring, "give --exif-orientation ignore");
  const Run stored = score(coco, "--exif-orientation ignore");
  check_contains(stored.out, "images that EXIF turns: 3");
  CHECK(stored["val_loss"] == plain["val_loss"]);
  CHECK(stored["val_ap"] == plain["val_ap"]);
}

TEST_CASE_FIXTURE(Annotated, "a box without area is missed, and equal scores rank by image id") {
  train_a_little();
  nlohmann::json coco = json_in("annotations/instances_val.json");
  const nlohmann::json empty_box = coco["annotations"][0];
  const nlohmann::json first_object = coco["annotations"][1];
  // The same picture twice gives equal scores, of which only those in image 100 can be right.
  coco["images"] = {coco["images"][0], coco["images"][0]};
  coco["images"][1]["id"] = 101;
  coco["annotations"] = nlohmann::json::array({first_object});
  const double ap = score(coco)["val_ap50"][0];
  REQUIRE(ap > 0);
  std::swap(coco["images"][0], coco["images"][1]);
  CHECK(score(coco)["val_ap50"][0] == ap);

  // Half of the objects reach 51 of the 101 recalls.
  coco["annotations"].push_back(empty_box);
  CHECK(score(coco)["val_ap50"][0] == doctest::Approx(ap * 51 / 101));
}

TEST_CASE_FIXTURE(Annotated,
                  "scaled images are named, and a validation image may not count twice") {
  write("voc/a.png", read_file(folder / "val/0.png"));
  write("voc/a.xml",
        "<annotation><size><height>64</height><width>96</width></size><object><name>dog</name>"
        "<bndbox><xmin>4</xmin><ymin>4</ymin><xmax>40</xmax><ymax>40</ymax></bndbox></object>"
        "</annotation>");
  check_contains(evaluate(model + "--val-data voc").out,
                 "images of another size than the annotations state: 1, such as ");
  write("voc/twice.txt", "a\na\n");
  check_fails(model + "--val-data voc/twice.txt", "a.png twice");
}

}  // namespace box_annotations_test
