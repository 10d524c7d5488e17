// Trains ViTDet to find objects. docs/train-vitdet.md describes the flags.
#include <filesystem>

#include <retape/cpu.hpp>

#include "common/fit.hpp"
#include "common/program.hpp"
#include "vitdet/data.hpp"

namespace {

namespace rt = retape;

void train(const trainer::VitDetOptions& own, const trainer::Options& options) {
  auto config =
      trainer::model_config(options, rt::io::read_vitdet_config, rt::models::vitdet_preset);
  const bool has_detector =
      std::filesystem::exists(std::filesystem::path(options.model) / "detector.safetensors");
  trainer::ModelClasses known{config.id2label, has_detector};
  while (has_detector && std::ssize(known.names) < config.num_labels) {
    known.names.push_back(trainer::join("LABEL_", known.names.size()));
  }
  const trainer::BoxData data(
      config, trainer::with_adapter(known, {"detector.head.classes"}, options), own, options);

  // A plain ViT has no relative positions, a backbone no detector, and a detector other classes.
  const bool from_vit = config.source_json.empty();
  std::vector<std::string> may_be_new{has_detector ? "detector.head.classes.*" : "detector.*"};
  if (from_vit) may_be_new.emplace_back("*.rel_pos_?");
  if (from_vit || !trainer::model_has_weights(options)) config.image_size = data.image_size();
  config.id2label = data.classes();
  config.num_labels = std::ssize(config.id2label);

  trainer::fit<trainer::VitDetTask>(trainer::VitDetSettings{config, may_be_new}, data, options);
}

}  // namespace

int main(int argc, char** argv) {
  trainer::Options options;
  options.batch_size = 4;
  options.usual_rates = {
      .random = 1e-3, .pretrained = 1e-4, .adapters = 1e-3, .longest_warmup = 250};
  options.layer_decay = 0.7;
  options.head = "detector.*";
  options.usual_lora_targets = {"*.qkv"};
  trainer::Program program("train_vitdet", "Trains ViTDet to find objects.", options);
  trainer::VitDetOptions own;
  trainer::add_vitdet_flags(program.flags(), own);
  program.add_class_flags();
  program.add_predict_flag(trainer::predict_images_help);
  return program.run(argc, argv, [&] { train(own, options); });
}
