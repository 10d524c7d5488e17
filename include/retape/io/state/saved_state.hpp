// Reads what save_state wrote.
#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>

#include "retape/io/safetensors.hpp"
#include "retape/io/state/training_state.hpp"

namespace retape::io {

/// The error for a save that is missing, cut short or changed. An older save may still be good.
class DamagedSave : public Error {
 public:
  using Error::Error;
};

/// A save whose every byte has been verified.
class SavedState {
 public:
  /// Throws DamagedSave, or a plain Error for a save of a newer format or one that cannot be
  /// opened.
  explicit SavedState(const std::filesystem::path& folder);

  const std::filesystem::path& folder() const { return folder_; }
  Index step() const { return step_; }
  const nlohmann::json& notes() const { return record_["notes"]; }

  /// If the save does not fit the run, this throws with every difference and changes nothing. The
  /// number of ranks, the device and the precision may differ.
  void restore(const TrainingState& state) const;

 private:
  std::filesystem::path folder_;
  Safetensors file_;
  nlohmann::json record_;
  Index step_ = 0;
};

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/io/state/saved_state.ipp"
#endif
