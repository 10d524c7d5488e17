#pragma once

#include "retape/io/pretrained/loading.hpp"
#include "retape/io/pretrained/weight_loader.hpp"
#include "retape/io/pretrained/weight_search.hpp"

namespace retape::io {

RETAPE_INLINE bool has_weights(const std::filesystem::path& folder) {
  return detail::WeightSearch(folder, "has_weights").readable().has_value();
}

RETAPE_INLINE std::optional<Safetensors> open_weights(const std::filesystem::path& folder,
                                                      std::string_view op) {
  const std::optional<std::filesystem::path> file = detail::WeightSearch(folder, op).readable();
  return file ? std::optional(Safetensors(*file)) : std::nullopt;
}

}  // namespace retape::io

namespace retape::detail {

RETAPE_INLINE io::LoadReport load_members(const MemberWalk<NarrowTypes>& members,
                                          const io::StoredNames& names,
                                          const std::filesystem::path& folder,
                                          const io::LoadPretrainedOptions& options) {
  require_transposed_matrices(names, members, "load_pretrained");
  const OutsideBudget weights;
  return WeightLoader(members, names, folder)
      .load(options, members.coverage, members.on_state.types);
}

}  // namespace retape::detail
