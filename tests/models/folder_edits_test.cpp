#include "support/folder_edits.hpp"

#include <filesystem>

#include "models/fixtures.hpp"

namespace model_tests {
namespace {

using rt::testing::EditedFolder;
using rt::testing::folder_edits;

/// What make_models.py calls the logits of the fixture `base`, from the model in `folder`.
Values logits_from(const std::string& base, const std::string& folder, bool training = false) {
  const auto ready = [&](auto model) {
    io::load_pretrained(model, folder);
    nn::train(model, training);
    return model;
  };
  if (base == "bert_encoder") {
    const auto model = ready(Encoder(io::read_bert_config(folder)));
    std::vector rows{model(batch_of(base)).flatten(0, 1)};
    for (const auto pooling :
         {models::Pooling::cls, models::Pooling::mean, models::Pooling::pooler}) {
      rows.push_back(model.embed(batch_of(base), pooling));
    }
    return rt::concat(rows, 0);
  }
  if (base == "bert_masked_lm") {
    return ready(MaskedLm(io::read_bert_config(folder)))(batch_of(base)).flatten(0, 1);
  }
  if (base == "bert_classifier" || base == "roberta_classifier") {
    return ready(Classifier(io::read_bert_config(folder)))(batch_of(base));
  }
  const io::Safetensors inputs = expected_of(base);
  const Values images = inputs.read<float>("pixel_values");
  if (base == "vit_classifier") return ready(VitClassifier(io::read_vit_config(folder)))(images);
  if (base == "vit_wide_encoder") {
    const auto model = ready(models::Vit<float>(io::read_vit_config(folder)));
    return rt::concat({model(images).flatten(0, 1), model.pool(model(images))}, 0);
  }
  if (base == "vitdet") {
    const auto model = ready(models::VitDet<float>(io::read_vitdet_config(folder)));
    return model(images).permute({0, 2, 3, 1}).flatten(0, 2);
  }
  const auto ids = inputs.read<Index>("input_ids");
  if (base == "clip") {
    const Values logits = ready(models::Clip<float>(io::read_clip_config(folder)))(images, ids);
    return rt::concat({logits, logits.transpose(0, 1)}, 0);
  }
  using Blip2 = models::Blip2ForConditionalGeneration<float>;
  return ready(Blip2(io::read_blip2_config(folder)))(images, ids).flatten(0, 1);
}

TEST_CASE("an edited folder gives transformers' logits, or a refusal that names the key or file") {
  for (const nlohmann::json& edit : folder_edits("models.jsonl")) {
    rt::testing::check_edit(edit, [&](const std::string& folder) {
      const Values logits = logits_from(edit["base"], folder, edit.value("training", false));
      return rt::testing::FolderOutput{logits.shape(), logits.to_vector()};
    });
  }
}

TEST_CASE(
    "a PEFT adapter is refused as a model, with the way to load it, beside weights or alone") {
  const EditedFolder folder(nlohmann::json::parse(
      R"({"base": "bert_classifier", "files": {"adapter_config.json": {"peft_type": "LORA"}}})"));
  CHECK_THROWS_WITH(io::has_weights(folder.path()), Contains("load_adapter"));
  CHECK_THROWS_WITH(logits_from("bert_classifier", folder.path()), Contains("load_adapter"));
  CHECK_THROWS_WITH(io::save_pretrained(nn::Linear<float>(1, 1), folder.path()),
                    Contains("adapter_config.json"));
  std::filesystem::remove(folder / "config.json");
  CHECK_THROWS_WITH(io::read_bert_config(folder.path()), Contains("load_adapter"));
}

TEST_CASE("keys and files that change which weights fit are refused by name") {
  for (const auto& [edit, cause] : std::map<std::string, std::string>{
           {R"("config": {"/head_dim": 3})", "head_dim is 3"},
           {R"("config": {"/pooler_output_size": 3})", "pooler_output_size is 3"},
           {R"("config": {"/per_layer_config": {"0": {"qkv_bias": true}}})", "per_layer_config is"},
           {R"("config": {"/pruned_heads": {"0": [1]}})", "pruned_heads is"},
           {R"("config": {"/transformers_weights": "absent.safetensors"})", "transformers_weights"},
           {R"("config": {"/transformers_weights": "../model.safetensors"})",
            "transformers_weights"},
           {R"("config": {"/transformers_weights": "config.json"})", "transformers_weights"},
           {R"("config": {"/transformers_weights": 3})", "transformers_weights"},
           {R"("files": {"shard-00001-model-00001-of-00001.safetensors": {}})",
            "shard-00001-model"}}) {
    const EditedFolder folder(
        nlohmann::json::parse(rt::detail::join(R"({"base": "vit_wide_encoder", )", edit, "}")));
    CHECK_THROWS_WITH(logits_from("vit_wide_encoder", folder.path()), Contains(cause.c_str()));
  }
}

/// Whether the config.json in `folder` has a value that transformers is recorded to refuse.
bool transformers_refuses(const std::string& base, const std::string& folder) {
  nlohmann::json config = rt::detail::read_json(folder + "/config.json", "test");
  return std::ranges::any_of(folder_edits("exports.jsonl"), [&](const nlohmann::json& edit) {
    return edit["base"] == base && edit["answer"] == "refused" &&
           edit["config"]["/transformers_weights"] == config["transformers_weights"];
  });
}

TEST_CASE("a classifier's export has transformers' logits whatever its pooling, or is refused") {
  for (const std::string base : {"bert_classifier", "roberta_classifier"}) {
    auto model = loaded<Classifier>(fixture(base));
    const Values theirs = expected_of(base).read<float>("logits");
    const ScratchFolder folder;
    // Each export starts from the one before, so the last must lift the refusal.
    for (const auto pooling :
         {models::Pooling::mean, models::Pooling::cls, models::Pooling::pooler}) {
      model.bert.config.classifier_pooling = pooling;
      const Values ours = model(batch_of(base));
      io::save_pretrained(model, folder / "export");
      CHECK(transformers_refuses(base, folder / "export") == (error_of(ours, theirs) > 1e-5));
      model = loaded<Classifier>(folder / "export");
      CHECK(bits(model(batch_of(base))) == bits(ours));
    }
    CHECK_FALSE(
        rt::detail::read_json(folder / "export/config.json", "test").contains("problem_type"));
  }
}

TEST_CASE("transformers refuses a ViTDet whose positions are not square, and retape reads it") {
  models::VitDetConfig config = io::read_vitdet_config(fixture("vitdet"));
  config.pretrain_image_size = {4, 16};
  const ScratchFolder folder;
  io::save_pretrained(models::VitDet<float>(config), folder / "export");
  CHECK(transformers_refuses("vitdet", folder / "export"));
  CHECK(io::read_vitdet_config(folder / "export").pretrain_image_size == rt::Size2d(4, 16));
}

TEST_CASE("BLIP-2 refuses the placeholders that transformers' processor puts before a text") {
  const EditedFolder folder(
      nlohmann::json::parse(R"({"base": "blip2", "config": {"/image_token_id": 17}})"));
  const models::Blip2ForConditionalGeneration<float> model(io::read_blip2_config(folder.path()));
  CHECK_THROWS_WITH(model(rt::zeros<float>({1, 3, 8, 8}), rt::tensor<Index>({1, 2}, {17, 2})),
                    Contains("starts with the image_token_index 17"));
}

}  // namespace
}  // namespace model_tests
