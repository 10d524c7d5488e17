// PEFT's adapters, a base that stays in 16 bits, and saves that leave the base out.
#include <filesystem>
#include <functional>

#include <retape/io/save_history.hpp>

#include "models/decoder_fixtures.hpp"

namespace model_tests {
namespace {

/// `logits` is of the base's own batch.
template <class Model>
void check_adapter(const std::string& name, const std::function<Model()>& base,
                   const std::function<Values(Model&)>& logits) {
  INFO(name);
  const std::string folder = decoder(name + "_adapter");
  Model model = base();
  nn::freeze(model);
  const rt::ParameterList loaded = io::load_adapter(model, folder);
  const Values expected = io::Safetensors(folder + "/expected.safetensors").read<float>("logits");
  CHECK(error_of(logits(model), expected) < 5e-6);

  const ScratchFolder scratch;
  io::save_adapter(model, scratch / "ours", {.whole = loaded});
  const io::Safetensors ours(scratch / "ours/adapter_model.safetensors");
  const io::Safetensors theirs(folder + "/adapter_model.safetensors");
  CHECK(ours.tensors().size() == theirs.tensors().size());
  CHECK(ours.checksum() == theirs.checksum());
  Model again = base();
  io::load_adapter(again, scratch / "ours");
  CHECK(error_of(logits(again), expected) < 5e-6);
}

TEST_CASE("PEFT's adapters give PEFT's logits, and are written back as they were") {
  for (const std::string name : {"llama", "mistral"}) {
    check_adapter<Llama>(
        name, [&] { return decoder_in<Llama>(decoder(name)); },
        [&](Llama& model) {
          const DecoderBatch batch(name);
          const Values logits = model(batch.ids);
          const Values loss =
              rt::cross_entropy(logits.slice(1, 0, -1).transpose(1, 2), batch.labels.slice(1, 1));
          CHECK(error_of(model.loss(batch.ids, batch.labels), loss) < 1e-6);
          return logits;
        });
  }
  check_adapter<Gpt2>(
      "gpt2", [] { return decoder_in<Gpt2>(decoder("gpt2")); },
      [](Gpt2& model) { return model(DecoderBatch("gpt2").ids); });
  check_adapter<Classifier>(
      "bert_classifier", [] { return loaded<Classifier>(fixture("bert_classifier")); },
      [](Classifier& model) { return model(batch_of("bert_classifier")); });
  for (const std::string name : {"vit_classifier", "dinov2_classifier"}) {
    check_adapter<VitClassifier>(
        name, [&] { return loaded<VitClassifier>(fixture(name)); },
        [&](VitClassifier& model) { return model(expected_of(name).read<float>("pixel_values")); });
  }
}

TEST_CASE(
    "an adapter that is not plain LoRA, or is another model's, is refused and changes nothing") {
  auto model = decoder_in<Llama>(decoder("llama"));
  const std::size_t count = nn::parameters(model).size();
  for (const auto& [key, value] :
       std::map<std::string, nlohmann::json>{{"use_dora", true},
                                             {"peft_type", "IA3"},
                                             {"init_lora_weights", "pissa"},
                                             {"layer_replication", {{0, 1}}},
                                             {"alpha_pattern", {{".*_proj", 2}}},
                                             {"lora_alpha", "8"},
                                             {"a_future_method", 1}}) {
    const ScratchFolder scratch;
    std::filesystem::copy(decoder("llama_adapter"), scratch / "");
    nlohmann::json config = rt::detail::read_json(scratch / "adapter_config.json", "test");
    config[key] = value;
    io::write_file(scratch / "adapter_config.json", config.dump());
    CHECK_THROWS_WITH(io::load_adapter(model, scratch / ""), Contains((key + " is").c_str()));
  }
  CHECK_THROWS_WITH(io::load_adapter(model, decoder("gpt2_adapter")), Contains("has no place for"));
  CHECK_THROWS_WITH(io::load_adapter(model, decoder("mistral_adapter")),
                    Contains("the model needs"));
  CHECK(nn::parameters(model).size() == count);
  CHECK_THROWS_WITH(io::save_adapter(model, "unused"), Contains("has no adapters"));
}

TEST_CASE("frozen weights stay in their file's 16 bits, and give the bits of widened ones") {
  for (const std::string name : {"llama", "mistral"}) {
    const DecoderBatch batch(name);
    const auto run = [&](bool widened) {
      const std::size_t before = rt::memory_stats().parameter_bytes;
      auto model = decoder_in<Llama>(decoder(name));
      const rt::ParameterList base = nn::parameters(model);
      CHECK(rt::memory_stats().parameter_bytes - before == 2 * base.numel());
      for (const rt::AnyParameter& parameter : widened ? base : rt::ParameterList()) {
        parameter.as<float>().to_vector();
      }
      const std::vector<Tokens> tokens = model.generate(batch.prompts());
      nn::freeze(model);
      rt::manual_seed(1);
      const rt::ParameterList adapters =
          nn::add_lora(model, {.targets = {"*.[qv]_proj", "*.down_proj"}});
      rt::optim::AdamW optimizer(nn::parameters(model));
      for (int step = 0; step < 3; ++step) {
        optimizer.zero_grad();
        model.loss(batch.ids, batch.labels).backward();
        optimizer.step();
      }
      const ScratchFolder scratch;
      io::save_pretrained(model, scratch / "merged");
      io::save_state(scratch / "save", {.parameters = nn::parameters(model)}, 1);
      const Llama twin = nn::clone(model);
      CHECK(bits(twin(batch.ids)) == bits(model(batch.ids)));
      const auto is_matrix = [](const rt::AnyParameter& each) { return each.shape().rank() == 2; };
      for (const rt::AnyParameter& matrix : base.filter(is_matrix)) {
        CHECK(rt::detail::state_of(matrix).narrow().defined() == !widened);
      }
      return std::pair{weights_in(scratch / "merged"), tokens};
    };
    const auto [narrow, wide] = std::pair{run(false), run(true)};
    CHECK(identical(narrow.first, wide.first));
    CHECK(narrow.second == wide.second);
  }
}

TEST_CASE("a narrow weight multiplies like a widened one at every size") {
  const ScratchFolder scratch;
  for (const auto& [rows, inputs, outputs] :
       {std::tuple<Index, Index, Index>{1, 70, 133}, {4, 5000, 3}, {37, 801, 451}, {9, 2100, 7}}) {
    const auto stored = rt::randn<rt::bf16>({outputs, inputs});
    io::save_safetensors(scratch / "model.safetensors", {{"weight", stored}});
    nn::Linear<float> layer(inputs, outputs, false);
    io::load_pretrained(layer, scratch / "");
    nn::freeze(layer);
    const Values x = rt::randn<float>({rows, inputs}).requires_grad_();
    const auto outcome = [&](const auto& weight) {
      const Values y =
          rt::linear(x, weight) + rt::fused_linear(x, weight, {}, {nn::Activation::gelu});
      return std::pair{bits(y), bits(rt::grad(rt::sum(y * y), std::vector{x})[0])};
    };
    CHECK((outcome(layer.weight) == outcome(rt::cast<float>(stored))));
    CHECK(rt::detail::state_of(layer.weight).narrow().defined());
  }
}

TEST_CASE("a save leaves out a frozen base that is unchanged, and resumes only on the same one") {
  struct Run {
    explicit Run(const std::string& identity) : base(nn::parameters(model), identity, "folder") {
      nn::freeze(model);
      nn::add_lora(model, {.targets = {"*.q_proj"}});
    }
    io::TrainingState state() { return {.parameters = nn::parameters(model), .base = &base}; }

    Llama model = decoder_in<Llama>(decoder("llama"));
    io::BaseWeights base;
  };
  const ScratchFolder scratch;
  Run first("one");
  nn::init::normal_(first.model.blocks[0].query.lora_b, 0, 1);
  nn::init::normal_(first.model.norm.weight, 0, 1);
  io::save_state(scratch / "save", first.state(), 1);
  const io::Safetensors file(scratch / "save/state.safetensors");
  CHECK(file.metadata().at("version") == "2");
  CHECK(file.tensors().size() == 4 + 1 + 1);  // the adapters, the norm and the checksum

  const io::SavedState saved(scratch / "save");
  Run second("one");
  saved.restore(second.state());
  const auto ids = DecoderBatch("llama").ids;
  CHECK(bits(second.model(ids)) == bits(first.model(ids)));
  CHECK_THROWS_WITH(saved.restore(Run("two").state()),
                    Contains("on top of folder (one), but this run's base is folder (two)"));
  CHECK_THROWS_WITH(saved.restore({.parameters = nn::parameters(second.model)}),
                    Contains("no such base"));
  nn::init::constant_(second.model.words.weight, 0);
  CHECK_THROWS_WITH(saved.restore(second.state()),
                    Contains("embed_tokens.weight does not have the base's value"));
}

}  // namespace
}  // namespace model_tests
