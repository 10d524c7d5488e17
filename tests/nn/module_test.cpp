// What `visit` makes possible: names, ties, freezing, modes and clones.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include <retape/retape.hpp>

#include "support/bits.hpp"

namespace rt = retape;
namespace nn = retape::nn;
using doctest::Contains;
using rt::testing::bits;

namespace {

using Linear = nn::Linear<float>;
using Names = std::vector<std::string>;

Linear small() { return {2, 2, false}; }

Names names(const rt::ParameterList& parameters) {
  Names result;
  for (const rt::AnyParameter& parameter : parameters) result.push_back(parameter.name());
  return result;
}

/// Whether two lists have equal names and values, but no parameter in common.
bool are_copies(const rt::ParameterList& a, const rt::ParameterList& b) {
  return std::ranges::equal(a, b, [](const rt::AnyParameter& x, const rt::AnyParameter& y) {
    return x != y && x.name() == y.name() && bits(x.as<float>()) == bits(y.as<float>());
  });
}

template <class Member>
struct Holder {
  Member held{};

  void visit(auto& member) { member("held", held); }
};

struct Containers {
  std::vector<std::vector<Linear>> grid;
  std::array<Linear, 1> fixed;
  std::optional<Linear> present, absent;
  std::unique_ptr<Linear> owned, null;
  std::map<std::string, Linear> heads;
  std::vector<std::pair<Linear, Linear>> pairs;

  void visit(auto& member) {
    member("grid", grid);
    member("fixed", fixed);
    member("present", present);
    member("absent", absent);
    member("owned", owned);
    member("null", null);
    member("heads", heads);
    member("pairs", pairs);
  }
};

Containers filled_containers() {
  Containers model;
  model.grid.resize(2);
  model.grid[1].push_back(Linear(2, 2));
  model.fixed[0] = small();
  model.present = small();
  model.owned = std::make_unique<Linear>(small());
  model.heads["text"] = small();
  model.heads["image"] = small();
  model.pairs.emplace_back(small(), small());
  return model;
}

template <class T>
struct Tied {
  nn::Embedding<T> table{5, 4};
  nn::BatchNorm<T> norm{4};
  nn::Dropout dropout{0.25};
  nn::Linear<T> head{4, 5};

  void visit(auto& member) {
    member("table", table);
    member("norm", norm);
    member("dropout", dropout);
    member("head", head);
  }

  rt::Tensor<T> operator()() const { return head(dropout(norm(table(rt::arange(5))))); }
};

template <class T = float>
Tied<T> tied_model() {
  Tied<T> model;
  model.head.weight.tie(model.table.weight);
  return model;
}

/// A walk cannot see behind the pointer, since the constructor hides the fields.
template <class Body>
struct Forgetful {
  std::unique_ptr<Body> body;
  Linear head{2, 2};

  explicit Forgetful(std::unique_ptr<Body> hidden = {}) : body(std::move(hidden)) {}
  void visit(auto& member) { member("head", head); }
};

struct Sized {
  Linear layer;

  explicit Sized(rt::Index width) : layer(width, width) {}
  void visit(auto& member) { member("layer", layer); }
};

const rt::models::VitConfig tiny_vit{.image_size = 2,
                                     .patch_size = 1,
                                     .num_channels = 1,
                                     .hidden_size = 2,
                                     .num_hidden_layers = 2,
                                     .num_attention_heads = 1,
                                     .intermediate_size = 2,
                                     .num_labels = 2};

}  // namespace

TEST_CASE("parameters are named by their path through modules and containers") {
  Containers model = filled_containers();
  CHECK(names(nn::parameters(model)) == Names{"grid.1.0.weight", "grid.1.0.bias", "fixed.0.weight",
                                              "present.weight", "owned.weight",
                                              "heads.image.weight", "heads.text.weight",
                                              "pairs.0.0.weight", "pairs.0.1.weight"});
  CHECK(nn::named_parameters(model)[4].first == "owned.weight");
  CHECK(nn::named_parameters(model)[4].second == rt::AnyParameter(model.owned->weight));
  CHECK(nn::parameters(model).numel() == 34);
}

TEST_CASE("a module that is paired with a setting is still a module") {
  Holder<std::pair<nn::Dropout, int>> model;
  nn::eval(model);
  CHECK_FALSE(model.held.first.training);
}

