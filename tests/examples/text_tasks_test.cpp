// train_bert's regress, multilabel, tokens and contrastive, and the predictions of all its tasks.
#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "../../examples/bert/entities.hpp"
#include "../../examples/bert/head_units.hpp"
#include "examples/text_workspace.hpp"

namespace text_tasks_test {

using namespace retape::testing;
using nlohmann::json;
using Lines = std::vector<json>;

struct Tasks : TextWorkspace {
  /// The labels are `scale` times 1, 2 and 3, by the topic.
  void write_numbers(double scale) const {
    std::minstd_rand random;
    std::string table = "text,label\n";
    for (int row = 0; row < 48; ++row)
      table += text(row % 3, random) + ',' + json(scale * (1 + row % 3)).dump() + '\n';
    write("numbers.csv", table);
  }

  /// Each word's tag depends on the word alone.
  void write_sentences() const {
    std::minstd_rand random;
    std::string conll = "-DOCSTART- O\n\n";
    std::string lines;
    for (int row = 0; row < 32; ++row) {
      json sentence;
      for (auto left = 3 + random() % 9; left > 0; --left) {
        const std::size_t word = random() % words.size();
        sentence["tokens"].push_back(words.at(word));
        sentence["tags"].push_back(tags.at(word));
        conll.append(words.at(word)).append("\t").append(tags.at(word)).append("\r\n");
      }
      conll += "\t\r\n";
      lines += sentence.dump() + '\n';
    }
    write("words.conll", conll);
    write("words.jsonl", lines);
  }

