// Writes the members of any module as a Hugging Face folder. It knows no model family.
#pragma once

#include <filesystem>

#include "retape/io/pretrained/format.hpp"
#include "retape/nn/members.hpp"

namespace retape::io {

struct SavePretrainedOptions {
  /// The folder that the model was loaded from. Freezing rounds a 16-bit model's weights; those
  /// that have not changed since are written as they are there.
  std::filesystem::path originals{};
};

}  // namespace retape::io

namespace retape::detail {

void save_members(const Members& members, const io::PretrainedFormat& format,
                  const std::filesystem::path& folder, const io::SavePretrainedOptions& options);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/io/pretrained/saving.ipp"
#endif
