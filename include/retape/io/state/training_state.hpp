#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "retape/core/random.hpp"
#include "retape/dist/data_parallel.hpp"
#include "retape/dist/local.hpp"
#include "retape/optim/grad_scaler.hpp"

namespace retape {

namespace io {

/// The live objects of a run, between two steps. The thread's default generator and the buffers of
/// the parameters' modules are part of it too.
struct TrainingState {
  ParameterList parameters;
  std::vector<optim::Optimizer*> optimizers{};
  optim::GradScaler* scaler = nullptr;
  /// With it, saving and restoring are collectives.
  dist::DataParallel* parallel = nullptr;
  std::vector<Generator*> generators{};
};

}  // namespace io

namespace detail {

inline constexpr std::string_view state_file = "state.safetensors";
inline constexpr std::string_view state_format = "retape-training-state";
inline constexpr std::string_view state_version = "1";
/// Leaves room to count on.
inline constexpr std::uint64_t max_saved_steps = std::uint64_t{1} << 62U;

struct Resumption {
  static auto& slots(optim::Optimizer& optimizer) { return optimizer.slots_; }
  static int moments(const optim::Optimizer& optimizer) { return optimizer.moments_; }
  static std::string kind(const optim::Optimizer& optimizer) {
    return join(optimizer.name_, " with ", counted(optimizer.moments_, "moment"));
  }

  static bool enabled(const optim::GradScaler& scaler) { return scaler.options_.enabled; }
  static double& scale(optim::GradScaler& scaler) { return scaler.scale_; }
  static Index& calm_steps(optim::GradScaler& scaler) { return scaler.calm_steps_; }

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

/// A state's parts, under the names that they have in a save.
struct StateParts {
  explicit StateParts(const io::TrainingState& state)
      : world(state.parallel != nullptr ? state.parallel->world() : dist::local_world()),
        parameters(state.parameters),
        generators{&default_generator()} {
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

  std::string moment_name(std::size_t optimizer, int moment, const AnyParameter& parameter) const {
    return join("optimizer.", optimizer, ".moment.", moment, '/', name(parameter));
  }

  /// Of a buffer that differs from rank 0's.
  static std::string on_rank(std::size_t rank, const std::string& name) {
    return join("rank.", rank, '/', name);
  }

  dist::World world;
  ParameterList parameters;
  NamedBuffers buffers;
  std::vector<Generator*> generators;

 private:
  /// Two models' lists may share names, and parameters may have none.
  std::string unique(const std::string& name) {
    return taken_.insert(name).second ? name : unique(join(name, '#', taken_.size()));
  }

  std::unordered_map<const ParameterState*, std::string> names_;
  std::set<std::string> taken_;
};

}  // namespace detail
}  // namespace retape
