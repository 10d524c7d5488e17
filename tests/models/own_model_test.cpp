// A model of the user's own, written on public names alone.
#include <filesystem>
#include <limits>

#include "models/fixtures.hpp"

namespace own_model_test {

using namespace model_tests;

enum class Mixing : std::uint8_t { sum, mean };

struct Config {
  Index width = 3;
  Index rows = 4;
  std::optional<Index> window{};
  double theta = 1e4;
  std::string style = "plain";
  Mixing mixing = Mixing::sum;
  nn::Activation activation = nn::Activation::relu;
  std::string source_json{};

  friend void config_fields(const io::ConfigFields& fields, Config& config) {
    fields.constant("model_type", "own");
    fields.expect("is_decoder", false);
    fields.size("width", config.width);
    fields.size("rows", config.rows);
    fields.size("window", config.window);
    fields.section("rope").number("theta", config.theta);
    fields.text("style", config.style);
    fields.choice("mixing", config.mixing, {{"sum", Mixing::sum}, {"mean", Mixing::mean}});
    fields.activation("activation", config.activation);
  }
};

/// Its files store it as GPT-2's do, with transposed matrices.
template <class T>
struct Model {
  Config config;
  nn::Embedding<T> table;
  std::vector<nn::Linear<T>> blocks;
  nn::Linear<T> head;
  rt::Parameter<T> probe = rt::ones<T>({2});

  static constexpr nn::LayerStack layer_stack{"body.blocks", {"body.table"}};

  explicit Model(Config settings = {})
      : config(std::move(settings)), table(config.rows, config.width) {
    blocks.emplace_back(config.width, 2 * config.width);
    blocks.emplace_back(config.width, config.width);
    head.weight.tie(table.weight);
  }

  void visit(auto& member) {
    member("config", config);
    member("body.table", table);
    member("body.blocks", blocks);
    member("head", head);
    member("probe", probe);
  }

  friend io::PretrainedFormat pretrained_format(const Model& model) {
    const auto first_rows = [](const io::Safetensors& file, const std::string& name,
                               const rt::Shape& shape) {
      return io::NamedTensor(name, file.read<float>(name).slice(0, 0, shape[0]));
    };
    io::StoredNames names;
    names.prefixes = {"body."};
    names.respellings = {{"table.", "wte."}};
    names.joined = {{"blocks.0.", {"blocks.0.gate.", "blocks.0.up."}}};
    names.transposed = {"*.blocks.*.weight"};
    names.resized = {{"*.table.weight", first_rows}};
    names.ignored = {"*.mask"};
    names.tied = {"head.weight"};
    names.side_files = {{"probe", "probe.safetensors"}};
    return {{model.config, "OwnModel"}, names};
  }
};

Config config_from(std::string_view text) {
  const ScratchFolder folder;
  io::write_file(folder / "config.json", text);
  return io::read_config<Config>(folder / "");
}

TEST_CASE("one list of fields reads, checks and writes a config") {
  const Config config = config_from(R"({"width": 5, "window": 7, "rope": {"theta": 3, "other": 1},
      "mixing": "mean", "activation": "swish", "unknown": [1], "_name_or_path": "elsewhere"})");
  const ScratchFolder folder;
  io::save_pretrained(Model<float>(config), folder / "out");
  CHECK(rt::data::read_json(folder / "out/config.json").dump() ==
        R"({"activation":"silu","architectures":["OwnModel"],"dtype":"float32","mixing":"mean",)"
        R"("model_type":"own","rope":{"other":1,"theta":3.0},"rows":4,"style":"plain",)"
        R"("torch_dtype":"float32","unknown":[1],"width":5,"window":7})");
  CHECK_FALSE(config_from(R"({"window": null})").window.has_value());

  for (const auto& [text, cause] : std::map<std::string, std::string>{
           {R"({"model_type": "bert"})", R"(config.json: model_type is "bert")"},
           {R"({"is_decoder": true})", "is_decoder is true"},
           {R"({"rope": {"theta": "1"}})", R"(rope: theta is "1")"},
           {R"({"style": 1})", "style is 1, but it must be a string"},
           {R"({"mixing": "max"})", R"(one of "sum" "mean")"},
           {R"({"quantization_config": {"bits": 4}})", "quantization_config is"}}) {
    CHECK_THROWS_WITH_AS(config_from(text), Contains(cause.c_str()), rt::Error);
  }
}