TEST_CASE("a function pointer, or a struct that looks like a pair, is a setting") {
  struct Range {
    int first, second;
  };
  Holder<std::pair<Range, Holder<int (*)()>>> model{{{1, 2}, {[] { return 3; }}}};
  CHECK(nn::parameters(model).empty());
  const auto copy = nn::clone(model);
  CHECK(copy.held.first.second == 2);
  CHECK(copy.held.second.held() == 3);
}

TEST_CASE("a tied parameter is listed once, and a pattern finds it under either name") {
  auto model = tied_model();
  const rt::ParameterList all = nn::parameters(model);
  CHECK(names(all) == Names{"table.weight", "norm.weight", "norm.bias", "head.bias"});
  CHECK(names(all.matching("*.bias")) == Names{"norm.bias", "head.bias"});
  CHECK(names(all.matching("[a-h]*")) == Names{"head.bias", "head.weight"});
  CHECK(all.matching("*.weight").size() == 2);
  CHECK(all.matching("head").empty());
  CHECK((all.matching("table.*") + all.matching("head.*")).size() == 2);
}

TEST_CASE("errors keep a parameter's full name after a walk over part of the model") {
  rt::models::VitForImageClassification<float> model(tiny_vit);
  nn::parameters(model);
  const rt::ParameterList part = nn::parameters(model.vit.blocks[1].mlp);
  CHECK_THROWS_WITH(part[0].as<double>(),
                    Contains("'vit.encoder.layer.1.intermediate.dense.weight'"));
}

TEST_CASE("frozen parameters get no gradient until they are unfrozen") {
  auto model = tied_model();
  const auto with_gradients = [&] {
    return names(nn::parameters(model).filter(std::mem_fn(&rt::AnyParameter::has_grad)));
  };
  nn::freeze(model.head);
  rt::sum(model()).backward();
  CHECK(with_gradients() == Names{"norm.weight", "norm.bias"});

  nn::freeze(nn::parameters(model).matching("norm.*"));
  CHECK(with_gradients().empty());
  CHECK_FALSE(model().requires_grad());

  nn::unfreeze(model);
  rt::sum(model()).backward();
  CHECK(with_gradients() == names(nn::parameters(model)));
  nn::zero_grad(model);
  CHECK(with_gradients().empty());
}

TEST_CASE("train and eval reach every kind of dropout") {
  for (double rt::models::VitConfig::* rate :
       {&rt::models::VitConfig::hidden_dropout_prob, &rt::models::VitConfig::drop_path_rate,
        &rt::models::VitConfig::attention_probs_dropout_prob}) {
    rt::manual_seed(0);
    rt::models::VitConfig config = tiny_vit;
    config.*rate = 0.5;
    const auto images = rt::randn<float>({16, 1, 2, 2});
    rt::models::Vit<float> model(config, false);
    nn::eval(model);
    const auto draws = rt::default_generator().draws();
    const auto quiet = bits(model.encode(images));
    CHECK(rt::default_generator().draws() == draws);
    nn::train(model);
    CHECK(bits(model.encode(images)) != quiet);
  }
}

TEST_CASE("a parameter that visit forgot is reported before any update, unless it is frozen") {
  Forgetful<Linear> model{std::make_unique<Linear>(3, 2, false)};
  rt::optim::SGD optimizer(nn::parameters(model));
  SUBCASE("as it is") {}
  SUBCASE("after its module was frozen and unfrozen") {
    nn::freeze(model.body);
    nn::unfreeze(model.body);
    nn::zero_grad(model.body);
  }
  const auto before = bits(model.head.weight);
  rt::sum(model.head((*model.body)(rt::ones<float>({1, 3})))).backward();
  CHECK_THROWS_WITH(optimizer.step(), Contains("SGD: a parameter of shape [2, 3] got a gradient"));
  CHECK(bits(model.head.weight) == before);
  nn::freeze(model.body);
  optimizer.step();
  CHECK(bits(model.head.weight) != before);
}

TEST_CASE("a whole ViT that visit forgot is reported") {
  using Vit = rt::models::VitForImageClassification<float>;
  Forgetful<Vit> model{std::make_unique<Vit>(tiny_vit)};
  rt::optim::SGD optimizer(nn::parameters(model));
  rt::sum(model.head((*model.body)(rt::ones<float>({1, 1, 2, 2})))).backward();
  CHECK_THROWS_WITH(optimizer.step(), Contains("name it in its module's `visit`"));
}

