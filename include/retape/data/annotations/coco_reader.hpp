// Reads COCO's JSON entry by entry, so that the segmentation masks never stay in memory.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "retape/data/annotations/helpers.hpp"
#include "retape/data/json.hpp"
#include "retape/data/number.hpp"
#include "retape/data/text_file.hpp"

namespace retape::detail {

class CocoReader {
 public:
  explicit CocoReader(const std::filesystem::path& path)
      : path_(path), file_(path, "read_coco", default_max_text_bytes) {}

  data::Annotations read(const data::AnnotationOptions& options) && {
    parse_filtered_json(
        file_.text(), file_.op(), path_.string(),
        [this](int depth, Event event, Json& value) { return visit(depth, event, value); });
    if (result_.images.empty()) file_.refuse("it has no \"images\", so it is not in COCO's format");
    attach_annotations();
    const std::filesystem::path folder =
        options.image_folder.empty() ? usual_folder() : options.image_folder;
    for (data::AnnotatedImage& image : result_.images) {
      image.file = folder / image.file;
      if (!is_file(image.file)) file_.refuse(join("there is no image ", image.file.string()));
    }
    return std::move(result_);
  }

 private:
  using Json = nlohmann::json;
  using Event = Json::parse_event_t;

  /// An annotation, which may come before its image and its category.
  struct Annotation {
    data::AnnotationId image;
    std::optional<data::AnnotationId> category{};
    LabeledBox object{};
    std::string caption{};
  };

  /// The parser's filter. It reads each entry of the three lists as that entry ends, and then drops
  /// it, because masks make the files large.
  bool visit(int depth, Event event, const Json& value) {
    if (event == Event::key && depth == 1) {
      list_ = value.get<std::string>();
      entry_ = 0;
      is_read_ = list_ == "images" || list_ == "annotations" || list_ == "categories";
      if (is_read_ && !lists_.insert(list_).second) {
        file_.refuse(join("it has \"", list_, "\" twice; join the lists"));
      }
    }
    if (event == Event::key) return value != "segmentation";
    if (is_read_ && depth == 2 && (event == Event::value || event == Event::array_start)) {
      refuse("it is not an object");
    }
    if (event != Event::object_end || depth != 2) return true;
    if (list_ == "images") take_image(value);
    if (list_ == "annotations") take_annotation(value);
    if (list_ == "categories") take_category(value);
    ++entry_;
    return false;
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    file_.refuse(join(list_, '[', entry_, "]: ", cause));
  }

  const Json& field(const Json& entry, const char* key, bool (*fits)(const Json&),
                    const char* kind) const {
    const auto found = entry.find(key);
    if (found == entry.end()) refuse(join("it has no \"", key, '"'));
    if (!fits(*found)) refuse(join(key, " is ", found->dump().substr(0, 80), ", not ", kind));
    return *found;
  }

  std::string text(const Json& entry, const char* key) const {
    return field(entry, key, [](const Json& x) { return x.is_string(); }, "a text");
  }

  data::AnnotationId id(const Json& entry, const char* key) const {
    const auto is_id = [](const Json& x) {
      return x.is_string() ||
             (x.is_number() && std::abs(x.get<double>()) < 0x1p63 && x == x.get<Index>());
    };
    const Json& value = field(entry, key, is_id, "a whole number or a text");
    if (value.is_string()) return value.get<std::string>();
    return value.get<Index>();
  }

  /// Some converters from VOC leave numbers as texts.
  std::optional<double> number(const Json& entry, const char* key) const {
    if (entry.value(key, Json()).is_null()) return std::nullopt;
    const auto is_number = [](const Json& x) {
      return x.is_number() || (x.is_string() && data::parse_number(x.get<std::string>()));
    };
    const Json& value = field(entry, key, is_number, "a number");
    return value.is_string() ? data::parse_number(value.get<std::string>()) : value.get<double>();
  }

  /// pycocotools would take the text "0" for true in one place and for false in another.
  bool is_crowd(const Json& entry) const {
    if (entry.value("iscrowd", Json()).is_null()) return false;
    const auto is_flag = [](const Json& x) { return x.is_boolean() || x == 0 || x == 1; };
    const Json& value = field(entry, "iscrowd", is_flag, "0 or 1");
    return value == 1 || value == true;
  }