TEST_CASE("an export has transposed matrices, each tie once, and its side file") {
  Model<float> model;
  const ScratchFolder folder;
  io::save_pretrained(model, folder / "out");
  const Weights stored = weights_in(folder / "out");
  CHECK(stored.size() == 5);
  CHECK(bits(stored.at("body.blocks.1.weight")) == bits(model.blocks[1].weight.transpose(0, 1)));
  CHECK(io::Safetensors(folder / "out/probe.safetensors").tensors().size() == 1);

  Model<float> again(io::read_config<Config>(folder / "out"));
  CHECK(io::load_pretrained(again, folder / "out").empty());
  CHECK(identical(weights_of(nn::parameters(again)), weights_of(nn::parameters(model))));

  Model<float> fresh;
  const auto before = bits(fresh.blocks[0].weight);
  CHECK(io::load_pretrained(fresh, folder / "out", {.skip = {"*.0.weight"}}).empty());
  CHECK(bits(fresh.blocks[0].weight) == before);
  CHECK(bits(fresh.blocks[0].bias) == bits(model.blocks[0].bias));
}

TEST_CASE("a file loads without its prefix, respelt, in parts and in another size") {
  const Values table = rt::randn<float>({6, 3});
  const Values gate = rt::randn<float>({3, 3});
  const Values up = rt::randn<float>({3, 3});
  const ScratchFolder folder;
  io::save_safetensors(folder / "model.safetensors", {{"wte.weight", table},
                                                      {"blocks.0.gate.weight", gate},
                                                      {"blocks.0.up.weight", up},
                                                      {"blocks.0.mask", up},
                                                      {"blocks.1.weight", up}});
  Model<float> model;
  const auto report = io::load_pretrained(model, folder / "", {.may_be_new = {"*.bias", "probe"}});
  CHECK(report.unexpected.empty());
  CHECK(bits(model.head.weight) == bits(table.slice(0, 0, 4)));
  CHECK(bits(model.blocks[0].weight) == bits(rt::concat({gate, up}, 1).transpose(0, 1)));

  Model<float> larger({.rows = 7});
  CHECK_THROWS_WITH(io::load_pretrained(larger, folder / "", {.may_be_new = {"*.bias", "probe"}}),
                    Contains("misshapen: body.table.weight is [6, 3]"));
}

TEST_CASE("a 16-bit model that is loaded and frozen, in either order, never has a master") {
  const ScratchFolder folder;
  io::save_pretrained(Model<float>({.width = 64}), folder / "source");
  for (const bool frozen_first : {false, true}) {
    const std::size_t start = rt::memory_stats().parameter_bytes;
    const rt::testing::ActivationMeter activations;
    Model<rt::bf16> model({.width = 64});
    const auto check_size = [&] {
      CHECK(rt::memory_stats().parameter_bytes - start ==
            nn::parameters(model).numel() * sizeof(rt::bf16));
    };
    check_size();
    if (frozen_first) nn::freeze(model);
    io::load_pretrained(model, folder / "source");
    check_size();
    nn::freeze(model);
    const rt::optim::SGD optimizer(nn::parameters(model));
    check_size();
    CHECK(activations.peak() <= 2 * sizeof(rt::bf16));  // the probe's initial tensor
  }
}

TEST_CASE("a master that is read late has the file's bits, unless the file was overwritten") {
  const ScratchFolder folder;
  Model<float> source;
  const auto load = [&] {
    io::save_pretrained(source, folder / "source");
    Model<rt::bf16> model;
    io::load_pretrained(model, folder / "source");
    return model;
  };
  Model<rt::bf16> model = load();
  const Weights expected = weights_in(folder / "source");
  io::save_pretrained(Model<float>(), folder / "source");  // a new file takes the old one's name
  const rt::optim::SGD optimizer(nn::parameters(model));
  io::save_pretrained(model, folder / "out");
  CHECK(identical(weights_in(folder / "out"), expected));

  for (const bool shorter : {false, true}) {
    Model<rt::bf16> stale = load();
    const std::string file = folder / "source/model.safetensors";
    const std::string moved = folder / "moved";
    std::filesystem::rename(file, moved);
    rt::testing::write_file(moved,
                            std::string(shorter ? 0 : std::filesystem::file_size(moved), 'x'));
    CHECK_THROWS_WITH(stale.blocks[1](rt::ones<rt::bf16>({1, 3})), Contains("been overwritten"));
    rt::optim::SGD late(nn::parameters(stale));
    stale.table.weight.set_grad(rt::ones<float>(stale.table.weight.shape()));
    CHECK_THROWS_WITH(late.step(), Contains("has been overwritten"));
    CHECK(bits(stale.table.weight) == bits(model.table.weight));
  }
}

