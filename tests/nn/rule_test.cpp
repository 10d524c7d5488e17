// Users' optimizer rules and Muon: their results, their state, and all that the optimizer adds.
#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <array>
#include <fstream>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include <retape/io/save_history.hpp>
#include <retape/retape.hpp>

#include "support/bits.hpp"
#include "support/files.hpp"
#include "support/user_rules.hpp"

namespace rule_test {

namespace rt = retape;
namespace optim = rt::optim;
using doctest::Contains;
using nlohmann::json;
using optim::RuleOptimizer;
using optim::State;
using optim::Step;
using rt::Index;
using rt::testing::Bits;
using rt::testing::bits;
using user_rules::Adafactor;
using user_rules::Adagrad;
using user_rules::Lion;
using user_rules::pattern;
using Floats = rt::Tensor<float>;
using Weight = rt::Parameter<float>;

const json& from_pytorch(const char* optimizer) {
  static const json all = json::parse(std::ifstream(RETAPE_FIXTURES "/optimizers.json"));
  return all.at(optimizer);
}

template <class T = float>
double error_against(const json& run, const optim::Rule auto& rule) {
  const rt::Shape shape(run.at("shape").get<std::vector<Index>>());
  return user_rules::relative_error(user_rules::ten_steps<T>(rule, shape),
                                    run.at("weights").get<std::vector<float>>());
}

/// Steps with gradients that every element type holds exactly.
template <class T>
void step_with(optim::Optimizer& optimizer, const rt::Parameter<T>& weight, Index salt) {
  weight.backward(rt::cast<T>(rt::cast<rt::bf16>(pattern(salt, weight.shape()))));
  optimizer.step();
  optimizer.zero_grad();
}

template <class T>
Bits master_bits(const rt::Parameter<T>& weight) {
  return bits(rt::detail::constant<float, rt::Cpu>(rt::detail::state_of(weight).precise()));
}

// Both sides round to bf16 at the same places, but sum their products in different orders. Where
// that tips a rounding, the iteration spreads a change of 2^-8 over that step's update.
TEST_CASE("Muon agrees with torch.optim.Muon over ten steps") {
  for (const json& run : from_pytorch("Muon")) {
    const json& given = run.at("options");
    CAPTURE(given.dump());
    optim::MuonOptions options;
    options.lr = given.value("lr", options.lr);
    options.weight_decay = given.value("weight_decay", options.weight_decay);
    options.momentum = given.value("momentum", options.momentum);
    options.nesterov = given.value("nesterov", options.nesterov);
    options.ns_coefficients = given.value("ns_coefficients", options.ns_coefficients);
    options.eps = given.value("eps", options.eps);
    options.ns_steps = given.value("ns_steps", options.ns_steps);
    if (given.contains("adjust_lr_fn")) options.adjust_lr_fn = optim::AdjustLr::match_rms_adamw;
    CHECK(error_against(run, options) < 0x1p-7);
    CHECK(error_against<double>(run, options) < 0x1p-7);
    options.nesterov = !options.nesterov;
    CHECK(error_against(run, options) > 0x1p-5);
  }
}

TEST_CASE("Muon refuses what is not a matrix, and takes a zero gradient or an empty matrix") {
  const Weight vector = pattern(0, {4}), matrix = pattern(0, {2, 3}), empty = pattern(0, {3, 0});
  CHECK_THROWS_WITH(optim::Muon({matrix, vector}), Contains("Muon: it updates only matrices"));
  CHECK_THROWS_WITH(optim::Muon({matrix}, {.ns_steps = 100}), Contains("ns_steps must lie"));
  optim::Muon optimizer({matrix, empty}, {.lr = 0.5, .weight_decay = 1});
  matrix.backward(rt::zeros<float>({2, 3}));
  empty.backward(rt::zeros<float>({3, 0}));
  optimizer.step();
  CHECK(bits(matrix) == bits(pattern(0, {2, 3}) * 0.5));
}

TEST_CASE("users' rules of both kinds agree with PyTorch's Adagrad and Adafactor") {
  CHECK(error_against(from_pytorch("Adagrad"),
                      Adagrad{.lr = 0.1, .lr_decay = 0.2, .initial_accumulator_value = 0.25}) <
        1e-5);
  for (const json& run : from_pytorch("Adafactor")) {
    CHECK(error_against(run, Adafactor{.lr = 0.1, .weight_decay = 0.2}) < 1e-5);
  }
}

TEST_CASE("a rule's lr and weight_decay follow the schedule and the groups") {
  const Weight plain = rt::ones<float>({}), slow = rt::ones<float>({}), own = rt::ones<float>({}),
               idle = rt::ones<float>({});
  RuleOptimizer<Lion> optimizer({plain, slow, own, idle}, {.lr = 1, .weight_decay = 0.5});
  optimizer.set_weight_decay({own}, 1);
  optimizer.set_rule({own}, optim::SGDOptions{.lr = 0.5, .weight_decay = 9});
  optimizer.set_lr(0.25);
  optimizer.set_lr_scale({slow}, 0.5);
  ((plain + slow + own) * 3).backward();
  optimizer.step();
  CHECK(plain.item() == 1 - 0.25 * 0.5 - 0.25);
  CHECK(slow.item() == 1 - 0.125 * 0.5 - 0.125);
  CHECK(own.item() == 1 - 0.125 * (3 + 1));
  CHECK(idle.item() == 1);
  CHECK(optimizer.state<float>(plain, "exp_avg").item() == doctest::Approx(0.03));
  CHECK_FALSE(optimizer.state<float>(idle, "exp_avg").defined());
  CHECK_THROWS_WITH(optimizer.state<float>(own, "exp_avg"), Contains("no state named 'exp_avg'"));
  CHECK_THROWS_WITH(optimizer.state<double>(plain, "exp_avg"), Contains("is float on cpu, not"));
}

TEST_CASE("new options keep a rule's state, and another rule cannot take it over") {
  const Weight weight = pattern(0, {3, 2}), twin = pattern(0, {3, 2}), fresh = pattern(0, {3, 2});
  optim::AdamW optimizer({fresh, weight}, {.lr = 0.1}), reference({twin}, {.lr = 0.1});
  for (int step = 1; step <= 3; ++step) {
    step_with(optimizer, weight, step);
    step_with(reference, twin, step);
    optimizer.set_rule({weight}, optim::AdamWOptions{.lr = 0.1});
    CHECK_THROWS_WITH(optimizer.set_rule({fresh, weight}, optim::MuonOptions{}),
                      Contains("already has the state of AdamW"));
  }
  CHECK(bits(weight) == bits(twin));
  CHECK_FALSE(optimizer.needs_whole_tensor(fresh));
  CHECK_THROWS_WITH(optim::SGD({weight}, {.lr = 0}).set_rule({weight}, Lion{}),
                    Contains("make the optimizer with an lr above 0"));
  CHECK_THROWS_WITH(RuleOptimizer<Adagrad>({weight}).set_weight_decay({weight}, 0),
                    Contains("needs a rule with a member named weight_decay"));
}

TEST_CASE("set_rule gives the rate that it is told, or throws") {
  const Weight weight = rt::zeros<float>({}), other = rt::zeros<float>({});
  optim::SGD optimizer({weight, other}, {.lr = 1});
  CHECK_THROWS_WITH(optimizer.set_rule({}, Lion{}), Contains("is empty"));
  CHECK_THROWS_WITH(optimizer.set_rule({weight}, optim::SGDOptions{.momentum = 0.5}),
                    Contains("must keep its rate of 1, but their lr is 0.001"));
  optimizer.set_lr(0.25);
  CHECK_THROWS_WITH(optimizer.set_rule({other}, Lion{.lr = 2}), Contains("relative to either"));
  optimizer.set_rule({other}, Lion{.lr = optimizer.lr(), .weight_decay = 0});
  for (const double lr : {optimizer.lr(), 1.0}) {
    optimizer.set_rule({weight}, optim::SGDOptions{.lr = lr});
    (weight + other).backward();
    optimizer.step();
    optimizer.zero_grad();
  }
  CHECK(weight.item() == -0.5);
  CHECK(other.item() == -0.5);
  CHECK_THROWS_WITH(optimizer.set_rule({weight}, optim::SGDOptions{.lr = 1, .momentum = 0.5}),
                    Contains("the new options turn 'momentum_buffer' on"));
}

struct ChangingPrepare : Lion {
  Step prepare(Step step);
};

struct ChangingState : Lion {
  std::array<State, 1> state();
};

struct SharedDecay : Adagrad {
  static inline double weight_decay = 0;
};

static_assert(rt::detail::HasMisdeclaredPrepare<ChangingPrepare> &&
              rt::detail::HasMisdeclaredState<ChangingState> &&
              rt::detail::HasStaticSetting<SharedDecay>);

TEST_CASE_TEMPLATE("the master of a 16-bit weight moves exactly as a float weight does", T,
                   rt::bf16, rt::fp16) {
  const auto check = [](const optim::Rule auto& rule) {
    const Weight wide = rt::cast<float>(rt::cast<rt::bf16>(pattern(0, {5, 7})));
    const rt::Parameter<T> narrow = rt::cast<T>(wide.detach());
    const Floats read_before = wide.detach();
    const Bits before = bits(wide);
    RuleOptimizer optimizer({wide, narrow}, rule);
    for (int step = 1; step <= 3; ++step) {
      step_with(optimizer, wide, step);
      step_with(optimizer, narrow, step);
    }
    CHECK(bits(wide) != before);
    CHECK(bits(read_before) == before);
    CHECK(master_bits(narrow) == bits(wide));
    CHECK(bits(narrow) == bits(rt::cast<T>(wide)));
  };
  check(Lion{.lr = 1e-5});
  check(Adafactor{.lr = 1e-4});
}

TEST_CASE_TEMPLATE("ranges get the bits of a whole update, with state of their own size", T, float,
                   rt::bf16) {
  constexpr Index size = 3 * 3001;
  const std::array<Index, 5> bounds{0, 48, 48, 4096 + 80, size};
  const rt::Parameter<T> whole = pattern<T>(0, {3, 3001}), shared = whole.detach();
  optim::AdamW reference({whole}, {.lr = 0.01});
  std::vector<optim::AdamW> shards;
  for (std::size_t k = 0; k + 1 < bounds.size(); ++k) {
    shards.emplace_back(rt::ParameterList{shared}, optim::AdamWOptions{.lr = 0.01});
    shards.back().set_range(shared, bounds[k], bounds[k + 1]);
  }
  for (int step = 1; step <= 3; ++step) step_with(reference, whole, step);
  const std::size_t state_before = rt::memory_stats().optimizer_bytes;
  for (optim::AdamW& shard : shards) {
    for (int step = 1; step <= 3; ++step) step_with(shard, shared, step);
  }
  CHECK(master_bits(shared) == master_bits(whole));
  CHECK(bits(shared) == bits(whole));
  CHECK(rt::memory_stats().optimizer_bytes - state_before == 2 * size * sizeof(float));
  CHECK(bits(shards[2].state<float>(shared, "exp_avg_sq")) ==
        bits(reference.state<float>(whole, "exp_avg_sq").flatten().slice(0, 48, bounds[3])));
}

TEST_CASE("a range is refused where it could not give the same bits") {
  const Weight weight = pattern(0, {5, 8});
  optim::SGD optimizer({weight});
  CHECK_THROWS_WITH(optimizer.set_range(weight, 3, 16), Contains("multiples of 16"));
  CHECK_THROWS_WITH(optimizer.set_range(weight, 32, 48), Contains("not a range of the 40"));
  CHECK_THROWS_WITH(optim::Muon({weight}).set_range(weight, 0, 16), Contains("whole tensors"));
  optimizer.set_range(weight, 16, 40);
  CHECK_THROWS_WITH(optimizer.set_rule({weight}, optim::MuonOptions{}), Contains("whole tensors"));
  step_with(optimizer, weight, 1);
  CHECK_THROWS_WITH(optimizer.set_range(weight, 0, 16), Contains("already has state"));
}

/// It keeps the last gradient and a scalar, and can be told to fail for parameters of one size.
struct Probe {
  static constexpr std::string_view name = "Probe";
  double lr = 1;
  Index fail_at_size = -1;
  const char* first_name = "last";
  Index counters = 1;

