#include "models/fixtures.hpp"

namespace model_tests {
namespace {

template <class Config>
Config read_text(Config (*read)(const std::filesystem::path&), std::string_view text) {
  const ScratchFolder folder;
  rt::testing::write_file(folder / "config.json", text);
  return read(folder / "");
}

models::BertConfig bert_from(std::string_view text) {
  return read_text(io::read_bert_config, text);
}
models::VitConfig vit_from(std::string_view text) { return read_text(io::read_vit_config, text); }

TEST_CASE("absent keys get transformers' defaults") {
  const models::BertConfig bert = bert_from("{}");
  CHECK(bert.model_type == "bert");
  CHECK(bert.vocab_size == 30522);
  CHECK(bert.pad_token_id == 0);
  CHECK(bert.num_labels == 2);
  CHECK_FALSE(bert.classifier_dropout.has_value());

  const models::BertConfig roberta = bert_from(R"({"architectures": ["RobertaForMaskedLM"]})");
  CHECK(roberta.is_roberta());
  CHECK(roberta.vocab_size == 50265);
  CHECK(roberta.max_length() == 510);
  CHECK(roberta.layer_norm_eps == 1e-12);

  CHECK(vit_from("{}").num_labels == 2);
  CHECK(vit_from("{}").image_size == 224);
}

TEST_CASE("a config's values are read in the forms that files have them") {
  const models::BertConfig bert = bert_from(
      R"({"pad_token_id": null, "classifier_dropout": 0, "num_labels": 2, "hidden_act": "swish",
          "id2label": {"1": 5, "0": "zero"}})");
  CHECK_FALSE(bert.pad_token_id.has_value());
  CHECK(bert.classifier_dropout == 0.0);
  CHECK(bert.num_labels == 2);
  CHECK(bert.id2label == Names{"zero", "5"});
  CHECK(bert.hidden_act == nn::Activation::silu);
  CHECK(bert_from(R"({"num_labels": 7, "id2label": null})").num_labels == 7);
  CHECK(bert_from(R"({"label2id": {"b": 0, "a": 1}})").id2label == Names{"b", "a"});
  CHECK(bert_from(R"({"label2id": {"b": 0, "a": 0}})").id2label.empty());

