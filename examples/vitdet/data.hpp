// train_vitdet's batches, its average precision and its result files.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <retape/data/box_ap.hpp>

#include "../common/unlabelled_images.hpp"
#include "box_set.hpp"
#include "categories.hpp"
#include "picture.hpp"
#include "task.hpp"

namespace trainer {

class BoxData final : public Data<BoxBatch> {
 public:
  BoxData(const rt::models::VitDetConfig& config, const ModelClasses& model,
          const VitDetOptions& own, const Options& options)
      : images_({}, trained_size(config, options), config.num_channels, own, options),
        sets_{BoxSet(Split::train, own, options), BoxSet(Split::val, own, options)},
        unlabelled_(options),
        classes_(Categories::choose(sets_, model, options)),
        levels_(rt::models::pyramid_levels(config, image_size())) {
    const auto [height, width] = image_size();
    rt::require(height % config.patch_size == 0 && width % config.patch_size == 0, "--image-size",
                "patches of ", config.patch_size, " pixels do not tile images of ", image_size());
    images_.processor.do_resize = true;
    images_.processor.do_center_crop = false;  // it would hide objects
    images_.processor.size = {height, width};
    count_unreachable();
    for (BoxSet& each : sets_) each.check_images();
    for (const rt::data::AnnotatedImage& image : sets_[1].images) {
      rt::require(val_by_id_.emplace(image.id, val_by_id_.size()).second, sets_[1].path,
                  "it lists ", image.file.string(), " twice, so its objects would count twice");
    }
  }

  rt::Size2d image_size() const { return images_.size(); }
  const std::vector<std::string>& classes() const { return classes_.names(); }

  Index size(Split split) const override { return std::ssize(set(split).images); }
  Index image_values() const override { return images_.shape(1).numel(); }

  BoxBatch prepare(Split split, Samples samples, Index epoch) const override {
    BoxBatch batch{images_.shape(std::ssize(samples)), {}, rt::models::FcosTargets(levels_)};
    for (const Index sample : samples) {
      const rt::data::Image image = set(split).read_image(sample, images_.channels());
      const rt::Size2d frame = set(split).frame(sample);
      const rt::data::Placement place =
          images_.append(image, split, epoch, sample, batch.pixels.values);
      std::vector<rt::LabeledBox> objects = set(split).images[sample].objects;
      for (rt::LabeledBox& object : objects) {
        const rt::Box whole =
            place(object.box.clipped(frame).resized(frame, {image.height, image.width}));
        object.box = whole.clipped(image_size());
        object.crowd |=
            object.box.area() < 0.25 * whole.area();  // too little of it is left to judge
      }
      batch.targets.add_image(objects);
    }
    return batch;
  }

  rt::train::Dataset<BoxBatch> to_predict() const override {
    return {.size = unlabelled_.size(), .batch = [this](Samples samples, Index /*epoch*/) {
              BoxBatch batch{
                  images_.shape(std::ssize(samples)), {}, rt::models::FcosTargets(levels_)};
              batch.to_predict = unlabelled_.read(samples, images_, batch.pixels.values);
              return batch;
            }};
  }

  nlohmann::json prediction(const BoxBatch& batch, std::size_t row,
                            const nlohmann::json& boxes) const override {
    const ImageToPredict& image = batch.to_predict[row];
    nlohmann::json line = image.line("objects", boxes);
    if (line.contains("error")) return line;
    line["objects"] = nlohmann::json::array();
    for (const nlohmann::json& entry : boxes) {
      const auto [box, label, score] = detection(entry, image.size);
      line["objects"].push_back({{"label", classes_.names()[label]},
                                 {"score", score},
                                 {"bbox", {box.left, box.top, box.width(), box.height()}}});
    }
    return line;
  }

  /// An object has up to nine cells.
  double items_per_sample() const override {
    return 1 + 9 * static_cast<double>(sets_[0].objects) / static_cast<double>(size(Split::train));
  }

  Scalars measures(const Totals& totals) const override {
    std::vector<std::vector<rt::Detection>> by_sample = detections(totals);
    std::vector<std::vector<rt::LabeledBox>> objects;
    std::vector<std::vector<rt::Detection>> found;
    for (const auto& [id, sample] : val_by_id_) {
      const rt::data::AnnotatedImage& image = sets_[1].images[sample];
      std::ranges::copy(image.empty_objects,
                        std::back_inserter(objects.emplace_back(image.objects)));
      found.push_back(std::move(by_sample[sample]));
    }
    const rt::data::BoxAp ap = rt::data::box_ap(objects, found);
    return {{"ap", ap.ap},
            {"ap50", ap.ap50},
            {"ap75", ap.ap75},
            {"ap_small", ap.ap_small},
            {"ap_medium", ap.ap_medium},
            {"ap_large", ap.ap_large}};
  }

