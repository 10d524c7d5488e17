// Layers, the ViT and the optimizers against fixtures/make_training.py's results from PyTorch.
#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <fstream>
#include <string>
#include <vector>

#include <retape/retape.hpp>

#include "support/bits.hpp"

namespace rt = retape;
using nlohmann::json;

namespace {

const json& fixture(const char* key) {
  static const json all = json::parse(std::ifstream(RETAPE_FIXTURES "/training.json"));
  return all.at(key);
}

/// The script's function of the same name.
template <class T>
rt::Tensor<T> pattern(const std::string& name, const rt::Shape& shape) {
  rt::Index salt = 0;
  for (rt::Index place = 0; const char byte : name) salt += ++place * byte;
  const double shift = name.ends_with("weight") && shape.rank() == 1 ? 0.5 : -0.5;
  std::vector<double> values;
  for (rt::Index i = 1; i <= shape.numel(); ++i) {
    const rt::Index residue = (i * i * 7919 + i * salt * 104729 + salt) % 2003;
    values.push_back(static_cast<double>(residue) / 2002 + shift);
  }
  return rt::tensor<T>(shape, values);
}

template <class T>
rt::ParameterList with_patterns(const rt::ParameterList& parameters) {
  for (const rt::AnyParameter& any : parameters) {
    any.as<T>().copy_(pattern<T>(any.name(), any.shape()));
  }
  return parameters;
}

/// Of the absolute error. The fixture has twelve digits, and its numbers are of order 1.
template <class T>
constexpr double tolerance = std::same_as<T, float> ? 2e-5 : 1e-10;

template <class T>
void check_close(const rt::Tensor<T>& ours, const json& theirs) {
  REQUIRE(ours.shape() == rt::Shape(theirs.at("shape").get<std::vector<rt::Index>>()));
  double worst = 0;
  for (std::size_t i = 0; const T value : ours.to_vector()) {
    worst = rt::detail::larger(worst, std::abs(value - theirs.at("values")[i++].get<double>()));
  }
  CHECK(worst < tolerance<T>);
}

enum class Part { weights, gradients };

template <class T>
void check_all(Part part, const rt::ParameterList& parameters, const json& results) {
  const json& theirs = results.at(part == Part::weights ? "weights" : "gradients");
  REQUIRE(parameters.size() == theirs.size());
  for (const rt::AnyParameter& any : parameters) {
    INFO(any.name());
    check_close(part == Part::weights ? any.as<T>().detach() : any.as<T>().grad(),
                theirs.at(any.name()));
  }
}

template <class T>
void check_pass(const rt::Tensor<T>& x, const rt::Tensor<T>& y, const rt::ParameterList& parameters,
                const json& theirs) {
  y.backward(pattern<T>("seed", y.shape()));
  check_close(y, theirs.at("output"));
  check_close(x.grad(), theirs.at("input_gradient"));
  check_all<T>(Part::gradients, parameters, theirs);
}

/// Checks ten steps against the fixture, and returns the bits of all losses and gradients.
template <class T>
std::vector<rt::testing::Bits> check_vit_training(bool checkpointing) {
  const json& theirs = fixture("vit");
  rt::models::VitForImageClassification<T> model({.image_size = 8,
                                                  .patch_size = 4,
                                                  .num_channels = 2,
                                                  .hidden_size = 8,
                                                  .num_hidden_layers = 2,
                                                  .num_attention_heads = 2,
                                                  .intermediate_size = 12,
                                                  .num_labels = 3,
                                                  .gradient_checkpointing = checkpointing});
  const rt::ParameterList parameters = with_patterns<T>(rt::nn::parameters(model));
  // The keys' bias has a zero gradient, whose rounding errors a smaller eps would blow up.
  rt::optim::AdamW optimizer(parameters,
                             {.lr = 0.01, .betas = {0.9, 0.95}, .eps = 1e-4, .weight_decay = 0.1});
  std::vector<rt::testing::Bits> history;
  for (int step = 0; step < 10; ++step) {
    CAPTURE(step);
    const auto logits = model(pattern<T>("images" + std::to_string(step), {4, 2, 8, 8}));
    const auto labels =
        rt::tensor<rt::Index>({4}, {step % 3, (step + 1) % 3, (step + 2) % 3, step % 3});
    const rt::Tensor<T> loss = rt::cross_entropy(logits, labels);
    loss.backward();
    if (step == 0) {
      check_close(logits, theirs.at("logits"));
      check_all<T>(Part::gradients, parameters, theirs);
    }
    history.push_back(rt::testing::bits(loss));
    for (const auto& any : parameters) history.push_back(rt::testing::gradient_bits(any.as<T>()));
    const double norm = rt::clip_grad_norm(parameters, 1);
    CHECK(std::abs(loss.item() - theirs.at("losses")[step].get<double>()) < tolerance<T>);
    CHECK(std::abs(norm - theirs.at("norms")[step].get<double>()) < tolerance<T>);
    optimizer.step();
    optimizer.zero_grad();
  }
  check_all<T>(Part::weights, parameters, theirs);
  return history;
}

}  // namespace

