#include <functional>

#include "models/fixtures.hpp"

namespace model_tests {
namespace {

/// `export_to` saves the model, which must give back the folder that it was loaded from.
void check_against_transformers(const std::string& name, const rt::ParameterList& parameters,
                                const std::function<Values()>& logits,
                                const std::function<void(const std::string&)>& export_to) {
  INFO(name);
  const ScratchFolder scratch;
  export_to(scratch / "export");
  Weights exported = weights_in(scratch / "export");
  Weights published = weights_in(fixture(name));
  if (name == "bert_untied_lm") {  // it has a bias that nothing reads
    published.at("cls.predictions.bias") = published.at("cls.predictions.decoder.bias");
  }
  CHECK(identical(exported, published));
  const auto ours = rt::detail::read_json(scratch / "export/config.json", "test").flatten();
  const auto theirs = rt::detail::read_json(fixture(name) + "/config.json", "test").flatten();
  for (const auto& [key, value] : theirs.items()) {
    if (key == "/transformers_version" || (value.is_null() && !ours.contains(key))) continue;
    CHECK_MESSAGE(ours.at(key).dump() == value.dump(), std::string(key));
  }

  const io::Safetensors expected = expected_of(name);
  CHECK(error_of(logits(), expected.read<float>("logits")) < 5e-6);
  rt::optim::AdamW optimizer(parameters, {.lr = 0.01, .eps = 1e-3, .weight_decay = 0.1});
  const auto labels = expected.read<Index>("labels");
  for (int step = 0; step < 10; ++step) {
    optimizer.zero_grad();
    rt::cross_entropy(logits(), labels).backward();
    for (const rt::AnyParameter& parameter : step == 0 ? parameters : rt::ParameterList{}) {
      const std::string key = "grad/" + parameter.name();
      INFO(key);
      REQUIRE(parameter.has_grad() == expected.tensors().contains(key));
      if (!parameter.has_grad()) continue;
      CHECK(error_of(parameter.as<float>().grad(), expected.read<float>(key), 0.01) < 2e-5);
    }
    optimizer.step();
  }
  for (const auto& [key, weight] : weights_of(parameters)) {
    INFO(std::string(key));
    CHECK(error_of(weight, expected.read<float>("trained/" + key)) < 2e-5);
  }
}

void check_model(const std::string& name, auto& model, const std::function<Values()>& logits) {
  check_against_transformers(name, nn::parameters(model), logits, [&](const std::string& folder) {
    io::save_pretrained(model, folder);
  });
}

TEST_CASE("BERT and RoBERTa encoders and their poolings match transformers") {
  for (const std::string name : {"bert_encoder", "roberta_encoder"}) {
    auto model = loaded<Encoder>(fixture(name));
    const auto batch = batch_of(name);
    check_model(name, model, [&] {
      std::vector rows{model(batch).flatten(0, 1)};
      for (const auto pooling :
           {models::Pooling::cls, models::Pooling::mean, models::Pooling::pooler}) {
        rows.push_back(model.embed(batch, pooling));
      }
      return rt::concat(rows, 0);
    });
  }
}

TEST_CASE("the classifiers of BERT and its relatives match transformers") {
  for (const std::string name : {"bert_classifier", "roberta_classifier", "bert_mean_classifier",
                                 "roberta_mean_classifier", "distilbert_classifier"}) {
    auto model = loaded<Classifier>(fixture(name));
    check_model(name, model, [&] { return model(batch_of(name)); });
  }
}

TEST_CASE("token classifiers match transformers, and so do their clones") {
  for (const std::string name : {"bert_tagger", "xlm_roberta_tagger", "distilbert_tagger"}) {
    auto original = loaded<models::BertForTokenClassification<float>>(fixture(name));
    auto model = nn::clone(original);
    check_model(name, model, [&] { return model(batch_of(name)).flatten(0, 1); });
  }
}

TEST_CASE("masked language models match transformers, tied or not") {
  for (const std::string name :
       {"bert_masked_lm", "roberta_masked_lm", "bert_untied_lm", "distilbert_masked_lm"}) {
    auto model = loaded<MaskedLm>(fixture(name));
    check_model(name, model, [&] { return model(batch_of(name)).flatten(0, 1); });
  }
}

TEST_CASE("ViT and DINOv2 match transformers, also at a resolution that is not their own") {
  for (const std::string name : {"vit_classifier", "vit_interpolated", "dinov2_classifier"}) {
    auto model = loaded<VitClassifier>(fixture(name));
    const auto images = expected_of(name).read<float>("pixel_values");
    check_model(name, model, [&] { return model(images, name == "vit_interpolated"); });
  }
}

TEST_CASE("a ViT encoder for wide images, with a pooler and no qkv bias, matches transformers") {
  const std::string name = "vit_wide_encoder";
  models::Vit<float> model(io::read_vit_config(fixture(name)));
  CHECK(io::load_pretrained(model, fixture(name)).empty());
  check_model(name, model, [&] {
    const Values tokens = model(expected_of(name).read<float>("pixel_values"));
    return rt::concat({tokens.flatten(0, 1), model.pool(tokens)}, 0);
  });
}

TEST_CASE("CLIP matches transformers, and pools at the end token whatever follows it") {
  models::Clip<float> model(io::read_clip_config(fixture("clip")));
  CHECK(io::load_pretrained(model, fixture("clip")).empty());
  const io::Safetensors file = expected_of("clip");
  check_model("clip", model, [&] {
    const Values logits = model(file.read<float>("pixel_values"), file.read<Index>("input_ids"));
    return rt::concat({logits, logits.transpose(0, 1)}, 0);
  });
}

TEST_CASE("BLIP-2 matches transformers, in its greedy captions too") {
  models::Blip2ForConditionalGeneration<float> model(io::read_blip2_config(fixture("blip2")));
  CHECK(io::load_pretrained(model, fixture("blip2")).empty());
  const io::Safetensors file = expected_of("blip2");
  const Values images = file.read<float>("pixel_values");
  const auto generated = file.read<Index>("generated");
  for (const Index end : {Index{-1}, generated[0][2].item()}) {
    const auto captions =
        model.generate(images, {2, 7}, {.max_new_tokens = 6, .eos_token_id = end});
    for (Index row = 0; row < 3; ++row) {
      std::vector<Index> expected = generated[row].to_vector();
      expected.erase(std::ranges::find(expected, end), expected.end());
      CHECK(captions[row] == expected);
    }
  }
  check_model("blip2", model,
              [&] { return model(images, file.read<Index>("input_ids")).flatten(0, 1); });
}

TEST_CASE("ViTDet matches transformers, with padded windows and at a size that its tables lack") {
  for (const std::string name : {"vitdet", "vitdet_wide"}) {
    models::VitDet<float> model(io::read_vitdet_config(fixture(name)));
    CHECK(io::load_pretrained(model, fixture(name)).empty());
    const Values images = expected_of(name).read<float>("pixel_values");
    check_model(name, model, [&] { return model(images).permute({0, 2, 3, 1}).flatten(0, 2); });
  }
}

TEST_CASE("a resized ViT takes the new size as its own, and so does its export") {
  auto model = loaded<VitClassifier>(fixture("vit_interpolated"));
  const auto images = expected_of("vit_interpolated").read<float>("pixel_values");
  CHECK_THROWS_WITH(model(images), Contains("pass interpolate_pos_encoding or call resize"));
  CHECK_THROWS_WITH(model.resize({16, 3}), Contains("16x3 are smaller than a patch of 4"));
  const auto interpolated = bits(model(images, true));

  model.vit.positions.requires_grad_(false);
  model.resize({29, 12});
  CHECK(model.vit.positions.shape() == rt::Shape{1, 1 + 7 * 3, 8});
  CHECK_FALSE(model.vit.positions.requires_grad());
  CHECK(bits(model(images)) == interpolated);

  const ScratchFolder scratch;
  io::save_pretrained(model, scratch / "resized");
  CHECK(bits(loaded<VitClassifier>(scratch / "resized")(images)) == interpolated);
}

}  // namespace
}  // namespace model_tests