  static inline const std::vector<std::string> words{"the", "cat", "cards", "film", "has"};
  static inline const std::vector<std::string> tags{"O", "B-pet", "B-bank", "B-art", "O"};
  static inline const std::string trained = "--model out/model --threads 1 --output out ";
};

TEST_CASE_FIXTURE(Tasks,
                  "predictions keep their places, on any number of ranks, and bad rows say why") {
  write("new.csv", "text\nthe cat sat\n\"\"\nthe card has\nthe best film seen\nthe mat\n");
  const Lines after_training =
      predict(model + classify + "--lr 0.005 --epochs 12 --best-by accuracy --predict new.csv");
  REQUIRE(after_training.size() == 5);
  CHECK(after_training[0]["label"] == "pets");
  CHECK(after_training[1] ==
        json{{"line", 3}, {"label", nullptr}, {"score", nullptr}, {"error", "'text' is empty"}});
  CHECK(after_training[2]["label"] == "bank");
  CHECK(after_training[3]["label"] == "films");
  CHECK(predict(trained + "--predict new.csv") == after_training);

  write("new.jsonl", "{\"text\": \"the cat sat\"}\n{\"text\": null}\n{\"id\": 3}\n");
  launcher = mpirun(2);
  const Lines on_two = predict(trained + "--batch-size 1 --predict new.jsonl");
  REQUIRE(on_two.size() == 3);
  CHECK(on_two[0]["score"].get<double>() ==
        doctest::Approx(after_training[0]["score"].get<double>()));
  CHECK(on_two[1].contains("error"));
  CHECK(on_two[2].contains("error"));

  launcher.clear();
  const std::string good = R"({"text": "the cat sat"})";
  write("a.jsonl", "{\"id\": 1}\n{\"text\": NaN}\n{\"text\": [\"a\"]}\n{\"te\n" + good);
  write("a.json", "[null, {}, {\"text\": NaN}, {\"text\": {}}, " + good + "]");
  write("a.csv", "id,text\n,\n1,\n,\n\n,\n2,the cat sat\n,\n,\n");
  for (const char* file : {"a.jsonl", "a.json", "a.csv"}) {
    CAPTURE(file);
    const Lines lines = predict(trained + "--predict " + file);
    REQUIRE(lines.size() == 5);
    for (int row = 0; row < 4; ++row) CHECK(lines[row].contains("error"));
    CHECK(lines[4]["label"] == "pets");
  }
  write("a.jsonl", good + "\n[\"a\"]\n{");
  check_contains(launch(trained + "--predict a.jsonl").out, "3 samples, 2 with an error");
  write("a.jsonl", "{\"id\": 1}\n{\"id\": 2}\n" + good);
  check_fails(trained + "--predict a.jsonl", "no key 'text'");
  check_fails(trained + "--task multilabel --predict new.csv", "no trained head");
  check_refused("--predict new.csv", "tiny has no weights");
  check_refused(mlm + "--predict new.csv", "--task mlm has no predictions");
  check_refused(classify + "--predict val-pairs.csv",
                "only one of it and the training set has pairs");
  check_refused(classify + "--best-by f1", "an evaluation has no val_f1");
  check_fails(trained + "--task regress --predict new.csv", "no trained head with one output");
}

TEST_CASE_FIXTURE(Tasks, "ranks agree on the best evaluation and on when to stop") {
  const std::string flags = classify + "--epochs 3 --lr 0.3 --eval-every 2 --patience 2 ";
  launcher = mpirun(2);
  const Run run = train(flags + "--batch-size 4 --shard gradients");
  CHECK(run["step"].back() < 21);
  launcher.clear();
  check_close(evaluate_export("--val-data val.csv")["val_loss"],
              {std::ranges::min(run["val_loss"])});
}

TEST_CASE_FIXTURE(Tasks, "regress learns labels of any size, and its exports have their scale") {
  const std::string data = "--task regress --train-data numbers.csv --val-data numbers.csv ";
  for (const double scale : {1e-6, 1e6}) {
    CAPTURE(scale);
    write_numbers(scale);
    const Run run = train(data + "--lr 0.005 --epochs 12 --schedule linear");
    CHECK(run["val_pearson"].back() > 0.98);
    CHECK(run["val_spearman"].back() > 0.9);
    CHECK(run["val_loss"].back() < 0.03 * scale * scale);
    check_close(evaluate_export("--task regress --val-data numbers.csv")["val_loss"],
                {run["val_loss"].back()}, 1e-3);
    CHECK(std::abs(predict(trained + "--predict numbers.csv").at(2)["value"].get<double>() / scale -
                   3) < 0.4);
    CHECK(json_in("out/model/config.json")["problem_type"] == "regression");
  }

  // A trained head is kept, whatever trains beside it.
  const double loss = evaluate_export("--task regress --val-data numbers.csv")["val_loss"].at(0);
  keep_export("base");
  for (const char* flags : {"--freeze 'classifier.*'", "--lora-rank 2"}) {
    check_close(train(data + "--model base --lr 1e-9 " + flags)["val_loss"], {loss}, 1e-3);
  }
  const Lines merged = predict(trained + "--predict numbers.csv");
  CHECK(predict(model + "--model base --adapter out/adapter --predict numbers.csv")
            .at(0)["value"]
            .get<double>() == doctest::Approx(merged.at(0)["value"].get<double>()));
  launcher = mpirun(2);
  train(data + "--model base --lr 1e-9 --precision bf16 --shard gradients");
  launcher.clear();
  check_close(evaluate_export("--task regress --val-data numbers.csv")["val_loss"], {loss}, 1e-3);

  write("numbers.csv", "text,label\na,1\nb,much\n");
  check_refused(data, "line 3: the label 'much' is not a number");
  write("numbers.csv", "text,label\na,1\nb,1\n");
  check_refused(data, "every sample has the label 1");
}

TEST_CASE_FIXTURE(Tasks, "a trained head in other units than the labels is fitted to them first") {
  const std::string data = "--task regress --train-data numbers.csv --val-data numbers.csv ";
  write_numbers(50);
  const double pearson =
      train(data + "--lr 0.005 --epochs 12 --schedule linear")["val_pearson"].back();
  keep_export("base");
  write_numbers(-0.25);
  const Run run = train(data + "--model base --lr 1e-9");
  check_close(run["val_pearson"], {pearson}, 1e-4);
  // The least squared error of a line follows from the correlation and the labels' variance.
  const double least = 0.25 * 0.25 * 2 / 3 * (1 - pearson * pearson);
  CHECK(run["val_loss"].at(0) == doctest::Approx(least).scale(0).epsilon(0.01));
  check_close(evaluate_export("--val-data numbers.csv")["val_pearson"], {pearson}, 1e-4);
}

TEST_CASE("one wrong label among rare ones does not turn a head round") {
  std::vector<float> values(256);
  std::iota(values.begin(), values.end(), -128.0F);
  std::vector<float> targets(256);
  targets[0] = 1;
  const auto line = trainer::line_to_labels(values, targets, {.mean = 0.003, .deviation = 0.05});
  CHECK(line.value_or(trainer::Line{.slope = 0}).slope > 0);
  CHECK_FALSE(trainer::line_to_labels(targets, targets, {.mean = 0.003, .deviation = 0.05}));
}

TEST_CASE_FIXTURE(Tasks, "an export that transformers must refuse still names its task") {
  write("a.csv", "text,label\ncat,pets\ncard,bank\n");
  REQUIRE(launch(model + "--task multilabel --pooling mean --train-data a.csv").status == 0);
  check_contains(json_in("out/model/config.json")["problem_type"], "only retape can run");
  CHECK(predict(trained + "--predict a.csv").at(0).contains("labels"));
}

TEST_CASE_FIXTURE(Tasks, "a resumed regression keeps the scale of its head") {
  const std::string data =
      "--task regress --train-data numbers.csv --predict val.csv --schedule constant ";
  write_numbers(1000);
  const auto value = [&](const std::string& flags) {
    return predict(model + data + flags).at(0)["value"].get<double>();
  };
  const double before = value("--lr 0.005 --epochs 2");
  write_numbers(7);
  CHECK(value("--lr 1e-12 --epochs 3 --resume latest") == doctest::Approx(before));
  CHECK(value("--lr 1e-12 --epochs 4 --resume latest --freeze 'classifier.*'") ==
        doctest::Approx(before));
}

TEST_CASE_FIXTURE(Tasks, "a new head for many labels starts at their frequencies") {
  std::string table = "text,label\n";
  for (int row = 0; row < 200; ++row)
    table += "cat," + std::string(1, static_cast<char>('a' + row % 20)) + "x\n";
  write("many.csv", table);
  const double entropy = -0.05 * std::log(0.05) - 0.95 * std::log(0.95);
  const Run run = train("--task multilabel --train-data many.csv --val-data many.csv --lr 1e-9");
  CHECK(run["val_loss"].at(0) < 1.05 * entropy);
}

TEST_CASE_FIXTURE(Tasks, "multilabel reads lists as they are usually written") {
  std::string lines;
  std::string printed = "text,labels\n";
  std::string separated = "text,label\n";
  std::string tuples = separated;
  for (int round = 0; round < 8; ++round) {
    lines += R"({"text": "cat card", "labels": ["pets", "bank"]}
{"text": "cat", "labels": ["pets"]}
{"text": "film", "labels": []}
{"text": "card", "labels": "bank"}
)";
    printed += "cat card,\"['pets', 'bank']\"\ncat,['pets']\nfilm,[]\ncard,['bank' 'bank']\n";
    tuples += "cat card,\"{'pets', 'bank'}\"\ncat,\"('pets',)\"\nfilm,set()\ncard,{'bank'}\n";
    separated += "cat card,pets; bank\ncat,pets\nfilm,\ncard,bank\n";
  }
  write("a.jsonl", lines);
  write("b.csv", printed);
  write("c.csv", separated);
  write("d.csv", tuples);
  const std::string task =
      "--task multilabel --epochs 24 --lr 0.005 --val-data a.jsonl --train-data ";
  const Run run = train(task + "a.jsonl");
  CHECK(run["val_f1"].back() == 1);
  for (const char* file : {"b.csv", "c.csv", "d.csv"})
    CHECK(train(task + file)["loss"] == run["loss"]);
  CHECK(json_in("out/model/config.json")["problem_type"] == "multi_label_classification");
  const Lines predictions = predict(trained + "--predict c.csv");
  CHECK(predictions.at(0)["labels"] == json::array({"bank", "pets"}));
  CHECK(predictions.at(2)["labels"] == json::array());
  keep_export("base");
  train(task + "a.jsonl --epochs 1 --model base --lora-rank 2");
  check_refused("--model base --adapter out/adapter --task classify --predict c.csv",
                "it was trained for --task multilabel");

