// Low-rank adapters for any nn::Linear. Adding and merging them is rare, so it is done on the host,
// by code that serves every type and device.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "retape/nn/members.hpp"

namespace retape {

namespace nn {

struct LoraOptions {
  Index rank = 8;
  /// An adapter's result is scaled by `alpha / rank`; by default, by 1.
  std::optional<double> alpha{};
  /// Shell patterns for the layers' whole paths: their weights' names without ".weight".
  std::vector<std::string> targets{"*.query", "*.value"};
};

}  // namespace nn

namespace detail {

ParameterList add_adapters(const Members& members, const nn::LoraOptions& options);
void merge_adapters(const Members& members);

/// What a module's weights would be after `merge_lora`, for an export.
struct MergedAdapters {
  std::set<const ParameterState*> adapters;
  /// For each weight that has an adapter, a function that computes the sum in the wide type.
  std::map<const ParameterState*, std::function<Array()>> weights;
};

MergedAdapters merged_adapters(const Members& members, std::string_view op);

}  // namespace detail

namespace nn {

/// Gives the chosen Linears adapters, freezes their weights, and returns the adapters' parameters.
/// Other parameters stay as they are. If it refuses, nothing has changed.
template <detail::Walkable M>
ParameterList add_lora(M& module, const LoraOptions& options = {}) {
  return detail::add_adapters(detail::members_of(module), options);
}

/// Adds each adapter to its weight, which stays frozen, and removes it. A 16-bit weight keeps the
/// sum in an fp32 master.
template <detail::Walkable M>
void merge_lora(M& module) {
  detail::merge_adapters(detail::members_of(module));
}

}  // namespace nn
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/nn/lora.ipp"
#endif
