#pragma once

#include <optional>
#include <string>

#include "data.hpp"
#include "task.hpp"

namespace trainer {

/// Loads --model and trains it, evaluating after each epoch and at the end. With no training set,
/// it only evaluates.
void fit(Task& task, const Data& data, const Options& options, const rt::dist::World& world);

/// The value that a flag had in the run that --resume names: `not_given` if it was absent there,
/// and none if no run is resumed.
std::optional<std::string> resumed_flag(const std::string& name, const Options& options,
                                        const rt::dist::World& world);

}  // namespace trainer