TEST_CASE("after the first recorded op, not even an unused parameter depends on the file") {
  const ScratchFolder folder;
  io::save_pretrained(Model<float>(), folder / "source");
  const Weights expected = weights_in(folder / "source");
  Model<rt::bf16> model;
  io::load_pretrained(model, folder / "source");
  const Model<rt::bf16> copy = nn::clone(model);
  const std::size_t without_masters = rt::memory_stats().parameter_bytes;
  const auto forward = [&] { model.blocks[1](rt::ones<rt::bf16>({1, 3})); };
  {
    const rt::NoGrad no_grad;
    forward();
  }
  CHECK(rt::memory_stats().parameter_bytes == without_masters);
  forward();
  rt::testing::write_file(folder / "source/model.safetensors", "");
  io::save_pretrained(model, folder / "out");
  io::save_pretrained(copy, folder / "copy");
  CHECK(identical(weights_in(folder / "out"), expected));
  CHECK(identical(weights_in(folder / "copy"), expected));
}

/// Its format takes a model that is not const, and its layer_stack is a function.
struct TiedPair {
  std::string transposed = "b";
  rt::Parameter<float> a = rt::randn<float>({3, 2}), b{};

  TiedPair() { b.tie(a); }

  static nn::LayerStack layer_stack() { return {"blocks", {"a"}}; }

  void visit(auto& member) {
    member("a", a);
    member("b", b);
  }

  friend io::PretrainedFormat pretrained_format(TiedPair& model) {
    return {{Config{}, "TiedPair"}, {.transposed = {model.transposed}}};
  }
};

struct FormatAsMember : Encoder {
  io::PretrainedFormat pretrained_format() const;
};

struct FormatOfPointer {
  friend io::PretrainedFormat pretrained_format(const FormatOfPointer* model);
};

struct ConfigByValue {
  friend void config_fields(const io::ConfigFields& fields, ConfigByValue config);
};

static_assert(rt::detail::HasMisdeclaredFormat<FormatAsMember> &&
              rt::detail::HasMisdeclaredFormat<FormatOfPointer> &&
              rt::detail::FillsCopyOfConfig<ConfigByValue>);

TEST_CASE("a tie loads back with one name transposed, and a pattern must match") {
  const ScratchFolder folder;
  const TiedPair saved;
  TiedPair loaded;
  io::save_pretrained(saved, folder / "out");
  CHECK(weights_in(folder / "out").at("b").shape() == rt::Shape{2, 3});
  CHECK(io::load_pretrained(loaded, folder / "out").empty());
  CHECK(bits(loaded.a) == bits(saved.a));

  CHECK_THROWS_WITH(io::load_pretrained(loaded, folder / "out", {.skip = {"c"}}),
                    Contains("'c' in `skip` matches"));
  loaded.transposed = "c";
  CHECK_THROWS_WITH(io::load_pretrained(loaded, folder / "out"), Contains("'c' in the format's"));
  CHECK_THROWS_WITH(io::save_pretrained(loaded, folder / "typo"), Contains("weights are saved"));
  CHECK(io::has_weights(folder / "typo"));
}

TEST_CASE("a config that would not read back is reported once the weights are saved") {
  for (const Config& config :
       {Config{.window = 0}, Config{.theta = std::numeric_limits<double>::infinity()}}) {
    const ScratchFolder folder;
    CHECK_THROWS_WITH(io::save_pretrained(Model<float>(config), folder / "out"),
                      Contains(config.window ? "window is 0" : "theta is null"));
    CHECK(weights_in(folder / "out").size() == 5);
  }
}

TEST_CASE("an export without a config stops the folder's config from naming the old weights") {
  const ScratchFolder folder;
  nn::Linear<float> layer(2, 2);
  io::save_pretrained(layer, folder / "out");
  std::filesystem::rename(folder / "out/model.safetensors", folder / "out/old.safetensors");
  io::write_file(folder / "out/config.json",
                 R"({"mine": 1, "transformers_weights": "old.safetensors"})");
  const nn::Linear<float> newer(2, 2);
  io::save_pretrained(newer, folder / "out");
  io::load_pretrained(layer, folder / "out");
  CHECK(bits(layer.weight) == bits(newer.weight));
  CHECK(rt::data::read_json(folder / "out/config.json").dump() == R"({"mine":1})");
}