  for (const auto& [rows, message] : {std::pair{"a,\"[0, 1, 0]\"\n", "a 0 or a 1 for each class"},
                                      {"a,\"[0, 1]\"\nb,\"[1, 1]\"\n", "a 0 or a 1 for each class"},
                                      {"a,[1. 0. 0.]\n", "a 0 or a 1 for each class"},
                                      {"a,\"{x,y}\"\n", "is not a list of labels"},
                                      {"a,\"(x, y)\"\n", "is not a list of labels"},
                                      {"a,['C:\\dir']\n", "is not a list of labels"},
                                      {"a,['x' ... 'y']\n", "NumPy has left out its middle"},
                                      {"a,1 0 0\n", "is several numbers"},
                                      {"a,x;y\nb,x|y\n", "line 3: both ';' and '|'"},
                                      {"a,[x\n", "is not a list of labels"},
                                      {"a,\n", "no row has a label"}}) {
    write("c.csv", std::string("text,label\n") + rows);
    check_refused(task + "c.csv", message);
  }
}

TEST_CASE_FIXTURE(Tasks, "tokens tags every word, also beyond --max-length") {
  write_sentences();
  const std::string task =
      "--task tokens --epochs 10 --max-length 8 --val-data words.jsonl --train-data ";
  for (const std::string family : {"roberta", "bert"}) {
    write_model(family, 0);
    CHECK(train(task + "words.conll")["val_f1"].back() == 1);
    write("new.csv", "text\nthe cat has cards the film has the cat the cards\n\"\"\n");
    const Lines predictions = predict(trained + "--predict new.csv");
    CHECK(predictions.at(0)["tags"] ==
          json{"O", "B-pet", "O", "B-bank", "O", "B-art", "O", "O", "B-pet", "O", "B-bank"});
    CHECK(predictions.at(1)["error"] == "'text' is empty");
  }
  const Run alone = train(task + "words.conll --epochs 1 --batch-size 6");
  launcher = mpirun(2);
  check_same_run(train(task + "words.jsonl --epochs 1 --batch-size 3 --grad-checkpointing"), alone,
                 1e-3);
  launcher.clear();

  write("bad.jsonl", R"({"tokens": ["a", "b"], "tags": ["O"]})");
  check_refused(task + "bad.jsonl", "line 1: it has 2 words but 1 tags");
  write("bad.conll", "a O\nb\n");
  check_refused(task + "bad.conll", "line 2: 'b' is not a word with a tag");
  write("bad.conll", "a O\nb B-new\n");
  check_refused(task + "words.conll --val-data bad.conll",
                "the tag 'B-new', which is not in the training set");
  check_fails(trained + "--task tokens --val-data bad.conll",
              "'B-new' is not one of the model's classes");
}

