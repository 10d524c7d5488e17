#include <filesystem>

#include "models/fixtures.hpp"
#include "support/small_limit.hpp"

namespace model_tests {
namespace {

using rt::testing::read_file;
using rt::testing::SmallLimit;
using rt::testing::write_file;

std::vector<io::NamedTensor> named(const Weights& weights) {
  std::vector<io::NamedTensor> tensors;
  for (const auto& [name, weight] : weights) tensors.emplace_back(name, weight);
  return tensors;
}

/// A folder with only weights.
struct WeightsFolder : ScratchFolder {
  explicit WeightsFolder(const std::vector<io::NamedTensor>& tensors) {
    io::save_safetensors(*this / "model.safetensors", tensors);
  }
  std::string path() const { return *this / ""; }
};

Weights renamed(const Weights& weights,
                const std::vector<std::pair<std::string, std::string>>& changes) {
  Weights result;
  for (const auto& [original, weight] : weights) {
    std::string name = original;
    for (const auto& [from, to] : changes) {
      if (const auto at = name.find(from); at != std::string::npos)
        name.replace(at, from.size(), to);
    }
    result[name] = weight;
  }
  return result;
}

TEST_CASE("an export has a user's tie under both names, but the decoder's under one") {
  auto model = loaded<MaskedLm>(fixture("bert_masked_lm"));
  model.bert.blocks[1].mlp.up.weight.tie(model.bert.blocks[0].mlp.up.weight);
  const ScratchFolder folder;
  io::save_pretrained(model, folder / "tied");
  CHECK_FALSE(weights_in(folder / "tied").contains("cls.predictions.decoder.weight"));
  const auto batch = batch_of("bert_masked_lm");
  CHECK(bits(loaded<MaskedLm>(folder / "tied")(batch)) == bits(model(batch)));
}

TEST_CASE("under a limit, weights are read from their file for as long as it has their bytes") {
  const ScratchFolder folder;
  const auto batch = batch_of("bert_masked_lm");
  const auto expected = [&] {
    auto plain = loaded<MaskedLm>(fixture("bert_masked_lm"));
    io::save_pretrained(plain, folder / "model");
    return bits(plain(batch));
  }();
  const std::string path = folder / "model/model.safetensors";
  const std::string bytes = read_file(path);

  const SmallLimit limit(rt::memory_stats().activation_bytes + 24 * 1024);
  const rt::NoGrad no_grad;
  auto model = loaded<MaskedLm>(folder / "model");
  // Allocating most of the limit pushes the weights out.
  const auto run = [&] {
    static_cast<void>(rt::zeros<float>({4800}));
    return bits(model(batch));
  };
  CHECK(run() == expected);
  CHECK(limit.bytes_read() > 0);
  write_file(path, bytes);
  CHECK(run() == expected);
  write_file(path, std::string(bytes.size(), '\0'));
  CHECK_THROWS_WITH(run(), doctest::Contains("model.safetensors has been overwritten"));
  write_file(path, bytes);
  std::filesystem::remove(path);
  CHECK(run() == expected);
}

TEST_CASE("an old BERT file loads: gamma and beta, position ids, and a head to spare") {
  const Weights weights = weights_in(fixture("bert_masked_lm"));
  auto tensors =
      named(renamed(weights, {{"Norm.weight", "Norm.gamma"}, {"Norm.bias", "Norm.beta"}}));
  tensors.emplace_back("bert.embeddings.position_ids", rt::arange(9));
  tensors.emplace_back("cls.seq_relationship.bias", rt::zeros<float>({2}));
  MaskedLm model(io::read_bert_config(fixture("bert_masked_lm")));
  CHECK(rt::detail::join(io::load_pretrained(model, WeightsFolder(tensors).path())) ==
        "unexpected in the file: cls.seq_relationship.bias\n");
  CHECK(identical(weights_of(nn::parameters(model)), weights));
}

TEST_CASE("a ViT loads from the attribute names of transformers 5") {
  const Weights weights = weights_in(fixture("vit_classifier"));
  const WeightsFolder folder(named(renamed(weights, {{"encoder.layer", "layers"},
                                                     {"attention.query", "q_proj"},
                                                     {"attention.key", "k_proj"},
                                                     {"attention.value", "v_proj"},
                                                     {"attention.output.dense", "attention.o_proj"},
                                                     {"intermediate.dense", "mlp.fc1"},
                                                     {"output.dense", "mlp.fc2"}})));
  VitClassifier model(io::read_vit_config(fixture("vit_classifier")));
  CHECK(io::load_pretrained(model, folder.path()).empty());
  CHECK(identical(weights_of(nn::parameters(model)), weights));
}

TEST_CASE("the encoder's prefix may be in the file alone, or in the model alone") {
  Encoder encoder(io::read_bert_config(fixture("bert_classifier")));
  CHECK(io::load_pretrained(encoder, fixture("bert_classifier")).unexpected ==
        Names{"classifier.bias", "classifier.weight"});
  auto classifier = loaded<Classifier>(fixture("bert_classifier"));
  CHECK(
      identical(weights_of(nn::parameters(encoder)), weights_of(nn::parameters(classifier.bert))));

  const io::LoadReport report =
      io::load_pretrained(classifier, fixture("bert_encoder"), {.may_be_new = {"classifier.*"}});
  CHECK(report.missing == Names{"classifier.weight", "classifier.bias"});
  CHECK(report.unexpected.empty());
  CHECK(
      identical(weights_of(nn::parameters(classifier.bert)), weights_in(fixture("bert_encoder"))));

  CHECK_THROWS_WITH(io::load_pretrained(classifier, fixture("roberta_classifier")),
                    Contains("missing from the file: bert.embeddings.word_embeddings.weight"));
}

TEST_CASE("one error lists all that is missing or misshapen, and no weight has changed") {
  Weights weights = weights_in(fixture("bert_classifier"));
  weights.erase("bert.pooler.dense.bias");
  weights["extra"] = rt::zeros<float>({});
  const WeightsFolder folder(named(weights));
  models::BertConfig config = io::read_bert_config(fixture("bert_classifier"));
  config.num_labels = 5;
  config.id2label.clear();
  Classifier model(config);
  const Weights fresh = weights_of(nn::parameters(model));

  const std::string lines =
      "missing from the file: bert.pooler.dense.bias\n"
      "misshapen: classifier.weight is [3, 8] in the file and [5, 8] in the model\n"
      "misshapen: classifier.bias is [3] in the file and [5] in the model\n"
      "unexpected in the file: extra";
  const std::string message =
      "model.safetensors: 3 of the model's tensors cannot be loaded:\n" + lines;
  CHECK_THROWS_WITH(io::load_pretrained(model, folder.path()), Contains(message.c_str()));
  CHECK_THROWS_WITH(io::load_pretrained(model, folder.path(), {.may_be_new = {"classifier.*"}}),
                    Contains("1 of the model's tensors"));
  CHECK(identical(weights_of(nn::parameters(model)), fresh));

  const auto report = io::load_pretrained(model, folder.path(), {{"classifier.*", "*.pooler.*"}});
  CHECK(rt::detail::join(report) == lines + '\n');
  CHECK(bits(model.classifier.weight) == bits(fresh.at("classifier.weight")));
  CHECK(bits(model.bert.pooler.weight) == bits(weights.at("bert.pooler.dense.weight")));
}

TEST_CASE("a tied tensor loads from either name or both, but not from two that differ") {
  const Weights weights = weights_in(fixture("roberta_masked_lm"));
  const models::BertConfig config = io::read_bert_config(fixture("roberta_masked_lm"));
  const auto load = [&](const Weights& stored, const io::LoadPretrainedOptions& options = {}) {
    MaskedLm model(config);
    const auto report = io::load_pretrained(model, WeightsFolder(named(stored)).path(), options);
    return report.empty() && identical(weights_of(nn::parameters(model)), weights);
  };
  for (const auto& [first, second] : std::map<std::string, std::string>{
           {"roberta.embeddings.word_embeddings.weight", "lm_head.decoder.weight"},
           {"lm_head.bias", "lm_head.decoder.bias"}}) {
    Weights stored = weights;
    stored[second] = weights.at(first);
    CHECK(load(stored));
    stored.erase(first);
    CHECK(load(stored));
    stored[first] = rt::zeros_like(stored[second]);
    CHECK_THROWS_WITH(load(stored), Contains("differ, but the model ties them"));
  }
  Weights stored = weights;
  stored.erase("roberta.embeddings.word_embeddings.weight");
  CHECK_THROWS_WITH(load(stored, {.may_be_new = {"lm_head.*"}}), Contains("word_embeddings"));
}

TEST_CASE("an untied decoder's bias loads from where transformers 4 stores it") {
  Weights weights = weights_in(fixture("bert_untied_lm"));
  weights.erase("cls.predictions.decoder.bias");
  MaskedLm model(io::read_bert_config(fixture("bert_untied_lm")));
  CHECK(io::load_pretrained(model, WeightsFolder(named(weights)).path()).empty());
  CHECK(bits(model.decoder.bias) == bits(weights.at("cls.predictions.bias")));
}

TEST_CASE("shards load as the single file does") {
  const Weights weights = weights_in(fixture("bert_encoder"));
  const ScratchFolder folder;
  nlohmann::json index;
  std::map<std::string, Weights> shards;
  for (const auto& [name, weight] : weights) {
    const std::string shard = rt::detail::join("model-0000", weight.dim(), "-of-00002.safetensors");
    shards[shard][name] = weight;
    index["weight_map"][name] = shard;
  }
  for (const auto& [shard, part] : shards) io::save_safetensors(folder / shard, named(part));
  CHECK_THROWS_WITH(io::has_weights(folder / ""), Contains("model.safetensors.index.json"));
  write_file(folder / "model.safetensors.index.json", index.dump());
  CHECK(io::has_weights(folder / ""));
  Encoder model(io::read_bert_config(fixture("bert_encoder")));
  CHECK(io::load_pretrained(model, folder / "").empty());
  CHECK(identical(weights_of(nn::parameters(model)), weights));
}

TEST_CASE("any module is saved and loaded, with its buffers") {
  nn::BatchNorm<float> norm(3);
  norm.running_mean.copy_(rt::randn<float>({3}));
  norm.num_batches_tracked.copy_(rt::full<Index>({}, 7));
  const ScratchFolder folder;
  io::save_pretrained(norm, folder / "norm");
  CHECK_FALSE(std::filesystem::exists(folder / "norm/config.json"));
  nn::BatchNorm<float> other(3);
  CHECK(io::load_pretrained(other, folder / "norm").empty());
  CHECK(bits(other.running_mean) == bits(norm.running_mean));
  CHECK(other.num_batches_tracked.item() == 7);
}

TEST_CASE("16-bit files load into any type, and masters are loaded and saved unrounded") {
  const Values precise = rt::tensor<float>({1, 2}, {1.001F, -0.3F});
  const auto rounded = rt::tensor<rt::bf16>({1, 2}, {1.001F, -0.3F});
  nn::Linear<float> wide(2, 1);
  const WeightsFolder halves({{"weight", rounded}, {"bias", rt::tensor<rt::fp16>({1}, {0.1F})}});
  io::load_pretrained(wide, halves.path());
  CHECK(bits(wide.weight) == bits(rounded));
  CHECK(wide.bias.item() == static_cast<float>(rt::fp16(0.1F)));

  const WeightsFolder integers({{"weight", precise}, {"bias", rt::zeros<Index>({1})}});
  CHECK_THROWS_WITH(io::load_pretrained(wide, integers.path()), Contains("'bias' is I64"));
  CHECK(bits(wide.weight) == bits(rounded));

  nn::Linear<rt::bf16> narrow;
  narrow.weight = rt::zeros<rt::bf16>({1, 2});
  io::load_pretrained(narrow, integers.path());
  CHECK(bits(narrow.weight) == bits(rounded));
  const auto exported = [&] {
    io::save_pretrained(narrow, halves / "export");
    return weights_in(halves / "export").at("weight").to_vector();
  };
  CHECK(exported() == precise.to_vector());

  // A step that bf16 would lose, on the rounded weight that the adapter was trained beside.
  nn::add_lora(narrow, {.rank = 1, .targets = {"*"}});
  narrow.lora_a.copy_(rt::ones<float>({}));
  narrow.lora_b.copy_(rt::full<float>({}, 1e-4));
  CHECK(exported()[0] == 1 + 1e-4F);
}

TEST_CASE("weights that retape cannot read are never taken for none") {
  const auto with_file = [](const std::string& name, std::string_view bytes = "data") {
    const ScratchFolder folder;
    write_file(folder / "config.json", "{}");
    write_file(folder / name, bytes);
    return io::has_weights(folder / "");
  };
  CHECK(with_file("model.safetensors"));
  CHECK_FALSE(with_file("training_args.bin"));
  for (const char* name :
       {"pytorch_model.bin", "pytorch_model-00001-of-00002.bin", "best.pt", "last.ckpt"}) {
    CHECK_THROWS_WITH(with_file(name), Contains(name));
    CHECK_THROWS_WITH(with_file(name), Contains("weights_only=True"));
  }
  CHECK_THROWS_WITH(with_file("tf_model.h5"), Contains("from_tf=True"));
  CHECK_THROWS_WITH(with_file("flax_model.msgpack"), Contains("from_flax=True"));
  CHECK_THROWS_WITH(with_file("model.onnx"), Contains("model.onnx"));
  CHECK_THROWS_WITH(with_file("adapter_model.safetensors"), Contains("adapter_model.safetensors"));
  for (const char* name : {"model.safetensors", "pytorch_model.bin"}) {
    CHECK_THROWS_WITH(with_file(name, "version https://git-lfs.github.com/spec/v1\noid sha256:0\n"),
                      Contains("is a git-lfs pointer"));
  }

  const ScratchFolder empty;
  nn::Linear<float> layer(1, 1);
  CHECK_THROWS_WITH(io::load_pretrained(layer, empty / ""), Contains("has no model.safetensors"));
  CHECK_THROWS_WITH(io::has_weights(empty / "absent"), Contains("absent: No such file"));
}

}  // namespace
}  // namespace model_tests
