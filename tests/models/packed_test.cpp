// The text models leave out padding. Their results must be those that computing it would give.
#include <functional>

#include "models/fixtures.hpp"

namespace model_tests {
namespace {

/// Compares two results, and the gradients that they give each parameter.
void check_same_training(const rt::ParameterList& parameters, const std::function<Values()>& actual,
                         const std::function<Values()>& expected) {
  const auto outcome = [&](const std::function<Values()>& function) {
    nn::zero_grad(parameters);
    const Values y = function();
    rt::sum(rt::sin(y + rt::arange<float>(y.numel()).reshape(y.shape()))).backward();
    Weights all{{"the result", y.detach()}};
    for (const rt::AnyParameter& parameter : parameters) {
      if (parameter.has_grad()) all[parameter.name()] = parameter.as<float>().grad();
    }
    return all;
  };
  const Weights ours = outcome(actual);
  const Weights theirs = outcome(expected);
  REQUIRE(ours.size() == theirs.size());
  for (const auto& [name, values] : theirs) {
    INFO(std::string(name));
    CHECK(error_of(ours.at(name), values, 1) < 2e-5);
  }
}

struct RaggedTexts {
  /// Rows of 7 that are padded at their ends.
  RaggedTexts(const std::vector<Index>& lengths, Index pad_id) {
    const Index rows = std::ssize(lengths);
    padded.key_padding_mask = rt::arange(7) >= rt::tensor<Index>({rows, 1}, lengths);
    padded.input_ids =
        rt::masked_fill(rt::randint(2, 19, {rows, 7}), padded.key_padding_mask, pad_id);
    if (pad_id == 0) padded.token_type_ids = rt::randint(0, 2, {rows, 7});
    packed.offsets = rt::SequenceOffsets::from_lengths(lengths);
    const std::vector<Index> real = rt::detail::leading_places(packed.offsets, 7);
    places = rt::tensor<Index>({real.size()}, real);
    packed.input_ids = rt::index_select(padded.input_ids.flatten(), 0, places);
    if (pad_id != 0) return;
    packed.token_type_ids = rt::index_select(padded.token_type_ids.flatten(), 0, places);
  }

