// Writes a TrainingState. docs/resuming.md describes the format.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "retape/io/files/durable_folder.hpp"
#include "retape/io/safetensors/writer.hpp"
#include "retape/io/state/training_state.hpp"

namespace retape {

namespace detail {

/// Seed, stream and draws.
using GeneratorState = std::array<std::uint64_t, 3>;

/// By rank.
inline nlohmann::json gathered_generators(const StateParts& parts) {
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

inline void add_parameters(const StateParts& parts, SafetensorsWriter& writer,
                           nlohmann::json& record) {
  record["unrounded"] = nlohmann::json::array();
  record["adapter_scales"] = nlohmann::json::object();
  for (const AnyParameter& parameter : parts.parameters) {
    const ParameterState& state = state_of(parameter);
    const std::string& name = parts.name(parameter);
    writer.add(name, state.precise());
    if (state.trainable || state.has_master()) record["unrounded"].push_back(name);
    if (state.has_master() && !state.keeps_master) record["untrained"].push_back(name);
    if (state.adapter_scale != 1) record["adapter_scales"][name] = state.adapter_scale;
  }
}

/// Training leaves each rank its own buffers. Only those that differ travel.
inline void add_buffers(const StateParts& parts, SafetensorsWriter& writer) {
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
      writer.add(StateParts::on_rank(rank, name), narrow ? *buffer->type : buffer->type->widened(),
                 array->shape(), [bytes = values[rank]] { return bytes; });
    }
  }
}

inline nlohmann::json add_optimizer(const StateParts& parts, optim::Optimizer& optimizer,
                                    std::size_t number, SafetensorsWriter& writer) {
  nlohmann::json steps = nlohmann::json::object();
  for (std::size_t k = 0; k < optimizer.parameters().size(); ++k) {
    const AnyParameter& parameter = optimizer.parameters()[k];
    const auto& slot = Resumption::slots(optimizer)[k];
    if (slot.steps == 0) continue;
    steps[parts.name(parameter)] = slot.steps;
    for (int moment = 0; moment < Resumption::moments(optimizer); ++moment) {
      writer.add(parts.moment_name(number, moment, parameter), slot.moments[moment]);
    }
  }
  return {{"kind", Resumption::kind(optimizer)}, {"lr", optimizer.lr()}, {"steps", steps}};
}

inline nlohmann::json bucket_history(const StateParts& parts, dist::DataParallel& parallel) {
  const auto [ready_order, in_bucket] = Resumption::bucket_layout(parallel);
  nlohmann::json history;
  for (std::size_t k = 0; const AnyParameter& parameter : Resumption::parameters(parallel)) {
    history[parts.name(parameter)] = {{"lateness", ready_order[k]}, {"housed", in_bucket[k]}};
    ++k;
  }
  return history;
}

}  // namespace detail

namespace io {

/// Rank 0 writes `folder`, which appears only once it is whole and on the disk. `notes` are the
/// caller's own, such as the place in the data.
inline void save_state(const std::filesystem::path& folder, const TrainingState& state, Index step,
                       const nlohmann::json& notes = nlohmann::json::object()) {
  using detail::Resumption;
  const detail::StateParts parts(state);
  if (state.parallel != nullptr) state.parallel->check_replicas();
  dist::fail_together(parts.world, [&] {
    require(step >= 0, "save_state", "the step must not be negative, but it is ", step);
    require(static_cast<std::uint64_t>(step) <= detail::max_saved_steps, "save_state", "the step ",
            step, " is above 2^62");
    detail::SafetensorsWriter writer;
    nlohmann::json record{
        {"step", step}, {"notes", notes}, {"optimizers", nlohmann::json::array()}};
    record["generators"] = detail::gathered_generators(parts);
    detail::add_buffers(parts, writer);
    if (parts.world.rank() != 0) return;

    detail::add_parameters(parts, writer, record);
    for (std::size_t k = 0; k < state.optimizers.size(); ++k) {
      record["optimizers"].push_back(detail::add_optimizer(parts, *state.optimizers[k], k, writer));
    }
    if (state.scaler != nullptr && Resumption::enabled(*state.scaler)) {
      record["scaler"] = {{"scale", state.scaler->get_scale()},
                          {"calm_steps", Resumption::calm_steps(*state.scaler)}};
    }
    if (state.parallel != nullptr) {
      record["buckets"] = detail::bucket_history(parts, *state.parallel);
    }
    // A file name in the notes need not be UTF-8.
    const std::string text = record.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    const detail::JsonExtent extent = detail::measure_json(text);  // what SavedState would refuse
    require(extent.depth <= detail::max_json_depth, "save_state", "the notes nest too deeply");
    detail::check_json_values(extent.values, "save_state", "its notes");

    detail::DurableFolder durable(folder);
    writer.write(durable.staging() / detail::state_file,
                 {{"format", std::string(detail::state_format)},
                  {"version", std::string(detail::state_version)},
                  {"state", text}},
                 true);
    durable.commit();
  });
}

}  // namespace io
}  // namespace retape
