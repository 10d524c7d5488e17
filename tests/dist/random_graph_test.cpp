// A seed stands for a job in which each rank and step has its own graph, micro-batches and weights,
// and for what is sharded and whether gradients are clipped.
// The plain run plays all ranks in one process, with a concat for each gather.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include <retape/higher_order.hpp>
#include <retape/mpi.hpp>

#include "dist/twins.hpp"
#include "support/small_limit.hpp"

namespace random_graph_test {

namespace rt = retape;
using namespace rt::testing;
using rt::Index;
using Value = rt::Tensor<double>;

constexpr Index side = 6;

struct Weights {
  using Element = double;
  std::vector<rt::Parameter<double>> all;

  Weights() {
    for (int k = 0; k < 12; ++k) all.emplace_back(rt::randn<double>({side, side}) * 0.4);
  }
  void visit(auto& member) { member("all", all); }
};

class Dice {
 public:
  explicit Dice(std::uint32_t seed) : engine_(seed) {}
  int below(std::size_t limit) { return static_cast<int>(engine_() % limit); }
  bool one_in(std::size_t odds) { return below(odds) == 0; }

 private:
  std::mt19937 engine_;
};

/// One rank's micro-batch. Its values all have its number of rows, which may be 0.
class Program {
 public:
  /// The replica's program has checkpoints and hooks. The plain one has the hooks' composed forms.
  Program(const Weights& weights, std::uint32_t seed, bool replica)
      : weights_(&weights), dice_(seed), generator_(seed), replica_(replica) {
    pool_.push_back(rt::randn<double>({dice_.below(4), side}, &generator_));
  }

  /// What it brings to the next gather.
  Value advance() {
    for (int count = dice_.below(4); count > 0; --count) step(0);
    return pool_.back();
  }

  void receive(const Value& gathered) {
    if (dice_.one_in(3)) return;
    pool_.push_back(rt::tanh(rt::matmul(rt::linear(any_value(), gathered), gathered) * 0.1));
  }

  double weight() const { return 0.7 * static_cast<double>(pool_.front().shape()[0]); }

  Value loss() {
    const Value last = rt::matmul(advance(), any_weight());
    return rt::mse_loss(last, rt::randn<double>(last.shape(), &generator_));
  }

 private:
  const rt::Parameter<double>& any_weight() { return weights_->all[dice_.below(12)]; }
  Value any_value() { return pool_[dice_.below(pool_.size())]; }

  void step(int depth) {
    if (depth == 2 || !dice_.one_in(3)) return pool_.push_back(apply_some_op());
    const auto body = [&] {
      const auto outside = std::ssize(pool_);
      for (int count = 2 + dice_.below(3); count > 0; --count) step(depth + 1);
      pool_.erase(pool_.begin() + outside, pool_.end() - 1);
    };
    replica_ ? rt::checkpoint(body) : body();
  }

  Value apply_some_op() {
    const Value x = pool_.back();
    const Value y = any_value();
    const rt::Parameter<double>& w = any_weight();
    switch (dice_.below(8)) {
      case 0:
        return rt::tanh(rt::matmul(x, w));
      case 1:
        return rt::linear(x, w.reshape({side, side}), w[1]);
      case 2:
        return rt::tanh(x * y + w[0]);
      case 3:
        return rt::dropout(x, 0.25, true, &generator_);
      case 4:
        return rt::softmax(rt::matmul(rt::linear(x, w), w), 1);
      case 5:
        return rt::tanh(x) + y.detach();
      case 6:
        return rt::tanh(slope_at(x, w));
      default:
        return with_doubled_gradient(rt::tanh(y));
    }
  }

  /// A recorded gradient, as in a gradient penalty.
  static Value slope_at(const Value& x, const rt::Parameter<double>& w) {
    const auto score = [&](const Value& in) { return rt::softmax(rt::linear(in, w)); };
    return rt::vjp(score, x, x, {.create_graph = true}).product;
  }

  Value with_doubled_gradient(const Value& x) const {
    if (!replica_) return x * 2 - x.detach();
    if (x.requires_grad()) x.register_hook([](const Value& gradient) { return gradient * 2; });
    return x;
  }

