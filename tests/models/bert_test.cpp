#include "models/fixtures.hpp"

namespace model_tests {
namespace {

models::BertConfig small_bert(const std::string& family) {
  return {.model_type = family,
          .vocab_size = 19,
          .hidden_size = 8,
          .num_hidden_layers = 2,
          .num_attention_heads = 2,
          .intermediate_size = 12,
          .max_position_embeddings = 9,
          .pad_token_id = family == "roberta" ? 1 : 0};
}

TEST_CASE("a checkpointed BERT with dropout has the plain one's gradients, bit for bit") {
  for (const std::string family : {"bert", "roberta"}) {
    const auto batch = batch_of(family + "_masked_lm");
    std::vector<std::size_t> saved_bytes;
    const auto gradients = [&](bool checkpointing, std::uint64_t dropout_seed) {
      rt::manual_seed(0);
      models::BertConfig config = small_bert(family);
      config.gradient_checkpointing = checkpointing;
      MaskedLm model(config);
      const rt::ParameterList parameters = nn::parameters(model);
      rt::optim::AdamW optimizer(parameters);
      rt::manual_seed(dropout_seed);
      std::vector<rt::testing::Bits> all;
      for (int step = 0; step < 3; ++step) {
        const rt::testing::ActivationMeter meter;
        const Values loss =
            rt::cross_entropy(model(batch).flatten(0, 1), batch.input_ids.flatten());
        if (step == 0) saved_bytes.push_back(meter.bytes());
        loss.backward();
        for (const auto& parameter : parameters) all.push_back(bits(parameter.as<float>().grad()));
        optimizer.step();
        optimizer.zero_grad();
      }
      return all;
    };
    const auto plain = gradients(false, 1);
    CHECK(gradients(true, 1) == plain);
    CHECK(saved_bytes[1] < saved_bytes[0]);
    CHECK(gradients(false, 2) != plain);
  }
}

TEST_CASE("chosen positions give those rows of all the logits, and the same gradients") {
  auto model = loaded<MaskedLm>(fixture("roberta_masked_lm"));
  const auto batch = batch_of("roberta_masked_lm");
  const auto positions = rt::tensor<Index>({4}, {20, 3, 8, 3});
  const Values chosen = model(batch, positions);
  const Values all = rt::index_select(model(batch).flatten(0, 1), 0, positions);
  CHECK(error_of(chosen, all) < 1e-6);
  const auto gradient = [&](const Values& logits) {
    nn::zero_grad(model);
    rt::cross_entropy(logits, rt::tensor<Index>({4}, {2, 5, 7, 9})).backward();
    return model.bert.words.weight.grad();
  };
  const Values from_chosen = gradient(chosen);
  CHECK(error_of(from_chosen, gradient(all)) < 1e-5);
  CHECK_THROWS_WITH(model(batch, rt::tensor<Index>({1}, {21})), Contains("index 21"));
}

TEST_CASE("padding does not change a row's embedding, whatever its length") {
  rt::manual_seed(5);
  for (const std::string name : {"bert_encoder", "roberta_encoder"}) {
    const auto model = loaded<Encoder>(fixture(name));
    for (Index length = 1; length <= 7; ++length) {
      const auto ids = rt::randint(2, 19, {1, 7});
      const rt::Tensor<bool> padding = rt::arange(7).unsqueeze(0) >= length;
      for (const auto pooling : {models::Pooling::mean, models::Pooling::pooler}) {
        CHECK(error_of(model.embed({ids, padding}, pooling),
                       model.embed({ids.narrow(1, 0, length)}, pooling)) < 2e-6);
      }
    }
    const Values nothing =
        model.embed({rt::ones<Index>({1, 3}), rt::ones<bool>({1, 3})}, models::Pooling::mean);
    CHECK(nothing.to_vector() == std::vector<float>(8));
  }
}

TEST_CASE("an empty batch, or one with nothing to predict, gives a zero loss and zero gradients") {
  const auto none = rt::zeros<Index>({0});
  const auto check_zero = [&](const rt::ParameterList& parameters, const Values& logits) {
    const Values loss = rt::cross_entropy(logits, none);
    CHECK(loss.item() == 0);
    loss.backward();
    CHECK(parameters[0].has_grad());
    CHECK(static_cast<double>(rt::optim::grad_norm(parameters)) == 0);
  };
  for (const std::string family : {"bert", "roberta"}) {
    models::BertConfig config = small_bert(family);
    config.gradient_checkpointing = family == "roberta";
    MaskedLm masked(config);
    check_zero(nn::parameters(masked), masked(batch_of(family + "_masked_lm"), none));
    for (const Index length : {0, 5}) {
      const auto ids = rt::zeros<Index>({0, length});
      for (const models::TokenBatch<>& batch :
           {models::TokenBatch<>{ids}, {ids, rt::zeros<bool>({0, length}), ids}}) {
        check_zero(nn::parameters(masked), masked(batch, none));
        for (const auto pooling : {models::Pooling::mean, models::Pooling::pooler}) {
          config.classifier_pooling = pooling;
          Classifier classifier(config);
          check_zero(nn::parameters(classifier), classifier(batch));
        }
      }
    }
  }
}

TEST_CASE("a new BERT has normal weights, zero biases and zero padding rows") {
  rt::manual_seed(0);
  for (const std::string family : {"bert", "roberta"}) {
    models::BertConfig config = small_bert(family);
    config.hidden_size = 64;
    config.tie_word_embeddings = false;
    MaskedLm model(config);
    for (const auto& [name, weight] : weights_of(nn::parameters(model))) {
      INFO(std::string(name));
      double squares = 0;
      for (const float value : weight.to_vector()) squares += value * value;
      const double size = std::sqrt(squares / static_cast<double>(weight.numel()));
      if (weight.dim() == 1) {
        CHECK(size == (name.ends_with("bias") ? 0 : 1));
      } else {
        CHECK(std::abs(size - 0.02) < 0.004);
      }
    }
    const std::vector<float> zeros(64);
    CHECK(model.bert.words.weight[*config.pad_token_id].to_vector() == zeros);
    CHECK((model.bert.positions.weight[*config.pad_token_id].to_vector() == zeros) ==
          config.is_roberta());
  }
}

TEST_CASE("a clone of either family has the same names, ties and results") {
  for (const std::string family : {"bert", "roberta"}) {
    const auto batch = batch_of(family + "_masked_lm");
    auto masked = loaded<MaskedLm>(fixture(family + "_masked_lm"));
    auto twin = nn::clone(masked);
    CHECK(identical(weights_of(nn::parameters(twin)), weights_of(nn::parameters(masked))));
    CHECK(bits(twin(batch)) == bits(masked(batch)));
    const auto classifier = loaded<Classifier>(fixture(family + "_classifier"));
    CHECK(bits(nn::clone(classifier)(batch)) == bits(classifier(batch)));
  }
}

TEST_CASE("BERT's presets and limits, and what it refuses") {
  CHECK(models::bert_preset("bert-base").max_length() == 512);
  CHECK(models::bert_preset("roberta-base").max_length() == 512);
  CHECK(models::bert_preset("bert-mini").num_attention_heads == 4);
  CHECK_THROWS_WITH(models::bert_preset("bert-huge"), Contains("'bert-huge' is unknown"));
  CHECK_THROWS_WITH(Encoder(small_bert("albert")), Contains("model_type 'albert'"));

  const Encoder model(small_bert("roberta"), false);
  const auto ids = rt::full<Index>({2, 7}, 5);
  CHECK(model({ids}).shape() == rt::Shape{2, 7, 8});
  CHECK_THROWS_WITH(model({rt::ones<Index>({2, 8})}),
                    "Bert: the input has 8 tokens in a row, but the model has positions for 7; "
                    "truncate it");
  CHECK_THROWS_WITH(model({}), Contains("no input_ids"));
  CHECK_THROWS_WITH(model({rt::ones<Index>({2, 0})}), Contains("at least one token"));
  CHECK_THROWS_WITH(model({rt::full<Index>({1, 1}, 19)}), Contains("index 19"));
  CHECK_THROWS_WITH(model({ids, rt::zeros<bool>({1, 7})}), Contains("key_padding_mask has shape"));
  CHECK_THROWS_WITH(model({ids, {}, ids[0]}), Contains("token_type_ids has shape [7]"));
  CHECK_THROWS_WITH(model.embed({ids}, models::Pooling::pooler), Contains("without a pooler"));

  models::BertConfig config = small_bert("bert");
  config.id2label = {"one"};
  CHECK_THROWS_WITH(Classifier{config}, Contains("num_labels is 2, but id2label has 1"));
}

}  // namespace
}  // namespace model_tests
