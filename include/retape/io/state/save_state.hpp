// Writes a TrainingState. docs/resuming.md describes the format.
#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>

#include "retape/io/state/training_state.hpp"

namespace retape::io {

/// Rank 0 writes `folder`, which appears only once it is whole and on the disk. `notes` are the
/// caller's own, such as the place in the data.
void save_state(const std::filesystem::path& folder, const TrainingState& state, Index step,
                const nlohmann::json& notes = nlohmann::json::object());

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/io/state/save_state.ipp"
#endif