  const Weights* weights_;
  Dice dice_;
  rt::Generator generator_;
  bool replica_;
  std::vector<Value> pool_;
};

rt::dist::Shard shard_of(std::uint32_t seed) { return static_cast<rt::dist::Shard>(seed / 2 % 3); }

class Job : public Twins<Weights> {
 public:
  /// The gradients of the last two weights are halved: one by a hook, before the reduction, and the
  /// other by `set_grad` after it. The plain run halves both at the end.
  explicit Job(std::uint32_t seed)
      : Twins(false, rt::dist::mpi_world(), shard_of(seed)), dice_(seed), shard_(shard_of(seed)) {
    for (rt::optim::SGD* each : {&optimizer, &plain_optimizer}) {
      each->set_rule(each->parameters(), rt::optim::SGDOptions{.lr = 0.05, .momentum = 0.5});
    }
    model.all[10].register_hook([](const Value& gradient) { return gradient / 2; });
  }

  /// False if no rank had a gradient to give.
  bool step() {
    // Most weights are never frozen, so that most losses stay on the tape.
    const int toggled = dice_.below(4);
    for (Weights* each : {&plain, &model}) {
      each->all[toggled].requires_grad_(!each->all[toggled].requires_grad());
    }
    total_weight_ = 0;
    total_loss_ = rt::zeros<double>({});
    const int gathers = dice_.below(3);
    // Ranks that gather need as many micro-batches each; others do not.
    std::vector<int> batches(world.size(), 1 + dice_.below(2));
    if (gathers == 0) std::ranges::generate(batches, [&] { return 1 + dice_.below(3); });

    Value loss;
    double weight = 0;
    for (int round = 0; round < std::ranges::max(batches); ++round) {
      std::vector<Program> programs;
      for (int rank = 0; rank < world.size(); ++rank) {
        const auto seed = static_cast<std::uint32_t>(dice_.below(1U << 30U));
        if (round >= batches[rank]) continue;
        programs.emplace_back(plain, seed, false);
        if (rank != world.rank()) continue;
        if (round > 0) parallel.accumulate(loss, weight);
        if (model.all[9].has_grad() && shard_ != rt::dist::Shard::gradients) {
          model.all[9].set_grad(model.all[9].grad());
        }
        Program own(model, seed, true);
        for (int k = 0; k < gathers; ++k) own.receive(rt::dist::all_gather(world, own.advance()));
        loss = own.loss();
        weight = own.weight();
      }
      play_all_ranks(programs, gathers);
    }
    return finish(loss, weight);
  }

 private:
  void play_all_ranks(std::vector<Program>& programs, int gathers) {
    for (int k = 0; k < gathers; ++k) {
      std::vector<Value> parts;
      parts.reserve(programs.size());
      for (Program& program : programs) parts.push_back(program.advance());
      const Value gathered = rt::concat(parts);
      for (Program& program : programs) program.receive(gathered);
    }
    for (Program& program : programs) {
      if (program.weight() == 0) continue;
      total_loss_ += program.loss() * program.weight();
      total_weight_ += program.weight();
    }
  }

  bool finish(const Value& loss, double weight) {
    if (total_weight_ > 0 && !total_loss_.requires_grad()) {
      CHECK_THROWS_WITH(parallel.backward(loss, weight),
                        doctest::Contains("no rank's loss is on the tape"));
      return false;
    }
    CHECK(parallel.backward(loss, weight) == doctest::Approx(total_weight_));
    if (total_weight_ == 0) {
      CHECK(std::ranges::none_of(parameters, &rt::AnyParameter::has_grad));
      return false;
    }
    (total_loss_ / total_weight_).backward();
    for (const auto* each : {&plain.all[10], &plain.all[11], &model.all[11]}) {
      if (each->has_grad()) each->set_grad(each->grad() / 2);
    }
    check_and_step(dice_.one_in(2) ? 0.3 : 0);
    for (std::size_t k = 0; k < plain.all.size(); ++k) {
      const Value difference = rt::abs(plain.all[k].detach() - model.all[k].detach());
      CHECK(std::ranges::max(difference.to_vector()) <= 1e-12);
    }
    return true;
  }