TEST_CASE_TEMPLATE(
    "a ViT has the names of transformers' and trains as it does, checkpointed or not", T, double,
    float) {
  const auto plain = check_vit_training<T>(false);
  CHECK(check_vit_training<T>(true) == plain);
}

TEST_CASE_TEMPLATE("a pre-norm block is PyTorch's encoder layer", T, double, float) {
  rt::nn::TransformerBlock<T> block(8, 2, 12);
  const rt::ParameterList parameters = with_patterns<T>(rt::nn::parameters(block));
  const auto x = pattern<T>("x", {2, 5, 8}).requires_grad_();
  check_pass(x, block(x), parameters, fixture("pre_norm"));
}

TEST_CASE_TEMPLATE("a post-norm block with masks is PyTorch's encoder layer", T, double, float) {
  rt::nn::TransformerBlock<T> block(8, 2, 12,
                                    {.norm_first = false, .activation = rt::nn::Activation::relu});
  const rt::ParameterList parameters = with_patterns<T>(rt::nn::parameters(block));
  const auto x = pattern<T>("x", {2, 5, 8}).requires_grad_();
  const rt::Tensor<bool> padded = rt::arange(5) >= rt::tensor<rt::Index>({2, 1}, {5, 3});
  check_pass(x, block(x, {.key_padding_mask = padded, .is_causal = true}), parameters,
             fixture("post_norm"));
}

TEST_CASE_TEMPLATE("BatchNorm is PyTorch's, in training and then in evaluation", T, double, float) {
  rt::nn::BatchNorm<T> norm(3, {.eps = 1e-3, .momentum = 0.3});
  const rt::ParameterList parameters = with_patterns<T>(rt::nn::parameters(norm));
  for (int step = 0; step < 3; ++step) {
    CAPTURE(step);
    const json& theirs = fixture("batch_norm").at(step);
    rt::nn::train(norm, step < 2);
    rt::nn::zero_grad(norm);
    const auto x = pattern<T>("x" + std::to_string(step), {4, 3, 2, 2}).requires_grad_();
    check_pass(x, norm(x), parameters, theirs);
    check_close(norm.running_mean.eval(), theirs.at("running_mean"));
    check_close(norm.running_var.eval(), theirs.at("running_var"));
    check_close(norm.num_batches_tracked.eval(), theirs.at("num_batches_tracked"));
  }
}

TEST_CASE_TEMPLATE("SGD is PyTorch's, with momentum, Nesterov and decay", T, double, float) {
  REQUIRE(fixture("sgd").size() == 6);
  for (const json& theirs : fixture("sgd")) {
    const rt::optim::SGDOptions options{.lr = theirs.at("lr"),
                                        .momentum = theirs.at("momentum"),
                                        .weight_decay = theirs.at("weight_decay"),
                                        .nesterov = theirs.at("nesterov")};
    INFO(options.momentum, ", ", options.weight_decay, ", ", options.nesterov);
    const rt::Parameter<T> w(pattern<T>("w", {19}));
    rt::optim::SGD optimizer({w}, options);
    for (int step = 0; step < 5; ++step) {
      rt::sum(w * w * pattern<T>("x" + std::to_string(step), w.shape())).backward();
      optimizer.step();
      optimizer.zero_grad();
    }
    check_close(w.detach(), theirs.at("weights"));
  }
}