  auto state() const {
    return std::array{State{first_name},
                      State{.name = "count", .shape = rt::Shape{counters}, .initial = 7}};
  }

  void update_tensor(Floats& weight, const Floats& gradient, Floats& last, Floats& count,
                     Step /*step*/) const {
    CHECK_FALSE(rt::is_grad_enabled());
    weight = weight + last * -lr;
    last = gradient;
    count = weight.numel() == fail_at_size ? count.unsqueeze(0) : Floats(count + 1);
  }
};

TEST_CASE("a state that is set to the gradient keeps its value when the gradient changes") {
  const Weight weight = rt::zeros<float>({2});
  rt::dist::DataParallel parallel(rt::dist::local_world(), {weight});
  RuleOptimizer<Probe> optimizer({weight});
  for (const double slope : {1, 10, 100}) {
    parallel.backward(rt::sum(weight) * slope);
    optimizer.step();
    optimizer.zero_grad();
  }
  CHECK(weight.to_vector() == std::vector<float>{-11, -11});
  CHECK(optimizer.state<float>(weight, "count").item() == 10);
}

TEST_CASE("a refused step changes nothing, whichever parameter causes it") {
  const Weight first = rt::ones<float>({2}), second = rt::ones<float>({3});
  const rt::Parameter<double> precise = rt::ones<double>({});
  RuleOptimizer<Adagrad> optimizer({first, second, precise});
  (rt::sum(first) + rt::sum(second)).backward();
  precise.backward();
  CHECK_THROWS_WITH(optimizer.step(), Contains("needs an update for double on cpu"));
  precise.zero_grad();

  optimizer.set_rule({second}, Probe{.fail_at_size = 3});
  CHECK_THROWS_WITH(optimizer.step(),
                    Contains("left 'count' of a parameter of shape [3] with shape [1, 1]; it must "
                             "have shape [1]"));
  CHECK(first.to_vector() == std::vector<float>{1, 1});
  CHECK_FALSE(optimizer.state<float>(second, "count").defined());

  optimizer.set_rule({second}, Probe{});
  optimizer.step();
  CHECK(first[0].item() == doctest::Approx(0.99));
  CHECK(optimizer.state<float>(second, "count").item() == 8);
}

TEST_CASE("after a rule has thrown in mid-step, only restoring a save lets the run go on") {
  const rt::testing::ScratchFolder folder;
  const Weight first = rt::ones<float>({2}), second = rt::ones<float>({3});
  RuleOptimizer<Probe> optimizer({first, second}, {.fail_at_size = 3});
  const rt::io::TrainingState state{.parameters = {}, .optimizers = {&optimizer}};
  rt::io::save_state(folder / "good", state, 0);
  (rt::sum(first) + rt::sum(second)).backward();
  CHECK_THROWS_WITH(optimizer.step(), Contains("left 'count'"));
  CHECK_THROWS_WITH(optimizer.step(), Contains("some parameters and not the others"));
  CHECK_THROWS_WITH(rt::io::save_state(folder / "bad", state, 1), Contains("and not the others"));
  rt::io::SavedState(folder / "good").restore(state);
  step_with(optimizer, first, 1);
  CHECK(optimizer.state<float>(first, "count").item() == 8);
}

struct ShapedElements : Lion {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it replaces Lion's
  auto state() const { return std::array{State{.name = "scalar", .shape = rt::Shape{}}}; }
};

TEST_CASE("states that cannot work are refused when the optimizer is made") {
  const Weight weight = rt::ones<float>({2});
  CHECK_THROWS_WITH(RuleOptimizer<Probe>({weight}, {.first_name = "count"}),
                    Contains("each state needs a name of its own"));
  CHECK_THROWS_AS(RuleOptimizer<Probe>({weight}, {.counters = -1}), rt::Error);
  CHECK_THROWS_WITH(RuleOptimizer<ShapedElements>({weight}),
                    Contains("only a rule with update_tensor can have a state of another shape"));
}

TEST_CASE("a save is refused for another rule, state name, state shape or range") {
  const rt::testing::ScratchFolder folder;
  const Weight a = pattern(0, {32}), b = pattern(1, {32});
  const rt::ParameterList list{{a, "a"}, {b, "b"}};
  const auto make = [&](const Weight& probed, const Probe& probe) {
    RuleOptimizer<Lion> optimizer(list);
    optimizer.set_rule({probed}, probe);
    return optimizer;
  };
  auto saved = make(a, {});
  step_with(saved, a, 1);
  rt::io::save_state(folder / "save", {.parameters = list, .optimizers = {&saved}}, 1);
  const auto restore = [&](optim::Optimizer&& optimizer) {
    rt::io::SavedState(folder / "save").restore({.parameters = list, .optimizers = {&optimizer}});
  };
  CHECK_NOTHROW(restore(make(a, {.lr = 3})));
  CHECK_THROWS_WITH(restore(optim::AdamW(list)),
                    Contains("its optimizer is Lion with 1 moment and Probe with 2 moments, not "
                             "AdamW with 2 moments"));
  CHECK_THROWS_WITH(restore(make(b, {})),
                    Contains("its rule for parameter/a is Probe(last, count), not Lion(exp_avg)"));
  CHECK_THROWS_WITH(restore(make(a, {.first_name = "other"})),
                    Contains("is Probe(last, count), not Probe(other, count)"));
  CHECK_THROWS_WITH(restore(make(a, {.counters = 2})),
                    Contains("has shape [1], not [2] (the state 'count' of Probe)"));
  auto ranged = make(a, {});
  ranged.set_range(b, 0, 16);
  CHECK_THROWS_WITH(restore(std::move(ranged)), Contains("not Lion(exp_avg) on [0, 16)"));
}

TEST_CASE("a budget neither counts nor refuses a rule's temporaries") {
  const Weight weight = pattern(0, {32, 32}), twin = pattern(0, {32, 32});
  optim::Muon optimizer({weight}), reference({twin});
  for (const Weight* each : {&weight, &twin}) each->backward(pattern(1, {32, 32}));
  reference.step();
  const rt::testing::ActivationMeter meter;
  const rt::MemoryBudget budget(1);
  optimizer.step();
  CHECK(meter.peak() == 0);
  CHECK(bits(weight) == bits(twin));
}

template <class T>
struct TiedModel {
  rt::nn::Embedding<T> table{11, 8};
  rt::nn::Linear<T> up{8, 24}, down{24, 8}, words{8, 11}, head{11, 3};

