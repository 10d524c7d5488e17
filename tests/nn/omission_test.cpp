// Members that `visit` leaves out.
#include <doctest/doctest.h>

#include <array>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include <retape/io/pretrained.hpp>
#include <retape/retape.hpp>

#include "support/files.hpp"

namespace omission_test {

using namespace retape;
using doctest::Contains;
using Linear = nn::Linear<float>;

/// It has a constructor, so that it is no aggregate.
template <class Extra>
struct Forgetful {
  Linear head{2, 2};
  Extra extra;

  explicit Forgetful(Extra member) : extra(std::move(member)) {}
  void visit(auto& member) { member("head", head); }
};

template <class Extra>
struct Complete : Forgetful<Extra> {
  explicit Complete(Extra member) : Forgetful<Extra>(std::move(member)) {}

  void visit(auto& member) {
    member("head", this->head);
    member("extra", this->extra);
  }
};

std::vector<Linear> one_layer() {
  std::vector<Linear> layers;
  layers.emplace_back(2, 3, false);
  return layers;
}

void update_by_hand(const ParameterList& parameters) {
  for (const AnyParameter& parameter : parameters) {
    parameter.as<float>().add_(parameter.as<float>().grad(), -0.1);
    parameter.zero_grad();
  }
}

void check_is_refused(auto extra, const char* what) {
  const testing::ScratchFolder folder;
  io::save_pretrained(Complete<int>(0), folder / "model");
  Forgetful model(std::move(extra));
  CHECK_THROWS_WITH(io::load_pretrained(model, folder / "model"), Contains(what));
  CHECK_THROWS_WITH(io::save_pretrained(model, folder / "other"), Contains(what));
  CHECK_THROWS_WITH(nn::parameters(model), Contains(what));
  CHECK_THROWS_WITH(nn::eval(model), Contains("omission_test::Forgetful<"));
}

TEST_CASE("a member that visit leaves out is refused by loading, saving, listing and eval") {
  check_is_refused(Linear(2, 3, false), "holds a parameter of shape [3, 2]");
  check_is_refused(std::move(Parameter(ones<float>({4})).requires_grad_(false)), "shape [4]");
  check_is_refused(std::optional(Buffer(ones<float>({5}))), "holds a buffer of shape [5]");
  check_is_refused(nn::Dropout{0.1}, "holds a Dropout");
  check_is_refused(std::array{nn::DropPath{0.1}}, "DropPath");
}

TEST_CASE("a member is missed at any depth, by a derived module too, and by clone") {
  struct Derived : Linear {
    nn::Dropout dropout;
  };
  Complete<std::vector<Derived>> model{std::vector<Derived>(2)};
  CHECK_THROWS_WITH(nn::eval(model), Contains("Derived at 'extra.0' holds a Dropout"));
  CHECK_THROWS_WITH(nn::clone(Derived()), Contains("holds a Dropout"));
}

struct Deliberate {
  Linear head{2, 2};
  Linear teacher{2, 2};
  nn::Dropout noise;
  std::vector<nn::Dropout> noises = std::vector<nn::Dropout>(1);
  Parameter<float> tied, absent;
  const Buffer<float> mask = ones<float>({2});
  Index width = 2;

  Deliberate() { tied.tie(head.weight); }

  void visit(auto& member) {
    member("head", head);
    member("mask", mask);
    nn::skip(member, teacher);
    nn::skip(member, noise);
    nn::skip(member, noises);
  }
};

TEST_CASE("skipped members, ties, undefined parameters and settings may stay unnamed") {
  Deliberate model;
  CHECK(nn::parameters(model).size() == 2);
  nn::eval(model);
  CHECK(sum(model.noise(ones<float>({1000})) == 0).item() > 0);
  CHECK_NOTHROW(model.noises[0](ones<float>({1})));
}

TEST_CASE("a container that visit leaves out does not stay random after loading") {
  const testing::ScratchFolder folder;
  const Complete source(one_layer());
  io::save_pretrained(source, folder / "model");
  Forgetful model(one_layer());
  const Linear other_shape(2, 4);
  auto listed = one_layer();
  auto loaded_later = Complete(one_layer());
  nn::parameters(listed);
  io::load_pretrained(model, folder / "model");
  io::load_pretrained(loaded_later, folder / "model");

  const NoGrad inference;
  const Tensor<float> x = model.head(ones<float>({1, 2}));
  CHECK_THROWS_WITH(model.extra[0](x), Contains("the file's 'extra.0.weight' found no place"));
  CHECK_NOTHROW(other_shape(x));
  CHECK_NOTHROW(listed[0](x));
  CHECK_NOTHROW(loaded_later.extra[0](x));
  CHECK_NOTHROW(source.extra[0](x));
}

TEST_CASE("a container that visit leaves out does not stay untrained under a hand-written update") {
  Forgetful model(one_layer());
  const auto backward = [&] { sum(model.extra[0](model.head(ones<float>({1, 2})))).backward(); };
  const ParameterList parameters = nn::parameters(model);
  backward();
  backward();  // accumulation is no update
  update_by_hand(parameters);
  CHECK_THROWS_WITH(backward(), Contains("shape [3, 2] got a gradient, but no list"));
  CHECK_FALSE(model.head.weight.has_grad());
}

TEST_CASE("a parameter outside every module may be updated by hand, before the others or after") {
  for (const bool first : {true, false}) {
    Linear layer(1, 1);
    Parameter<float> scale = ones<float>({});
    for (int step = 0; step < 3; ++step) {
      CHECK_NOTHROW(sum(layer(ones<float>({1, 1})) * scale).backward());
      if (first) scale.add_(scale.grad(), -0.1);
      update_by_hand(nn::parameters(layer));
      if (!first) scale.add_(scale.grad(), -0.1);
    }
  }
}

TEST_CASE("a container of dropouts that visit leaves out does not go on dropping after eval") {
  const Tensor<float> x = ones<float>({4});
  Forgetful model(std::vector<nn::Dropout>(1));
  nn::Dropout alone;
  nn::train(alone);
  nn::eval(model);
  CHECK_THROWS_WITH(model.extra[0](x), Contains("Dropout: it still drops after nn::eval"));
  CHECK_NOTHROW(alone(x));
  nn::train(model);
  CHECK_NOTHROW(model.extra[0](x));
}

template <class Model>
void check_raises_no_suspicion(Model model) {
  const nn::Dropout alone;
  nn::eval(model);
  CHECK_NOTHROW(alone(ones<float>({4})));
}

TEST_CASE("eval of a module that names all its fields leaves other dropouts alone") {
  check_raises_no_suspicion(Complete(one_layer()));
  check_raises_no_suspicion(nn::TransformerBlock<float>(2, 1, 2));
  check_raises_no_suspicion(nn::BatchNorm<float>(2));
}

TEST_CASE("threads build, walk and destroy modules at once") {
  std::array<std::size_t, 4> counts{};
  std::vector<std::jthread> threads;
  for (std::size_t& count : counts) {
    threads.emplace_back([&count] {
      for (int k = 0; k < 50; ++k) {
        Deliberate model;
        nn::eval(model);
        count += nn::parameters(model).size();
      }
    });
  }
  threads.clear();
  for (const std::size_t count : counts) CHECK(count == 100);
}

}  // namespace omission_test
