// COCO and VOC annotations, and where their images are.
#pragma once

#include <filesystem>
#include <string>

#include <retape/data/coco.hpp>
#include <retape/data/file_names.hpp>

#include "data.hpp"
#include "program.hpp"

namespace trainer {

struct ImageFolders {
  std::string train_images{};
  std::string val_images{};

  rt::data::AnnotationOptions of(Split split) const {
    return {.image_folder = split == Split::train ? train_images : val_images};
  }
};

inline void add_image_folder_flags(CLI::App& app, ImageFolders& options) {
  const std::string help = "The annotations' images. Default: where their format has them";
  app.add_option("--train-images", options.train_images, help)
      ->group(rt::cli::groups::files)
      ->type_name("DIR");
  app.add_option("--val-images", options.val_images, help)
      ->group(rt::cli::groups::files)
      ->type_name("DIR");
}

inline bool is_coco(const std::filesystem::path& path) {
  return rt::data::has_extension(path, {".json"});
}

inline nlohmann::json id_json(const rt::data::AnnotationId& id) {
  return std::visit([](const auto& value) { return nlohmann::json(value); }, id);
}

/// A JSON array with one entry on each line. Bytes of file names that are not UTF-8 are replaced.
inline std::string listed(const nlohmann::json& entries) {
  std::string text = "[";
  for (const nlohmann::json& entry : entries) {
    text += text.size() > 1 ? ",\n" : "\n";
    text += entry.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }
  return text + "\n]\n";
}

}  // namespace trainer
