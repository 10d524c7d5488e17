// Assigning to a parameter reaches all who hold it; replacing one is noticed by all who hold it.
#include <doctest/doctest.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include <retape/io/save_history.hpp>
#include <retape/nn/lora.hpp>
#include <retape/retape.hpp>

#include "support/files.hpp"
#include "support/floats.hpp"

namespace assignment_test {

using namespace retape;
using doctest::Contains;
using testing::Floats;
using testing::vector_of;

struct Model {
  Parameter<float> weight = vector_of({8});
  Parameter<float> twin;
  Buffer<float> mean = vector_of({4});
  nn::Linear<float> head{1, 1};
  std::vector<nn::Linear<float>> layers;

  Model() {
    twin.tie(weight);
    layers.emplace_back(1, 1);
  }

  void visit(auto& member) {
    member("weight", weight);
    member("twin", twin);
    member("mean", mean);
    member("head", head);
    member("layers", layers);
  }

  Tensor<float> loss() const { return sum(layers[0](head(weight * twin))); }
};

struct Run {
  Model model;
  const ParameterList list = nn::parameters(model);
  const io::TrainingState state{.parameters = list};
  testing::ScratchFolder folder;

  void save() const { io::save_state(folder / "save", state, 1); }

  Floats saved(const std::string& name) const {
    save();
    return io::Safetensors(folder / "save/state.safetensors").read<float>(name).to_vector();
  }
};

template <class X>
concept SubtractsInPlace = requires(X& x, Tensor<float> y) { x -= y; };
static_assert(SubtractsInPlace<Tensor<float>> && !SubtractsInPlace<Parameter<float>>);

TEST_CASE_FIXTURE(Run, "p = p - lr * p.grad() updates the parameter for all who hold it") {
  optim::SGD optimizer(list, {.lr = 0.25});
  (model.weight * model.twin).backward();
  SUBCASE("through the module") { model.weight = model.weight - 0.25 * model.weight.grad(); }
  SUBCASE("through a handle") {
    auto p = list[0].as<float>();
    p = p - 0.25 * p.grad();
  }
  SUBCASE("in two statements, one of them through the tie") {
    model.weight = model.weight - 0.125 * model.weight.grad();
    const Tensor<float> next = model.twin - 0.125 * model.twin.grad();
    model.twin = next;
  }
  CHECK(model.weight.item() == 4);
  CHECK(model.twin.item() == 4);
  CHECK(saved("parameter/weight") == Floats{4});

  optimizer.zero_grad();
  (model.weight * model.twin).backward();
  optimizer.step();
  CHECK(model.weight.item() == 2);
}

TEST_CASE_FIXTURE(Run, "an assigned parameter does not add new gradients to the old one") {
  square(model.weight).backward();
  model.weight = model.weight - 0.25 * model.weight.grad();
  CHECK_THROWS_WITH(square(model.weight).backward(), Contains("'weight' was assigned a new value"));
  model.weight.zero_grad();
  square(model.weight).backward();
  CHECK(model.weight.grad().item() == 8);
}

TEST_CASE_FIXTURE(Run, "an assigned parameter stays frozen") {
  model.weight.requires_grad_(false);
  model.weight = vector_of({1});
  CHECK_FALSE(model.weight.requires_grad());
}

TEST_CASE_FIXTURE(Run, "assigning to a buffer reaches an earlier state, whatever the shape") {
  const Tensor<float> before = model.mean;
  model.mean = model.mean * 0.5;
  model.mean = concat({model.mean.eval(), before}, 0);
  CHECK(saved("buffer/mean") == Floats{2, 4});
}

TEST_CASE_FIXTURE(Run, "another shape replaces a parameter, unless it is shared") {
  CHECK_THROWS_WITH(model.twin = vector_of({1, 2}), Contains("shared by a tie or a handle"));
  auto handle = list.matching("head.bias")[0].as<float>();
  CHECK_THROWS_WITH(handle = vector_of({1, 2}), Contains("'head.bias'"));
  model.head.weight = ones<float>({3, 1});
  CHECK(model.head.weight.shape() == Shape{3, 1});
}

TEST_CASE("a 16-bit parameter is assigned while it is built, but not while it trains") {
  nn::Linear<bf16> layer(1, 1);
  layer.weight = ones<bf16>({1, 1});
  CHECK(layer.weight.item() == 1);
  sum(layer.weight).backward();
  CHECK_THROWS_WITH(layer.weight = layer.weight - 1e-4 * cast<bf16>(layer.weight.grad()),
                    Contains("would round small updates away"));
}

TEST_CASE_FIXTURE(Run, "no way of replacing a parameter gets past those who hold the old one") {
  optim::SGD optimizer(list);
  nn::Linear<float> old;
  Parameter<float> handle;
  SUBCASE("a new submodule") { model.head = nn::Linear<float>(1, 1); }
  SUBCASE("a new submodule for a frozen one") {
    nn::freeze(model.head);
    model.head = nn::Linear<float>(1, 1);
  }
  SUBCASE("a new submodule, while the old one is kept") {
    old = std::exchange(model.head, nn::Linear<float>(1, 1));
  }
  SUBCASE("a new parameter, while a handle to the old one lives") {
    handle = list.matching("head.bias")[0].as<float>();
    model.head.bias = Parameter(vector_of({1}));
  }
  SUBCASE("a tie that is undone") { model.twin = Parameter(model.weight.detach()); }
  SUBCASE("a late tie") { model.head.weight.tie(model.layers[0].weight); }
  SUBCASE("a container that is filled anew") {
    model.layers.clear();
    model.layers.emplace_back(1, 1);
  }
  SUBCASE("a whole model") { model = nn::clone(model); }

  model.loss().backward();
  clip_grad_norm(nn::parameters(model), 1);  // so the new parameters are in some list
  CHECK_THROWS_WITH(optimizer.step(), Contains("was replaced"));
  CHECK_THROWS_WITH(save(), Contains("was replaced"));
}

TEST_CASE_FIXTURE(Run, "a state that has fallen behind its module is neither saved nor restored") {
  save();
  SUBCASE("a new buffer") { model.mean = Buffer(vector_of({1})); }
  SUBCASE("new adapters") { nn::add_lora(model, {.rank = 1, .targets = {"head"}}); }
  CHECK_THROWS_WITH(save(), Contains("make a new TrainingState"));
  CHECK_THROWS_WITH(io::SavedState(folder / "save").restore(state),
                    Contains("make a new TrainingState"));
}

TEST_CASE_FIXTURE(Run, "a DataParallel refuses to step or broadcast for a replaced member") {
  dist::DataParallel parallel(dist::local_world(), list);
  model.mean = Buffer(vector_of({1}));
  CHECK_THROWS_WITH(parallel.broadcast_buffers(), Contains("buffer 'mean' was replaced"));
  model.head = nn::Linear<float>(1, 1);
  CHECK_THROWS_WITH(parallel.backward(model.loss()), Contains("'head.weight' was replaced"));
}

TEST_CASE_FIXTURE(Run, "moving a module, or swapping it out and back, detaches nothing") {
  optim::SGD optimizer(list);
  Model other;
  std::swap(model, other);
  std::swap(model, other);
  model.layers.reserve(100);
  const auto moved = std::make_unique<Model>(std::move(model));
  moved->loss().backward();
  CHECK_NOTHROW(optimizer.step());
  CHECK(saved("parameter/weight") == moved->weight.to_vector());
}

TEST_CASE_FIXTURE(Run, "a new head may have an optimizer of its own beside a frozen old one") {
  nn::freeze(model.head);
  optim::SGD optimizer(list);
  model.head = nn::Linear<float>(1, 1);
  optim::SGD second(nn::parameters(model.head));
  model.loss().backward();
  CHECK_NOTHROW(optimizer.step());
  CHECK_NOTHROW(io::save_state(folder / "both", {list, {&optimizer, &second}}, 1));
}

TEST_CASE_FIXTURE(Run, "a handle refuses a new parameter, but can be moved, swapped and sorted") {
  auto p = list[0].as<float>();
  CHECK_THROWS_WITH(p = Parameter<float>(p - 1), Contains("to a handle would leave"));

  std::vector<Parameter<float>> handles;
  for (const AnyParameter& each : list) handles.insert(handles.begin(), each.as<float>());
  std::ranges::sort(handles, {}, [](const auto& each) { return -each.item(); });
  std::swap(handles.front(), handles.back());
  handles.erase(handles.begin());
  CHECK(handles.back().item() == 8);
  CHECK_THROWS_WITH(handles.back() = Parameter<float>(p - 1), Contains("'weight'"));

  model.twin = std::move(p);
  nn::parameters(model);
  CHECK_NOTHROW(model.twin = Parameter(vector_of({1})));
}

}  // namespace assignment_test
