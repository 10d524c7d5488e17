// train_bert's tasks, its input and its export.
#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "../../examples/bert/correlation.hpp"
#include "examples/text_workspace.hpp"
#include "retape/io/safetensors.hpp"

namespace {

using namespace retape::testing;

TEST_CASE_FIXTURE(TextWorkspace, "each task learns, and its export evaluates as the run did") {
  for (const std::string family : {"bert", "roberta"}) {
    CAPTURE(family);
    write_model(family, 0.1);
    const auto learn = [&](const std::string& task, const std::string& evaluation) {
      Run result = train(task + "--epochs 12 --grad-checkpointing");
      const Run again = evaluate_export(evaluation);
      CHECK(again["val_loss"].at(0) == result["val_loss"].back());
      CHECK(again.out.find("missing") == std::string::npos);
      return result;
    };
    // At the usual rate, about one seed in eight leaves two of the classes merged.
    CHECK(learn(classify + "--lr 0.005 ", "--val-data val.csv")["val_accuracy"].back() == 1);

    const Run pairs = learn(siamese, "--task siamese --val-data val-pairs.csv");
    CHECK(pairs["val_spearman"].back() > 0.85);  // with two labels, 0.866 is perfect
    CHECK(pairs["val_loss"].back() < 0.05);

    const Run masked =
        learn(mlm, "--task mlm --val-data val.txt --max-length 12 --mask-probability 0.3");
    CHECK(masked["loss"].front() == doctest::Approx(std::log(400)).epsilon(0.05));
    CHECK(masked["val_loss"].back() < 3);
    check_close({masked["val_perplexity"].back()}, {std::exp(masked["val_loss"].back())});
  }
}

TEST_CASE_FIXTURE(TextWorkspace, "each task trains in 16 bits as it does in fp32") {
  for (const std::string& task : {classify, siamese, mlm}) {
    const std::string flags = task + "--optimizer sgd --max-steps 1 --precision ";
    const Run exact = train(flags + "fp32");
    check_same_run(train(flags + "bf16"), exact, 0.05);
    check_close(train(flags + "fp16")["loss"], exact["loss"], 0.005);
  }
}

// The masks give batches different numbers of tokens, and the last step leaves a rank idle.
TEST_CASE_FIXTURE(TextWorkspace, "train_bert: any split of a step gives the one-process run") {
  for (const std::string& task : {classify, siamese, mlm}) {
    const std::string flags = task + "--optimizer sgd --lr 0.05 --epochs 2 ";
    launcher = "";
    const Run alone = train(flags + "--batch-size 12");
    check_same_run(train(flags + "--batch-size 1 --accum-steps 12"), alone, 1e-3);
    launcher = mpirun(3);
    check_same_run(train(flags + "--batch-size 2 --accum-steps 2 --grad-checkpointing"), alone,
                   1e-3);
  }
}

TEST_CASE_FIXTURE(TextWorkspace, "neither --workers nor checkpointing changes a bit of BERT") {
  write_model("bert", 0.1);
  for (const std::string& task : {siamese, mlm}) {
    train(task + "--epochs 2 --workers 0");
    const std::string weights = exported_weights();
    train(task + "--epochs 2 --workers 5 --grad-checkpointing");
    CHECK((exported_weights() == weights));
  }
}

TEST_CASE_FIXTURE(TextWorkspace, "mlm masks anew in each epoch, but validates on the same masks") {
  const Run result = train(mlm + "--lr 0 --epochs 2 --no-shuffle --batch-size 1000");
  CHECK(result["loss"].at(0) != result["loss"].at(1));
  CHECK(result["val_loss"].at(0) == result["val_loss"].at(1));
}

TEST_CASE_FIXTURE(TextWorkspace, "a step with nothing to predict is counted, and does no harm") {
  for (const std::string& ranks : {std::string(), mpirun(2)}) {
    launcher = ranks;
    const Run result = train(mlm + "--batch-size 1 --mask-probability 0.03");
    const Numbers losses = result["loss"];
    const auto idle = std::ranges::count_if(losses, [](double x) { return std::isnan(x); });
    REQUIRE((idle > 0 && idle < std::ssize(losses)));
    check_contains(result.out, "steps with nothing to predict: " + std::to_string(idle) + '\n');
    for (std::size_t k = 0; k < losses.size(); ++k) {
      CHECK((result["grad_norm"].at(k) == 0) == std::isnan(losses[k]));
    }
    CHECK(std::isfinite(result["val_loss"].at(0)));
    CHECK(occurrences(result.out, "nan") == 0);
  }
  CHECK(occurrences(train(mlm + "--mask-probability 1e-9").out, "nan") == 0);
}

TEST_CASE_FIXTURE(TextWorkspace, "--lora-rank changes the targets and the head, and no others") {
  train(mlm);
  keep_export("base");
  const Run result = train(classify + "--model base --lora-rank 2 --epochs 3");
  // Two layers of two adapters, the new pooler and the classifier.
  check_contains(result.out, ' ' + std::to_string(4 * 2 * 32 + 17 * 16 + 17 * 3) + " trainable");
  check_contains(result.out, "classifier.weight");
  const Run pairs = train(siamese + "--model base --lora-rank 2 --output pairs");
  check_contains(pairs.out, ' ' + std::to_string(4 * 2 * 32) + " trainable");  // not the pooler

  const retape::io::Safetensors before(folder / "base/model.safetensors");
  const retape::io::Safetensors after(folder / "out/model/model.safetensors");
  for (const auto& [name, tensor] : after.tensors()) {
    CAPTURE(name);
    if (name.starts_with("classifier.") || name.starts_with("bert.pooler.")) continue;
    const bool target = name.ends_with(".query.weight") || name.ends_with(".value.weight");
    CHECK(std::ranges::equal(tensor.bytes, before.tensors().at(name).bytes) == !target);
  }
  check_close(evaluate_export("--val-data val.csv")["val_loss"], {result["val_loss"].back()});
}

TEST_CASE_FIXTURE(TextWorkspace, "labels follow the model where it has them all, else sort") {
  const auto exported = [&] { return json_in("out/model/config.json")["label2id"]; };
  train(classify);
  CHECK(exported() == nlohmann::json{{"bank", 0}, {"films", 1}, {"pets", 2}});
  keep_export("tuned");

  write("two.csv", "text,label\ncat,pets\nfilm,films\n");
  train("--model tuned --train-data two.csv");
  CHECK(exported() == nlohmann::json{{"bank", 0}, {"films", 1}, {"pets", 2}});

  write("numbers.csv", "text,label\ncat,10\nfilm,9\n");
  check_contains(train("--model tuned --train-data numbers.csv").out, "classifier.weight");
  CHECK(exported() == nlohmann::json{{"9", 0}, {"10", 1}});
  check_refused("--model tuned --val-data numbers.csv", "the label '10' is not one of the model's");
}

TEST_CASE_FIXTURE(TextWorkspace, "a table gives the same run in any format, under any names") {
  write("a.csv", "text,label\n\"the cat, sat\",pets\nthe card,bank\n");
  write("b.tsv",
        "\xEF\xBB\xBFMy data\r\nLabel\tText\r\n\r\npets \tthe cat, sat\r\nbank\tthe card\r\n");
  write("c.jsonl", R"({"q": "the cat, sat", "intent": "pets"})"
                   "\n"
                   R"({"q": "the card", "intent": "bank"})");
  const Numbers losses = train("--epochs 2 --train-data a.csv")["loss"];
  CHECK(train("--epochs 2 --train-data b.tsv")["loss"] == losses);
  CHECK(train("--epochs 2 --train-data c.jsonl --text-column q --label-column intent")["loss"] ==
        losses);
}

TEST_CASE_FIXTURE(TextWorkspace, "classify reads a pair of texts as one input") {
  const Run pairs = train("--train-data train-pairs.csv --lr 0");
  CHECK(train("--train-data train-pairs.csv --lr 0 --text-column text1")["loss"] != pairs["loss"]);
  check_refused("--train-data train-pairs.csv --val-data val.csv", "only one of it");
}

TEST_CASE_FIXTURE(TextWorkspace, "a long text is cut off at the limit, and counted") {
  const auto table = [&](int words) {
    std::string rows = "text,label\ncard,bank\n";
    for (int k = 0; k < words; ++k) rows += "cat ";
    write("long.csv", rows + ",pets\n");
    return train("--train-data long.csv");
  };
  const Run fits = table(30);
  const Run cut = table(100'000);
  check_contains(fits.out, "0 cut off at 32 tokens");
  check_contains(cut.out, "1 cut off at 32 tokens");
  CHECK(cut["loss"] == fits["loss"]);
}

TEST_CASE_FIXTURE(TextWorkspace, "--pooling is exported, and read back") {
  const Run mean = train(classify + "--pooling mean", "transformers' classifier cannot pool");
  CHECK(evaluate_export("--val-data val.csv", "cannot pool")["val_loss"] == mean["val_loss"]);
  CHECK(train(classify)["loss"] != mean["loss"]);

  const std::string pairs = "--task siamese --val-data val-pairs.csv";
  for (const auto& [pooling, warning] : {std::pair{"pooler", "pooler_output"}, {"cls", ""}}) {
    const Run trained = train(siamese + "--pooling " + pooling, warning);
    CHECK(evaluate_export(pairs, warning)["val_loss"] == trained["val_loss"]);
  }
  train(classify);
  CHECK(!std::filesystem::exists(folder / "out/model/modules.json"));
}

TEST_CASE_FIXTURE(TextWorkspace, "siamese keeps a sentence model's stages, or refuses them") {
  write("tiny/modules.json", R"([{"type": "sentence_transformers.a.Transformer", "path": ""},
    {"type": "sentence_transformers.a.Pooling", "path": "1_Pooling"},
    {"type": "sentence_transformers.a.b.Normalize", "path": "2_Normalize"}])");
  write("tiny/sentence_bert_config.json", R"({"max_seq_length": 9})");
  write("tiny/1_Pooling/config.json", R"({"pooling_mode": "cls"})");
  check_contains(train(siamese).out, "cut off at 9 tokens\npooling     cls");
  CHECK(json_in("out/model/modules.json")[2]["type"] == "sentence_transformers.models.Normalize");
  CHECK(json_in("out/model/sentence_bert_config.json")["max_seq_length"] == 9);

  for (const char* modes :
       {R"({"pooling_mode_mean_tokens": true, "pooling_mode_max_tokens": true})",
        R"({"pooling_mode": ["mean", "max"]})"}) {
    write("tiny/1_Pooling/config.json", modes);
    check_refused(siamese, "nor the mean alone");
  }
  write("tiny/modules.json", R"([{"type": "sentence_transformers.a.Dense", "path": ""}])");
  check_refused(siamese, "no stage Dense");
  train(siamese + "--pooling mean");
}

TEST_CASE_FIXTURE(TextWorkspace, "an export keeps the length it was trained at, unless by mlm") {
  const Run brief = train(classify + "--max-length 5");
  CHECK(evaluate_export("--val-data val.csv")["val_loss"] == brief["val_loss"]);
  write("tiny/tokenizer_config.json", R"({"model_max_length": 1000000000000000019884624838656})");
  train(mlm);
  CHECK(json_in("out/model/tokenizer_config.json")["model_max_length"] == 32);

  std::filesystem::remove(folder / "tiny/tokenizer_config.json");
  train(classify);
  const nlohmann::json settings = json_in("out/model/tokenizer_config.json");
  CHECK(settings["tokenizer_class"] == "BertTokenizer");
  CHECK(settings["pad_token"] == "[PAD]");
}

TEST_CASE_FIXTURE(TextWorkspace, "mlm does not glue a line's last word to the next one's first") {
  write_model("roberta", 0);
  write("train.txt", "a\nb\n");
  check_contains(train(mlm).out, "tokens      4 and");
}

TEST_CASE_FIXTURE(TextWorkspace, "1.0 and 1 are one class") {
  write("floats.csv", "text,label\ncat,1.0\nfilm,0.00\ncard,10\n");
  write("whole.csv", "text,label\ncat,1\nfilm,0\n");
  train("--train-data floats.csv --val-data whole.csv");
  CHECK(json_in("out/model/config.json")["label2id"] ==
        nlohmann::json{{"0", 0}, {"1", 1}, {"10", 2}});
}

TEST_CASE_FIXTURE(TextWorkspace, "a head without names takes numbers, and a new problem_type") {
  train(classify);
  nlohmann::json config = json_in("out/model/config.json");
  config.erase("id2label");
  config.erase("label2id");
  config.update({{"num_labels", 3}, {"problem_type", "multi_label_classification"}});
  write("out/model/config.json", config.dump());

  write("numbers.csv", "text,label\ncat,0\nfilm,1\ncard,2\n");
  check_refused("--task classify --model out/model --val-data numbers.csv", "its problem_type is");
  check_contains(launch(model + "--model out/model --train-data numbers.csv").err,
                 "give --task multilabel");
  CHECK(json_in("out/model/config.json")["problem_type"] == "single_label_classification");
}

TEST_CASE_FIXTURE(TextWorkspace, "train_bert names a bad row, file or flag") {
  train(classify);
  const std::string weights = exported_weights();
  keep_export("cut");
  write("cut/model.safetensors", weights.substr(0, weights.size() - 9));
  std::filesystem::copy(folder / "tiny", folder / "pickle");
  write("pickle/pytorch_model.bin", "PK");
  write("short.csv", "text,label\na,b\nc\n");
  write("empty.csv", "text,label\na,b\n ,c\n");
  write("one.csv", "text,label\na,b\n");
  write("stars.csv", "text1,text2,label\na,b,0.5\na,b,4\n");
  write("unknown.txt", "[MASK] [UNK]\n");
  for (const auto& [flags, message] : {
           std::pair{"--train-data short.csv", "short.csv: line 3"},
           {"--train-data empty.csv", "empty.csv: line 3: 'text' is empty"},
           {"--train-data one.csv", "it takes two classes"},
           {"--label-column intent", "see --label-column"},
           {"--task siamese", "see --text-column"},
           {"--task siamese --train-data stars.csv", "line 3: the label '4' is not a number"},
           {"--task mlm --train-data unknown.txt", "no token to predict"},
           {"--task mlm --pooling cls", "does not pool"},
           {"--max-length 33", "positions for 32 tokens"},
           {"--max-length 2", "no room for text"},
           {"--model cut", "cut/model.safetensors"},
           {"--model bert-tiny", "--tokenizer"},
           {"--model ./google-bert/bert-base-uncased", "there is no folder of that name"},
           {"--lora-rank 2 --lora-target '*.querry'", "*.querry"},
       }) {
    check_refused("--train-data train.csv " + std::string(flags), message);
  }
  check_contains(launch(model + classify + "--model pickle").err, "pytorch_model.bin");
}

TEST_CASE_FIXTURE(TextWorkspace, "a preset takes its vocabulary from --tokenizer") {
  train(classify + "--model bert-tiny --tokenizer tiny --max-steps 1");
  CHECK(json_in("out/model/config.json")["vocab_size"] == 300);
  CHECK(read_file(folder / "out/model/tokenizer.json") ==
        read_file(folder / "tiny/tokenizer.json"));
}

TEST_CASE("spearman gives tied values their mean rank") {
  const std::vector<float> first{1, 2, 2, 5, 4};
  // Ranks 1, 2.5, 2.5, 5, 4 against 2, 1, 4, 4, 4.
  CHECK(trainer::spearman(first, std::vector<float>{3, -1, 7, 7, 7}) ==
        doctest::Approx(5.5 / std::sqrt(9.5 * 8)));
  CHECK(std::isnan(trainer::spearman(first, std::vector<float>(5, 1))));
}

}  // namespace
