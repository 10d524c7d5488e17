// What the image tests share: the output of tests/fixtures/make_images.py, and comparisons.
#pragma once

#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <string>

#include <retape/data/json.hpp>
#include <retape/data/pixels/image.hpp>
#include <retape/data/sample_random.hpp>

namespace image_fixtures {

using retape::Index;
using retape::data::Image;

inline std::string fixture(const std::string& name) { return RETAPE_FIXTURES "/images/" + name; }

inline const nlohmann::json& expected(const char* section) {
  static const nlohmann::json all = retape::detail::read_json(fixture("expected.json"), "test");
  return all.at(section);
}

inline Image image_from(const nlohmann::json& json) {
  Image image{json["shape"][0], json["shape"][1], json["shape"][2], {}};
  const std::string hex = json["pixels"];
  for (std::size_t i = 0; i < hex.size(); i += 2) {
    image.pixels.push_back(std::stoi(hex.substr(i, 2), nullptr, 16));
  }
  return image;
}

inline Image noise(Index height, Index width, Index channels) {
  retape::data::SampleRandom random(0, height, width);
  Image image{height, width, channels, {}};
  image.pixels.resize(height * width * channels);
  for (std::uint8_t& value : image.pixels) value = random.below(256);
  return image;
}

/// In grey levels; 256 if the shapes differ.
inline int largest_difference(const Image& a, const Image& b) {
  if (a.height != b.height || a.width != b.width || a.pixels.size() != b.pixels.size()) return 256;
  int largest = 0;
  for (std::size_t i = 0; i < a.pixels.size(); ++i) {
    largest = std::max(largest, std::abs(a.pixels[i] - b.pixels[i]));
  }
  return largest;
}

inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const retape::Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

inline void check_mentions(const std::string& message, const std::string& culprit,
                           const std::string& cause) {
  CAPTURE(message);
  CAPTURE(cause);
  CHECK(message.find(culprit) != std::string::npos);
  CHECK(message.find(cause) != std::string::npos);
}

}  // namespace image_fixtures