TEST_CASE_FIXTURE(Tasks, "tokens tells CoNLL from the files that resemble it") {
  const std::string task = "--task tokens --epochs 2 --train-data ";
  write("clean.txt", "# O\ncat B-pet\nhas O\n\nthe O\nfilm B-art\n");
  const Run clean = train(task + "clean.txt");
  for (const auto& [name, text] :
       {std::pair{"a.tsv", "Token\tTag\n#\tO\ncat\tB-pet\nhas\tO\n\nthe\tO\nfilm\tB-art\n"},
        {"a.tsv",
         "id\tword\tentity\n1\t#\tO\n2\tcat\tB-pet\n3\thas\tO\n\n1\tthe\tO\n2\tfilm\tB-art\n"},
        {"a.txt", "word ner pos\n# O X\ncat B-pet N\nhas O V\n\nthe O D\nfilm B-art N\n"},
        {"a.txt", "word tag label\n# X O\ncat N B-pet\nhas V O\n\nthe D O\nfilm N B-art\n"},
        {"a.txt", "token gold\n# O\ncat B-pet\nhas O\ntoken gold\nthe O\nfilm B-art\n"},
        {"a.txt", R"("word" "tag"
"#" "O"
"cat" "B-pet"
"has" "O"

"the" "O"
"film" "B-art")"},
        {"a.txt", "# text = a O\n# O\ncat B-pet\nhas O\n\n# 2\nthe O\nfilm B-art\n"},
        {"a.tsv",
         "tokens\tner_tags\n['#', 'cat', 'has']\t['O', 'B-pet', 'O']\n['the', 'fil\\x6d']\t['O', "
         "'B-art']\n"}}) {
    CAPTURE(text);
    write(name, text);
    CHECK(train(task + name)["loss"] == clean["loss"]);
  }
  CHECK(predict(trained + "--predict clean.txt").at(1)["tokens"] == json::array({"the", "film"}));
  write("a.tsv", "id\ttext\n1\tthe cat\n2\tthe film\n");
  CHECK(predict(trained + "--predict a.tsv").at(1)["tokens"] == json::array({"the", "film"}));
  for (const char* text : {"the cat has\n", "the cat\nthe film\n", "the cat has\nthe film\n"}) {
    write("a.txt", text);
    check_fails(trained + "--predict a.txt", "For a sentence on each line");
  }
  write("a.tsv", "text\ncat\nfilm\n");
  CHECK(predict(trained + "--predict a.tsv").size() == 2);
  for (const char* text : {"words\tlabels\n['a']\t['O']\n", "tokens\ttags\na b\tO O\n"}) {
    write("a.tsv", text);
    check_refused(task + "a.tsv", "is not one tag");
  }
  write("a.txt",
        "pos form gold lemma\nX # O x\nN cat B-pet x\nV has O x\n\nD the O x\nN film B-art x\n");
  CHECK(train(task + "a.txt --text-column form --label-column gold")["loss"] == clean["loss"]);
  check_refused(task + "a.txt --text-column form --label-column ner", "no column 'ner'");
  write("a.txt", "word label ner\n# O O\ncat B-pet O\nhas O O\n\nthe O O\nfilm B-art O\n");
  CHECK(train(task + "a.txt --label-column label")["loss"] == clean["loss"]);
  check_refused(task + "clean.txt --text-column form", "no column 'form'");
  write("a.txt", "Text NN\nis V;PRS;3;S\n");
  train(task + "a.txt");
  CHECK(json_in("out/model/config.json")["label2id"].contains("NN"));
  for (const char* text :
       {"#cat B-pet\nhas O\n", "#cat HT\nhas O\n#film HT\n",
        "word sent_pos tag\ncat 1 B-pet\nhas 2 O\n\nthe 1 O\n", "cat 22 3\nhas 42 0\nthe 22 0\n",
        "1-0 CD O\n2-1 CD O\n3 CD O\nthe DT O\ncat NN B-pet\n"}) {
    CAPTURE(text);
    write("a.txt", text);
    CHECK(train(task + "a.txt")["loss"].size() == 2);
  }
  write("a.tsv", "the\tO\ncard\tB-credit card\n");
  CHECK(train(task + "a.tsv")["loss"].size() == 2);
  for (const auto& [text, message] :
       {std::pair{"1 cat B-pet\n2 has O\n", "its first column holds only numbers"},
        {"n item kind\n1 cat N\n2 has V\n", "its first column holds only numbers"},
        {"NER export\ncat B-pet\nhas O\n", "line 1 ends in 'export'"},
        {"My data\nword\ttag\ncat\tB-pet\nhas\tO\n", "line 1 ends in 'data'"},
        {"sentence_id\twords\tlabels\n0\tcat\tB-pet\n1\thas\tO\n", "it has no blank line"},
        {"Sentence #\tWord\tTag\nSentence: 1\tcat\tB-pet\n\thas\tO\n", "line 3 has 2 columns"},
        {"word\ttag\tsentence_id\ncat\tB-pet\t0\nhas\tO\t1\n", "column 3 changes, after line 2"},
        {"word\tsent\ttag\ncat\t0\tB-pet\nhas\t1\tO\n", "column 2 changes, after line 2"},
        {"cat s0 B-pet\nhas s0 O\nthe s1 O\n", "column 2 changes, after line 2"},
        {"1-1 cat B-pet\n1-2 has O\n\n2-1 the O\n", "its first column seems to hold ids"},
        {"1 cat _\n2-3 it's _\n\n1 the _\n2-3 it's _\n", "its first column seems to hold ids"},
        {"#doc 0\ncat B-pet\n\n#doc 0\nhas O\n", "line 1 may be a comment"},
        {"#lang en\ncat N\n\n#lang en\nhas V\n", "line 1 may be a comment"},
        {"cat N\n\n#\tid1\nhas V\n", "line 3 may be a comment"},
        {"word BIO pos\ncat B-pet N\nhas O V\n", "several columns may hold the tags"},
        {"word\ttag\tlabel\ncat\tO\tB-pet\n", "several columns may hold the tags"},
        {"the cat\tpets\nthe card\tbank\n", "its rows are whole texts"},
        {"text\tlabel\n猫です\tpets\n銀行です\tbank\n", "its rows are whole texts"},
        {"the cat\tO,B-pet\n", "is not one tag"}}) {
    write("a.tsv", text);
    check_refused(task + "a.tsv", message);
  }
}

