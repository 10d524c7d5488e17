// Trains CLIP to match images with their captions. docs/train-clip.md describes the flags.
#include <retape/cpu.hpp>

#include "clip/data.hpp"
#include "common/fit.hpp"
#include "common/program.hpp"

namespace {

namespace rt = retape;

void train(const trainer::ClipOptions& own, trainer::Options& options) {
  auto config = trainer::model_config(options, rt::io::read_clip_config, rt::models::clip_preset);
  const trainer::ClipTexts texts(config, own, options);
  const trainer::ClipData data(config.vision_config, texts, own, options);
  const rt::Index side = trainer::square_side(data.images, config.vision_config.patch_size);
  if (!trainer::model_has_weights(options)) config.vision_config.image_size = side;

  const trainer::ClipSettings settings{
      .config = config,
      .world = *options.world,
      .image_size = side,
      .chunk_size = own.chunk_size.value_or(options.batch_size),
      .local_loss = own.local_loss,
      .unlocked_groups = own.lock_image ? std::optional(own.unlocked_groups) : std::nullopt,
      .class_prompts = texts.class_prompts};
  // Every pair of a step is a negative for every other, so its batches are chunks under one loss.
  options.batch_size *= std::exchange(options.accum_steps, 1);
  rt::require(options.train_data.empty() || options.batch_size > 1 || options.world->size() > 1,
              "--batch-size", "a step needs two pairs, so that there is a wrong caption");
  rt::require(!options.has_adapters() || own.unlocked_groups == 0, "--lock-image-unlocked-groups",
              "with --lora-rank only adapters train; choose their layers with --lora-target");
  if (own.lock_image) options.usual_lora_targets = {"text_model.*.q_proj", "text_model.*.v_proj"};

  trainer::fit<trainer::ClipTask>(settings, data, options);
}

}  // namespace

int main(int argc, char** argv) {
  trainer::Options options;
  options.usual_rates = {.random = 5e-4, .pretrained = 1e-5, .adapters = 2e-4};
  options.head = "logit_scale";
  options.usual_lora_targets = {"*.q_proj", "*.v_proj"};
  trainer::Program program("train_clip", "Trains CLIP to match images with their captions.",
                           options);
  trainer::ClipOptions own;
  trainer::add_clip_flags(program.flags(), own);
  program.add_predict_flag(trainer::predict_images_help);
  return program.run(argc, argv, [&] { train(own, options); });
}
