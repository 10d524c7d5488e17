#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include <retape/data/image_processor.hpp>
#include <retape/data/pixels/transforms.hpp>

#include "data/image_fixtures.hpp"

namespace image_augmentation_test {

namespace rt = retape;
using namespace image_fixtures;
using rt::data::Augmentation;
using rt::data::SampleRandom;
using Floats = std::vector<float>;

/// In grey levels, at the image's own size.
Floats augmented(const Image& image, const Augmentation& augmentation, Index sample) {
  const rt::data::ImageProcessor processor{
      .size = {image.height, image.width}, .do_rescale = false, .do_normalize = false};
  SampleRandom random(5, 0, sample);
  Floats chw(image.pixels.size(), NAN);
  processor.prepare(image, augmentation, random, chw);
  return chw;
}

TEST_CASE("random crops stay inside an image of any size") {
  SampleRandom random(2, 0, 0);
  for (int trial = 0; trial < 2000; ++trial) {
    const Index height = std::llround(std::pow(65535.0, random.uniform()));
    const Index width = std::llround(std::pow(65535.0, random.uniform()));
    const auto box = rt::detail::random_crop(height, width, {}, random);
    REQUIRE((box.top >= 0 && box.height >= 1 && box.top + box.height <= height));
    REQUIRE((box.left >= 0 && box.width >= 1 && box.left + box.width <= width));
    if (box.height >= 100) CHECK(std::abs(std::log(1.0 * box.width / box.height)) < std::log(1.35));
  }
}

TEST_CASE("random crops are uniform in area and place, and in the logarithm of the ratio") {
  SampleRandom random(3, 0, 0);
  constexpr int count = 2000;
  double area = 0;
  double log_ratio = 0;
  double centre = 0;
  for (int trial = 0; trial < count; ++trial) {
    const auto box = rt::detail::random_crop(
        1000, 1000, {.crop_scale = {0.1, 0.3}, .crop_ratio = {0.5, 2}}, random);
    area += box.height * box.width / 1e6;
    log_ratio += std::log(1.0 * box.width / box.height);
    centre += box.top + box.height / 2.0 + box.left + box.width / 2.0;
  }
  CHECK(std::abs(area / count - 0.2) < 0.005);
  CHECK(std::abs(log_ratio / count) < 0.03);
  CHECK(std::abs(centre / count - 1000) < 20);
}

TEST_CASE("the training image is the drawn crop, and nothing from around it") {
  Image ramp{10, 20, 1, {}};
  for (int i = 0; i < 200; ++i) ramp.pixels.push_back(i);
  for (Index sample = 0; sample < 20; ++sample) {
    SampleRandom random(5, 0, sample);
    const auto box = rt::detail::random_crop(10, 20, {}, random);
    const Floats chw = augmented(ramp, {.flip_probability = 0}, sample);
    CHECK(chw.front() == box.top * 20 + box.left);
    CHECK(chw.back() == (box.top + box.height - 1) * 20 + box.left + box.width - 1);
  }
}

TEST_CASE("equal seeds give equal pixels, and other samples differ") {
  const Augmentation all{
      .brightness = 0.4, .contrast = 0.4, .saturation = 0.4, .erase_probability = 0.5};
  for (const Image& image : {noise(9, 12, 3), noise(9, 12, 1), noise(1, 70, 3), noise(1, 1, 3)}) {
    for (Index sample = 0; sample < 10; ++sample) {
      CHECK(augmented(image, all, sample) == augmented(image, all, sample));
      CHECK(augmented(image, all, sample) != augmented(image, all, sample + 1));
    }
  }
}

TEST_CASE("a flip mirrors whole pixels, as often as asked") {
  const Image row{1, 3, 3, {1, 2, 3, 4, 5, 6, 7, 8, 9}};
  int flips = 0;
  for (Index sample = 0; sample < 400; ++sample) {
    const Floats chw = augmented(row, {.random_crop = false, .flip_probability = 0.25}, sample);
    const bool flipped = chw == Floats{7, 4, 1, 8, 5, 2, 9, 6, 3};
    REQUIRE((flipped || chw == Floats{1, 4, 7, 2, 5, 8, 3, 6, 9}));
    flips += flipped;
  }
  CHECK(std::abs(flips - 100) < 30);
}

TEST_CASE("colour jitter matches Pillow's enhancers, which round down") {
  for (const nlohmann::json& row : expected("jitters")) {
    Image image = image_from(expected("picture")[0]);
    rt::detail::jitter(image, static_cast<rt::detail::Jitter>(row["kind"].get<int>()),
                       row["factor"]);
    CHECK(largest_difference(image, image_from(row["output"])) <= 1);
  }
}

TEST_CASE("brightness spans its range") {
  Floats values(200);
  for (Index sample = 0; sample < 200; ++sample) {
    values[sample] = augmented({1, 1, 1, {100}}, {.brightness = 0.1}, sample)[0];
  }
  CHECK(std::ranges::min(values) == 90);
  CHECK(std::ranges::max(values) == 110);
}

TEST_CASE("erasing zeroes one rectangle of the asked area in every channel") {
  const Image white{20, 30, 3, std::vector<std::uint8_t>(1800, 255)};
  const Augmentation erase{
      .erase_probability = 1, .erase_scale = {0.1, 0.1}, .erase_ratio = {0.6, 0.6}};
  for (Index sample = 0; sample < 10; ++sample) {
    const Floats chw = augmented(white, erase, sample);
    REQUIRE(std::ranges::count(chw, 0.0F) == 3 * 60);
    const Index corner = std::ranges::find(chw, 0.0F) - chw.begin();
    for (Index i = 0; i < 180; ++i)
      CHECK(chw.at(corner + i / 60 * 600 + i % 60 / 6 * 30 + i % 6) == 0);
  }
}

TEST_CASE("an augmentation that is out of range is refused by name") {
  const auto check_field = [](const Augmentation& augmentation, const char* name) {
    check_mentions(error_of([&] { augmented(noise(2, 2, 3), augmentation, 0); }), "Augmentation",
                   name);
  };
  check_field({.crop_scale = {0.5, 0.2}}, "crop_scale");
  check_field({.crop_ratio = {0, 1}}, "crop_ratio");
  check_field({.flip_probability = 2}, "flip_probability");
  check_field({.contrast = NAN}, "contrast");
}

}  // namespace image_augmentation_test
