// Finds the XML files and images of a Pascal VOC data set, and reads their objects.
#pragma once

#include <pugixml.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/data/annotations/helpers.hpp"
#include "retape/data/annotations/xml_file.hpp"
#include "retape/data/file_names.hpp"
#include "retape/data/number.hpp"

namespace retape::detail {

class VocReader {
 public:
  using Path = std::filesystem::path;

  static data::Annotations read(const Path& path, const data::AnnotationOptions& options) {
    VocReader reader;
    const Path folder = annotation_folder(root_of(path));
    const std::vector<Path> names = annotation_files(path, folder);
    require(!names.empty(), op, path.string(), ": it has no .xml files");
    const Path here = (std::filesystem::absolute(folder) / "").lexically_normal().parent_path();
    reader.folders_ = {here.parent_path() / "JPEGImages", here, here.parent_path() / "images"};
    if (!options.image_folder.empty()) reader.folders_ = {options.image_folder};
    for (const Path& name : names) reader.take_image(folder / name, Path(name).replace_extension());
    reader.sort_classes();
    return std::move(reader.result_);
  }

 private:
  static constexpr std::string_view op = "read_voc";

  static Path root_of(const Path& path) {
    if (std::filesystem::is_directory(path)) return path;
    Path root = std::filesystem::absolute(path).lexically_normal().parent_path();
    if (root.parent_path().filename() == "ImageSets") root = root.parent_path();
    return root.filename() == "ImageSets" ? root.parent_path() : root;
  }

  static Path annotation_folder(const Path& root) {
    for (const char* name : {"Annotations", "annotations"}) {
      if (std::filesystem::is_directory(root / name)) return root / name;
    }
    return root;
  }

  /// Returns the XML files, relative to `folder`. The names in a list may lead into subfolders.
  static std::vector<Path> annotation_files(const Path& path, const Path& folder) {
    std::vector<Path> files;
    if (std::filesystem::is_directory(path)) {
      for (const Path& file : std::filesystem::directory_iterator(folder)) {
        const bool hidden = file.filename().string().starts_with('.');
        if (!hidden && is_named(file.extension(), {".xml"})) files.push_back(file.filename());
      }
      std::ranges::sort(files);
      return files;
    }
    for (const std::string& line : data::read_lines(path)) {
      files.emplace_back(join(trim(line), ".xml"));
      require(is_file(folder / files.back()), op, path.string(), ": it lists '",
              line.substr(0, 200), "', which has no .xml file in ", folder.string());
    }
    return files;
  }

  /// Finds an annotation's image. The XML file's own name is tried first, because <filename> goes
  /// stale when both files are renamed.
  Path image_of(const Path& file, const Path& id, std::string stated) const {
    std::vector<std::string> names;
    for (const char* extension : {".jpg", ".jpeg", ".png", ".JPG", ".JPEG", ".PNG"}) {
      names.push_back(id.string() + extension);
    }
    std::ranges::replace(stated, '\\', '/');
    names.push_back(id.string() + Path(stated).extension().string());
    names.push_back((id.parent_path() / Path(stated).filename()).string());
    for (const std::string& name : names) {
      for (const Path& folder : folders_) {
        if (is_file(folder / name)) return folder / name;
      }
    }
    fail(op, file.string(), ": its image is not in ", folders_[0].string(),
         folders_.size() > 1 ? ", beside it or in images/; name the images' folder" : "");
  }

  void take_image(const Path& file, const Path& id) {
    const XmlFile xml(file, op);
    const pugi::xml_node root = only_child(xml.document(), "annotation", file.string());
    require(!root.empty(), op, file.string(), ": it has no <annotation>");
    const auto side = [&](const char* name) {
      return data::parse_number(XmlFile::text_of(root.child("size").child(name))).value_or(0);
    };
    data::AnnotatedImage image{id.string(),
                               image_of(file, id, XmlFile::text_of(root.child("filename"))),
                               stated_size(side("height"), side("width"))};
    Index number = 0;
    for (const pugi::xml_node node : root.children("object")) {
      add_object(result_, image, object_of(node, join(file.string(), ": object ", ++number)));
    }
    result_.images.push_back(std::move(image));
  }

  /// Returns the child of that name. A second child is an error, since it would be dropped
  /// unnoticed.
  static pugi::xml_node only_child(const pugi::xml_node& parent, const char* name,
                                   const std::string& place) {
    const pugi::xml_node child = parent.child(name);
    require(child.next_sibling(name).empty(), op, place, ": it has more than one <", name, '>');
    return child;
  }

  LabeledBox object_of(const pugi::xml_node& node, const std::string& place) {
    const auto text = [&](const pugi::xml_node& parent, const char* name) {
      return XmlFile::text_of(only_child(parent, name, place));
    };
    const auto edge = [&](const char* name) {
      const std::string number = text(only_child(node, "bndbox", place), name);
      const double value = data::parse_number(number).value_or(2e9);
      require(std::abs(value) <= 1e9 && !number.ends_with('%'), op, place, ": <", name, "> is '",
              number.substr(0, 80), "', not a number of pixels");
      return value;
    };
    const std::string name = text(node, "name");
    require(!name.empty(), op, place, ": it has no <name>");
    for (std::size_t offset = 0; offset < name.size();) {
      require(take_character(name, offset) > 0, op, place,
              ": its <name> is not valid UTF-8; save the file as UTF-8, or declare its encoding");
    }
    return {.box = {edge("xmin"), edge("ymin"), edge("xmax"), edge("ymax")},
            .label = labels_.try_emplace(name, std::ssize(labels_)).first->second,
            .difficult = is_difficult(text(node, "difficult"), place)};
  }

  static bool is_difficult(const std::string& text, const std::string& place) {
    const std::optional<double> number = data::parse_number(text);
    if (number == 1 || is_named(text, {"true", "yes"})) return true;
    require(number == 0 || is_named(text, {"", "false", "no", "unspecified"}), op, place,
            ": <difficult> is '", text.substr(0, 80), "', not 0 or 1");
    return false;
  }

  void sort_classes() {
    std::vector<Index> sorted(labels_.size());
    for (const auto& [name, label] : labels_) {
      sorted[label] = std::ssize(result_.classes);
      result_.classes.push_back(name);
      result_.class_ids.emplace_back(name);
    }
    for (data::AnnotatedImage& image : result_.images) {
      for (LabeledBox& object : image.objects) object.label = sorted[object.label];
      for (LabeledBox& object : image.empty_objects) object.label = sorted[object.label];
    }
  }

  std::vector<Path> folders_;
  std::map<std::string, Index> labels_;  ///< numbered in order of appearance
  data::Annotations result_;
};

}  // namespace retape::detail