  const models::VitConfig vit = vit_from(R"({"image_size": [32, 48], "patch_size": [8, 8]})");
  CHECK(vit.image_size == rt::Size2d(32, 48));
  CHECK(vit.patch_size == 8);
}

TEST_CASE("a bad or unsupported config is refused by name") {
  for (const auto& [text, cause] : std::map<std::string, std::string>{
           {R"({"model_type": "albert"})", R"(config.json: model_type is "albert")"},
           {R"({"model_type": "distilbert", "hidden_size": 64})", "hidden_size is 64"},
           {R"({"hidden_act": "mish"})", R"(hidden_act is "mish")"},
           {R"({"position_embedding_type": "relative_key"})", "position_embedding_type is"},
           {R"({"is_decoder": true})", "is_decoder is true"},
           {R"({"quantization_config": {"bits": 4}})", "quantization_config is"},
           {R"({"hidden_size": "768"})", R"(hidden_size is "768", but it must be a whole number)"},
           {R"({"hidden_size": 100})", "multiple of num_attention_heads 12"},
           {R"({"num_attention_heads": 0})", "num_attention_heads is 0"},
           {R"({"num_hidden_layers": 1000000})", "num_hidden_layers is 1000000"},
           {R"({"vocab_size": 18446744073709551615})", "vocab_size is"},
           {R"({"hidden_size": 1200000})", "weights, but the limit is"},
           {R"({"hidden_dropout_prob": 1.5})", "hidden_dropout_prob is 1.5"},
           {R"({"tie_word_embeddings": 1})", "true or false"},
           {R"({"pad_token_id": 30522})", "pad_token_id 30522"},
           {R"({"model_type": "roberta", "pad_token_id": null})", "needs a pad_token_id"},
           {R"({"model_type": "roberta", "max_position_embeddings": 2})", "leaves no position"},
           {R"({"id2label": {"0": "a", "2": "b"}})", R"(no label for "1")"},
           {R"({"id2label": ["a"]})", "id2label is"},
           {"{", "not valid JSON"}}) {
    CHECK_THROWS_WITH_AS(bert_from(text), Contains(cause.c_str()), rt::Error);
  }
  CHECK_THROWS_WITH(vit_from(R"({"model_type": "deit"})"), Contains(R"(model_type is "deit")"));
  CHECK_THROWS_WITH(vit_from(R"({"patch_size": [8, 16]})"), Contains("must be square"));
  CHECK_THROWS_WITH(vit_from(R"({"image_size": 8})"), Contains("smaller than patch_size"));
  CHECK_THROWS_WITH(vit_from(R"({"image_size": 16000000})"), Contains("the limit is"));
  CHECK_THROWS_WITH(io::read_vit_config(fixture("absent")), Contains("config.json: No such file"));
}

TEST_CASE("any value under any key gives a config or an Error") {
  const auto values = nlohmann::json::parse(
      R"([null, true, -1, 0, 0.5, 16777216, 1e300, "", "é", [], [1, null], {}, {"0": []}])");
  for (const bool is_vit : {false, true}) {
    const auto sound = rt::detail::read_json(
        fixture(is_vit ? "vit_classifier" : "roberta_classifier") + "/config.json", "test");
    int refused = 0;
    for (const auto& [key, original] : sound.items()) {
      for (const nlohmann::json& value : values) {
        nlohmann::json changed = sound;
        changed[key] = value;
        try {
          (is_vit ? io::ExportedConfig(vit_from(changed.dump()), "ViTForImageClassification")
                  : io::ExportedConfig(bert_from(changed.dump()), "BertForSequenceClassification"))
              .text("float32");
        } catch (const rt::Error& error) {
          CHECK(std::string_view(error.what()).find("config.json: ") != std::string_view::npos);
          ++refused;
        }
      }
    }
    CHECK(refused > 100);
  }
}

TEST_CASE("an export keeps the source's other keys while they are true") {
  models::BertConfig config = bert_from(
      R"({"architectures": ["BertForSequenceClassification"], "hidden_size": 12, "vocab_size": 5,
          "num_hidden_layers": 0, "id2label": {"0": "a", "1": "b"}, "label2id": {"a": 0, "b": 1},
          "problem_type": "multi_label_classification", "eos_token_id": 3, "torch_dtype": "float16",
          "_name_or_path": "elsewhere"})");
  const ScratchFolder folder;
  const auto exported = [&](const auto& model) {
    io::save_pretrained(model, folder / "a/b");
    return rt::detail::read_json(folder / "a/b/config.json", "test");
  };
  nlohmann::json json = exported(Classifier(config));
  CHECK(json["problem_type"].dump() == R"("multi_label_classification")");
  CHECK(json["eos_token_id"].dump() == "3");
  CHECK(json["torch_dtype"].dump() == R"("float32")");
  CHECK_FALSE(json.contains("_name_or_path"));
  CHECK_FALSE(json.contains("classifier_pooling"));
  CHECK(io::Safetensors(folder / "a/b/model.safetensors").metadata().at("format") == "pt");

  config.num_labels = 3;
  config.id2label.clear();
  json = exported(Classifier(config));
  CHECK(json["label2id"].dump() == R"({"LABEL_0":0,"LABEL_1":1,"LABEL_2":2})");
  CHECK_FALSE(json.contains("problem_type"));
  config.classifier_pooling = models::Pooling::cls;
  CHECK(exported(Classifier(config))["classifier_pooling"].dump() == R"("cls")");

  json = exported(Encoder(config));
  CHECK(json["architectures"].dump() == R"(["BertModel"])");
  for (const char* key : {"id2label", "label2id", "classifier_pooling"}) {
    CHECK_FALSE(json.contains(key));
  }
}

}  // namespace
}  // namespace model_tests