TEST_CASE_FIXTURE(Tasks, "tokens predicts the words of a file, and nothing else") {
  write("clean.txt", "cat B-pet\nhas O\n");
  train("--task tokens --train-data clean.txt");
  const auto check_words = [&](const std::string& name, const char* text, const std::string& flags,
                               const std::vector<std::string>& expected) {
    CAPTURE(text);
    write(name, text);
    CHECK(predict(trained + flags + " --predict " + name).at(0)["tokens"] == json(expected));
  };
  check_words("a.tsv", "text\tgold\ncat\tB-pet\nhas\tO\n", "", {"cat", "has"});
  check_words("a.tsv", "text\tO\ncat\tB-pet\n", "", {"text", "cat"});
  check_words("a.tsv", "\"text\"\n\"猫です\"\n\"銀行\"\n", "", {"猫です"});
  check_words("a.tsv", "id\ttext\tlabel\n1\t猫です\tpets\n2\t銀行\tbank\n", "", {"猫です"});
  check_words("a.tsv", "\"id\"\t\"word\"\n1\t\"a\"\n2\t\"\"\"\"\n\n1\t\"b\"\n", "", {"a", "\""});
  const char* groups = "id\ttext\n1\tthe\n2\tcat\n\n1\thas\n";
  check_words("a.conll", groups, "", {"the", "cat"});
  write("a.tsv", groups);
  check_fails(trained + "--predict a.tsv", "single words with blank lines among them");
  write("a.csv", "words\n\"[cat, has]\"\n");
  CHECK(predict(trained + "--text-column words --predict a.csv").at(0).contains("error"));
  check_words("a.txt", "-DOCSTART-\nword\ncat\n", "", {"word", "cat"});
  check_words("a.csv", "text\na\u00a0b\u3000c\n", "", {"a", "b", "c"});
  check_words("a.csv", "body\n[URGENT] cat\n(5)\nhas\n", "--text-column body", {"[URGENT]", "cat"});
  check_words("a.csv", "body\n['a b' 'c']\n\"\"\n\"\"\n", "--text-column body", {"a b", "c"});
  for (const auto& [text, message] : {std::pair{"word\ncat\n", "may be a header or a word"},
                                      {"cat,B-pet\nhas,O\n", "its words end in their tags"}}) {
    write("a.txt", text);
    check_fails(trained + "--predict a.txt", message);
  }
}

