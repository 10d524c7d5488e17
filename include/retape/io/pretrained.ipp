#pragma once

#include "retape/io/pretrained.hpp"

namespace retape::detail {

RETAPE_INLINE io::StoredNames built_in_names() {
  io::StoredNames all;
  const auto append = [](auto& to, const auto& from) {
    to.insert(to.end(), from.begin(), from.end());
  };
  // ViTDet's names include ViT's. CLIP and OPT have no other spellings.
  for (const io::StoredNames& family : {bert_names(), vitdet_names(), blip2_names()}) {
    append(all.prefixes, family.prefixes);
    append(all.submodels, family.submodels);
    append(all.respellings, family.respellings);
    append(all.joined, family.joined);
    append(all.duplicated, family.duplicated);
    append(all.side_files, family.side_files);
  }
  return all;
}

RETAPE_INLINE void save_model(const Members& members, io::PretrainedFormat format,
                              const std::filesystem::path& folder,
                              const io::SavePretrainedOptions& options) {
  for (const io::SideFile& file : built_in_names().side_files) {
    format.names.side_files.push_back({.pattern = "", .file_name = file.file_name});
  }
  save_members(members, format, folder, options);
}

}  // namespace retape::detail
