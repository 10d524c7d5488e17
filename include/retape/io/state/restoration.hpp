// Compares a save with a live run, and restores it only if everything fits.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/io/safetensors.hpp"
#include "retape/io/state/state_parts.hpp"

namespace retape::detail {

/// nlohmann's own `get` would wrap a negative number, and cast a fraction of any size.
inline std::uint64_t saved_number(const nlohmann::json& value, std::uint64_t limit,
                                  const io::Safetensors& file, std::string_view what) {
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() > limit) {
    fail("SavedState", file.path().string(), ": its record is malformed: ", what, " is ",
         value.dump().substr(0, 80), ", not a whole number from 0 to ", limit);
  }
  return value.get<std::uint64_t>();
}

inline Index saved_steps(const nlohmann::json& value, const io::Safetensors& file,
                         std::string_view what) {
  return static_cast<Index>(saved_number(value, max_saved_steps, file, what));
}

/// Checks a save against a live state, and collects the changes that restore it.
class Restoration {
 public:
  Restoration(const io::Safetensors& file, const nlohmann::json& record,
              const io::TrainingState& state, const StateParts& parts)
      : file_(file), parts_(parts) {
    plan_tensors(record);
    const nlohmann::json& optimizers = record.at("optimizers");
    if (optimizers.size() != state.optimizers.size()) {
      differ("it has ", counted(optimizers.size(), "optimizer"), ", not ", state.optimizers.size());
    }
    for (std::size_t k = 0; k < std::min(optimizers.size(), state.optimizers.size()); ++k) {
      plan_optimizer(optimizers.at(k), k, *state.optimizers[k]);
    }
    if (state.scaler != nullptr && Resumption::enabled(*state.scaler) &&
        record.contains("scaler")) {
      plan_scaler(record["scaler"], *state.scaler);
    }
    plan_generators(read_generators(record.at("generators")));
    if (state.parallel != nullptr && record.contains("buckets") && differences_.empty()) {
      plan_buckets(record["buckets"], *state.parallel);
    }
    require(differences_.empty(), "SavedState", file.path().string(),
            " does not fit this run: ", differences_);
  }

  void apply() const {
    for (const auto& change : changes_) {
      change();
      safe_point();
    }
  }

 private:
  template <class... Parts>
  void differ(const Parts&... parts) {
    differences_ += join(differences_.empty() ? "" : "; ", parts...);
  }

  void expect(const std::string& name, const Shape& shape, const ArrayType& type) {
    const auto found = file_.tensors().find(name);
    if (found == file_.tensors().end()) {
      differ("it lacks ", name);
    } else if (found->second.shape != shape) {
      differ(name, " has shape ", found->second.shape, ", not ", shape);
    } else if (!is_readable_as(found->second, type)) {
      differ(name, " is ", found->second.dtype, ", not ", type.element);
    }
  }

  Array read(const std::string& name, const ArrayType& type, MemoryKind kind) const {
    Array array = read_array(file_, name, type);
    array.make_exclusive(kind);
    return array;
  }

  /// Returns the names of the parameters that the save leaves to its base.
  std::set<std::string> check_base(const nlohmann::json& record) {
    std::set<std::string> names;
    if (!record.contains("base")) return names;
    const nlohmann::json& base = record["base"];
    const auto identity = base.at("identity").get<std::string>();
    require(parts_.base != nullptr && parts_.base->identity() == identity, "SavedState",
            file_.path().string(), " holds only what was trained on top of ",
            base.at("name").get<std::string>(), " (", identity, "), but ",
            parts_.base != nullptr ? join("this run's base is ", parts_.base->name(), " (",
                                          parts_.base->identity(), ')')
                                   : "this run has no such base",
            "; load the same weights to resume it");
    auto shapes = base.at("shapes").get<std::map<std::string, std::vector<Index>>>();
    for (const AnyParameter& parameter : parts_.parameters) {
      const auto left_out = shapes.extract(parts_.name(parameter));
      if (!left_out) continue;
      names.insert(left_out.key());
      if (!std::ranges::equal(left_out.mapped(), parameter.shape())) {
        differ(left_out.key(), " had another shape than ", parameter.shape());
      } else if (!parts_.base->supplies(parameter)) {
        differ(left_out.key(), " does not have the base's value");
      }
    }
    for (const auto& [name, shape] : shapes) differ("this run lacks ", name);
    return names;
  }