  models::TokenBatch<> padded;
  models::TokenBatch<> packed;
  rt::Tensor<Index> places;
};

TEST_CASE("packed and padded batches agree in every result and gradient") {
  rt::manual_seed(1);
  for (const std::string name : {"bert_encoder", "roberta_encoder"}) {
    INFO(name);
    auto model = loaded<Encoder>(fixture(name));
    const rt::ParameterList parameters = nn::parameters(model);
    const RaggedTexts texts({2, 7, 1, 3}, model.config.pad_token_id.value_or(0));
    const auto real_rows = [&] {
      return rt::index_select(model(texts.padded).flatten(0, 1), 0, texts.places);
    };
    check_same_training(parameters, [&] { return model(texts.packed); }, real_rows);
    check_same_training(parameters, [&] { return model(texts.padded, texts.places); }, real_rows);
    for (const auto* batch : {&texts.padded, &texts.packed}) {
      check_same_training(
          parameters, [&] { return model.embed(*batch, models::Pooling::cls); },
          [&] { return model(texts.padded).select(1, 0); });
      check_same_training(
          parameters, [&] { return model.embed(*batch, models::Pooling::mean); },
          [&]() -> Values {
            const Values counted = rt::cast<float>(!texts.padded.key_padding_mask).unsqueeze(2);
            return rt::sum(model(texts.padded) * counted, 1) / rt::sum(counted, 1);
          });
    }
  }
}

TEST_CASE("padding at the start, in the middle or throughout changes no result") {
  rt::manual_seed(2);
  for (const std::string name : {"bert_encoder", "roberta_encoder"}) {
    auto model = loaded<Encoder>(fixture(name));
    for (int trial = 0; trial < 12; ++trial) {
      const models::TokenBatch<> batch{rt::randint(0, 19, {2, 5}),
                                       rt::rand<float>({2, 5}) < 0.1 * trial};
      const auto places = rt::randint(0, 10, {2});
      check_same_training(
          nn::parameters(model), [&] { return model.embed(batch, models::Pooling::cls); },
          [&]() -> Values {
            const auto empty = rt::all(batch.key_padding_mask, 1).unsqueeze(1);
            return rt::masked_fill(model(batch).select(1, 0), empty, 0);
          });
      check_same_training(
          nn::parameters(model), [&] { return model(batch, places); },
          [&] { return rt::index_select(model(batch).flatten(0, 1), 0, places); });
    }
  }
}

TEST_CASE("padding costs a classifier no memory, and an empty text gives zeros") {
  auto model = loaded<Encoder>(fixture("bert_encoder"));
  const RaggedTexts texts({1, 2, 1, 7, 1, 1}, 0);
  const auto saved_bytes = [&](const models::TokenBatch<>& batch) {
    const rt::testing::ActivationMeter meter;
    const Values pooled = model.embed(batch, models::Pooling::cls);
    return meter.bytes();
  };
  CHECK(saved_bytes(texts.padded) < saved_bytes({texts.padded.input_ids}) / 2);

  const RaggedTexts with_empty({2, 0, 3}, 0);
  for (const auto pooling : {models::Pooling::cls, models::Pooling::mean}) {
    const Values pooled = model.embed(with_empty.packed, pooling);
    CHECK(pooled[1].to_vector() == std::vector<float>(8));
    CHECK(error_of(pooled, model.embed(with_empty.padded, pooling)) < 2e-6);
  }
}

TEST_CASE("packed batches train to the same bits with checkpoints and under a budget") {
  std::size_t peak = 0;
  const auto train = [&](bool checkpointing) {
    rt::manual_seed(0);
    Classifier model({.vocab_size = 19,
                      .hidden_size = 32,
                      .num_hidden_layers = 6,
                      .num_attention_heads = 2,
                      .intermediate_size = 128,
                      .gradient_checkpointing = checkpointing});
    rt::optim::AdamW optimizer(nn::parameters(model));
    rt::reset_peak_memory_stats();
    // Some batches have as many tokens as an earlier one, and so its shapes.
    for (const auto& lengths :
         {std::vector<Index>{9, 30, 1}, {40, 0, 0}, {3, 4, 5}, {13, 14, 13}}) {
      const auto offsets = rt::SequenceOffsets::from_lengths(lengths);
      const Values logits =
          model({.input_ids = rt::randint(1, 19, {offsets.tokens()}), .offsets = offsets});
      rt::cross_entropy(logits, rt::randint(0, 2, {3})).backward();
      optimizer.step();
      optimizer.zero_grad();
    }
    peak = rt::memory_stats().peak_activation_bytes;
    return weights_of(nn::parameters(model));
  };
  const Weights plain = train(false);
  const std::size_t bound = peak * 2 / 5;
  CHECK(identical(train(true), plain));
  const rt::MemoryBudget budget(bound);
  CHECK(identical(train(false), plain));
  CHECK(peak <= bound);
}

TEST_CASE("a packed batch that does not fit its offsets, or the model, is refused") {
  const auto model = loaded<Encoder>(fixture("roberta_encoder"));
  const auto ids = rt::ones<Index>({40});
  CHECK_THROWS_WITH(model({.input_ids = ids, .offsets = {0, 5}}), Contains("the offsets end at 5"));
  CHECK_THROWS_WITH(model({.input_ids = ids, .offsets = {0, 1, 40}}),
                    Contains("39 tokens in a row"));
  CHECK_THROWS_WITH(model({ids, ids == 0, {}, {0, 40}}), Contains("no key_padding_mask"));
}

TEST_CASE("BLIP-2 computes nothing after a row's last position, with the same logits") {
  rt::manual_seed(3);
  const models::Blip2Config config = io::read_blip2_config(fixture("blip2"));
  models::Blip2ForConditionalGeneration<float> model(config);
  io::load_pretrained(model, fixture("blip2"));
  const Index side = config.vision_config.image_size;
  const Values images = rt::randn<float>({3, 3, side, side});
  const auto ids = rt::randint(2, 9, {3, 4});
  const auto positions = rt::tensor<Index>({4}, {11, 0, 1, 8});
  check_same_training(
      nn::parameters(model), [&] { return model(images, ids, positions); },
      [&] { return rt::index_select(model(images, ids).flatten(0, 1), 0, positions); });
  CHECK_THROWS_WITH(model(images, ids, rt::tensor<Index>({1}, {12})), Contains("position 12"));
}

}  // namespace
}  // namespace model_tests
