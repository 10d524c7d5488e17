// Which objects a module answers for: all that it owns, and no others.
#include <doctest/doctest.h>

#include <any>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <retape/io/pretrained.hpp>
#include <retape/retape.hpp>

#include "support/files.hpp"

namespace ownership_test {

using namespace retape;
using doctest::Contains;
using Linear = nn::Linear<float>;

struct Block {
  Linear layer{2, 2};
  nn::Dropout dropout{0.5};

  void visit(auto& member) {
    member("layer", layer);
    member("dropout", dropout);
  }
  Tensor<float> operator()(const Tensor<float>& x) const { return dropout(layer(x)); }
};

struct Stack {
  std::vector<Block> blocks = std::vector<Block>(1);

  void visit(auto& member) { member("blocks", blocks); }
};

template <class Extra>
struct Plain {
  Extra extra{};
  Linear head{2, 2};

  void visit(auto& member) { member("head", head); }
};

template <class Extra>
struct Constructed {
  Extra extra;
  Linear head{2, 2};

  explicit Constructed(Extra member = {}) : extra(std::move(member)) {}
  void visit(auto& member) { member("head", head); }
};

struct Whole {
  std::vector<Block> extra = std::vector<Block>(1);
  Linear head{2, 2};

  void visit(auto& member) {
    member("extra", extra);
    member("head", head);
  }
};

template <class Extra>
void check_is_found(Extra extra) {
  nn::parameters(extra);
  nn::freeze(extra);
  Plain<Extra> model{.extra = std::move(extra)};
  CHECK_THROWS_WITH(nn::eval(model), Contains("that its `visit` leaves out"));
}

TEST_CASE("what an aggregate owns is missed even if it was walked alone, or made by a thread") {
  check_is_found(std::make_unique<Block>());
  check_is_found(std::make_shared<Stack>());
  check_is_found(Stack());
  check_is_found(std::async(std::launch::async, [] { return std::vector<Block>(2); }).get());
  std::map<std::string, std::optional<Block>> named;
  named["a"].emplace();
  check_is_found(std::move(named));
}

struct Flattened {
  std::unique_ptr<Block> block = std::make_unique<Block>();
  std::vector<Parameter<float>> ties = std::vector<Parameter<float>>(1);
  std::vector<Block> empty;
  Linear* borrowed = nullptr;
  std::shared_ptr<const Linear> constant = std::make_shared<const Linear>(2, 2);

  void visit(auto& member) { block->visit(member); }
};

TEST_CASE("an aggregate need not name what is reached otherwise, borrowed, constant or empty") {
  Linear other(2, 2);
  Flattened model;
  model.ties[0].tie(model.block->layer.weight);
  model.borrowed = &other;
  CHECK(nn::parameters(model).size() == 2);
}

struct WithArray {
  int sizes[2]{};  // NOLINT(*-avoid-c-arrays)
  int last = 0;
};
struct WithBase : Block {
  int last = 0;
};
struct WithUnion {
  int first = 0;
  union {
    int a;
    float b;
  };
};
struct WithReference {
  static inline int shared = 0;
  int first = 0;
  int& last = shared;
};
struct WithSettings {
  std::optional<Index> a;
  std::any b;
  std::function<void()> c;
  Tensor<float> d;
  Shape e;
  std::string f;
};
static_assert(detail::known_field_count<WithArray>() == 0 &&
              detail::known_field_count<WithBase>() == 0 &&
              detail::known_field_count<WithUnion>() == 0 &&
              detail::known_field_count<WithReference>() == 0);
static_assert(detail::known_field_count<WithSettings>() == 6);

TEST_CASE("clone, freeze and another module's train hide no omission") {
  const testing::ScratchFolder folder;
  io::save_pretrained(Whole(), folder / "whole");
  Constructed<std::vector<Block>> model, other(std::vector<Block>(1));
  model.extra.push_back(nn::clone(Block()));
  nn::freeze(model.extra);
  nn::eval(model);
  nn::train(other);
  const Tensor<float> x = ones<float>({1, 2});
  CHECK_THROWS_WITH(model.extra[0].dropout(x), Contains("still drops"));
  io::load_pretrained(model, folder / "whole");
  CHECK_THROWS_WITH(model.extra[0].layer(x), Contains("never loaded"));
}

TEST_CASE("an update that clears the gradient first hides no omission") {
  Constructed model(std::vector<Block>(1));
  const auto backward = [&] {
    sum(model.head(model.extra[0].layer(ones<float>({1, 2})))).backward();
  };
  backward();
  for (const AnyParameter& handle : nn::parameters(model)) {
    const Tensor<float> gradient = handle.as<float>().grad();
    handle.zero_grad();
    handle.as<float>().add_(gradient, -0.1);
  }
  CHECK_THROWS_WITH(backward(), Contains("no list"));
}

template <class Model>
void check_leaves_others_alone(Model model) {
  const testing::ScratchFolder folder;
  io::save_pretrained(Whole(), folder / "whole");
  const Stack student;
  const Buffer<float> mean = ones<float>({2});
  nn::eval(model);
  io::load_pretrained(model, folder / "whole");
  CHECK_NOTHROW(student.blocks[0](ones<float>({1, 2}) - mean));
}

TEST_CASE("an unnamed setting casts no suspicion on other objects") {
  check_leaves_others_alone(Plain<Index>{.extra = 8});
  check_leaves_others_alone(Plain<std::string>{.extra = "name"});
  check_leaves_others_alone(Constructed<Index>(768));
  check_leaves_others_alone(Constructed<double>(0.125));
}

TEST_CASE("an input may be updated by hand against a model that is not") {
  Block model;
  Parameter<float> delta = zeros<float>({1, 2});
  SUBCASE("that was never walked") {}
  SUBCASE("while the input is in a list") {
    nn::eval(model);
    nn::parameters(delta);
  }
  for (int step = 0; step < 3; ++step) {
    CHECK_NOTHROW(sum(model(delta + 1)).backward());
    delta.add_(sign(delta.grad()), 0.01);
    delta.zero_grad();
  }
}

struct Parent;

struct Child {
  Parent* parent = nullptr;
  std::shared_ptr<const Linear> teacher = std::make_shared<const Linear>(2, 2);
  Linear layer{2, 2};

  void visit(auto& member) {
    member("layer", layer);
    nn::skip(member, parent);
    nn::skip(member, teacher);
  }
};

struct Parent {
  Child child;

  void visit(auto& member) { member("child", child); }
};

TEST_CASE("skip takes a pointer back to the parent, and a constant module") {
  Parent model;
  model.child.parent = &model;
  CHECK(nn::parameters(model).size() == 2);
}

// ThreadSanitizer is what sees this one fail.
TEST_CASE("a thread may destroy a module while another loads") {
  const testing::ScratchFolder folder;
  io::save_pretrained(Whole(), folder / "whole");
  Constructed model(std::vector<Block>(1));
  auto other = std::make_unique<Linear>(2, 2);
  nn::parameters(*other);
  const std::jthread thread([&] { other.reset(); });
  CHECK(io::load_pretrained(model, folder / "whole").unexpected.size() == 2);
}

}  // namespace ownership_test
