// Trains a Vision Transformer to classify images. docs/trainers.md describes the flags.
#include <optional>
#include <span>

#include <retape/models/vit.hpp>
#include <retape/retape.hpp>

#include "trainer/images.hpp"
#include "trainer/loop.hpp"
#include "trainer/program.hpp"

namespace {

namespace rt = retape;
using rt::Index;
using trainer::Split;

/// The preset gives the architecture; the data gives the input's size and the classes.
rt::models::VitConfig configure(const trainer::Options& options, const trainer::Images& images,
                                std::optional<Index> patch_size) {
  rt::models::VitConfig config = rt::models::vit_preset(options.model);
  config.image_size = images.height();
  config.patch_size = patch_size.value_or(config.patch_size);
  config.num_channels = images.channels();
  config.num_labels = images.classes();
  config.gradient_checkpointing = options.grad_checkpointing;
  rt::require(images.height() == images.width(), options.model,
              "needs square images, but they are ", images.height(), " high and ", images.width(),
              " wide");
  rt::require(config.image_size % config.patch_size == 0, options.model, "patches of ",
              config.patch_size, " pixels do not tile images of ", config.image_size,
              "; choose another --patch-size");
  return config;
}

template <class T>
class Classification final : public trainer::Task {
 public:
  Classification(const rt::models::VitConfig& config, const trainer::Images& images)
      : model_(config), images_(images) {}

  rt::ParameterList parameters() override { return rt::nn::parameters(model_); }

  Index size(Split split) const override { return images_.size(split); }

  trainer::BatchSums forward(Split split, std::span<const Index> samples) override {
    rt::nn::train(model_, split == Split::train);
    const rt::Tensor<T> logits = model_(images_.pixels<T>(split, samples));
    const rt::Tensor<Index> labels = images_.labels(split, samples);
    return {.loss = rt::cross_entropy(logits, labels, {.reduction = rt::Reduction::sum}),
            .correct = rt::sum(rt::cast<Index>(rt::argmax(logits, -1) == labels)).item()};
  }

 private:
  rt::models::VitForImageClassification<T> model_;
  const trainer::Images& images_;
};

}  // namespace

int main(int argc, char** argv) {
  trainer::Program program("train_vit", "Trains a Vision Transformer on IDX image files.");
  std::optional<Index> patch_size;
  program.flags()
      .add_option("--patch-size", patch_size, "In pixels. Default: the preset's")
      ->check(trainer::whole_number(1));

  return program.run(argc, argv,
                     [&]<class T>(const trainer::Options& options, const rt::dist::World& world) {
                       const trainer::Images images(options);
                       Classification<T> task(configure(options, images, patch_size), images);
                       trainer::fit(task, options, world);
                     });
}