TEST_CASE("absent labels keep their defaults, which for the built-in families are two") {
  const ScratchFolder folder;
  io::write_file(folder / "config.json", "{}");
  Index count = 1;
  std::vector<std::string> names{"only"};
  io::ConfigFields(folder / "", "test").labels(count, names);
  CHECK(count == 1);
  CHECK(names == std::vector<std::string>{"only"});
  CHECK(io::read_vit_config(folder / "").num_labels == 2);
}

class PrivateStack {
  [[maybe_unused]] static constexpr nn::LayerStack layer_stack{"blocks", {"layer"}};
  nn::Linear<float> layer_{1, 1};

 public:
  void visit(auto& member) { member("layer", layer_); }
};

struct SubmoduleNamedStack {
  nn::Linear<float> layer_stack{1, 1};
  void visit(auto& member) { member("layer_stack", layer_stack); }
};

TEST_CASE("a layer_stack is used or refused, unless it is a submodule") {
  TiedPair pair;
  PrivateStack hidden;
  SubmoduleNamedStack named;
  CHECK(nn::parameters(pair)[0].depth() == 1);
  CHECK_THROWS_WITH(nn::parameters(hidden), Contains("is private"));
  CHECK(nn::parameters(named)[0].depth() == 0);
}

struct Wrapper {
  Encoder encoder;
  void visit(auto& member) { member("bert", encoder); }
};

TEST_CASE("a module without a format loads the names of the built-in families") {
  Wrapper wrapper{Encoder(io::read_bert_config(fixture("bert_encoder")))};
  CHECK(io::load_pretrained(wrapper, fixture("bert_encoder")).empty());
  CHECK(
      identical(weights_of(nn::parameters(wrapper.encoder)), weights_in(fixture("bert_encoder"))));
  CHECK(io::open_weights(fixture("bert_encoder"))->tensors().contains("pooler.dense.bias"));
}

TEST_CASE("an export removes the detector that a ViTDet has left in its folder") {
  const ScratchFolder folder;
  io::write_file(folder / "out/detector.safetensors", "stale");
  io::save_pretrained(Model<float>(), folder / "out");
  CHECK_FALSE(std::filesystem::exists(folder / "out/detector.safetensors"));
}

/// Checks that the parameters under each prefix have that depth, and all others 0.
void check_depths(auto model, const std::map<std::string, int>& depths) {
  for (const rt::AnyParameter& parameter : nn::parameters(model)) {
    const auto found = std::ranges::find_if(
        depths, [&](const auto& row) { return parameter.name().starts_with(row.first); });
    INFO(parameter.name());
    CHECK(parameter.depth() == (found != depths.end() ? found->second : 0));
  }
}

TEST_CASE("depths count the layers from each tower's output") {
  check_depths(Model<float>(), {{"body.table", 3}, {"body.blocks.0", 2}, {"body.blocks.1", 1}});

  models::BertConfig bert = io::read_bert_config(fixture("bert_masked_lm"));
  bert.num_hidden_layers = 1;
  check_depths(MaskedLm(bert), {{"bert.embeddings", 2}, {"bert.encoder", 1}});

  models::ClipConfig clip = io::read_clip_config(fixture("clip"));
  clip.text_config.num_hidden_layers = 0;
  clip.vision_config.num_hidden_layers = 1;
  check_depths(models::Clip<float>(clip), {{"text_model.embeddings", 1},
                                           {"vision_model.embeddings", 2},
                                           {"vision_model.pre_layrnorm", 2},
                                           {"vision_model.encoder", 1}});

  models::Blip2Config blip = io::read_blip2_config(fixture("blip2"));
  blip.vision_config.num_hidden_layers = 1;
  blip.qformer_config.num_hidden_layers = 2;
  blip.text_config.num_hidden_layers = 1;
  check_depths(models::Blip2ForConditionalGeneration<float>(blip),
               {{"vision_model.embeddings", 2},
                {"vision_model.encoder", 1},
                {"qformer.layernorm", 3},
                {"qformer.encoder.layer.0", 2},
                {"qformer.encoder.layer.1", 1},
                {"language_model.model.decoder.embed_", 2},
                {"language_model.model.decoder.layers", 1}});
}

}  // namespace own_model_test
