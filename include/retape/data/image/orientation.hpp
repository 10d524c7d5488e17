// Finds an image's orientation in each place where Pillow's `exif_transpose` looks. Needs libvips.
#pragma once

#include <vips/vips.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "retape/data/image/tiff_tags.hpp"

namespace retape::detail {

class ImageOrientation {
 public:
  /// Returns EXIF's number from 1 to 8. `image` is the file `bytes`, as libvips has opened it.
  static int of(VipsImage* image, std::string_view bytes) {
    // libheif turns the pixels itself, and their metadata only repeats that turn.
    if (text(image, VIPS_META_LOADER).starts_with("heif")) return 1;
    std::optional<std::uint64_t> found = in_exif(bytes);
    if (!found) found = in_exif(blob(image, VIPS_META_EXIF_NAME));
    if (!found) found = in_exif(png_exif_chunk(bytes));
    if (!found) found = in_exif(from_hexadecimal(png_text(image, "Raw profile type exif")));
    if (!found) found = in_xmp(blob(image, VIPS_META_XMP_NAME));
    if (!found) found = in_xmp(png_text(image, "XML:com.adobe.xmp"));
    return found >= 1U && found <= 8U ? static_cast<int>(*found) : 1;
  }

 private:
  static std::optional<std::uint64_t> in_exif(std::string_view block) {
    constexpr std::string_view prefix("Exif\0\0", 6);
    while (block.starts_with(prefix)) block.remove_prefix(prefix.size());
    return TiffTags(block)[TiffTag::orientation];
  }

  static std::optional<std::uint64_t> in_xmp(std::string_view xml) {
    for (const std::string_view start : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
      const std::size_t found = xml.find(start);
      if (found != std::string_view::npos && found + start.size() < xml.size()) {
        return xml[found + start.size()] - '0';
      }
    }
    return std::nullopt;
  }

  /// libvips does not see a chunk that follows the pixels.
  static std::string_view png_exif_chunk(std::string_view bytes) {
    if (!bytes.starts_with("\x89PNG")) return {};
    for (std::size_t chunk = 8; chunk + 8 <= bytes.size();) {
      const std::uint64_t length = number_at(bytes, chunk, 4, true);
      if (bytes.substr(chunk + 4, 4) == "eXIf") return bytes.substr(chunk + 8, length);
      chunk += length + 12;
    }
    return {};
  }

  /// ImageMagick's profiles have three lines of header before their digits.
  static std::string from_hexadecimal(std::string_view profile) {
    for (int line = 0; line < 3; ++line) profile.remove_prefix(profile.find('\n') + 1);
    std::string bytes;
    bool high = true;
    for (const char character : profile) {
      const int digit = g_ascii_xdigit_value(character);
      if (digit < 0) continue;
      if (high) bytes += '\0';
      bytes.back() = static_cast<char>(bytes.back() * 16 + digit);
      high = !high;
    }
    return bytes;
  }

  /// libvips names a PNG's texts "png-comment-NUMBER-KEYWORD".
  static std::string_view png_text(VipsImage* image, std::string_view keyword) {
    const std::unique_ptr<char*, void (*)(char**)> names(vips_image_get_fields(image), &g_strfreev);
    for (char** name = names.get(); *name != nullptr; ++name) {
      if (std::string_view(*name).ends_with(keyword)) return text(image, *name);
    }
    return {};
  }

  static std::string_view text(VipsImage* image, const char* name) {
    const char* value = nullptr;
    const bool there = vips_image_get_typeof(image, name) != 0;
    return there && vips_image_get_string(image, name, &value) == 0 ? value : "";
  }

  static std::string_view blob(VipsImage* image, const char* name) {
    const void* data = nullptr;
    std::size_t size = 0;
    const bool there = vips_image_get_typeof(image, name) != 0;
    if (!there || vips_image_get_blob(image, name, &data, &size) != 0) return {};
    return {static_cast<const char*>(data), size};
  }
};

}  // namespace retape::detail
