// Training under a MemoryLimit, against the same training without one.
#include <doctest/doctest.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include <retape/cpu/disk_tier.hpp>
#include <retape/retape.hpp>

#include "support/bits.hpp"
#include "support/captured_errors.hpp"
#include "support/small_limit.hpp"

namespace memory_limit_test {
namespace {

namespace rt = retape;
using namespace rt::literals;
using namespace rt::testing;
using rt::Index;

struct Recipe {
  Index rows = 24;  ///< of 16 tokens
  int micro_batches = 1;
  bool checkpointing = false;
  bool muon = false;
  bool averages = false;
  int frozen_blocks = 0;  ///< they thaw after the second step
};

template <class T>
struct Model {
  static constexpr Index vocabulary = 50, width = 32;
  rt::nn::Embedding<T> tokens{vocabulary, width};
  std::vector<rt::nn::TransformerBlock<T>> blocks;

  Model() {
    for (int k = 0; k < 6; ++k)
      blocks.emplace_back(width, 2, 4 * width, rt::nn::TransformerBlockOptions{.dropout = 0.1});
  }

  void visit(auto& member) {
    member("tokens", tokens);
    member("blocks", blocks);
  }

  auto loss(const Recipe& recipe) const {
    const auto ids = rt::randint(0, vocabulary, {recipe.rows, 16});
    rt::Tensor<T> x = tokens(ids);
    for (const auto& block : blocks)
      x = recipe.checkpointing ? rt::checkpoint([&] { return block(x); }) : block(x);
    return rt::cross_entropy(rt::linear(x, tokens.weight).flatten(0, 1), ids.flatten());
  }
};

/// Returns every loss, norm and weight.
template <class T = float>
std::vector<Bits> train(const Recipe& recipe, const std::function<void()>& after_step = [] {}) {
  rt::manual_seed(1);
  Model<T> model;
  std::optional<Model<T>> average;
  if (recipe.averages) average.emplace();
  const rt::ParameterList parameters = rt::nn::parameters(model);
  rt::optim::AdamW optimizer(parameters, {.lr = 0.01});
  if (recipe.muon)
    optimizer.set_rule(parameters.matching("blocks.*.mlp.*.weight"), rt::optim::MuonOptions{});
  rt::optim::GradScaler scaler({.init_scale = 3});
  std::vector<Bits> history;
  for (int step = 0; step < 4; ++step) {
    for (int k = 0; k < recipe.frozen_blocks; ++k) {
      for (const auto& parameter : rt::nn::parameters(model.blocks[k]))
        parameter.requires_grad_(step >= 2);
    }
    for (int k = 0; k < recipe.micro_batches; ++k) {
      const auto loss = model.loss(recipe);
      scaler.scale(loss).backward();
      history.push_back(bits(loss));
    }
    scaler.unscale_(optimizer);
    history.push_back(
        {std::bit_cast<std::uint64_t>(static_cast<double>(rt::clip_grad_norm(parameters, 0.1)))});
    scaler.step(optimizer);
    scaler.update();
    if (step == 3) history.push_back(gradient_bits(model.tokens.weight));
    optimizer.zero_grad();
    if (average) rt::nn::lerp_(*average, model, 0.25);
    after_step();
  }
  for (const auto& parameter : rt::nn::parameters(average ? *average : model))
    history.push_back(bits(parameter.template as<T>()));
  return history;
}

template <class T = float>
std::size_t least_limit(const Recipe& recipe) {
  return limit_named_by([&] {
    const SmallLimit limit(1000);
    const rt::detail::ScopedValue training(rt::detail::refusal_waits, true);
    train<T>(recipe);
  });
}

TEST_CASE_TEMPLATE("any limit from the one that a refusal names gives the same bits", T, float,
                   rt::bf16) {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): repeatable
  int writing = 0;
  for (int trial = 0; trial < 8; ++trial) {
    const Recipe recipe{.rows = 1 + static_cast<Index>(random() % 4),
                        .micro_batches = 1 + trial % 2,
                        .checkpointing = random() % 2 == 0,
                        .muon = random() % 3 == 0,
                        .averages = random() % 3 == 0,
                        .frozen_blocks = static_cast<int>(random() % 3)};
    CAPTURE(trial);
    const std::vector<Bits> plain = train<T>(recipe);
    Recipe thawed = recipe;
    thawed.frozen_blocks = 0;
    const std::size_t bytes = least_limit<T>(thawed) * (4 + trial / 2 * (random() % 6)) / 4;
    const SmallLimit limit(bytes,
                           std::make_shared<LateTier>(trial % 3 != 0, trial % 3 != 0 ? 150 : 0.01));
    CHECK(train<T>(recipe) == plain);
    // A refusal sees one step, and not what the program does between steps.
    if (!recipe.averages) CHECK(limit.peak() <= bytes);
    writing += limit.bytes_written() > 0 ? 1 : 0;
  }
  CHECK(writing >= 4);
}

TEST_CASE("a limit writes to a disk only if recomputing is not enough") {
  const std::vector<Bits> plain = train({});
  const auto plan_within = [&](std::size_t bytes) {
    const SmallLimit limit(bytes);
    std::vector<std::size_t> written;
    CHECK(train({}, [&] { written.push_back(limit.bytes_written()); }) == plain);
    CHECK(limit.peak() <= bytes);
    const rt::MemoryPlan plan = limit.plan().value();
    CHECK(static_cast<double>(written[2] - written[1]) ==
          doctest::Approx(plan.written_bytes()).epsilon(0.25));
    return plan;
  };
  const rt::MemoryPlan ample = plan_within(20_MiB);
  CHECK(ample.recomputation == 0);
  CHECK(ample.written_bytes() == 0);
  const std::size_t lasting = 4 * ample.weights.kept_bytes;
  CHECK(ample.optimizer_state.kept_bytes == 2 * ample.gradients.kept_bytes);

  const std::size_t least = least_limit({});
  const rt::MemoryPlan tight = plan_within(least + lasting);
  CHECK(tight.recomputation > 0.2);
  CHECK(tight.written_bytes() == 0);
  CHECK(plan_within(least + lasting / 2).optimizer_state.offloaded_bytes > 0);
}

TEST_CASE("saved activations are offloaded where that is faster than recomputing them") {
  const std::size_t bytes = 2 * least_limit({});
  const std::vector<Bits> plain = train({});
  const SmallLimit limit(bytes, std::make_shared<LateTier>(false, 0.01));
  CHECK(train({}) == plain);
  CHECK(limit.peak() <= bytes);
  const rt::MemoryReport report = limit.report();
  CHECK(report.plan.value().activations.offloaded_bytes > bytes / 2);
  CHECK(report.cost(rt::MemoryReport::Pass::recompute) <
        0.1 * report.cost(rt::MemoryReport::Pass::forward));
  CHECK(rt::detail::join(report).find("to a test's tier") != std::string::npos);
}

TEST_CASE("a later step that needs more gets it at the expense of what stays, or is refused") {
  const std::size_t bytes = least_limit({});
  const SmallLimit limit(bytes);
  train({.rows = 1});
  const std::size_t before = limit.plan().value().activations.kept_bytes;
  train({});
  CHECK(limit.plan().value().activations.kept_bytes > before);
  CHECK(limit_named_by([] { train({.rows = 100}); }) > bytes);
  CHECK(limit.peak() <= bytes);
}

TEST_CASE("a budget's refusal in forward names a size that is enough for the whole step") {
  for (const bool checkpointing : {false, true}) {
    const Recipe recipe{.checkpointing = checkpointing};
    std::string refusal;
    try {
      const rt::MemoryBudget budget(100_KiB);
      train(recipe);
    } catch (const rt::Error& error) {
      refusal = error.what();
    }
    REQUIRE(refusal.starts_with("MemoryBudget: the step needs"));
    const std::vector<Bits> plain = train(recipe);
    const rt::MemoryBudget budget(std::stoull(refusal.substr(refusal.find('(') + 1)));
    CHECK(train(recipe) == plain);
  }
}

TEST_CASE("frozen weights that only forward reads count towards the least limit") {
  const auto run = [] {
    rt::nn::Embedding<float> table(5000, 16);
    rt::nn::freeze(table);
    const rt::nn::Linear<float> layer(16, 16);
    for (const Index rows : {64, 64, 80}) {
      rt::Tensor<float> x = table(rt::arange(rows));
      for (int k = 0; k < 30; ++k) x = rt::tanh(layer(x));
      rt::sum(rt::linear(x, table.weight.detach().slice(0, 0, 2)).detach() * rt::sum(x)).backward();
    }
  };
  const std::size_t bytes = limit_named_by([&] {
    const SmallLimit limit(100_KiB);
    const rt::detail::ScopedValue training(rt::detail::refusal_waits, true);
    run();
  });
  CHECK(bytes > std::size_t{5000} * 16 * 4);
  const SmallLimit limit(bytes);
  const rt::detail::ScopedValue training(rt::detail::refusal_waits, true);
  run();
  CHECK(limit.peak() <= bytes);
}

TEST_CASE("a refusal before the end of a pass does not call its size enough") {
  const SmallLimit limit(10_KiB);
  CHECK_THROWS_WITH(rt::zeros<float>({5000}), doctest::Contains("later ops may need more"));
}

TEST_CASE("memory that the limit could not foresee gets one warning") {
  struct Rising final : rt::detail::cpu::DiskTier {
    using DiskTier::DiskTier;
    std::size_t overhead(std::size_t /*held*/) const override { return 0; }
    std::size_t process_peak() const override { return peak; }
    std::size_t peak = 0;
  };
  const auto tier = std::make_shared<Rising>("");
  const CapturedErrors warnings;
  {
    const SmallLimit limit(20_MiB, tier);
    train({});
    CHECK(warnings.text().empty());
    tier->peak = 21_MiB;
    train({});
  }
  CHECK(warnings.text().starts_with("warning: MemoryLimit: the process has reached 21.0 MiB"));
  CHECK(std::ranges::count(warnings.text(), '\n') == 1);
  CHECK(rt::detail::cpu::DiskTier("").process_peak() > 1_MiB);
}

TEST_CASE("weights outlive their limit, and a pointer to them stays valid under it") {
  std::optional<SmallLimit<>> limit(std::in_place, 100_KiB);
  std::vector<rt::Parameter<float>> weights;
  for (int k = 0; k < 10; ++k) weights.emplace_back(rt::full<float>({5000}, k));
  const rt::Tensor<float> first = weights[0];
  const float* const pointer = first.data();
  for (int k = 1; k < 10; ++k) weights[k].add_(rt::full<float>({}, 1));
  CHECK(limit->bytes_written() > 0);
  CHECK(first.data() == pointer);
  CHECK_THROWS_WITH(SmallLimit<>(1_MiB), doctest::Contains("one at a time"));
  limit.reset();
  for (int k = 1; k < 10; ++k)
    CHECK(weights[k].to_vector() == std::vector<float>(5000, static_cast<float>(k + 1)));
}

struct TensorsOnDisk final : rt::detail::cpu::DiskTier {
  using DiskTier::DiskTier;
  std::size_t overhead(std::size_t /*held*/) const override { return 0; }
};

bool is_in_ram(const char* folder) {
  struct statfs system{};
  return statfs(folder, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

TEST_CASE("a spill file gives the same bits, and has no name" *
          doctest::skip(is_in_ram(RETAPE_PROGRAMS))) {
  const std::filesystem::path folder = RETAPE_PROGRAMS "/spill_test";
  std::filesystem::create_directory(folder);
  const std::size_t bytes = least_limit({});
  const std::vector<Bits> plain = train({});
  {
    const SmallLimit limit(bytes, std::make_shared<TensorsOnDisk>(folder));
    CHECK(train({}) == plain);
    CHECK(limit.bytes_written() > 0);
    CHECK(std::filesystem::is_empty(folder));
  }

  // A limit on the size of files stands in for a full disk.
  rlimit usual{};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
  const rlimit small{600_KiB, usual.rlim_max};
  const SmallLimit limit(bytes, std::make_shared<TensorsOnDisk>(folder));
  int steps = 0;
  std::string message;
  REQUIRE(setrlimit(RLIMIT_FSIZE, &small) == 0);
  try {
    train({}, [&] { ++steps; });
  } catch (const rt::Error& error) {
    message = error.what();
  }
  setrlimit(RLIMIT_FSIZE, &usual);
  CHECK(message.starts_with("spill folder " + folder.string() + ": it has no room for"));
  CHECK(steps == 0);
  std::filesystem::remove(folder);
}

void spill_to(const char* folder) { const rt::MemoryLimit limit(1_GiB, {.spill_dir = folder}); }

TEST_CASE("a spill folder that is missing or read-only is refused by name") {
  CHECK_THROWS_WITH(spill_to("/no/such"),
                    doctest::Contains("spill folder /no/such: cannot open it"));
  CHECK_THROWS_WITH(spill_to("/proc"), doctest::Contains("spill folder /proc: cannot write in it"));
}

TEST_CASE("so is one in RAM" * doctest::skip(!is_in_ram("/dev/shm"))) {
  CHECK_THROWS_WITH(spill_to("/dev/shm"),
                    doctest::Contains("spill folder /dev/shm: it is itself in RAM"));
}

}  // namespace
}  // namespace memory_limit_test