  Results results() const override {
    return {{"detections.json", [this](const Totals& totals) { return coco_results(totals); }},
            {"boxes.svg", [this](const Totals& totals) {
               return BoxPicture::of(sets_[1], detections(totals));
             }}};
  }

  std::string objective() const override { return "boxes of " + classes_.objective(); }

  std::vector<std::string> class_names() const override { return classes_.names(); }
  std::string new_head() const override {
    return classes_.has_new_head() ? "detector.head.classes.*" : "";
  }

  std::uint32_t checksum(Split split) const override {
    return sets_[place_of(split)].checksum(split);
  }
  Files preprocessing() const override { return images_.files(); }

  std::string description() const override {
    return classes_.description() + sets_[0].description() + sets_[1].description() +
           images_.description() + unreachable_;
  }

 private:
  /// A ViTDet takes any size, so its config need not say at which it was trained.
  static rt::Size2d trained_size(const rt::models::VitDetConfig& config, const Options& options) {
    if (!rt::data::has_image_processor(options.model)) return config.image_size;
    const rt::data::ImageProcessor processor = rt::data::read_image_processor(options.model);
    return {processor.height(), processor.width()};
  }

  /// Training takes such objects for background.
  void count_unreachable() {
    const rt::models::FcosTargets targets(levels_);
    Index count = 0;
    for (const rt::data::AnnotatedImage& image : sets_[0].images) {
      const rt::Size2d frame = *image.size;
      count += std::ranges::count_if(image.objects, [&](const rt::LabeledBox& object) {
        return !targets.has_cell_for(object.box.clipped(frame).resized(frame, image_size()));
      });
    }
    if (count == 0) return;
    rt::require(count < sets_[0].objects, sets_[0].path, "at ", image_size(),
                " every box is too small to learn, or outside its image; are they in pixels?");
    unreachable_ = join(
        "            training boxes too small or thin at this size, or outside: ", count, '\n');
  }

  const BoxSet& set(Split split) const { return sets_[split == Split::train ? 0 : 1]; }

  /// The detections in the format of COCO's results.
  std::string coco_results(const Totals& totals) const {
    const std::vector<std::vector<rt::Detection>> found = detections(totals);
    nlohmann::json entries = nlohmann::json::array();
    for (std::size_t sample = 0; sample < found.size(); ++sample) {
      for (const auto& [box, label, score] : found[sample]) {
        entries.push_back({{"image_id", id_json(sets_[1].images[sample].id)},
                           {"category_id", id_json(sets_[1].class_ids[label])},
                           {"bbox", {box.left, box.top, box.width(), box.height()}},
                           {"score", score}});
      }
    }
    return listed(entries);
  }

  /// One of the task's boxes, in the pixels of an image of this size.
  rt::Detection detection(const nlohmann::json& entry, rt::Size2d frame) const {
    const auto [left, top, right, bottom, label, score] = entry.get<std::array<double, 6>>();
    return {rt::Box{left, top, right, bottom}.resized(image_size(), frame),
            static_cast<Index>(label), score};
  }

  /// Each validation image's detections, in the annotations' pixels.
  std::vector<std::vector<rt::Detection>> detections(const Totals& totals) const {
    std::vector<std::vector<rt::Detection>> found(size(Split::val));
    const nlohmann::json boxes = totals.records("boxes");
    for (Index sample = 0; sample < std::ssize(found); ++sample) {
      for (const nlohmann::json& entry : boxes.at(sample)) {
        found[sample].push_back(detection(entry, sets_[1].frame(sample)));
      }
    }
    return found;
  }

  ImageInput images_;
  std::array<BoxSet, 2> sets_;
  UnlabelledImages unlabelled_;
  Classes classes_;
  std::vector<rt::models::PyramidLevel> levels_;
  /// pycocotools ranks equal scores by their images' ids, and 16-bit scores are often equal.
  std::map<rt::data::AnnotationId, std::size_t> val_by_id_;
  std::string unreachable_;
};

}  // namespace trainer
