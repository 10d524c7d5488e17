#include <cmath>
#include <filesystem>

#include "models/fixtures.hpp"

namespace model_tests {
namespace {

using Detector = models::VitDetForObjectDetection<float>;
using Objects = std::vector<rt::LabeledBox>;

TEST_CASE("an object has the cells near its centre on its own level, and the smaller one wins") {
  models::FcosTargets targets({{8, 4}, {4, 8}});
  targets.add_image(Objects{{{0, 0, 16, 16}, 0}, {{4, 4, 8, 8}, 1}, {{24, 24, 32, 32}, 0, true}});
  const std::vector<Index>& labels = targets.labels();
  CHECK(targets.positives() == std::vector<Index>{9, 10, 17, 18});
  CHECK(std::vector{labels[9], labels[10], labels[0], labels[63], labels[79]} ==
        std::vector<Index>{1, 0, -1, -2, -2});
  CHECK(std::vector(targets.distances().begin() + 4, targets.distances().begin() + 8) ==
        std::vector<double>{10, 6, 6, 10});

  CHECK(targets.has_cell_for({5, 5, 7, 7}));
  CHECK_FALSE(targets.has_cell_for({2, 0, 6, 9}));
  CHECK_FALSE(targets.has_cell_for({40, 0, 50, 9}));
  targets.add_image({});
  CHECK(targets.count() == 5);
  targets.add_image(Objects{{{-20, 8, 52, 24}, 2}});
  CHECK(std::vector(targets.positives().begin() + 4, targets.positives().end()) ==
        std::vector<Index>{229, 230, 233, 234});
}

TEST_CASE("a head that gives its targets has no loss but the centerness's, and finds the objects") {
  const std::vector<models::PyramidLevel> levels = models::pyramid_levels({}, {128, 160});
  const Objects objects{{{10, 12, 30, 28}, 1}, {{40, 8, 150, 120}, 0}};
  models::FcosTargets targets(levels);
  targets.add_image(objects);
  const Index cells = std::ssize(targets.labels());
  std::vector<double> logits(2 * cells, -30);
  std::vector<double> distances(4 * cells);
  for (std::size_t k = 0; k < targets.positives().size(); ++k) {
    const Index cell = targets.positives()[k];
    logits[2 * cell + targets.labels()[cell]] = 30;
    std::copy_n(&targets.distances()[4 * k], 4, &distances[4 * cell]);
  }
  const models::FcosOutput<float> output{rt::tensor<float>({1, cells, 2}, logits),
                                         rt::tensor<float>({1, cells, 4}, distances),
                                         rt::zeros<float>({1, cells}),
                                         levels,
                                         {128, 160}};
  CHECK(models::fcos_loss(output, targets).item() == doctest::Approx(std::log(2.0)));
  const std::vector<rt::Detection> found = models::detect(output)[0];
  REQUIRE(found.size() == 2);
  for (std::size_t k = 0; k < 2; ++k) {
    CHECK(found[k].box == objects[k].box);
    CHECK(found[k].label == objects[k].label);
    CHECK(found[k].score == doctest::Approx(std::sqrt(0.5)));
  }
  targets.add_image({});
  CHECK_THROWS_WITH(models::fcos_loss(output, targets), Contains("for other images"));
}

TEST_CASE("a ViTDet starts from a plain ViT's weights, and its export keeps the detector apart") {
  const ScratchFolder scratch;
  VitClassifier vit({.image_size = 8,
                     .patch_size = 4,
                     .hidden_size = 8,
                     .num_hidden_layers = 2,
                     .num_attention_heads = 2,
                     .intermediate_size = 16,
                     .num_labels = 2});
  for (const rt::AnyParameter& parameter : nn::parameters(vit)) {
    parameter.as<float>().copy_(rt::randn<float>(parameter.shape()) * 0.5);
  }
  io::save_pretrained(vit, scratch / "vit");
  models::VitDetConfig config = io::read_vitdet_config(scratch / "vit");
  config.pyramid_channels = 4;
  Detector detector(config);
  nn::eval(detector);
  const io::LoadReport report =
      io::load_pretrained(detector, scratch / "vit", {{"detector.*", "*.rel_pos_?"}});
  CHECK(report.unexpected == Names{"classifier.bias", "classifier.weight",
                                   "vit.embeddings.cls_token", "vit.layernorm.bias",
                                   "vit.layernorm.weight"});
  const Values images = rt::randn<float>({2, 3, 8, 8});
  Values tokens = vit.vit.patches(images) + vit.vit.positions.slice(1, 1);
  for (const auto& block : vit.vit.blocks) tokens = block(tokens);
  CHECK(error_of(detector.backbone(images).flatten(2).transpose(1, 2), tokens) < 1e-5);

  io::save_pretrained(detector, scratch / "out");
  CHECK(identical(weights_in(scratch / "out"), weights_of(nn::parameters(detector.backbone))));
  Detector again(io::read_vitdet_config(scratch / "out"));
  CHECK(io::load_pretrained(again, scratch / "out").empty());
  CHECK(identical(weights_of(nn::parameters(again)), weights_of(nn::parameters(detector))));
  io::save_pretrained(detector.backbone, scratch / "out");
  CHECK_FALSE(std::filesystem::exists(scratch / "out/detector.safetensors"));
}

TEST_CASE("of twelve blocks, 2, 5, 8 and 11 are global") {
  CHECK(models::vitdet_preset("vitdet-base").window_block_indices ==
        std::vector<Index>{0, 1, 3, 4, 6, 7, 9, 10});
}

}  // namespace
}  // namespace model_tests
