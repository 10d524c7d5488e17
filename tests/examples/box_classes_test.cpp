#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include <retape/io/safetensors.hpp>
#include <retape/retape.hpp>

#include "examples/box_workspace.hpp"

namespace box_classes_test {

using namespace retape::testing;
using nlohmann::json;

struct Categorised : BoxWorkspace {
  /// Renames the categories 5 and 8 in both sets.
  void name_categories(const std::string& first, const std::string& second) const {
    for (const char* file : {train_file, val_file}) {
      json coco = json_in(file);
      coco["categories"] = {{{"id", 5}, {"name", first}}, {{"id", 8}, {"name", second}}};
      write(file, coco.dump());
    }
  }

  /// The export is kept as "trained".
  Run train_a_little() const {
    Run result = train("--epochs 12 --lr 0.01 --layer-decay 1 --warmup 10 --batch-size 4");
    std::filesystem::copy(folder / "out/model", folder / "trained");
    return result;
  }

  json classes() const { return json_in("out/model/config.json")["id2label"]; }

  std::set<json> detected_ids() const {
    std::set<json> ids;
    for (const json& entry : json_in("out/detections.json")) ids.insert(entry["category_id"]);
    return ids;
  }

  std::vector<float> head_of(const std::string& model_folder) const {
    const retape::io::Safetensors file(folder / (model_folder + "/detector.safetensors"));
    return file.read<float>("detector.head.classes.weight").to_vector();
  }

  static constexpr const char* train_file = "annotations/instances_train.json";
  static constexpr const char* val_file = "annotations/instances_val.json";
  static inline const std::string trained = "--model trained --threads 1 --output out ";
};

TEST_CASE_FIXTURE(Categorised, "two COCO categories of one name are two classes, known by id") {
  const Run named = train_a_little();
  const json detections = json_in("out/detections.json");
  REQUIRE(detected_ids() == std::set<json>{5, 8});
  std::filesystem::remove_all(folder / "trained");

  name_categories("box", "box");
  const Run namesakes = train_a_little();
  CHECK(classes() == json{{"0", "box (id 5)"}, {"1", "box (id 8)"}});
  CHECK(namesakes["val_ap"] == named["val_ap"]);
  CHECK((json_in("out/detections.json") == detections));
  CHECK(evaluate(trained + val_data)["val_ap"][0] == doctest::Approx(named["val_ap"].back()));
  CHECK(detected_ids() == std::set<json>{5, 8});

  // A file that lists only the second category still means the second class.
  json coco = json_in(val_file);
  std::erase_if(coco["annotations"].get_ref<json::array_t&>(),
                [](const json& object) { return object["category_id"] == 5; });
  write(val_file, coco.dump());
  const Run of_both = evaluate(trained + val_data);
  coco["categories"].erase(0);
  write(val_file, coco.dump());
  CHECK(evaluate(trained + val_data)["val_loss"] == of_both["val_loss"]);
  CHECK(detected_ids() == std::set<json>{"box (id 5)", 8});
}

TEST_CASE_FIXTURE(Categorised, "a namesake without objects does not take a class's detections") {
  const Run before = train_a_little();
  json coco = json_in(val_file);
  coco["categories"].push_back({{"id", 9}, {"name", "green"}});
  write(val_file, coco.dump());
  CHECK(evaluate(trained + val_data)["val_ap"][0] == doctest::Approx(before["val_ap"].back()));
  CHECK(detected_ids() == std::set<json>{5, 8});

  // With objects in both, the model's one class could mean either.
  coco["annotations"][1]["category_id"] = 9;
  write(val_file, coco.dump());
  check_fails(trained + val_data, "'green (id 8)' is not one of the model's");
}

TEST_CASE_FIXTURE(Categorised, "a namesake without objects does not split a new head's class") {
  json coco = json_in(train_file);
  coco["categories"].push_back({{"id", 0}, {"name", "green"}});
  for (json& category : coco["categories"]) category["id"] = category["id"].get<int>() + 1;
  for (json& object : coco["annotations"])
    object["category_id"] = object["category_id"].get<int>() + 1;
  coco["categories"].back()["id"] = 8;  // the validation file's id for that class
  write(train_file, coco.dump());
  check_contains(train("--max-steps 1").out, "'<red>' 9/3, 'green' 8/3\n");
}

TEST_CASE_FIXTURE(Categorised,
                  "a detector's trained head survives other spellings and a stray box") {
  const Run before = train_a_little();
  check_contains(before.out, "'<red>' 9/3, 'green' 8/3");
  const std::string again = trained + train_data + val_data + "--max-steps 1 --lr 0 ";

  name_categories(" <RED>", "Gre\u200Ben");
  CHECK(run(again)["val_ap"][0] == doctest::Approx(before["val_ap"].back()));
  CHECK(classes() == json{{"0", "<red>"}, {"1", "green"}});
  CHECK(head_of("out/model") == head_of("trained"));

  json coco = json_in(train_file);
  coco["categories"].push_back({{"id", 1}, {"name", "geren"}});
  coco["annotations"][2]["category_id"] = 1;
  write(train_file, coco.dump());
  check_fails(again, "instances_train.json: 1.png: the label 'geren' is not one of the model's");
  run(again + "--new-head");
  CHECK(classes().size() == 3);

  // Other classes get a new head, even if there are as many.
  write_coco("train", 21);
  name_categories("cat", "dog");
  run(again);
  CHECK(head_of("out/model") != head_of("trained"));
}

TEST_CASE_FIXTURE(Categorised, "VOC names that differ in case or Unicode form are one class") {
  std::string objects;
  for (const std::string name : {"caf\u00E9", "caf\u00E9", "CAFE\u0301"}) {
    objects += "<object><name>" + name + "</name><bndbox><xmin>4</xmin><ymin>4</ymin>" +
               "<xmax>28</xmax><ymax>28</ymax></bndbox></object>";
  }
  write("voc/a.png", read_file(folder / "val/0.png"));
  write("voc/a.xml", "<annotation>" + objects + "</annotation>");
  run(model + "--train-data voc --max-steps 1");
  CHECK(classes() == json{{"0", "caf\u00E9"}});
}

}  // namespace box_classes_test
