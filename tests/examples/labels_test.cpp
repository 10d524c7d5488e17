// How labels become classes, through train_bert and train_vit.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include <retape/io/safetensors.hpp>

#include "examples/text_workspace.hpp"
#include "support/images.hpp"

namespace label_test {
namespace {

using namespace retape::testing;
using Names = std::vector<std::string>;

nlohmann::json id2label(const Names& names) {
  nlohmann::json table;
  for (std::size_t id = 0; id < names.size(); ++id) table[std::to_string(id)] = names[id];
  return table;
}

struct Labelled : TextWorkspace {
  /// A row for each label. The texts go through the three topics in the order of `tuned`'s outputs.
  void write_labels(const Names& labels, const std::string& name = "a.csv") const {
    const std::array<std::string, 3> texts{"the card pay", "the film best", "the cat sat"};
    std::string rows = "text,label\n";
    for (std::size_t row = 0; row < labels.size(); ++row) {
      rows += texts.at(row % 3) + ",\"" + labels[row] + "\"\n";
    }
    write(name, rows);
  }

  /// A model `tuned` that tells the topics apart.
  void tune() const {
    REQUIRE(train(classify + "--epochs 8")["val_accuracy"].back() == 1);
    keep_export("tuned");
  }

  void name_classes(const Names& names) const {
    nlohmann::json config = json_in("tuned/config.json");
    config.erase("label2id");
    config["id2label"] = id2label(names);
    write("tuned/config.json", config.dump());
  }

  nlohmann::json exported_classes() const { return json_in("out/model/config.json")["id2label"]; }

  std::vector<std::byte> head_in(const std::string& model_folder) const {
    const retape::io::Safetensors file(folder / (model_folder + "/model.safetensors"));
    const auto bytes = file.tensors().at("classifier.weight").bytes;
    return {bytes.begin(), bytes.end()};
  }

  /// With a rate of 0, the export shows what the run started from.
  static inline const std::string go_on =
      "--model tuned --train-data a.csv --val-data a.csv --lr 0 ";
  static inline const std::string score = "--model tuned --val-data a.csv ";

