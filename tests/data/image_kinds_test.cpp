#include <doctest/doctest.h>

#include <string>
#include <utility>

#include <retape/data/image.hpp>

#include "data/image_fixtures.hpp"

namespace image_kinds_test {

namespace rt = retape;
using namespace image_fixtures;

std::string kind(const std::string& name) { return RETAPE_FIXTURES "/image_kinds/" + name; }

TEST_CASE("a band that is not alpha, and an orientation outside EXIF, are read as in Pillow") {
  for (const std::string name :
       {"rgb-and-another-band.tiff", "ycbcr-jpeg.tiff", "padded.bmp", "xmp.webp", "xmp.png",
        "xmp.jpg", "exif-over-xmp.jpg", "exif-as-text.png", "exif-after-pixels.png"}) {
    CAPTURE(name);
    CHECK(largest_difference(rt::data::read_image(kind(name)),
                             rt::data::read_image(kind(name + ".png"))) <= 2);
  }
}

TEST_CASE("a TIFF whose colours libvips would misread is refused with its colour space") {
  for (const auto& [name, cause] : {std::pair{"ycbcr.tiff", "YCbCr"},
                                    {"lab.tiff", "CIELAB"},
                                    {"two-planes.tiff", "two separate planes"},
                                    {"three-grey-bands.tiff", "3 bands that are not colours"}}) {
    const std::string file = kind(name);
    check_mentions(error_of([&] { rt::data::read_image(file); }), file, cause);
  }
}

}  // namespace image_kinds_test