  void plan_tensors(const nlohmann::json& record) {
    const auto unrounded = record.at("unrounded").get<std::set<std::string>>();
    const auto untrained = record.value("untrained", std::set<std::string>());
    std::set<std::string> known = check_base(record);
    for (const AnyParameter& parameter : parts_.parameters) {
      const std::string& name = parts_.name(parameter);
      if (!known.insert(name).second) continue;
      ParameterState* state = &state_of(parameter);
      expect(name, state->shape, state->precise_type());
      const double scale = record.at("adapter_scales").value(name, 1.0);
      if (scale != state->adapter_scale) {
        differ("alpha / rank of ", name, " is ", scale, ", not ", state->adapter_scale);
      }
      changes_.emplace_back([this, name, state, in_training = unrounded.contains(name),
                             trained = !untrained.contains(name)] {
        state->gradient.take();
        state->set_lasting_master(in_training && trained);
        // The caller may unfreeze it only later.
        if (in_training) state->ensure_master();
        state->assign(read_array(file_, name, state->precise_type()));
        if (state->active_shard() != nullptr) state->cut_master();
      });
    }
    for (const auto& buffer : parts_.buffers) {
      known.insert(buffer.first);
      const std::string own = StateParts::on_rank(parts_.world.rank(), buffer.first);
      const std::string name = file_.tensors().contains(own) ? own : buffer.first;
      expect(name, buffer.second->shape(), *buffer.second->type);
      changes_.emplace_back([this, name, array = buffer.second] {
        array->set_lasting_master(file_.tensors().at(name).bytes.size() > byte_count(*array));
        array->assign(read_array(file_, name, *array->precise().type));
      });
    }
    for (const auto& [name, tensor] : file_.tensors()) {
      if ((name.starts_with("parameter/") || name.starts_with("buffer/")) &&
          !known.contains(name)) {
        differ("this run lacks ", name);
      }
    }
  }

  void plan_optimizer(const nlohmann::json& saved, std::size_t number,
                      optim::Optimizer& optimizer) {
    if (const auto kind = saved.at("kind").get<std::string>(); kind != optimizer_kind(optimizer)) {
      return differ("its optimizer is ", kind, ", not ", optimizer_kind(optimizer));
    }
    const auto lr = saved.at("lr").get<double>();
    if (lr < 0) differ("its learning rate is ", lr);
    changes_.emplace_back([&optimizer, lr] {
      optimizer.set_lr(lr);
      Resumption::forget_partial_step(optimizer);
    });
    for (std::size_t k = 0; k < optimizer.parameters().size(); ++k) {
      const AnyParameter& parameter = optimizer.parameters()[k];
      OptimizerSlot& slot = Resumption::slots(optimizer)[k];
      // Saves of release 0.1 have no "rules". Their kind says all, since it is AdamW or SGD.
      if (saved.contains("rules")) {
        const std::string rule = rule_signature(slot);
        const std::string earlier = saved.at("rules").value(parts_.name(parameter), rule);
        if (earlier != rule) {
          return differ("its rule for ", parts_.name(parameter), " is ", earlier, ", not ", rule);
        }
      }
      plan_slot(saved.at("steps"), number, parameter, &slot);
    }
  }