  TiedModel() { words.weight.tie(table.weight); }

  void visit(auto& member) {
    member("up", up);
    member("down", down);
    member("words", words);
    member("table", table);
    member("head", head);
  }
};

TEST_CASE("the hidden matrices are those of Linear layers, without the head and tied embeddings") {
  TiedModel<float> model;
  rt::nn::add_lora(model, {.rank = 2, .targets = {"up"}});
  const rt::ParameterList all = rt::nn::parameters(model);
  std::vector<std::string> names;
  for (const auto& each : optim::hidden_matrices(all, all.matching("head.*"))) {
    names.push_back(each.name());
  }
  CHECK(names == std::vector<std::string>{"up.weight", "up.lora_A.weight", "up.lora_B.weight",
                                          "down.weight"});
  CHECK(optim::hidden_matrices(all).size() == names.size() + 1);
  CHECK_THROWS_WITH(optim::hidden_matrices(all, all.matching("haed.*")), Contains("head is empty"));
}

/// Four rules in one optimizer, with loss scaling, clipping, a schedule, and a layer that is
/// frozen in some steps.
template <class T>
struct MixedRun {
  TiedModel<T> model;
  rt::ParameterList all = rt::nn::parameters(model);
  RuleOptimizer<Lion> optimizer{all, {.lr = 0.01, .weight_decay = 0.1}};
  optim::GradScaler scaler{{.init_scale = 4096, .growth_factor = 16, .growth_interval = 2}};
  rt::io::TrainingState state{.parameters = all, .optimizers = {&optimizer}, .scaler = &scaler};

