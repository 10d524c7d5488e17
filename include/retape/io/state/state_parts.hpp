// What writing and reading a save share: the format's constants, the names of its tensors, and
// access to the private state of optimizers, loss scalers and DataParallels.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "retape/dist/local.hpp"
#include "retape/io/state/training_state.hpp"
#include "retape/tensor/stale_list.hpp"

namespace retape::detail {

inline constexpr std::string_view state_file = "state.safetensors";
inline constexpr std::string_view state_format = "retape-training-state";
inline constexpr std::string_view state_version = "1";
/// A save that leaves out base weights has this version, so that an earlier release says why it
/// cannot open it.
inline constexpr std::string_view state_version_with_base = "2";
/// This limit leaves room to count further without overflow.
inline constexpr std::uint64_t max_saved_steps = std::uint64_t{1} << 62U;

/// A generator's seed, stream and number of draws.
using GeneratorState = std::array<std::uint64_t, 3>;

struct Resumption {
  static auto& slots(optim::Optimizer& optimizer) { return optimizer.slots_; }
  static void require_no_partial_step(const optim::Optimizer& optimizer) {
    optimizer.require_no_partial_step("save_state");
  }
  static void forget_partial_step(optim::Optimizer& optimizer) { optimizer.partial_step_ = false; }

  static bool enabled(const optim::GradScaler& scaler) { return scaler.options_.enabled; }
  static double& scale(optim::GradScaler& scaler) { return scaler.scale_; }
  static Index& growth_tracker(optim::GradScaler& scaler) { return scaler.growth_tracker_; }

  static BucketLayout bucket_layout(const dist::DataParallel& parallel) {
    return parallel.bucket_layout();
  }
  static void restore_bucket_layout(dist::DataParallel& parallel, const BucketLayout& layout) {
    parallel.restore_bucket_layout(layout);
  }
  static const ParameterList& parameters(const dist::DataParallel& parallel) {
    return parallel.parameters();
  }
};

/// Returns the positions of the states that a slot keeps. A save numbers them from 0.
inline std::vector<std::size_t> enabled_states(const OptimizerSlot& slot) {
  std::vector<std::size_t> positions;
  for (std::size_t k = 0; k < slot.states.size(); ++k) {
    if (slot.states[k].declared.enabled) positions.push_back(k);
  }
  return positions;
}

/// Returns a text such as "AdamW with 2 moments and Muon with 1 moment". Saves are compared by it.
inline std::string optimizer_kind(optim::Optimizer& optimizer) {
  std::set<std::string> rules;
  for (const OptimizerSlot& slot : Resumption::slots(optimizer)) {
    rules.insert(join(slot.rule->name, " with ", counted(enabled_states(slot).size(), "moment")));
  }
  std::string kind;
  for (const std::string& rule : rules) kind += join(kind.empty() ? "" : " and ", rule);
  return kind;
}

/// Returns a text such as "AdamW(exp_avg, exp_avg_sq)", with the range if there is one. Saves are
/// compared by it too.
inline std::string rule_signature(const OptimizerSlot& slot) {
  std::string names;
  for (const std::size_t k : enabled_states(slot)) {
    names += join(names.empty() ? "" : ", ", slot.states[k].declared.name);
  }
  return join(slot.rule->name, '(', names, ')',
              slot.range ? join(" on [", slot.range->start, ", ", slot.range->end, ')') : "");
}

/// The parts of a TrainingState, with the names that they have in a save.
struct StateParts {
  explicit StateParts(const io::TrainingState& state)
      : world(state.parallel != nullptr ? state.parallel->world() : dist::local_world()),
        parameters(state.parameters),
        generators{&default_generator()},
        base(state.base) {
    for (const optim::Optimizer* optimizer : state.optimizers) {
      require(optimizer != nullptr, "TrainingState", "an optimizer is null");
      parameters = parameters + optimizer->parameters();
    }
    if (state.parallel != nullptr)
      parameters = parameters + Resumption::parameters(*state.parallel);
    require_current_values(parameters, "TrainingState", /*whole_modules=*/true);
    for (Generator* generator : state.generators) {
      require(generator != nullptr, "TrainingState", "a generator is null");
      generators.push_back(generator);
    }
    for (const AnyParameter& parameter : parameters) {
      require(state.parallel != nullptr || !state_of(parameter).replicated, "TrainingState",
              "its parameters belong to a DataParallel; give that as `parallel`, since each rank "
              "has random numbers of its own");
      names_.emplace(&state_of(parameter), unique("parameter/" + parameter.name()));
    }
    for (const auto& [name, array] : Access::buffers(parameters)) {
      buffers.emplace_back(unique("buffer/" + name), array);
    }
  }

  const std::string& name(const AnyParameter& parameter) const {
    return names_.at(&state_of(parameter));
  }

  std::string state_name(std::size_t optimizer, std::size_t state,
                         const AnyParameter& parameter) const {
    return join("optimizer.", optimizer, ".moment.", state, '/', name(parameter));
  }

  /// Returns the name of another rank's buffer, which is saved if it differs from rank 0's.
  static std::string on_rank(std::size_t rank, const std::string& name) {
    return join("rank.", rank, '/', name);
  }

  dist::World world;
  ParameterList parameters;
  NamedBuffers buffers;
  std::vector<Generator*> generators;
  const io::BaseWeights* base;

 private:
  /// Two models' lists may share names, and parameters may have none.
  std::string unique(const std::string& name) {
    return taken_.insert(name).second ? name : unique(join(name, '#', taken_.size()));
  }

  std::unordered_map<const ParameterState*, std::string> names_;
  std::set<std::string> taken_;
};

}  // namespace retape::detail