  void check_kept(const Names& names) const {
    CHECK(train(go_on)["val_accuracy"] == Numbers{1});
    CHECK(exported_classes() == id2label(names));
    CHECK(head_in("out/model") == head_in("tuned"));
  }
};

TEST_CASE_FIXTURE(Labelled,
                  "a stray row is an error with its line, and never moves a trained head") {
  tune();
  name_classes({"1", "2", "3"});
  write_labels({"1", "2", "0"});
  check_refused(score, "a.csv: line 4: the label '0' is not one of the model's classes");
  check_refused(go_on, "a.csv: line 4: the label '0'");

  for (const Names& names :
       {Names{"LABEL_0", "LABEL_1", "LABEL_2"}, {"0", "1", "2"}, {"a", "b", "c"}}) {
    name_classes(names);
    for (const std::string stray : {"-1", "-100", "NaN", "#N/A", "3"}) {
      write_labels({"0", "1", "2", stray});
      check_refused(go_on, "a.csv: line 5: the label '" + stray + "'");
    }
  }
  write_labels({"a", "b", "c", "0"});  // names and numbers do not mix
  check_refused(go_on, "line 5: the label '0'");

  Names typos(60, "a");
  typos.insert(typos.end(), {"aa", "bb", "cc", "dd"});
  write_labels(typos);
  check_refused(go_on, "line 62: the label 'aa'");
}

TEST_CASE_FIXTURE(Labelled, "a trained head and its names are kept, by name or by number") {
  tune();
  const Names names{"NEUTRAL", "ÉTÉ", "CONTRADICTION"};
  name_classes(names);
  for (const Names& labels : {Names{"neutral", "e\u0301te\u0301", "Contra\u200Bdiction"},
                              {"0", "1", "2"},
                              {"0.0", "01", "2.000000000000000000e+00"}}) {
    write_labels(labels);
    check_kept(names);
  }

  name_classes({"a", "A", "b"});
  write_labels({"a", "A", "B"});
  check_kept({"a", "A", "b"});

  name_classes({"crane", "crane", "b"});
  write_labels({"crane"});
  check_refused(score, "'crane' is the name of several");
}

TEST_CASE_FIXTURE(Labelled, "other classes get a new head, even if they are as many") {
  tune();
  write_labels({"z", "x", "y"});
  check_contains(train(go_on).out, "for a new head");
  CHECK(exported_classes() == id2label({"x", "y", "z"}));
  CHECK(head_in("out/model") != head_in("tuned"));

  write_labels({"bank", "films", "pets", "sport"});
  check_refused(go_on, "--new-head");
  train(go_on + "--new-head");
  CHECK(exported_classes() == id2label({"bank", "films", "pets", "sport"}));
}

TEST_CASE_FIXTURE(Labelled, "a large head is kept, but for one of pretraining") {
  const auto tune_classes = [&](int count) {
    Names many;
    for (int id = 0; id < count; ++id) many.push_back("class " + std::to_string(1000 + id));
    write_labels(many);
    check_contains(train("--train-data a.csv --max-steps 1").out, " others");
    std::filesystem::remove_all(folder / "tuned");
    keep_export("tuned");
    return many;
  };
  const Names intents = tune_classes(150);
  write_labels({"0", "1", "2"});
  train(go_on);
  CHECK(exported_classes() == id2label(intents));
  write_labels({"class 1000", "class 1001", "clas 1001"});
  check_refused(go_on, "line 4");

  tune_classes(1000);
  for (const Names& own : {Names{"0", "90", "180"}, {"class 1000", "other"}}) {
    write_labels(own);
    train(go_on);
    CHECK(exported_classes() == id2label(own));
  }
  write_labels({"class 1000", "class 1001", "class 1002", "class 1003", "clas 1003"});
  check_refused(go_on, "line 6");
}

TEST_CASE_FIXTURE(Labelled, "a score is never a guess") {
  tune();
  name_classes({"LABEL_0", "LABEL_1", "LABEL_2"});
  write_labels({"x", "y", "z"});
  check_refused(score, "name the classes in config.json's id2label");

  train(siamese);
  check_refused("--model out/model --val-data a.csv", "has no trained head");
}

TEST_CASE_FIXTURE(Labelled, "missing values and scores are not made classes") {
  for (const std::string gap : {"-100", "NaN", "nan", "#N/A", "NA", "-", "?"}) {
    write_labels({"0", "1", gap});
    check_refused("--train-data a.csv", "line 4: the label '" + gap + "' marks a missing value");
  }
  write_labels({"yes", "no", "#N/A"});
  check_refused("--train-data a.csv", "line 4");
  write_labels({"5.0", "3.8", "0"});
  check_refused("--train-data a.csv",
                "line 3: the label '3.8' is not a whole number, so these are scores");
  write_labels({"3.8", "2.5", "unrated"});
  check_refused("--train-data a.csv", "line 2: the label '3.8'");
  write_labels({"a", "A"});
  check_refused("--train-data a.csv", "may be one class or two");
  write_labels({"0", "1"}, "b.csv");
  write_labels({"no", "yes"});
  check_refused("--train-data a.csv --val-data b.csv", "is not in the training set");

  for (const Names& names : {Names{"-1", "0", "1"}, {"NA", "nan", "none"}}) {
    write_labels(names);
    train("--train-data a.csv");
    CHECK(exported_classes() == id2label(names));
  }
  write_labels({"1.00E+01", "2.00E+00"});
  train("--train-data a.csv");
  CHECK(exported_classes() == id2label({"2", "10"}));
  write_labels({"0.5", "A", "NaN", "a"});
  train("--train-data a.csv --exact-labels");
  CHECK(exported_classes() == id2label({"0.5", "A", "NaN", "a"}));

  write("same.csv", "text1,text2,label\ncat,mat,1\ncard,pay,1\n");
  check_refused("--task siamese --train-data same.csv", "every pair has the label 1");
}

TEST_CASE_FIXTURE(Labelled, "any mix of spellings gives the clean file's run") {
  const std::array<Names, 3> spellings{{{"école", "e\u0301cole", "ÉCOLE", "\u200Bécole"},
                                        {"straße", "STRASSE", "straße\u00A0", "stra\u00ADße"},
                                        {"7", "7.0", "07", "７"}}};
  const auto run_with = [&](int seed) {
    std::minstd_rand random(seed);
    Names labels;
    for (int row = 0; row < 24; ++row) {
      labels.push_back(spellings.at(row % 3).at(seed == 0 || row < 15 ? 0 : random() % 4));
    }
    write_labels(labels);
    return train("--train-data a.csv --val-data a.csv --lora-rank 2 --grad-checkpointing");
  };
  const Run clean = run_with(0);
  check_contains(clean.out, "'7' 8/8, 'straße' 8/8, 'école' 8/8\n");
  for (int seed = 1; seed <= 3; ++seed) {
    const Run mixed = run_with(seed);
    CHECK(mixed["loss"] == clean["loss"]);
    CHECK(exported_classes() == id2label({"7", "straße", "école"}));
    check_contains(mixed.out, "other spellings of a class");
  }
}

TEST_CASE("class folders follow the same rule, and a recycle bin is no class") {
  const TrainerFolder vit("train_vit");
  const std::string image = png_bytes({7, 7, 1, std::vector<std::uint8_t>(49, 90)});
  for (const std::string name : {"train/café", "train/cafe\u0301", "train/Öl", "train/$RECYCLE.BIN",
                                 "val/CAFÉ", "val/öl\u200B"}) {
    vit.write(name + "/1.png", image);
  }
  const Run result = vit.run("--model vit-mnist --train-data train --val-data val --output out");
  CHECK(vit.json_in("out/model/config.json")["id2label"] == id2label({"café", "Öl"}));
  check_contains(result.out, "'café' 2/1, 'Öl' 1/1\n");

  vit.write("val/tea/1.png", image);
  vit.check_fails("--model out/model --val-data val", "val/tea: the label 'tea' is not one");
}

}  // namespace
}  // namespace label_test