  Dice dice_;
  rt::dist::Shard shard_;
  Value total_loss_;
  double total_weight_ = 0;
};

TEST_CASE("a different random graph on each rank and step gives the plain gradients") {
  constexpr int jobs = 100;
  int compared = 0;
  int recomputed = 0;
  for (std::uint32_t seed = 0; seed < jobs; ++seed) {
    CAPTURE(seed);
    Job job(seed);
    for (int step = 0; step < 4; ++step) {
      CAPTURE(step);
      if (!job.step()) continue;
      ++compared;
      recomputed +=
          std::ranges::count(job.parallel.schedule().steps, rt::Schedule::Action::recompute,
                             &rt::Schedule::Step::action) > 0
              ? 1
              : 0;
    }
  }
  CHECK(compared > 2 * jobs);
  CHECK(recomputed > jobs / 2);
}

TEST_CASE("it does so too where only some ranks have a budget") {
  for (std::uint32_t seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    Job job(seed);
    std::optional<rt::MemoryBudget> budget;
    if ((seed + job.world.rank()) % 3 != 0) budget.emplace(rt::MemoryBudget::unlimited);
    const rt::DetectAnomaly early_sweeps(seed % 2 == 0 && job.world.rank() == 0);
    for (int step = 0; step < 4; ++step) job.step();
  }
}

/// The norms and weights of a job that has no plain twin.
std::vector<Bits> history_of(std::uint32_t seed) {
  const rt::dist::World world = rt::dist::mpi_world();
  rt::manual_seed(seed);
  Weights model;
  const rt::ParameterList parameters = rt::nn::parameters(model);
  rt::optim::AdamW optimizer(parameters, {.lr = 0.05});
  if (seed % 5 == 0) optimizer.set_rule(parameters.matching("all.1*"), rt::optim::MuonOptions{});
  rt::dist::DataParallel parallel(world, parameters,
                                  {.bucket_bytes = 600, .warn = {}, .shard = shard_of(seed)});
  Dice shared(seed);
  Dice own(seed * 8 + world.rank());
  std::vector<Bits> history;
  for (int step = 0; step < 4; ++step) {
    rt::Parameter<double>& toggled = model.all[shared.below(4)];
    toggled.requires_grad_(!toggled.requires_grad());
    const bool gathers = shared.one_in(3);
    for (int left = 1 + (gathers ? shared : own).below(3); left > 0; --left) {
      Program program(model, own.below(1U << 30U), true);
      if (gathers) program.receive(rt::dist::all_gather(world, program.advance()));
      const Value loss = program.loss() + rt::mean(model.all[11]);
      if (left > 1) {
        parallel.accumulate(loss, program.weight());
      } else {
        parallel.backward(loss, program.weight());
      }
    }
    history.push_back(
        bits(rt::full<double>({}, static_cast<double>(rt::clip_grad_norm(parameters, 0.3)))));
    optimizer.step();
    optimizer.zero_grad();
  }
  for (const rt::Parameter<double>& weight : model.all) history.push_back(bits(weight));
  return history;
}

TEST_CASE("a limit of its own on each rank changes no bit, and its refusals reach all ranks") {
  const rt::dist::World world = rt::dist::mpi_world();
  int writing = 0;
  for (std::uint32_t seed = 0; seed < 36; ++seed) {
    CAPTURE(seed);
    const std::vector<Bits> unlimited = history_of(seed);
    // A later step may have a larger graph than the one that was refused.
    for (std::size_t bytes = 3000; bytes > 0;) {
      const std::size_t named = limit_named_by([&] {
        std::optional<SmallLimit<>> limit;
        if (seed % 4 != 0 || world.rank() != 1) {
          limit.emplace(bytes + seed % 3 * 700 * world.rank(),
                        std::make_shared<LateTier>(seed % 2 == 0, seed % 2 == 0 ? 150 : 0.01));
        }
        const std::vector<Bits> limited = history_of(seed);
        CHECK(limited == unlimited);
        writing += limit && limit->bytes_written() > 0 ? 1 : 0;
      });
      REQUIRE((named == 0 || named > bytes));
      bytes = named;
    }
  }
  CHECK(writing > 18);
}

}  // namespace random_graph_test
