#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include <retape/data/image_processor.hpp>
#include <retape/data/image_processor_config.hpp>
#include <retape/data/pixels/resize.hpp>

#include "data/image_fixtures.hpp"
#include "support/files.hpp"

namespace image_processor_test {

namespace rt = retape;
using namespace image_fixtures;
using namespace rt::testing;
using rt::data::ImageProcessor;
using rt::data::Resample;
using rt::data::TargetSize;

ImageProcessor from_text(const std::string& text, const std::string& model_config = "") {
  const ScratchFolder folder;
  write_file(folder / "preprocessor_config.json", text);
  if (!model_config.empty()) write_file(folder / "config.json", model_config);
  return rt::data::read_image_processor(folder / "");
}

std::vector<float> prepared(const ImageProcessor& processor, const Image& image, Index channels) {
  std::vector<float> chw(channels * processor.height() * processor.width(), NAN);
  processor.prepare(image, chw);
  return chw;
}

TEST_CASE("resizing gives exactly Pillow's pixels") {
  for (const nlohmann::json& row : expected("resizes")) {
    const Image input = image_from(row["input"]);
    CAPTURE(input.height);
    for (const Resample resample : {Resample::bilinear, Resample::bicubic}) {
      const Image wanted = image_from(row[resample == Resample::bilinear ? "bilinear" : "bicubic"]);
      const Image output =
          rt::detail::resize_image(input, {0, 0, input.height, input.width}, wanted.height,
                                   wanted.width, {0, 0, wanted.height, wanted.width}, resample);
      CHECK(largest_difference(output, wanted) == 0);
    }
  }
}

TEST_CASE("a processor's settings give transformers' values, and survive to_json") {
  const Image picture = image_from(expected("picture")[0]);
  for (const nlohmann::json& row : expected("processors")) {
    const std::string config = row["config"].dump();
    CAPTURE(config);
    const ImageProcessor processor = from_text(config);
    REQUIRE(processor.height() == row["shape"][1].get<Index>());
    REQUIRE(processor.width() == row["shape"][2].get<Index>());
    const std::vector<float> chw = prepared(processor, picture, 3);
    for (std::size_t i = 0; i < chw.size(); ++i) {
      CHECK(std::abs(chw[i] - row["values"][i].get<float>()) < 2e-6);
    }
    CHECK((from_text(to_json(processor)) == processor));
  }
}

TEST_CASE("read_image_processor finds the processor's type where transformers does") {
  const TargetSize shorter{.shortest_edge = 30};
  CHECK((from_text("{}") == ImageProcessor{}));
  CHECK((from_text(R"({"size": 30})", R"({"model_type": "vit"})").size == TargetSize{30, 30}));
  CHECK((from_text(R"({"size": 30})", R"({"model_type": "clip"})").size == shorter));
  CHECK((from_text(R"({"size": 30, "feature_extractor_type": "CLIPFeatureExtractor"})").size ==
         shorter));
  CHECK(from_text(R"({"image_processor_type": "BlipImageProcessorFast"})").height() == 384);
  check_mentions(error_of([] { from_text("{}", R"({"model_type": "resnet"})"); }),
                 "preprocessor_config.json", "resnet");

  const ScratchFolder folder;
  const auto read = [&] { return rt::data::read_image_processor(folder / ""); };
  check_mentions(error_of(read), folder / "preprocessor_config.json", "No such file");
  write_file(folder / "processor_config.json", R"({"image_processor": {"size": 30}})");
  CHECK(read().height() == 30);
}

TEST_CASE("read_image_processor refuses by name what it cannot do") {
  for (const auto& row : {
           std::pair{R"({"image_processor_type": "ConvNextImageProcessor"})", "ConvNext"},
           {R"({"do_pad": true})", "do_pad"},
           {R"({"do_resize": "yes"})", "do_resize"},
           {R"({"resample": 1})", "resample is 1"},
           {R"({"size": {"longest_edge": 9}})", "longest_edge"},
           {R"({"size": {"shortest_edge": 9}})", "needs do_center_crop"},
           {R"({"size": {"height": 9}})", "width 0"},
           {R"({"size": 1000000})", "from 1 to 8192"},
           {R"({"size": 2.5})", "whole number"},
           {R"({"do_center_crop": true, "crop_size": -1})", "crop_size"},
           {R"({"image_mean": [1, 2]})", "image_mean has 2 values"},
           {R"({"image_mean": "imagenet"})", "image_mean"},
           {R"({"image_std": [1, 0, 1]})", "image_std has 0"},
           {R"({"rescale_factor": 1e300})", "rescale_factor"},
           {R"({"size": )", "not valid JSON"},
       }) {
    check_mentions(error_of([&] { from_text(row.first); }), "preprocessor_config.json", row.second);
  }
}

TEST_CASE("set_output_size keeps the share of the image that the crop takes") {
  ImageProcessor processor;
  processor.set_output_size({32, 48});
  CHECK((processor.size == TargetSize{32, 48}));
  processor = {.size = {256, 256}, .do_center_crop = true};
  processor.set_output_size({112, 448});
  CHECK((processor.size == TargetSize{128, 512}));
  CHECK((processor.crop_size == TargetSize{112, 448}));
  processor = {.size = {.shortest_edge = 224}, .do_center_crop = true};
  processor.set_output_size({100, 300});
  CHECK((processor.size == TargetSize{.shortest_edge = 300}));
  CHECK_THROWS_AS(processor.set_output_size({0, 3}), rt::Error);
}

TEST_CASE("a grey image fills one channel or three") {
  const Image grey{1, 1, 1, {255}};
  ImageProcessor processor{.size = {1, 1}, .image_mean = {0, 0.25, 0.5}};
  CHECK(prepared(processor, grey, 3) == std::vector<float>{2, 1.5, 1});
  check_mentions(error_of([&] { prepared(processor, grey, 1); }), "image_mean", "one channel");
  processor.set_channels(1);
  CHECK(prepared(processor, grey, 1) == std::vector<float>{1.5});
  CHECK((from_text(to_json(processor)).image_mean == std::vector{0.25}));
}

TEST_CASE("prepare checks its arguments") {
  ImageProcessor processor{.size = {2, 2}};
  CHECK_THROWS_AS(prepared(processor, Image{}, 3), rt::Error);
  CHECK_THROWS_AS(prepared(processor, Image{2, 2, 3, {1}}, 3), rt::Error);
  CHECK_THROWS_AS(prepared(processor, noise(2, 2, 3), 1), rt::Error);
  processor.do_resize = false;
  check_mentions(error_of([&] { prepared(processor, noise(2, 3, 3), 3); }), "do_resize", "3x2");
}

TEST_CASE("an image of one colour keeps it, at any size and aspect ratio") {
  rt::data::SampleRandom random(1, 0, 0);
  const auto side = [&] { return std::llround(std::pow(100.0, random.uniform())); };
  std::vector<TargetSize> sizes{{1, 1}, {1, 65535}, {65535, 1}};
  while (sizes.size() < 40) sizes.push_back({side(), side()});
  for (const TargetSize& size : sizes) {
    const Image image{size.height, size.width, 1,
                      std::vector<std::uint8_t>(size.height * size.width, 77)};
    ImageProcessor processor{
        .size = {1 + random.below(9), 1 + random.below(9)},
        .resample = random.below(2) == 0 ? Resample::bilinear : Resample::bicubic,
        .do_rescale = false,
        .do_normalize = false};
    for (int with_crop = 0; with_crop < 2; ++with_crop) {
      const std::vector<float> chw = prepared(processor, image, 1);
      CHECK(std::ranges::count(chw, 77.0F) == std::ssize(chw));
      processor.do_center_crop = true;
      processor.crop_size = processor.size;
      processor.size = {.shortest_edge = 9};
    }
  }
}

}  // namespace image_processor_test