TEST_CASE("an optimizer may take just some of the listed parameters") {
  auto model = tied_model();
  rt::optim::SGD optimizer(nn::parameters(model).matching("head.bias"));
  const auto table = bits(model.table.weight);
  const auto bias = bits(model.head.bias);
  rt::sum(model()).backward();
  optimizer.step();
  CHECK(bits(model.table.weight) == table);
  CHECK(bits(model.head.bias) != bias);
}

TEST_CASE("a clone is deep, and keeps ties, frozen parameters, buffers, modes and settings") {
  auto model = tied_model();
  rt::sum(model()).backward();
  nn::freeze(model.norm);
  nn::eval(model.norm);
  model.dropout.p = 0;
  model.norm.options.eps = 0.5;

  const rt::Generator generator = rt::default_generator();
  auto copy = nn::clone(model);
  CHECK(rt::default_generator() == generator);
  CHECK(are_copies(nn::parameters(copy), nn::parameters(model)));
  CHECK(rt::AnyParameter(copy.head.weight) == rt::AnyParameter(copy.table.weight));
  CHECK_FALSE(copy.norm.weight.requires_grad());
  CHECK(copy.head.bias.requires_grad());
  CHECK_FALSE(copy.head.bias.has_grad());

  const auto output = bits(model());
  model.norm.running_mean.copy_(rt::ones<float>({}));
  nn::init::constant_(model.table.weight, 0);
  CHECK(bits(copy()) == output);
}

TEST_CASE("a clone keeps the digits that only a master has") {
  auto model = tied_model<rt::bf16>();
  nn::init::constant_(model.head.bias, 1 + 0x1p-12);
  const auto copy = nn::clone(model);
  CHECK(copy.head.bias[0].item() == 1);
  CHECK(rt::detail::state_of(copy.head.bias).precise().data<float>()[0] == 1 + 0x1p-12);
}

TEST_CASE("a clone fills and empties its containers like the original's") {
  Containers model = filled_containers();
  Containers copy = nn::clone(model);
  CHECK(are_copies(nn::parameters(copy), nn::parameters(model)));

  struct Stocked : Containers {
    Stocked() : Containers(filled_containers()) {}
  } stocked;
  stocked.grid.pop_back();
  stocked.present.reset();
  stocked.owned.reset();
  stocked.heads.erase("image");
  stocked.heads["video"] = small();
  Stocked thinned = nn::clone(stocked);
  CHECK(are_copies(nn::parameters(thinned), nn::parameters(stocked)));
}

TEST_CASE("an unordered map lists its parameters by name, in a clone too") {
  Holder<std::unordered_map<int, Linear>> model;
  for (const int key : {2, 1, 3}) model.held[key] = small();
  auto copy = nn::clone(model);
  CHECK(names(nn::parameters(model)) == Names{"held.1.weight", "held.2.weight", "held.3.weight"});
  CHECK(are_copies(nn::parameters(copy), nn::parameters(model)));
}

TEST_CASE("a module that two pointers share is one module in the clone") {
  Holder<std::vector<std::shared_ptr<nn::BatchNorm<float>>>> model;
  model.held.assign(2, std::make_shared<nn::BatchNorm<float>>(3));
  auto copy = nn::clone(model);
  CHECK(copy.held[0] == copy.held[1]);
  CHECK(are_copies(nn::parameters(copy), nn::parameters(model)));
}

TEST_CASE("a clone passes arguments to the constructor, and throws if members cannot be made") {
  Sized model(3);
  Sized copy = nn::clone(model, 3);
  CHECK(are_copies(nn::parameters(copy), nn::parameters(model)));

  Holder<std::vector<Sized>> list;
  list.held.emplace_back(3);
  CHECK_THROWS_WITH(nn::clone(list), Contains("clone: the new module has other members"));
}

TEST_CASE("a cloned ViT has the original's names and output") {
  rt::models::VitForImageClassification<float> model(tiny_vit);
  auto copy = nn::clone(model);
  const auto images = rt::randn<float>({3, 1, 2, 2});
  CHECK(are_copies(nn::parameters(copy), nn::parameters(model)));
  CHECK(bits(copy(images)) == bits(model(images)));
}
