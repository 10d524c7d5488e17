#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/data/image_processor_config.hpp"
#include "retape/data/json.hpp"

namespace retape::detail {

class ImageProcessorConfig {
 public:
  explicit ImageProcessorConfig(const std::filesystem::path& folder) : folder_(folder) {
    // A processor for both text and images nests the settings here, and transformers looks here
    // first.
    if (has_file("processor_config.json")) {
      open("processor_config.json");
      for (const char* key : {"images_kwargs", "common_kwargs"}) {
        const nlohmann::json* overrides = find(key);
        expect(overrides == nullptr || overrides->empty(), key,
               "absent; put its settings among the image processor's own");
      }
      if (const nlohmann::json* nested = find("image_processor")) {
        expect(nested->is_object(), "image_processor", "an object");
        json_ = nlohmann::json(*nested);
        return;
      }
    }
    open("preprocessor_config.json");
  }

  data::ImageProcessor read() const {
    data::ImageProcessor processor = defaults(family());
    bool square = processor.size.shortest_edge == 0;
    read("default_to_square", square);
    read("do_resize", processor.do_resize);
    read("size", square, processor.size);
    read("do_center_crop", processor.do_center_crop);
    read("crop_size", true, processor.crop_size);
    read("do_rescale", processor.do_rescale);
    read("do_normalize", processor.do_normalize);
    read("image_mean", processor.image_mean);
    read("image_std", processor.image_std);
    if (const nlohmann::json* value = find("resample")) {
      expect(value->is_number() && (*value == 2 || *value == 3), "resample",
             "2 (bilinear) or 3 (bicubic)");
      processor.resample = static_cast<data::Resample>(value->get<int>());
    }
    if (const nlohmann::json* value = find("rescale_factor")) {
      expect(value->is_number(), "rescale_factor", "a number");
      processor.rescale_factor = value->get<double>();
    }
    refuse_other_steps();
    processor.validate(where_);
    return processor;
  }

  static data::ImageProcessor defaults(const std::string& family) {
    data::ImageProcessor processor;
    processor.image_processor_type = family + "ImageProcessor";
    if (family == "ViT") return processor;
    processor.resample = data::Resample::bicubic;
    processor.do_center_crop = family != "Blip";
    if (family == "DeiT") {
      processor.size = {256, 256};
      return processor;
    }
    processor.size =
        family == "Blip" ? data::TargetSize{384, 384} : data::TargetSize{.shortest_edge = 224};
    processor.image_mean = {0.48145466, 0.4578275, 0.40821073};
    processor.image_std = {0.26862954, 0.26130258, 0.27577711};
    return processor;
  }

 private:
  static constexpr std::string_view op = "read_image_processor";
  static constexpr std::string_view families = "a ViT, DeiT, CLIP, Blip or Bit image processor";

  bool has_file(const char* name) const {
    std::error_code ignored;
    return std::filesystem::exists(folder_ / name, ignored);
  }

  void open(const char* name) {
    json_ = read_json(folder_ / name, op);
    where_ = join(op, ": ", (folder_ / name).string());
  }

  /// Returns a key's value, or null if the key is absent or its value is null.
  const nlohmann::json* find(const std::string& key) const {
    const auto found = json_.find(key);
    return found == json_.end() || found->is_null() ? nullptr : &*found;
  }

  void expect(bool condition, const std::string& key, std::string_view wanted) const {
    if (condition) return;
    fail(where_, key, " is ", json_.at(key).dump().substr(0, 100), ", but it must be ", wanted);
  }

  /// The family of a class of transformers, or "" if retape does not have it.
  static std::string family_of(const nlohmann::json& type) {
    for (const std::string name : {"ViT", "DeiT", "CLIP", "Blip", "Bit"}) {
      for (const char* ending :
           {"ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor"}) {
        if (type == name + ending) return name;
      }
    }
    return "";
  }

  /// The processor's family, which is its class name up to "ImageProcessor". The oldest files name
  /// none, and config.json then decides.
  std::string family() const {
    for (const char* key : {"image_processor_type", "feature_extractor_type"}) {
      const nlohmann::json* value = find(key);
      if (value == nullptr) continue;
      expect(!family_of(*value).empty(), key, families);
      return family_of(*value);
    }
    if (!has_file("config.json")) return "ViT";
    nlohmann::json config = read_json(folder_ / "config.json", op);
    if (const nlohmann::json type = config["image_processor_type"]; !type.is_null()) {
      require(!family_of(type).empty(), op, (folder_ / "config.json").string(),
              ": image_processor_type is ", type.dump().substr(0, 100), ", but it must be ",
              families);
      return family_of(type);
    }
    const nlohmann::json model = config["model_type"];
    if (model.is_null()) return "ViT";
    for (const auto& [type, name] : {std::pair{"vit", "ViT"},
                                     {"vit_mae", "ViT"},
                                     {"vit_msn", "ViT"},
                                     {"deit", "DeiT"},
                                     {"clip", "CLIP"},
                                     {"blip", "Blip"},
                                     {"blip-2", "Blip"},
                                     {"dinov2", "Bit"}}) {
      if (model == type) return name;
    }
    fail(where_, "it has no image_processor_type, and the processor of model_type ",
         model.dump().substr(0, 100), " is not supported");
  }

