// The small public functions that programs use beside the readers.
#include <doctest/doctest.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <retape/data/file_names.hpp>
#include <retape/data/image.hpp>
#include <retape/data/image_processor_config.hpp>
#include <retape/data/json.hpp>
#include <retape/data/number.hpp>
#include <retape/data/text_file.hpp>

namespace data_helpers_test {

namespace data = retape::data;

std::string from_base64(std::string_view digits) {
  constexpr std::string_view alphabet =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  std::size_t bits = 0;
  unsigned count = 0;
  for (const char digit : digits.substr(0, digits.find('='))) {
    bits = bits << 6U | alphabet.find(digit);
    count += 6;
    if (count >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

TEST_CASE("trim, parse_index, has_extension and parse_json") {
  CHECK(data::trim("\xC2\xA0 a b\t\n") == "a b");
  CHECK(data::is_blank("\xC2\xA0\n"));
  CHECK(data::parse_index("007") == 7);
  for (const char* text : {"", "-1", "1.0", " 1", "99999999999999999999"})
    CHECK(!data::parse_index(text));
  CHECK(data::has_extension("a/b.JSON", {".txt", ".json"}));
  CHECK(!data::has_extension("a.json/b", {".json"}));
  CHECK_THROWS_WITH(data::parse_json("{"), doctest::Contains("parse_json: the text: not valid"));
}

TEST_CASE("resize gives the pixels of a processor that only resizes") {
  data::Image image{5, 7, 1, {}};
  for (int k = 0; k < 35; ++k) image.pixels.push_back(static_cast<std::uint8_t>(k * k));
  data::ImageProcessor processor = data::default_image_processor("Blip");
  processor.set_output_size({3, 4});
  processor.do_rescale = processor.do_normalize = false;
  std::vector<float> expected(12);
  processor.prepare(image, expected);
  const data::Image small = data::resize(image, {3, 4}, data::Resample::bicubic);
  CHECK(std::vector<float>(small.pixels.begin(), small.pixels.end()) == expected);

  CHECK_THROWS_WITH(data::resize(image, {0, 4}), doctest::Contains("each side must be from 1"));
  image.pixels.pop_back();
  CHECK_THROWS_WITH(data::resize(image, {3, 4}), doctest::Contains("a byte for each value"));
  CHECK_THROWS_WITH(data::default_image_processor("clip"), doctest::Contains("ViT, DeiT, CLIP"));
}

TEST_CASE("a JPEG's data URL decodes to its image") {
  constexpr std::string_view prefix = "data:image/jpeg;base64,";
  for (const retape::Index channels : {1, 3}) {
    const data::Image grey{8, 16, channels, std::vector<std::uint8_t>(8 * 16 * channels, 128)};
    const std::string url = data::jpeg_data_url(grey);
    REQUIRE(url.starts_with(prefix));
    const std::string jpeg = from_base64(std::string_view(url).substr(prefix.size()));
    CHECK((data::decode_image(std::as_bytes(std::span(jpeg)), "url", {.channels = channels}) ==
           grey));
  }
}

}  // namespace data_helpers_test
