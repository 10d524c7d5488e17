// Writes PNG files with zlib alone, so that they owe nothing to the library that reads them.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <string>

#include "retape/core/error.hpp"
#include "retape/data/pixels/image.hpp"
#include "support/files.hpp"

namespace retape::testing {

inline std::string big_endian_word(std::uint32_t value) {
  std::string bytes;
  for (const unsigned shift : {24U, 16U, 8U, 0U}) bytes += static_cast<char>(value >> shift);
  return bytes;
}

inline std::string png_chunk(const std::string& type, const std::string& content) {
  const std::string body = type + content;
  const uLong checksum = crc32(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
  return big_endian_word(content.size()) + body + big_endian_word(checksum);
}

/// For 1 or 3 channels. With too few pixels, the header promises more than the file has.
inline std::string png_bytes(const data::Image& image) {
  std::string rows;
  for (std::size_t i = 0; i < image.pixels.size(); ++i) {
    if (i % (image.width * image.channels) == 0) rows += '\0';  // no filter
    rows += static_cast<char>(image.pixels[i]);
  }
  uLong size = compressBound(rows.size());
  std::string packed(size, '\0');
  require(compress(reinterpret_cast<Bytef*>(packed.data()), &size,
                   reinterpret_cast<const Bytef*>(rows.data()), rows.size()) == Z_OK,
          "png_bytes", "zlib failed");
  packed.resize(size);
  const std::string header = big_endian_word(image.width) + big_endian_word(image.height) +
                             std::string{8, image.channels == 3 ? '\2' : '\0', 0, 0, 0};
  return "\x89PNG\r\n\x1A\n" + png_chunk("IHDR", header) + png_chunk("IDAT", packed) +
         png_chunk("IEND", "");
}

inline void write_png(const std::string& path, const data::Image& image) {
  write_file(path, png_bytes(image));
}

}  // namespace retape::testing
