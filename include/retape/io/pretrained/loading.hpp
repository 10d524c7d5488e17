// Loads a Hugging Face folder's weights into the members of any module. It knows no model family.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "retape/io/pretrained/format.hpp"
#include "retape/io/pretrained/load_report.hpp"
#include "retape/nn/members.hpp"

namespace retape::io {

/// False if `folder` has no weights at all. Weights that retape cannot read are an error, which
/// says how to convert them, so that they are never taken for a model that is to start at random.
bool has_weights(const std::filesystem::path& folder);

/// Opens the weights that `load_pretrained` would read, if `has_weights`. Errors start with `op`.
std::optional<Safetensors> open_weights(const std::filesystem::path& folder,
                                        std::string_view op = "open_weights");

}  // namespace retape::io

namespace retape::detail {

io::LoadReport load_members(const Members& members, const io::StoredNames& names,
                            const std::filesystem::path& folder,
                            const io::LoadPretrainedOptions& options);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/io/pretrained/loading.ipp"
#endif
