// From decoded images to a model's input, as its preprocessor_config.json says.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <retape/data/image_processor_config.hpp>

#include "data.hpp"
#include "image_flags.hpp"
#include "model_folder.hpp"

namespace trainer {

class ImageInput {
 public:
  /// `usual` is for a model that has no such file.
  ImageInput(const rt::data::ImageProcessor& usual, rt::Size2d model_size, Index channels,
             const ImageOptions& own, const Options& options)
      : processor(usual),
        channels_(channels),
        augmentation_(own.augmentation),
        augmented_(!options.no_augment && !options.train_data.empty()),
        seed_(options.seed) {
    if (rt::data::has_image_processor(options.model)) {
      processor = rt::data::read_image_processor(options.model);
    }
    const rt::Size2d wanted = own.image_size.value_or(model_size);
    if (wanted != size()) processor.set_output_size(wanted);
    processor.set_channels(channels);
  }

  rt::Size2d size() const { return {processor.height(), processor.width()}; }
  Index channels() const { return channels_; }
  rt::Shape shape(Index images) const { return {images, channels_, size().height, size().width}; }

  /// Adds an image to the end of `pixels`.
  rt::data::Placement append(const rt::data::Image& image, Split split, Index epoch, Index sample,
                             std::vector<float>& pixels) const {
    const auto values = static_cast<std::size_t>(shape(1).numel());
    pixels.resize(pixels.size() + values);
    const std::span<float> place = std::span(pixels).last(values);
    if (split == Split::val || !augmented_) return processor.prepare(image, place);
    rt::data::SampleRandom random(seed_, epoch, sample);
    return processor.prepare(image, augmentation_, random, place);
  }

  std::string description() const {
    return join("images      ", size(), augmented_ ? ", augmented\n" : "\n");
  }

  Files files() const { return {{settings_file, to_json(processor)}}; }

  rt::data::ImageProcessor processor;

 private:
  static constexpr const char* settings_file = "preprocessor_config.json";

  Index channels_;
  rt::data::Augmentation augmentation_;
  bool augmented_;
  std::uint64_t seed_;
};

/// The side of a model's square images, as --image-size asks.
inline Index square_side(const ImageInput& input, Index patch_size) {
  const rt::Size2d size = input.size();
  rt::require(size.height == size.width && size.height >= patch_size, "--image-size", "it is ",
              size, ", but this model takes squares of at least one patch, ", patch_size,
              " pixels");
  return size.height;
}

}  // namespace trainer