TEST_CASE("entities are counted as seqeval counts them") {
  const trainer::EntityTags tags({"O", "B-A", "I-A", "I-B", "E-A", "S-A"});
  using Ids = std::vector<retape::Index>;
  // The truth has A at 0-1, B at 2, A at 4, and in the second sentence A at 5-6 and A at 7.
  const Ids truth{1, 2, 3, 0, 2, 2, 4, 5};
  const Ids found{2, 2, 2, 0, 1, 1, 2, 1};
  const trainer::Scalars measures = tags.measures(found, truth, Ids{5, 3});
  CHECK(measures == trainer::Scalars{{"f1", 2 * (3.0 / 9)}, {"precision", 0.75}, {"recall", 0.6}});
  CHECK_FALSE(trainer::EntityTags({"NOUN", "VERB"}).marks_entities());
}

TEST_CASE_FIXTURE(Tasks,
                  "contrastive has the same steps in chunks and on ranks, and its export embeds") {
  write("pairs.csv",
        "text1,text2\ncat,mat\ncard,pay\nfilm,best\nsat,the cat\nhas,the card\nseen,the "
        "film\nthe,a\n");
  const std::string task =
      "--task contrastive --train-data pairs.csv --val-data pairs.csv --lr 0.003 ";
  const Run whole = train(task + "--epochs 3 --batch-size 6");
  check_same_run(train(task + "--epochs 3 --batch-size 2 --accum-steps 3"), whole, 1e-3);
  launcher = mpirun(2);
  check_same_run(train(task + "--epochs 3 --batch-size 3 --chunk-size 2"), whole, 1e-3);
  launcher.clear();

  CHECK(train(task + "--epochs 40")["val_recall_at_1"].back() == 1);
  check_fails(trained + "--val-data pairs.csv", "give --task siamese or --task contrastive");
  write("new.csv", "text\ncat\nmat\npay\n");
  const Lines lines = predict(trained + "--predict new.csv");
  const auto cosine = [&](int first, int second) {
    const auto dot = [&](int a, int b) {
      const auto x = lines.at(a)["embedding"].get<Numbers>();
      return std::inner_product(x.begin(), x.end(), lines.at(b)["embedding"].get<Numbers>().begin(),
                                0.0);
    };
    return dot(first, second) / std::sqrt(dot(first, first) * dot(second, second));
  };
  CHECK(lines.at(0)["embedding"].size() == 16);
  CHECK(cosine(0, 1) > cosine(0, 2));
}

TEST_CASE_FIXTURE(Tasks, "DistilBERT trains, also with adapters and layer decay") {
  write("tiny/config.json",
        R"({"model_type": "distilbert", "vocab_size": 400, "dim": 16, "n_layers": 2,
      "n_heads": 2, "hidden_dim": 32, "max_position_embeddings": 32, "initializer_range": 0.1})");
  train(mlm);
  keep_export("base");
  const std::string flags =
      "--model base --train-data train-pairs.csv --val-data val-pairs.csv --layer-decay 0.8 ";
  const Run run = train(flags + "--lora-rank 2");
  check_close(evaluate_export("--val-data val-pairs.csv")["val_loss"], run["val_loss"]);
  CHECK(json_in("out/model/config.json")["architectures"][0] ==
        "DistilBertForSequenceClassification");
}

}  // namespace text_tasks_test
