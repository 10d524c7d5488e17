// The tags of a TIFF file's first page. An EXIF block has the same layout.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace retape::detail {

/// Returns the unsigned number of `size` bytes at `offset`, or 0 if that is past the end.
inline std::uint64_t number_at(std::string_view bytes, std::uint64_t offset, std::size_t size,
                               bool big_endian) {
  if (offset > bytes.size() || size > bytes.size() - offset) return 0;
  std::uint64_t value = 0;
  for (std::size_t k = 0; k < size; ++k) {
    const char byte = bytes[offset + (big_endian ? k : size - 1 - k)];
    value = (value << 8U) | static_cast<unsigned char>(byte);
  }
  return value;
}

/// The numbers are those of TIFF 6.0.
enum class TiffTag {
  compression = 259,
  photometric = 262,
  orientation = 274,
  samples_per_pixel = 277,
  planar_configuration = 284,
  ink_set = 332,
  extra_samples = 338
};

/// Reads the tags that decide what the samples mean, which libvips does not pass on.
class TiffTags {
 public:
  /// Bytes that are not TIFF or BigTIFF have no tags.
  explicit TiffTags(std::string_view bytes) : bytes_(bytes), big_endian_(bytes.starts_with("MM")) {}

  /// Returns the first value of a tag of whole numbers.
  std::optional<std::uint64_t> operator[](TiffTag tag) const {
    if (!big_endian_ && !bytes_.starts_with("II")) return std::nullopt;
    const bool big_tiff = number(2, 2) == 43;
    const std::size_t word = big_tiff ? 8 : 4;
    const std::size_t count_size = big_tiff ? 8 : 2;
    const std::uint64_t directory = number(word, word);
    const auto count = std::min<std::uint64_t>(number(directory, count_size), 65535);
    for (std::uint64_t k = 0; k < count; ++k) {
      const std::uint64_t entry = directory + count_size + k * (4 + 2 * word);
      if (number(entry, 2) != static_cast<std::uint64_t>(tag)) continue;
      const std::size_t size = size_of_type(number(entry + 2, 2));
      const std::uint64_t values = number(entry + 4, word);
      if (size == 0 || values == 0) return std::nullopt;
      const std::uint64_t field = entry + 4 + word;
      return number(values <= word / size ? field : number(field, word), size);
    }
    return std::nullopt;
  }

 private:
  /// Types that are not whole numbers give 0.
  static std::size_t size_of_type(std::uint64_t type) {
    if (type == 1 || type == 6) return 1;
    if (type == 3 || type == 8) return 2;
    if (type == 4 || type == 9) return 4;
    return type == 16 || type == 17 ? 8 : 0;
  }

  std::uint64_t number(std::uint64_t offset, std::size_t size) const {
    return number_at(bytes_, offset, size, big_endian_);
  }

  std::string_view bytes_;
  bool big_endian_;
};

}  // namespace retape::detail
