#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "retape/dist/collectives.hpp"
#include "retape/io/files/durable_folder.hpp"
#include "retape/io/safetensors/writer.hpp"
#include "retape/io/state/save_state.hpp"
#include "retape/io/state/state_parts.hpp"

namespace retape {

namespace detail {

/// Returns the states of every rank's generators, in the order of the ranks.
RETAPE_INLINE nlohmann::json gathered_generators(const StateParts& parts) {
  nlohmann::json own = nlohmann::json::array();
  for (const Generator* generator : parts.generators) {
    own.push_back(GeneratorState{generator->seed(), generator->stream(), generator->draws()});
  }
  nlohmann::json all = nlohmann::json::array();
  for (const std::string& text : dist::all_gather(parts.world, own.dump())) {
    all.push_back(nlohmann::json::parse(text));
  }
  return all;
}

RETAPE_INLINE void add_parameters(const StateParts& parts, SafetensorsWriter& writer,
                                  nlohmann::json& record) {
  record["unrounded"] = nlohmann::json::array();
  record["adapter_scales"] = nlohmann::json::object();
  for (const AnyParameter& parameter : parts.parameters) {
    const ParameterState& state = state_of(parameter);
    const std::string& name = parts.name(parameter);
    if (parts.base != nullptr && !state.trainable && parts.base->supplies(parameter)) {
      record["base"]["identity"] = parts.base->identity();
      record["base"]["name"] = parts.base->name();
      record["base"]["shapes"][name] = std::vector<Index>(state.shape.begin(), state.shape.end());
      continue;
    }
    writer.add(name, state.precise_type(), state.shape, [&state] { return state.widest(); });
    if (state.trainable || state.has_master()) record["unrounded"].push_back(name);
    if (state.has_master() && !state.keeps_master) record["untrained"].push_back(name);
    if (state.adapter_scale != 1) record["adapter_scales"][name] = state.adapter_scale;
  }
}

/// Training leaves each rank its own buffers. Only those that differ from rank 0's are sent and
/// saved.
RETAPE_INLINE void add_buffers(const StateParts& parts, SafetensorsWriter& writer) {
  for (const auto& [name, buffer] : parts.buffers) {
    const Array* array = &buffer->precise();
    writer.add(name, *array);
    if (parts.world.size() == 1) continue;
    const std::uint64_t own = array->type->digest(array->address(), byte_count(*array));
    const std::vector<std::uint64_t> digests = dist::all_gather(parts.world, own);
    const std::vector<std::string> values =
        dist::all_gather(parts.world, own != digests[0] ? downloaded(*array) : "");
    for (std::size_t rank = 1; rank < values.size(); ++rank) {
      if (values[rank].empty()) continue;
      // A buffer may have a master on some ranks only.
      const bool narrow = values[rank].size() == byte_count(*buffer);
      writer.add_bytes(StateParts::on_rank(rank, name),
                       narrow ? *buffer->type : buffer->type->widened(), array->shape(),
                       values[rank]);
    }
  }
}

RETAPE_INLINE nlohmann::json add_optimizer(const StateParts& parts, optim::Optimizer& optimizer,
                                           std::size_t number, SafetensorsWriter& writer) {
  nlohmann::json steps = nlohmann::json::object();
  nlohmann::json rules = nlohmann::json::object();
  for (std::size_t k = 0; k < optimizer.parameters().size(); ++k) {
    const AnyParameter& parameter = optimizer.parameters()[k];
    const OptimizerSlot& slot = Resumption::slots(optimizer)[k];
    rules[parts.name(parameter)] = rule_signature(slot);
    if (slot.steps == 0) continue;
    steps[parts.name(parameter)] = slot.steps;
    for (std::size_t saved = 0; const std::size_t position : enabled_states(slot)) {
      const OptimizerSlot::State& state = slot.states[position];
      writer.add(parts.state_name(number, saved++, parameter), state_of(parameter).gradient.type(),
                 slot.shape_of(state, parameter.shape()),
                 [&slot, &state] { return slot.whole(state); });
    }
  }
  return {{"kind", optimizer_kind(optimizer)},
          {"lr", optimizer.lr()},
          {"rules", rules},
          {"steps", steps}};
}

/// Every rank checks its own optimizers, since only rank 0's are written.
RETAPE_INLINE void require_savable(const StateParts& parts, optim::Optimizer& optimizer) {
  Resumption::require_no_partial_step(optimizer);
  for (const OptimizerSlot& slot : Resumption::slots(optimizer)) {
    require(!slot.range || parts.world.size() == 1, "save_state",
            "an optimizer has state for only a range of a parameter, and the other ranks' ranges "
            "would be lost; set_range can be saved only in a run of one rank");
  }
}

/// The keys are those of format version 1.
RETAPE_INLINE nlohmann::json saved_bucket_layout(const StateParts& parts,
                                                 dist::DataParallel& parallel) {
  const auto [ready_order, in_bucket] = Resumption::bucket_layout(parallel);
  nlohmann::json layout;
  for (std::size_t k = 0; const AnyParameter& parameter : Resumption::parameters(parallel)) {
    layout[parts.name(parameter)] = {{"lateness", ready_order[k]}, {"housed", in_bucket[k]}};
    ++k;
  }
  return layout;
}

}  // namespace detail

namespace io {

RETAPE_INLINE void save_state(const std::filesystem::path& folder, const TrainingState& state,
                              Index step, const nlohmann::json& notes) {
  using detail::Resumption;
  const detail::StateParts parts(state);
  if (state.parallel != nullptr) state.parallel->check_replicas();
  dist::fail_together(parts.world, [&] {
    require(step >= 0, "save_state", "the step must not be negative, but it is ", step);
    require(static_cast<std::uint64_t>(step) <= detail::max_saved_steps, "save_state", "the step ",
            step, " is above 2^62");
    for (optim::Optimizer* optimizer : state.optimizers) detail::require_savable(parts, *optimizer);
    detail::SafetensorsWriter writer;
    nlohmann::json record{
        {"step", step}, {"notes", notes}, {"optimizers", nlohmann::json::array()}};
    record["generators"] = detail::gathered_generators(parts);
    detail::add_buffers(parts, writer);
    if (parts.world.rank() != 0) return;  // to answer rank 0's requests for what is sharded

    detail::add_parameters(parts, writer, record);
    for (std::size_t k = 0; k < state.optimizers.size(); ++k) {
      record["optimizers"].push_back(detail::add_optimizer(parts, *state.optimizers[k], k, writer));
    }
    if (state.scaler != nullptr && Resumption::enabled(*state.scaler)) {
      record["scaler"] = {{"scale", state.scaler->get_scale()},
                          {"calm_steps", Resumption::growth_tracker(*state.scaler)}};
    }
    if (state.parallel != nullptr) {
      record["buckets"] = detail::saved_bucket_layout(parts, *state.parallel);
    }
    // A file name in the notes need not be UTF-8.
    const std::string text = record.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    const detail::JsonExtent extent = detail::measure_json(text);  // what SavedState would refuse
    require(extent.depth <= detail::max_json_depth, "save_state", "the notes nest too deeply");
    detail::check_json_values(extent.values, "save_state", "its notes");

    detail::DurableFolder durable(folder);
    writer.write(durable.staging() / detail::state_file,
                 {{"format", std::string(detail::state_format)},
                  {"version", std::string(record.contains("base") ? detail::state_version_with_base
                                                                  : detail::state_version)},
                  {"state", text}},
                 true);
    durable.commit();
  });
}

}  // namespace io
}  // namespace retape