  void plan_slot(const nlohmann::json& all_steps, std::size_t optimizer,
                 const AnyParameter& parameter, OptimizerSlot* slot) {
    const Index steps = saved_steps(all_steps.value(parts_.name(parameter), nlohmann::json(0U)),
                                    file_, "the count of steps of " + parts_.name(parameter));
    changes_.emplace_back([slot, steps] {
      slot->steps = steps;
      slot->forget_sharding();
      for (OptimizerSlot::State& state : slot->states) state.array = {};
    });
    if (steps == 0) return;
    const ArrayType* type = &state_of(parameter).gradient.type();
    for (std::size_t saved = 0; const std::size_t position : enabled_states(*slot)) {
      OptimizerSlot::State* state = &slot->states[position];
      const std::string name = parts_.state_name(optimizer, saved++, parameter);
      // A parameter that differs is reported once.
      if (differences_.empty()) {
        expect(name, slot->shape_of(*state, parameter.shape()), *type);
        if (!differences_.empty()) {
          differences_ +=
              join(" (the state '", state->declared.name, "' of ", slot->rule->name, ')');
        }
      }
      changes_.emplace_back(
          [this, state, name, type] { state->array = read(name, *type, MemoryKind::optimizer); });
    }
    changes_.emplace_back([slot, &state = state_of(parameter)] {
      if (state.active_shard() != nullptr && !slot->range) follow_sharding(*slot, state);
    });
  }

  void plan_scaler(const nlohmann::json& saved, optim::GradScaler& scaler) {
    const auto scale = saved.at("scale").get<double>();
    if (scale <= 0) differ("its loss scale is ", scale);
    const Index calm_steps = saved_steps(saved.at("calm_steps"), file_, "calm_steps");
    changes_.emplace_back([&scaler, scale, calm_steps] {
      Resumption::scale(scaler) = scale;
      Resumption::growth_tracker(scaler) = calm_steps;
    });
  }

  std::vector<std::vector<GeneratorState>> read_generators(const nlohmann::json& saved) const {
    using List = const nlohmann::json::array_t&;
    const auto word = [&](const nlohmann::json& value) {
      return saved_number(value, UINT64_MAX, file_, "a generator's seed, stream or draws");
    };
    std::vector<std::vector<GeneratorState>> by_rank;
    for (const nlohmann::json& of_rank : saved.get_ref<List>()) {
      by_rank.emplace_back();
      for (const nlohmann::json& words : of_rank.get_ref<List>()) {
        by_rank.back().push_back({word(words.at(0)), word(words.at(1)), word(words.at(2))});
      }
    }
    return by_rank;
  }

  /// If the number of ranks has changed, each rank keeps its stream of random numbers, and skips as
  /// many draws as any rank had made.
  void plan_generators(const std::vector<std::vector<GeneratorState>>& by_rank) {
    const std::size_t count = parts_.generators.size();
    if (by_rank.empty()) return differ("it has no generators");
    for (const std::vector<GeneratorState>& saved : by_rank) {
      if (saved.size() == count) continue;
      return differ("it has ", counted(saved.size(), "generator"), ", not ", count);
    }
    const auto rank = static_cast<std::size_t>(parts_.world.rank());
    for (std::size_t k = 0; k < count; ++k) {
      Generator* generator = parts_.generators[k];
      auto [seed, stream, draws] = by_rank[rank < by_rank.size() ? rank : 0][k];
      if (rank >= by_rank.size()) {
        stream = generator->stream();
        if (k > 0) seed = generator->seed();  // it may be the seed that tells the ranks apart
      }
      if (std::ssize(by_rank) != parts_.world.size()) {
        for (const auto& saved : by_rank) draws = std::max(draws, saved[k][2]);
      }
      Generator restored(seed, stream);
      restored.discard(draws);
      changes_.emplace_back([generator, restored] { *generator = restored; });
    }
  }

  void plan_buckets(const nlohmann::json& saved, dist::DataParallel& parallel) {
    BucketLayout layout = Resumption::bucket_layout(parallel);
    for (std::size_t k = 0; k < layout.in_bucket.size(); ++k) {
      const auto found = saved.find(parts_.name(Resumption::parameters(parallel)[k]));
      if (found == saved.end()) continue;
      layout.ready_order[k] = found->at("lateness").get<double>();
      layout.in_bucket[k] = found->at("housed").get<bool>();
    }
    changes_.emplace_back([&parallel, layout] {
      parallel.discard_step();
      Resumption::restore_bucket_layout(parallel, layout);
    });
  }

  const io::Safetensors& file_;
  const StateParts& parts_;
  std::string differences_;
  std::vector<std::function<void()>> changes_;
};

}  // namespace retape::detail
