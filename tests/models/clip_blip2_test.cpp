#include "models/fixtures.hpp"

namespace model_tests {
namespace {

struct ConfigFolder : ScratchFolder {
  std::string with(const std::string& json) const {
    rt::testing::write_file(*this / "config.json", json);
    return *this / "";
  }
};

TEST_CASE("nine unlocked groups of twelve blocks are the last eight, the norm and the projection") {
  models::ClipConfig config = io::read_clip_config(fixture("clip"));
  config.vision_config.num_hidden_layers = 12;
  const auto trained = [&](Index groups) {
    models::Clip<float> model(config);
    model.lock_image(groups);
    const rt::ParameterList all = nn::parameters(model);
    CHECK(std::ranges::all_of(all.matching("text_*") + all.matching("logit_scale"),
                              &rt::AnyParameter::requires_grad));
    return all.matching("vis*").filter(&rt::AnyParameter::requires_grad);
  };
  const rt::ParameterList nine = trained(9);
  CHECK(nine.size() == 8 * 16 + 2 + 1);
  CHECK(nine[0].name().starts_with("vision_model.encoder.layers.4."));
  CHECK(trained(0).empty());
  CHECK(trained(1).size() == 1);
  CHECK(trained(13).size() == 12 * 16 + 3);
  CHECK(trained(14).size() == 12 * 16 + 3 + 5);
  CHECK_THROWS_WITH(trained(15), Contains("the tower has 14 groups"));
}

TEST_CASE("CLIP's scale is clamped to [1, 100], and a text without its end token is refused") {
  models::Clip<float> model(io::read_clip_config(fixture("clip")));
  for (const double start : {-1.0, 2.0, 9.0}) {
    nn::init::constant_(model.logit_scale, start);
    model.clamp_logit_scale();
    CHECK(model.logit_scale.item() == doctest::Approx(std::clamp(start, 0.0, std::log(100.0))));
  }
  CHECK_THROWS_WITH(model.embed_texts(rt::ones<Index>({1, 3})), Contains("no end token"));
}

TEST_CASE_FIXTURE(ConfigFolder,
                  "an old CLIP config that gives the end token as 2 means the real one") {
  const auto end_of = [&](const std::string& json) {
    return io::read_clip_config(with(json)).text_config.eos_token_id;
  };
  CHECK(end_of(R"({"text_config": {"eos_token_id": 2}})") == 49407);
  CHECK_THROWS_WITH(end_of(R"({"text_config": {"eos_token_id": 2, "vocab_size": 49410}})"),
                    Contains("text_config: eos_token_id is 2"));
  CHECK(
      end_of(
          R"({"text_config": {"eos_token_id": 2, "vocab_size": 99}, "text_config_dict": null})") ==
      98);
  CHECK(
      end_of(R"({"text_config": {"eos_token_id": 2}, "text_config_dict": {"eos_token_id": 7}})") ==
      7);
}

TEST_CASE_FIXTURE(ConfigFolder, "configs that these models do not implement are refused by name") {
  CHECK_THROWS_WITH(io::read_clip_config(fixture("blip2")), Contains("model_type is \"blip-2\""));
  CHECK_THROWS_WITH(io::read_clip_config(with(R"({"vision_config": {"image_size": [8, 9]}})")),
                    Contains("vision_config: image_size is [8,9], but it must be square"));
  CHECK_THROWS_WITH(io::read_clip_config(with(R"({"text_config": {"hidden_size": 8000000}})")),
                    Contains("the limit is"));
  CHECK_THROWS_WITH(io::read_blip2_config(with(R"({"text_config": {"model_type": "t5"}})")),
                    Contains("text_config: model_type is \"t5\""));
  CHECK_THROWS_WITH(io::read_opt_config(with(R"({"do_layer_norm_before": false})")),
                    Contains("do_layer_norm_before"));
  CHECK_THROWS_WITH(io::read_opt_config(with(R"({"word_embed_proj_dim": 512})")),
                    Contains("word_embed_proj_dim"));
  CHECK_THROWS_WITH(io::read_vitdet_config(with(R"({"window_block_indices": 3})")),
                    Contains("a list of whole numbers"));
}

struct LogitScale {
  rt::Parameter<rt::bf16> scale{rt::zeros<rt::bf16>({})};
  void visit(auto& member) { member("logit_scale", scale); }
};

TEST_CASE("frozen 16-bit weights are exported as their folder has them, unless they have changed") {
  const ScratchFolder scratch;
  LogitScale part;
  nn::freeze(part);
  io::load_pretrained(part, fixture("clip"));
  const auto exported = [&](const io::SavePretrainedOptions& options) {
    io::save_pretrained(part, scratch / "out", options);
    return weights_in(scratch / "out").at("logit_scale").item();
  };
  const float original = weights_in(fixture("clip")).at("logit_scale").item();
  CHECK(exported({}) != original);
  CHECK(exported({fixture("clip")}) == original);
  nn::init::constant_(part.scale, 3);
  CHECK(exported({fixture("clip")}) == 3);
}

struct WithoutPrefix {
  models::OptForCausalLM<float>& model;
  static constexpr auto renames = std::to_array<nn::Rename>({{"model.decoder", "decoder"}});
  void visit(auto& member) { model.visit(member); }
};

TEST_CASE("OPT is saved and loaded by itself, with or without its base model's prefix") {
  const models::OptConfig config = io::read_blip2_config(fixture("blip2")).text_config;
  models::OptForCausalLM<float> model(config);
  const ScratchFolder scratch;
  io::save_pretrained(model, scratch / "opt");
  CHECK_FALSE(weights_in(scratch / "opt").contains("lm_head.weight"));
  io::save_pretrained(WithoutPrefix{model}, scratch / "bare");
  CHECK(weights_in(scratch / "bare").contains("decoder.embed_tokens.weight"));
  for (const char* name : {"opt", "bare"}) {
    models::OptForCausalLM<float> again(io::read_opt_config(scratch / "opt"));
    CHECK(io::load_pretrained(again, scratch / name).empty());
    CHECK(identical(weights_of(nn::parameters(again)), weights_of(nn::parameters(model))));
  }
}

}  // namespace
}  // namespace model_tests
