// Pascal VOC's XML. Needs pugixml (the CMake target retape::data).
#pragma once

#include <pugixml.hpp>

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "retape/data/annotations.hpp"
#include "retape/data/image_folder.hpp"
#include "retape/data/number.hpp"

namespace retape::detail {

class VocReader {
 public:
  using Path = std::filesystem::path;

  static data::Annotations read(const Path& path, const data::AnnotationOptions& options) {
    VocReader reader;
    const std::vector<Path> files = annotation_files(path);
    require(!files.empty(), op, path.string(), ": it has no .xml files");
    const Path here = std::filesystem::absolute(files[0]).lexically_normal().parent_path();
    reader.folders_ = {here.parent_path() / "JPEGImages", here, here.parent_path() / "images"};
    if (!options.image_folder.empty()) reader.folders_ = {options.image_folder};
    for (const Path& file : files) reader.take_image(file);
    reader.sort_classes();
    return std::move(reader.result_);
  }

 private:
  static constexpr std::string_view op = "read_voc";
  static constexpr Index max_xml_bytes = Index{64} << 20;

  static Path annotation_folder(const Path& root) {
    for (const char* name : {"Annotations", "annotations"}) {
      if (std::filesystem::is_directory(root / name)) return root / name;
    }
    return root;
  }

  static std::vector<Path> annotation_files(const Path& path) {
    std::vector<Path> files;
    if (std::filesystem::is_directory(path)) {
      for (const Path& file : std::filesystem::directory_iterator(annotation_folder(path))) {
        const bool hidden = file.filename().string().starts_with('.');
        if (!hidden && is_named(file.extension(), {".xml"})) files.push_back(file);
      }
      std::ranges::sort(files);
      return files;
    }
    Path root = std::filesystem::absolute(path).lexically_normal().parent_path();
    if (root.parent_path().filename() == "ImageSets") root = root.parent_path();
    if (root.filename() == "ImageSets") root = root.parent_path();
    const Path folder = annotation_folder(root);
    for (const std::string& line : data::read_lines(path)) {
      files.push_back(folder / join(trim(line), ".xml"));
      require(is_file(files.back()), op, path.string(), ": it lists '", line.substr(0, 200),
              "', which has no .xml file in ", folder.string());
    }
    return files;
  }

  /// By the annotation's own name first, since <filename> goes stale when both are renamed.
  Path image_of(const Path& file, std::string stated) const {
    std::vector<std::string> names;
    for (const char* extension : {".jpg", ".jpeg", ".png", ".JPG", ".JPEG", ".PNG"}) {
      names.push_back(file.stem().string() + extension);
    }
    std::ranges::replace(stated, '\\', '/');
    names.push_back(file.stem().string() + Path(stated).extension().string());
    names.push_back(Path(stated).filename().string());
    for (const std::string& name : names) {
      for (const Path& folder : folders_) {
        if (is_file(folder / name)) return folder / name;
      }
    }
    fail(op, file.string(), ": its image is not in ", folders_[0].string(),
         folders_.size() > 1 ? ", beside it or in images/; name the images' folder" : "");
  }

  void take_image(const Path& file) {
    require(std::filesystem::file_size(file) <= max_xml_bytes, op, file.string(),
            ": it exceeds the limit of ", max_xml_bytes, " bytes");
    pugi::xml_document document;
    const pugi::xml_parse_result parsed =
        document.load_file(file.c_str(), pugi::parse_default | pugi::parse_trim_pcdata);
    require(static_cast<bool>(parsed), op, file.string(), ": not valid XML at byte ", parsed.offset,
            ": ", parsed.description());
    const pugi::xml_node root = document.child("annotation");
    require(!root.empty(), op, file.string(), ": it has no <annotation>");
    const auto side = [&](const char* name) {
      return data::parse_number(root.child("size").child_value(name)).value_or(0);
    };
    data::AnnotatedImage image{file.stem().string(), image_of(file, root.child_value("filename")),
                               stated_size(side("height"), side("width"))};
    Index number = 0;
    for (const pugi::xml_node node : root.children("object")) {
      const LabeledBox object = object_of(node, join(file.string(), ": object ", ++number));
      result_.empty_boxes += object.box.area() > 0 ? 0 : 1;
      if (object.box.area() > 0) image.objects.push_back(object);
    }
    result_.images.push_back(std::move(image));
  }

  LabeledBox object_of(const pugi::xml_node& node, const std::string& place) {
    const auto edge = [&](const char* name) {
      const std::string_view text = node.child("bndbox").child_value(name);
      const double value = data::parse_number(text).value_or(2e9);
      require(std::abs(value) <= 1e9, op, place, ": <", name, "> is '", text.substr(0, 80),
              "', not a number of pixels");
      return value;
    };
    const std::string name = node.child_value("name");
    require(!name.empty(), op, place, ": it has no <name>");
    return {.box = {edge("xmin"), edge("ymin"), edge("xmax"), edge("ymax")},
            .label = labels_.try_emplace(name, std::ssize(labels_)).first->second,
            .crowd = node.child("difficult").text().as_bool()};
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
    }
  }

  std::vector<Path> folders_;
  std::map<std::string, Index> labels_;  ///< in the order in which they came
  data::Annotations result_;
};

}  // namespace retape::detail

namespace retape::data {

/// `path` is a list of names, such as ImageSets/Main/train.txt, or a folder of XML files or with
/// Annotations/. Classes are sorted, and difficult objects are crowds.
inline Annotations read_voc(const std::filesystem::path& path,
                            const AnnotationOptions& options = {}) {
  return detail::VocReader::read(path, options);
}

}  // namespace retape::data
