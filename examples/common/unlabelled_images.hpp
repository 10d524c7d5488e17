// The images of --predict, for the trainers of captions and of boxes.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <retape/data/image.hpp>
#include <retape/data/image_folder.hpp>

#include "image_input.hpp"
#include "predictions.hpp"

namespace trainer {

inline constexpr const char* predict_images_help =
    "A folder of images, or one image, into predictions.jsonl";

/// All images in and under a folder, or one image.
class UnlabelledImages {
 public:
  explicit UnlabelledImages(const Options& options) {
    if (options.predict.empty()) return;
    require_weights_to_predict(options);
    rt::require(std::filesystem::exists(options.predict), "--predict", options.predict,
                " does not exist");
    files_ = {options.predict};
    if (std::filesystem::is_directory(options.predict))
      files_ = rt::data::list_images(options.predict);
  }

  Index size() const { return std::ssize(files_); }

  /// Appends the samples to `pixels`. Zeros stand in for an image that cannot be read.
  std::vector<ImageToPredict> read(Samples samples, const ImageInput& input,
                                   std::vector<float>& pixels) const {
    std::vector<ImageToPredict> images;
    for (const Index sample : samples) {
      ImageToPredict& image = images.emplace_back(ImageToPredict{files_[sample].string()});
      try {
        const rt::data::Image decoded =
            rt::data::read_image(files_[sample], {.channels = input.channels()});
        input.append(decoded, Split::val, 0, sample, pixels);
        image.size = {decoded.height, decoded.width};
      } catch (const rt::Error& error) {
        image.error = error.what();
        pixels.resize(input.shape(std::ssize(images)).numel());
      }
    }
    return images;
  }

 private:
  std::vector<std::filesystem::path> files_;
};

}  // namespace trainer