  /// transformers takes a null for false, not for the default.
  void read(const std::string& key, bool& flag) const {
    const auto value = json_.find(key);
    if (value == json_.end()) return;
    expect(value->is_boolean() || value->is_null(), key, "true or false");
    flag = *value == true;
  }

  void read(const std::string& key, std::vector<double>& numbers) const {
    const nlohmann::json* value = find(key);
    if (value == nullptr) return;
    numbers.clear();
    for (const nlohmann::json& number : *value) {  // a lone number is a range of one
      expect(number.is_number() && !value->is_object(), key, "a number or a list of numbers");
      numbers.push_back(number.get<double>());
    }
  }

  void read(const std::string& key, bool square, data::TargetSize& size) const {
    const nlohmann::json* value = find(key);
    if (value == nullptr) return;
    constexpr std::string_view forms = "a whole number, {height, width} or {shortest_edge}";
    const auto side = [&](const nlohmann::json& number) {
      expect(number.is_number_integer(), key, forms);
      return number.get<Index>();
    };
    size = {};
    if (value->is_object()) {
      for (const auto& [name, number] : value->items()) {
        if (number.is_null()) continue;
        expect(name == "height" || name == "width" || name == "shortest_edge", key, forms);
        (name == "height"  ? size.height
         : name == "width" ? size.width
                           : size.shortest_edge) = side(number);
      }
    } else if (value->is_array() && value->size() == 2) {
      size = {side(value->front()), side(value->back())};
    } else if (square) {
      size = {side(*value), side(*value)};
    } else {
      size.shortest_edge = side(*value);
    }
  }

  void refuse_other_steps() const {
    for (const auto& [key, value] : json_.items()) {
      const bool known = key == "do_resize" || key == "do_center_crop" || key == "do_rescale" ||
                         key == "do_normalize" || key == "do_convert_rgb";
      const bool step = key.starts_with("do_") || key == "use_square_size";
      require(known || !step || value.is_null() || value == false, where_, key,
              " is not supported");
    }
  }

  std::filesystem::path folder_;
  nlohmann::json json_;
  std::string where_;
};

inline nlohmann::json image_size_json(const data::TargetSize& size) {
  if (size.shortest_edge > 0) return {{"shortest_edge", size.shortest_edge}};
  return {{"height", size.height}, {"width", size.width}};
}

}  // namespace retape::detail

namespace retape::data {

RETAPE_INLINE bool has_image_processor(const std::filesystem::path& folder) {
  std::error_code ignored;
  const std::filesystem::path joint = folder / "processor_config.json";
  return std::filesystem::exists(folder / "preprocessor_config.json", ignored) ||
         (std::filesystem::exists(joint, ignored) &&
          !detail::read_json(joint, "has_image_processor")["image_processor"].is_null());
}

RETAPE_INLINE ImageProcessor default_image_processor(const std::string& family) {
  require(family == "ViT" || family == "DeiT" || family == "CLIP" || family == "Blip" ||
              family == "Bit",
          "default_image_processor", "the family must be ViT, DeiT, CLIP, Blip or Bit, but it is '",
          family, "'");
  return detail::ImageProcessorConfig::defaults(family);
}

RETAPE_INLINE ImageProcessor read_image_processor(const std::filesystem::path& folder) {
  return detail::ImageProcessorConfig(folder).read();
}

RETAPE_INLINE std::string to_json(const ImageProcessor& processor) {
  processor.validate();
  // transformers spreads a number over the channels, but not a list of one.
  const auto per_channel = [](const std::vector<double>& values) {
    return values.size() == 1 ? nlohmann::json(values[0]) : nlohmann::json(values);
  };
  nlohmann::json json{{"image_processor_type", processor.image_processor_type},
                      {"do_convert_rgb", processor.image_mean.size() == 3},
                      {"do_resize", processor.do_resize},
                      {"size", detail::image_size_json(processor.size)},
                      {"resample", static_cast<int>(processor.resample)},
                      {"do_center_crop", processor.do_center_crop},
                      {"do_rescale", processor.do_rescale},
                      {"rescale_factor", processor.rescale_factor},
                      {"do_normalize", processor.do_normalize},
                      {"image_mean", per_channel(processor.image_mean)},
                      {"image_std", per_channel(processor.image_std)}};
  if (processor.do_center_crop) json["crop_size"] = detail::image_size_json(processor.crop_size);
  return json.dump(2) + '\n';
}

}  // namespace retape::data
