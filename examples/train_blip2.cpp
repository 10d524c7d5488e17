// Trains BLIP-2 to caption images, through a frozen language model. docs/train-blip2.md describes
// the flags.
#include <iostream>

#include <retape/cpu.hpp>

#include "blip2/data.hpp"
#include "common/fit.hpp"
#include "common/program.hpp"

namespace {

namespace rt = retape;

void train(const trainer::Blip2Options& own, trainer::Options& options) {
  auto config = trainer::model_config(options, rt::io::read_blip2_config, rt::models::blip2_preset);
  const trainer::Blip2Texts texts(config, own, options);
  if (!config.image_token_index && options.is_first_rank()) {
    std::cerr << "warning: the language model has no spare token for <image>, without which "
                 "transformers cannot run the export\n";
  }
  const trainer::Blip2Data data(config.vision_config.image_size, texts, own, options);
  const rt::Index side = trainer::square_side(data.images, config.vision_config.patch_size);
  if (!trainer::model_has_weights(options)) config.vision_config.image_size = side;

  const trainer::Blip2Settings settings{
      .config = config,
      .image_size = side,
      .language_model = own.language_model,
      .train_decoder = own.train_decoder,
      .prompt = texts.prompt,
      .generation = {.max_new_tokens = texts.max_length, .vocab_size = texts.vocab_size}};
  if (own.train_decoder) options.usual_lora_targets.emplace_back("*.[qv]_proj");
  trainer::fit<trainer::Blip2Task>(settings, data, options);
}

}  // namespace

int main(int argc, char** argv) {
  trainer::Options options;
  options.usual_rates = {.random = 1e-4, .pretrained = 1e-5, .adapters = 1e-4};
  options.head = "language_projection.*";
  options.usual_lora_targets = {"*.qkv", "*.query", "*.value"};
  trainer::Program program("train_blip2", "Trains BLIP-2 to caption images.", options);
  trainer::Blip2Options own;
  trainer::add_blip2_flags(program.flags(), own);
  program.add_predict_flag(trainer::predict_images_help);
  return program.run(argc, argv, [&] { train(own, options); });
}
