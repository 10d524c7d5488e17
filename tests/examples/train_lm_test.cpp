#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <string>

#include <retape/data/tokenizer.hpp>
#include <retape/io/safetensors.hpp>

#include "examples/lm_workspace.hpp"

namespace train_lm_test {

using namespace retape::testing;

TEST_CASE_FIXTURE(LmWorkspace, "train_lm learns completions, and predicts them with their spaces") {
  const Run run = train("--epochs 25 --batch-size 10 --predict val.jsonl");
  CHECK(run["val_loss"].back() < 0.1);
  CHECK(run["val_perplexity"].back() == doctest::Approx(std::exp(run["val_loss"].back())));
  const auto lines = predictions();
  REQUIRE(lines.size() == 7);
  for (std::size_t row = 0; row < 7; ++row) {
    CHECK(lines[row]["completion"] == ' ' + TextWorkspace::topics.at(row % 3));
  }

  // The space may also end the prompt, and a budget is for training alone.
  write("spaced.jsonl",
        nlohmann::json{{"prompt", lines[0]["prompt"].get<std::string>() + ' '}}.dump());
  std::filesystem::rename(folder / "out/model", folder / "trained");
  REQUIRE(launch(model + "--model trained --predict spaced.jsonl --memory-budget 1KiB").status ==
          0);
  CHECK(predictions().at(0)["completion"] == TextWorkspace::topics.at(0));
}

TEST_CASE_FIXTURE(LmWorkspace,
                  "train_lm's results depend on no packing, batches, ranks or memory") {
  for (const bool is_gpt2 : {false, true}) {
    if (is_gpt2) {
      write_model(
          {{"model_type", "gpt2"}, {"resid_pdrop", 0}, {"embd_pdrop", 0}, {"attn_pdrop", 0}});
    }
    const std::string flags = "--optimizer sgd --batch-size 7 ";
    const Run plain = train(flags + "--batch-size 14");
    CHECK(train(flags + "--batch-size 14 --grad-checkpointing --memory-budget 300KiB")["loss"] ==
          plain["loss"]);
    check_same_run(train(flags + "--accum-steps 2 --no-packing"), plain, 1e-5);
    check_same_run(train(flags + "--accum-steps 2 --precision bf16"), plain, 0.03);
    launcher = mpirun(2);
    check_same_run(train(flags), plain, 1e-5);
    launcher = "";
  }
}

TEST_CASE_FIXTURE(LmWorkspace, "train_lm counts the tokens that each kind of file has it learn") {
  const retape::data::Tokenizer tokenizer(folder / "tiny");
  const auto length = [&](const std::string& text) { return tokenizer.encode(text).ids.size(); };
  const auto check = [&](const std::string& file, const std::string& text, std::size_t tokens,
                         std::size_t learnt, const std::string& flags = "") {
    write(file, text);
    std::string out = evaluate(model + "--val-data " + file + ' ' + flags).out;
    check_contains(
        out, ' ' + std::to_string(tokens) + " tokens, " + std::to_string(learnt) + " with a loss");
    return out;
  };
  const std::size_t whole = length("the cat sat") + 1;
  check("a.csv", "\xEF\xBB\xBFText;other\r\nthe cat sat;1\r\n", whole, whole - 1);
  check("a.jsonl", R"({"text": "the cat sat</s>"})", whole, whole - 1);
  check("a.jsonl", R"({"text": "<s>the cat sat"})", length("<s>the cat sat"),
        length("<s>the cat sat") - 1);
  const std::size_t answer = whole - length("the cat");
  check("a.tsv", "q\ta\nthe cat\t sat\n", whole, answer, "--prompt-column q --completion-column a");
  // The prompt's space is part of the completion's first token.
  check("a.jsonl", R"({"prompt": "the cat ", "completion": "sat"})", whole, answer);
  const std::size_t plain = length("the cat\n\n sat\n");
  check("a.txt", "the cat\r\n\r\n sat\r\n", plain, plain - 1);
  check("a.txt", "the cat\n\n sat\n", plain - 1, plain - 2,
        "--max-length " + std::to_string(plain - 1));

  const std::string cut =
      check("a.csv", "prompt,completion\nthe cat, sat\nthe cat sat the, cat\nthe,\n", whole - 1,
            answer - 1, "--max-length " + std::to_string(whole - 1));
  check_contains(cut, "1 rows cut off at " + std::to_string(whole - 1) + " tokens, 2 skipped");
}

TEST_CASE_FIXTURE(LmWorkspace, "train_lm refuses bad input before its first step") {
  const auto check = [&](const std::string& line, const std::string& message,
                         const std::string& flags = "") {
    write("bad.jsonl", line);
    check_fails(model + "--train-data bad.jsonl " + flags, message);
  };
  check(R"({"question": "a"})", "no key 'text'; the keys are 'question'; name the columns with");
  check(R"({"prompt": "a", "answer": "b"})", "no key 'completion'");
  check(R"({"completion": "b"})", "no key 'prompt'");
  check(R"({"text": "a", "prompt": "a", "completion": "b"})", "choose with --text-column");
  check(R"({"text": ""})", "none of its 1 rows has a token to learn");
  check(R"({"text": "a"})", "--max-length: it is 49", "--max-length 49");
  check(R"({"text": "a"})", "--top-p: it needs a --temperature", "--top-p 0.5");
  check(R"({"text": "a"})", "no key 'prompt'", "--predict bad.jsonl");
  check("", "the file is empty");
  check(R"({"prompt": [], "completion": []})", "render a chat as text first");
  check(R"({"text": "a", "question": "b"})", "no key 'completion'", "--prompt-column question");
  write("chat.jsonl", R"({"messages": [{"role": "user", "content": "a"}]})");
  check_contains(launch(model + "--train-data chat.jsonl").err, "apply_chat_template");
  write("tiny/tokenizer_config.json", R"({"tokenizer_class": "PreTrainedTokenizerFast"})");
  check(R"({"text": "a"})", "its tokenizer has no end token");
  CHECK_FALSE(std::filesystem::exists(folder / "out"));
}

TEST_CASE_FIXTURE(LmWorkspace,
                  "sampled predictions follow the seed alone, and keep a bad row's place") {
  pretrain("base");
  write("prompts.csv",
        "prompt\nthe cat\n" + std::string(60, '~') + "\nthe card has\nthe cat\nfilm\n");
  const std::string flags =
      model + "--model base --predict prompts.csv --max-new-tokens 6 --temperature 1 ";
  REQUIRE(launch(flags).status == 0);
  const auto expected = predictions();
  REQUIRE(expected.size() == 5);
  check_contains(expected[1]["error"], "the model takes from 1 to 48");
  CHECK(expected[0]["completion"] != expected[3]["completion"]);
  REQUIRE(launch(flags + "--seed 1").status == 0);
  CHECK(predictions() != expected);
  CHECK(std::filesystem::exists(folder / "out/earlier-1/predictions.jsonl"));
  launcher = mpirun(2);
  REQUIRE(launch(flags + "--batch-size 1").status == 0);
  CHECK(predictions() == expected);

  write("gaps.jsonl", "{\"prompt\": null}\n{\"id\": 2}\n{\"prompt\": \"the card has\"}\n");
  REQUIRE(launch(flags + "--predict gaps.jsonl").status == 0);
  check_contains(predictions().at(0)["error"], "has 0 tokens");
  check_contains(predictions().at(1)["error"], "no key 'prompt'");
  CHECK(predictions().at(2) == expected[2]);
}

TEST_CASE_FIXTURE(LmWorkspace,
                  "a LoRA run saves its adapters alone, and resumes on its own base only") {
  pretrain("base");
  pretrain("other", "--max-steps 1");
  const std::string flags = "--model base --lora-rank 2 --max-steps 4 --save-every 2 ";
  const Run whole = train(flags);
  const retape::io::Safetensors save(folder / "out/checkpoints/step-00000002/state.safetensors");
  for (const auto& [name, tensor] : save.tensors()) {
    CHECK((name == "checksum" || name.find("lora_") != std::string::npos));
  }
  const std::string adapter = read_file(folder / "out/adapter/adapter_model.safetensors");
  const std::string resume = "--resume out/checkpoints/step-00000002 ";
  std::filesystem::rename(folder / "base", folder / "moved");
  CHECK(train(flags + resume + "--model moved")["loss"] == whole["loss"]);
  CHECK((read_file(folder / "out/adapter/adapter_model.safetensors") == adapter));
  const std::string with_base = model + pairs + flags + resume + "--lr 0.01 --model ";
  for (const char* base : {"other", "out/model"}) {
    check_fails(with_base + base, "trained on top of base (");
  }
  check_same_run(train(flags + resume + "--model moved --precision bf16"), whole, 0.03);
  std::filesystem::rename(folder / "moved", folder / "base");

  train(flags);
  const std::string val = model + "--val-data val.jsonl ";
  CHECK(evaluate(val + "--model base --adapter out/adapter")["val_loss"] == whole["val_loss"]);
  check_close(evaluate(val + "--model out/model")["val_loss"], whole["val_loss"], 1e-5);
  check_fails(val + "--model out/model --adapter out/adapter", "has it merged already");
  check_contains(launch(model + "--model base --predict val.jsonl --max-new-tokens 1").err,
                 "give --model out/model");
  const Run further = train("--model base --adapter out/adapter --max-steps 1");
  check_contains(further.out, "parameters  224 trainable");
  CHECK(further["loss"][0] < whole["loss"][0]);
  std::filesystem::copy(folder / "out/adapter", folder / "later");
  check_fails(
      model + pairs + "--model base --adapter later --lr 0.01 --max-steps 2 --resume latest",
      "did not start from the --adapter");
}

TEST_CASE_FIXTURE(LmWorkspace, "a base that the run's export replaces stays in its saves") {
  train("--max-steps 1");
  const std::string flags = "--model out/model --lora-rank 2 --max-steps 2 ";
  const Run first = train(flags);
  CHECK(json_in("out/adapter/adapter_config.json")["base_model_name_or_path"] == "");
  CHECK(train(flags + "--resume latest")["val_loss"] == first["val_loss"]);
}

TEST_CASE_FIXTURE(TextWorkspace, "a classifier's adapter has its head, and knows its classes") {
  train(mlm + "--max-steps 1");
  keep_export("base");
  const Run run = train(classify + "--model base --lora-rank 2 --max-steps 3");
  CHECK(json_in("out/adapter/adapter_config.json")["modules_to_save"] ==
        nlohmann::json{"bert.pooler.dense", "classifier"});
  const std::string adapted = model + "--model base --adapter out/adapter ";
  CHECK(evaluate(adapted + "--val-data val.csv")["val_loss"] == run["val_loss"]);
  write("other.csv", "text,label\na,x\nb,y\nc,z\n");
  check_fails(adapted + "--train-data other.csv", "its head was trained for");
  check_fails(adapted + "--val-data val.csv --pooling pooler",
              "it was trained with --pooling not given");
}

}  // namespace train_lm_test
