// Llama, Mistral, Qwen and GPT-2 against transformers.
#include <cmath>
#include <fstream>
#include <functional>
#include <optional>

#include <retape/train.hpp>

#include "models/decoder_fixtures.hpp"
#include "support/folder_edits.hpp"

namespace model_tests {
namespace {

/// GPT-2's files have its layers' matrices transposed.
Values as_stored(const rt::AnyParameter& parameter, const Values& value) {
  const bool is_conv1d = parameter.name().starts_with("transformer.h") && value.dim() == 2;
  return is_conv1d ? value.transpose(0, 1) : value;
}

/// Takes ten steps, and returns the weights. `backward` computes the batch's gradients.
Weights check_training(const DecoderBatch& batch, const rt::ParameterList& parameters,
                       const std::function<void()>& backward) {
  rt::optim::AdamW optimizer(parameters, {.lr = 0.01, .eps = 1e-3, .weight_decay = 0.1});
  const auto check = [&](const std::string& kind, const rt::AnyParameter& parameter,
                         const Values& ours) {
    INFO(kind, parameter.name());
    const Values theirs = batch.file.read<float>(kind + parameter.name());
    CHECK(error_of(as_stored(parameter, ours), theirs, 0.01) < 2e-5);
  };
  for (int step = 0; step < 10; ++step) {
    optimizer.zero_grad();
    backward();
    for (const rt::AnyParameter& parameter : step == 0 ? parameters : rt::ParameterList{}) {
      check("grad/", parameter, parameter.as<float>().grad());
    }
    optimizer.step();
  }
  for (const rt::AnyParameter& parameter : parameters)
    check("trained/", parameter, parameter.as<float>());
  return weights_of(parameters);
}

TEST_CASE("each decoder has transformers' logits and loss, padded or packed, and exports itself") {
  for_each_decoder([]<class Model>(const std::string& name, const Model& model) {
    const DecoderBatch batch(name);
    const Values expected = batch.file.read<float>("logits");
    CHECK(error_of(model(batch.ids), expected) < 5e-6);
    CHECK(error_of(model(batch.packed(batch.ids), batch.offsets), batch.packed(expected)) < 5e-6);
    CHECK(error_of(model.loss(batch.ids, batch.labels), batch.file.read<float>("loss")) < 1e-6);

    const ScratchFolder scratch;
    io::save_pretrained(model, scratch / "export");
    CHECK(identical(weights_in(scratch / "export"), weights_in(decoder(name))));
    const auto ours = rt::detail::read_json(scratch / "export/config.json", "test").flatten();
    const auto theirs = rt::detail::read_json(decoder(name) + "/config.json", "test").flatten();
    for (const auto& [key, value] : theirs.items()) {
      if (key == "/transformers_version" || key == "/dtype") continue;
      CHECK_MESSAGE(ours.at(key) == value, std::string(key));
    }
    CHECK(bits(decoder_in<Model>(scratch / "export")(batch.ids)) == bits(model(batch.ids)));
  });
}

TEST_CASE("each decoder trains as in transformers, with the same bits however it saves memory") {
  for_each_decoder([]<class Model>(const std::string& name, Model plain) {
    const DecoderBatch batch(name);
    const auto train = [&](Model& model) {
      return check_training(batch, nn::parameters(model), [&] {
        model.loss(batch.packed(batch.ids), batch.packed(batch.labels), batch.offsets).backward();
      });
    };
    const std::size_t before = rt::memory_stats().activation_bytes;
    rt::reset_peak_memory_stats();
    const Weights expected = train(plain);
    const std::size_t peak = rt::memory_stats().peak_activation_bytes - before;

    auto model = decoder_in<Model>(decoder(name));
    check_training(batch, nn::parameters(model),
                   [&] { model.loss(batch.ids, batch.labels).backward(); });
    model = decoder_in<Model>(decoder(name));
    model.config.gradient_checkpointing = true;
    CHECK(identical(train(model), expected));
    model = decoder_in<Model>(decoder(name));
    const rt::MemoryBudget budget(rt::memory_stats().activation_bytes + peak * 3 / 4);
    CHECK(identical(train(model), expected));
  });
}

TEST_CASE("on any number of ranks, each decoder trains as in transformers") {
  const rt::dist::World world = rt::train::start({.threads = 1});
  for_each_decoder([&](const std::string& name, auto model) {
    const DecoderBatch batch(name);
    model.config.gradient_checkpointing = world.rank() == 0;
    rt::dist::DataParallel parallel(world, nn::parameters(model));
    const auto ids = batch.ids.slice(0, world.rank(), 3, world.size());
    const auto labels = batch.labels.slice(0, world.rank(), 3, world.size());
    const Index counted = rt::sum(labels.slice(1, 1) >= 0).item();
    check_training(batch, nn::parameters(model),
                   [&] { parallel.backward(model.loss(ids, labels), counted); });

    auto frozen = decoder_in<decltype(model)>(decoder(name));
    const std::size_t loaded = rt::memory_stats().parameter_bytes;
    nn::freeze(frozen);
    nn::unfreeze(frozen.norm);
    rt::dist::DataParallel partly(world, nn::parameters(frozen));
    partly.backward(frozen.loss(ids, labels), counted);
    CHECK(rt::memory_stats().parameter_bytes - loaded < 600);  // only norms and biases are widened
    if (world.rank() == 0) frozen.words.weight.to_vector();
    CHECK_NOTHROW(partly.check_replicas());
  });
}

TEST_CASE("an edited decoder gives transformers' logits, or a refusal that names the key") {
  for (const nlohmann::json& edit : rt::testing::folder_edits("../decoders/edits.jsonl")) {
    const std::string name = std::filesystem::path(edit["base"].get<std::string>()).filename();
    rt::testing::check_edit(edit, [&](const std::string& folder) {
      const auto logits_of = [&]<class Model>(Model model) {
        io::save_pretrained(model, folder + "/export");
        auto again = decoder_in<Model>(folder + "/export");
        nn::eval(again);
        return again(DecoderBatch(name).ids);
      };
      const Values logits = name == "gpt2" ? logits_of(decoder_in<Gpt2>(folder))
                                           : logits_of(decoder_in<Llama>(folder));
      return rt::testing::FolderOutput{logits.shape(), logits.to_vector()};
    });
  }
}

TEST_CASE("a config that transformers would read differently is refused") {
  models::LlamaConfig config = models::llama_preset("llama-tiny");
  config.sliding_window = 4;
  CHECK_THROWS_WITH(Llama{config}, Contains("\"llama\" has no sliding_window"));
  config.model_type = "gemma";
  CHECK_THROWS_WITH(Llama{config}, Contains("model_type is \"gemma\""));
  const auto gpt2 = decoder_in<Gpt2>(decoder("gpt2"));
  CHECK_THROWS_WITH(gpt2(rt::zeros<Index>({1, 17})), Contains("has positions for 16"));
}

TEST_CASE(
    "greedy generation gives transformers' tokens, alone or beside prompts of other lengths") {
  for_each_decoder([](const std::string& name, const auto& model) {
    const DecoderBatch batch(name);
    const auto generated = batch.file.read<Index>("generated");
    for (const Index end : {Index{-1}, generated[1][3].item()}) {
      const models::GenerateOptions options{.max_new_tokens = 7, .eos_token_id = end};
      const std::vector<Tokens> together = model.generate(batch.prompts(), options);
      for (Index row = 0; row < 3; ++row) {
        Tokens expected = generated[row].to_vector();
        expected.erase(std::ranges::find(expected, end), expected.end());
        CHECK(together[row] == expected);
        CHECK(model.generate({batch.prompts()[row]}, options)[0] == expected);
      }
    }
  });
  const auto gpt2 = decoder_in<Gpt2>(decoder("gpt2"));
  const auto rows =
      gpt2.generate(DecoderBatch("gpt2").prompts(), {.max_new_tokens = 99, .eos_token_id = -1});
  CHECK(rows[0].size() == 17 - 9);
  CHECK(rows[1].size() == 17 - 4);
  auto broken = decoder_in<Gpt2>(decoder("gpt2"));
  nn::init::constant_(broken.norm.bias, NAN);
  CHECK_THROWS_WITH(broken.generate({Tokens{1}}), Contains("gave a logit of"));
  CHECK(gpt2.generate(std::vector<Tokens>{}).empty());
  CHECK_THROWS_WITH(gpt2.generate({Tokens{}}), Contains("a prompt has 0 tokens"));
  CHECK_THROWS_WITH(gpt2.generate({Tokens{1}}, {.top_k = 2}), Contains("needs a temperature"));
}

TEST_CASE("sampling follows the softmax that the temperature, top_k and top_p leave") {
  constexpr Index draws = 20'000;
  const std::vector<float> one_row{std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
  std::vector<float> logits;
  for (Index k = 0; k < draws; ++k) logits.insert(logits.end(), one_row.begin(), one_row.end());
  const auto check = [&](const models::GenerateOptions& options,
                         const std::vector<double>& shares) {
    rt::manual_seed(1);
    const Tokens tokens =
        rt::detail::Continuations(Tokens(draws, 1), 9, {}, options).sample(logits);
    for (Index token = 0; token < 4; ++token) {
      const double share = static_cast<double>(std::ranges::count(tokens, token)) / draws;
      CHECK(std::abs(share - shares[token]) <= (shares[token] > 0 ? 0.012 : 0));
    }
  };
  check({.temperature = 1}, {0.1, 0.4, 0.2, 0.3});
  check({.temperature = 0.5}, {1.0 / 30, 16.0 / 30, 4.0 / 30, 9.0 / 30});
  check({.temperature = 1, .top_k = 3}, {0, 4.0 / 9, 2.0 / 9, 3.0 / 9});
  check({.temperature = 1, .top_p = 0.75}, {0, 4.0 / 9, 2.0 / 9, 3.0 / 9});
  check({.temperature = 1, .top_k = 3, .top_p = 0.75}, {0, 4.0 / 7, 0, 3.0 / 7});
}

TEST_CASE("a cache takes tokens in any pieces without moving, and its copies go their own ways") {
  const nn::TransformerBlock<float> block(8, 2, 12);
  const Values x = rt::randn<float>({2, 9, 8});
  const rt::NoGrad no_grad;
  const Values whole = block(x, {.is_causal = true, .sliding_window = 4});
  nn::KeyValueCache<float> cache{.capacity = 6};
  const auto check = [&](nn::KeyValueCache<float>& kept, Index count) {
    const Index first = kept.length();
    const Values part =
        block(x.narrow(1, first, count), {.is_causal = true, .cache = &kept, .sliding_window = 4});
    CHECK(error_of(part, whole.narrow(1, first, count)) < 1e-6);
  };
  check(cache, 2);
  const float* const start = cache.keys.data();
  nn::KeyValueCache<float> copy = cache;
  check(cache, 3);
  block(x.narrow(1, 7, 2), {.is_causal = true, .cache = &copy});
  check(cache, 1);
  CHECK(cache.keys.data() == start);
  check(cache, 3);
}

}  // namespace
}  // namespace model_tests