  MixedRun() {
    optimizer.set_rule(optim::hidden_matrices(all, all.matching("head.*")),
                       optim::MuonOptions{.lr = 0.05});
    optimizer.set_rule({model.table.weight, model.up.bias}, Adafactor{.lr = 0.05});
    optimizer.set_rule({model.down.bias}, Adagrad{.initial_accumulator_value = 0.1});
  }

  void step(Index number, unsigned frozen_steps, bool checkpointed) {
    const bool frozen = (frozen_steps >> number & 1U) != 0;
    for (const auto& each : all.matching("up.*")) each.requires_grad_(!frozen);
    const auto ids = rt::randint(0, 11, {256});
    rt::Tensor<T> x = model.table(ids);
    for (int layer = 0; layer < 4; ++layer) {
      const auto block = [&] { return rt::Tensor<T>(x + model.down(rt::gelu(model.up(x)))); };
      x = checkpointed ? rt::checkpoint(block) : block();
    }
    scaler.scale(rt::cross_entropy(model.head(model.words(x)), rt::remainder(ids, 3))).backward();
    scaler.unscale_(optimizer);
    rt::clip_grad_norm(all, 0.5);
    optimizer.set_lr(optim::LrSchedule{.lr = 0.01, .warmup_steps = 4}(number));
    scaler.step(optimizer);
    scaler.update();
    optimizer.zero_grad();
  }
};

TEST_CASE_TEMPLATE("checkpoints, a budget and resuming change no bit of a run with mixed rules", T,
                   float, rt::bf16, rt::fp16) {
  constexpr Index steps = 7;
  std::minstd_rand random(3);
  for (int trial = 0; trial < 4; ++trial) {
    CAPTURE(trial);
    const rt::testing::ScratchFolder folder;
    const auto frozen_steps = static_cast<unsigned>(random());
    const auto stop = static_cast<Index>(1 + random() % (steps - 1));

    rt::manual_seed(trial);
    const rt::testing::ActivationMeter meter;
    MixedRun<T> plain;
    const Bits initial = bits(plain.model.down.weight);
    for (Index k = 0; k < steps; ++k) plain.step(k, frozen_steps, false);
    rt::io::save_state(folder / "plain", plain.state, steps);
    CHECK(bits(plain.model.down.weight) != initial);

    std::optional<rt::MemoryBudget> budget;
    if (trial % 2 == 0) budget.emplace(rt::memory_stats().activation_bytes + meter.peak() * 4 / 5);
    rt::manual_seed(trial);
    MixedRun<T> first;
    for (Index k = 0; k < stop; ++k) first.step(k, frozen_steps, trial >= 2);
    rt::io::save_state(folder / "half", first.state, stop);
    MixedRun<T> resumed;
    rt::io::SavedState(folder / "half").restore(resumed.state);
    for (Index k = stop; k < steps; ++k) resumed.step(k, frozen_steps, trial >= 2);
    rt::io::save_state(folder / "resumed", resumed.state, steps);
    CHECK((rt::testing::read_file(folder / "resumed/state.safetensors") ==
           rt::testing::read_file(folder / "plain/state.safetensors")));
  }
}

}  // namespace rule_test
