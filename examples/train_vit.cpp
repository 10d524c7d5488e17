// Trains a Vision Transformer to classify images. docs/trainers.md describes the flags.
#include <string>

#include <retape/cpu.hpp>
#include <retape/io/pretrained.hpp>

#include "common/fit.hpp"
#include "common/model_folder.hpp"
#include "common/program.hpp"
#include "vit/classification.hpp"
#include "vit/flags.hpp"
#include "vit/images.hpp"

namespace {

namespace rt = retape;

/// Pretraining's crops keep so little of an image that a short run from pretrained weights cannot
/// learn from them. A resumed run keeps the crops that it began with.
void choose_crop_scale(trainer::VitOptions& own, trainer::Options& options) {
  const std::string flag = "--crop-scale";
  options.default_settings[flag] = "0.08";
  if (options.has_flag(flag)) return;
  std::string& scale = options.settings[flag];
  if (const auto resumed = rt::train::resumed_settings(options, *options.world)) {
    if (resumed->contains(flag)) scale = resumed->at(flag);
  } else if (trainer::model_has_weights(options)) {
    scale = "0.8";
  }
  own.augmentation.crop_scale[0] = trainer::number_in(scale).value_or(0.08);
}

void train(trainer::VitOptions& own, trainer::Options& options) {
  choose_crop_scale(own, options);
  auto config = trainer::model_config(options, rt::io::read_vit_config, rt::models::vit_preset);
  trainer::require_weights_to_predict(options);
  const trainer::Images images(config, own, options);
  const rt::Size2d size = images.image_size();

  if (trainer::model_has_weights(options)) {
    rt::require(own.patch_size.value_or(config.patch_size) == config.patch_size, "--patch-size",
                "the weights in ", options.model, " are for patches of ", config.patch_size);
  } else {
    if (!config.is_dinov2()) config.image_size = size;
    config.patch_size = own.patch_size.value_or(config.patch_size);
  }
  config.num_channels = images.channels();
  images.classes().configure(config);
  rt::require(size.height % config.patch_size == 0 && size.width % config.patch_size == 0,
              options.model, "patches of ", config.patch_size, " pixels do not tile images of ",
              size, "; choose another --image-size or --patch-size");

  trainer::fit<trainer::VitClassification>(trainer::VitSettings{config, size}, images, options);
}

}  // namespace

int main(int argc, char** argv) {
  trainer::Options options;
  options.usual_rates = {
      .random = 1e-3, .pretrained = 2e-4, .adapters = 3e-3, .schedule = "linear"};
  trainer::Program program("train_vit", "Trains a Vision Transformer to classify images.", options);
  trainer::VitOptions own;
  trainer::add_vit_flags(program.flags(), own);
  program.add_class_flags();
  program.add_predict_flag("A folder of images, one image or an IDX file, into predictions.jsonl");
  return program.run(argc, argv, [&] { train(own, options); });
}
