#include <doctest/doctest.h>

#include <string>

#include <retape/data/image.hpp>
#include <retape/data/image/tiff_tags.hpp>

#include "data/image_fixtures.hpp"
#include "support/files.hpp"

namespace image_header_test {

namespace rt = retape;
using namespace image_fixtures;

TEST_CASE("a header has the stored size and the orientation, which decoding can leave unapplied") {
  const Image stored = rt::data::read_image(fixture("orientation-1.jpg"));
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const std::string file = fixture(rt::detail::join("orientation-", orientation, ".jpg"));
    const rt::data::ImageHeader header = rt::data::read_image_header(file);
    const Image upright = rt::data::read_image(file);
    CHECK(header.orientation == orientation);
    CHECK(header.size == rt::Size2d(4, 6));
    CHECK(header.upright_size() == rt::Size2d(upright.height, upright.width));
    CHECK((rt::data::read_image(file, {.apply_exif_orientation = false}) == stored));
  }
}

TEST_CASE("read_image_header names a file that is absent, empty or no image") {
  const rt::testing::ScratchFolder folder;
  const std::string file = folder / "a.png";
  const auto error = [&] { return error_of([&] { rt::data::read_image_header(file); }); };
  check_mentions(error(), file, "No such file");
  rt::testing::write_file(file, "");
  check_mentions(error(), file, "empty");
  rt::testing::write_file(file, "<html>Not found</html>");
  check_mentions(error(), file, "not a JPEG");
}

TEST_CASE("the tags of a TIFF that is cut or changed anywhere are looked up within its bytes") {
  using rt::detail::TiffTag;
  const std::string whole = rt::testing::read_file(fixture("turned.tiff"));
  CHECK(rt::detail::TiffTags(whole)[TiffTag::orientation] == 6U);
  for (std::size_t size = 0; size < whole.size(); ++size) {
    const std::string cut = whole.substr(0, size);
    const auto found = rt::detail::TiffTags(cut)[TiffTag::orientation].value_or(0);
    CHECK((found == 0 || found == 6));
    std::string changed = whole;
    changed[size] = '\xFF';
    CHECK(!rt::detail::TiffTags(changed)[TiffTag::ink_set]);
  }
}

}  // namespace image_header_test