  void take_image(const Json& entry) {
    std::string name = text(entry, "file_name");
    std::ranges::replace(name, '\\', '/');
    if (!places_.emplace(id(entry, "id"), result_.images.size()).second) {
      refuse("an earlier entry has the same id");
    }
    result_.images.push_back(
        {id(entry, "id"), name,
         stated_size(number(entry, "height").value_or(0), number(entry, "width").value_or(0))});
  }

  void take_category(const Json& entry) {
    if (!names_.emplace(id(entry, "id"), text(entry, "name")).second) {
      refuse("an earlier entry has the same id");
    }
  }

  void take_annotation(const Json& entry) {
    Annotation& annotation = annotations_.emplace_back(Annotation{id(entry, "image_id")});
    if (!entry.value("caption", Json()).is_null())
      annotation.caption = trim(text(entry, "caption"));
    if (!entry.contains("bbox") && !entry.contains("category_id")) return;
    if (!entry.value("id", Json()).is_null() && !box_ids_.insert(id(entry, "id")).second) {
      refuse(
          "an earlier entry has the same id, so pycocotools would see one box twice; give each "
          "annotation its own id");
    }
    const auto is_box = [](const Json& x) {
      return x.is_array() && x.size() == 4 && std::ranges::all_of(x, [](const Json& edge) {
               return edge.is_number() && std::abs(edge.get<double>()) <= 1e9;
             });
    };
    const std::vector<double> box = field(entry, "bbox", is_box, "[left, top, width, height]");
    annotation.category = id(entry, "category_id");
    annotation.object = LabeledBox{.box = {box[0], box[1], box[0] + box[2], box[1] + box[3]},
                                   .crowd = is_crowd(entry),
                                   .area = number(entry, "area")};
  }

  void attach_annotations() {
    std::map<data::AnnotationId, Index> labels;
    for (const auto& [category, name] : names_) {
      labels[category] = std::ssize(result_.classes);
      result_.classes.push_back(name);
      result_.class_ids.push_back(category);
    }
    list_ = "annotations";
    for (entry_ = 0; entry_ < annotations_.size(); ++entry_) {
      Annotation& annotation = annotations_[entry_];
      if (!places_.contains(annotation.image)) refuse("its image_id is not among the images");
      data::AnnotatedImage& image = result_.images[places_[annotation.image]];
      result_.blank_captions += !annotation.category && annotation.caption.empty() ? 1 : 0;
      if (!annotation.caption.empty()) image.captions.push_back(std::move(annotation.caption));
      if (!annotation.category) continue;
      if (!labels.contains(*annotation.category))
        refuse("its category_id is not among the categories");
      annotation.object.label = labels[*annotation.category];
      add_object(result_, image, annotation.object);
    }
  }

  /// Finds the images. Those of annotations/instances_val2017.json are in val2017/, while labelling
  /// tools put them nearer to the file.
  std::filesystem::path usual_folder() const {
    const std::filesystem::path here =
        std::filesystem::absolute(path_).lexically_normal().parent_path();
    const std::filesystem::path root = here.parent_path();
    const std::string stem = path_.stem().string();
    const std::string split = stem.substr(stem.rfind('_') + 1);
    const std::filesystem::path& first = result_.images.front().file;
    for (const auto& folder :
         {root / split, root / "images" / split, here / split, here / "images" / split, here,
          here / "images", root / "images", root}) {
      if (is_file(folder / first)) return folder;
    }
    file_.refuse(join("its image ", first.string(), " is not in ", (root / split).string(),
                      ", beside it or in images/; name the images' folder"));
  }

  std::filesystem::path path_;
  TextFile file_;
  std::string list_;
  bool is_read_ = false;  ///< whether `list_` is one of the three that are read
  std::size_t entry_ = 0;
  std::set<std::string> lists_;
  std::set<data::AnnotationId> box_ids_;
  std::map<data::AnnotationId, std::size_t> places_;
  std::map<data::AnnotationId, std::string> names_;
  std::vector<Annotation> annotations_;
  data::Annotations result_;
};

}  // namespace retape::detail
