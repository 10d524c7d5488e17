#pragma once

#include <algorithm>
#include <charconv>
#include <map>
#include <string>
#include <string_view>

#include "retape/nn/members.hpp"

namespace retape::detail {

RETAPE_INLINE std::string child_path(const std::string& path, std::string_view name) {
  return path + (path.empty() || name.empty() ? "" : ".") + std::string(name);
}

RETAPE_INLINE Members::Members() {}
RETAPE_INLINE Members::~Members() {}

RETAPE_INLINE void Members::add(const std::string& path, OwnedState& parameter) {
  if (!parameter.get()) return other_fields.push_back({path, parameter.field(), false});
  coverage.reach(*parameter.get());
  parameter.note_as_member();
  parameters.emplace_back(path, parameter);
  parameter_fields.push_back(parameter.field());
  depths.push_back(0);
}

RETAPE_INLINE void Members::add(const std::string& path, const StateOwner<BufferState>& buffer) {
  other_fields.push_back({path, buffer.field(), buffer.get() != nullptr});
  if (!buffer.get()) return;
  coverage.reach(*buffer.get());
  buffers.emplace_back(path, buffer);
}

RETAPE_INLINE void Members::add_linear(std::size_t first, const OwnedState& weight, OwnedState& a,
                                       OwnedState& b) {
  for (std::size_t k = first; k < parameters.size(); ++k) {
    if (parameters[k].second == weight.get()) return linears.push_back({k, &a, &b});
  }
}

RETAPE_INLINE void Members::add_stack(const std::string& path, const nn::LayerStack& stack,
                                      std::size_t first) {
  const std::string blocks = child_path(path, stack.blocks) + '.';
  std::map<std::size_t, int> layers;  // by parameter: 0 in the stem, and n + 1 in block n
  int last = 0;
  for (std::size_t k = first; k < parameters.size(); ++k) {
    const std::string name = parameters[k].first + '.';
    const auto holds_it = [&](std::string_view member) {
      return !member.empty() && name.starts_with(child_path(path, member) + '.');
    };
    int block = -1;
    if (name.starts_with(blocks)) {
      std::from_chars(name.data() + blocks.size(), name.data() + name.size(), block);
    }
    if (block < 0 && std::ranges::none_of(stack.stem, holds_it)) continue;
    layers[k] = block + 1;
    last = std::max(last, block + 1);
  }
  require(!layers.empty() || first == parameters.size(), "visit", "the layer_stack of '", path,
          "' names none of that module's members");
  for (const auto& [k, layer] : layers) depths[k] = last + 1 - layer;
}

RETAPE_INLINE void Members::refuse_unusable_stack(const std::string& path,
                                                  std::size_t first) const {
  const std::string submodule = child_path(path, "layer_stack") + '.';
  for (std::size_t k = first; k < parameters.size(); ++k) {
    if (parameters[k].first.starts_with(submodule)) return;
  }
  require(first == parameters.size(), "visit", "the layer_stack of '", path,
          "' is private or no nn::LayerStack; make it a public one, or rename it");
}

RETAPE_INLINE void Members::rename(const std::string& path, std::span<const nn::Rename> table,
                                   std::size_t first, std::size_t first_buffer) {
  const auto apply = [&](std::string& name) {
    for (const auto& [from, to] : table) {
      const std::string prefix = child_path(path, from);
      if (name == prefix || name.starts_with(prefix + ".")) {
        name.replace(0, prefix.size(), child_path(path, to));
        return;
      }
    }
  };
  for (std::size_t k = first; k < parameters.size(); ++k) apply(parameters[k].first);
  for (std::size_t k = first_buffer; k < buffers.size(); ++k) apply(buffers[k].first);
}

}  // namespace retape::detail
