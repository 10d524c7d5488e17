// Image files to upright 8-bit pixels. Needs libvips.
#pragma once

#include <vips/vips.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "retape/data/image/decoder.hpp"

namespace retape::data {

/// Decodes the first frame, turned as its EXIF orientation says. What is transparent becomes white.
/// `name` is only for errors. Any number of threads may call this at once.
inline Image decode_image(std::span<const std::byte> bytes, std::string_view name,
                          const ImageOptions& options = {}) {
  return detail::ImageDecoder(bytes, "decode_image", name, options).decode();
}

/// decode_image for a file.
inline Image read_image(const std::filesystem::path& path, const ImageOptions& options = {}) {
  constexpr std::string_view op = "read_image";
  const std::string name = path.string();
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  require(!error, op, name, ": ", error.message());
  require(size <= detail::max_image_file_bytes, op, name, ": its ", size,
          " bytes exceed the limit of ", detail::max_image_file_bytes);
  std::vector<char> bytes(size);
  std::ifstream file(path, std::ios::binary);
  if (!file) detail::fail(op, name, ": ", std::generic_category().message(errno));
  file.read(bytes.data(), std::ssize(bytes));
  require(file.good(), op, name, ": reading stopped after ", file.gcount(), " of ", size, " bytes");
  return detail::ImageDecoder(std::as_bytes(std::span(bytes)), op, name, options).decode();
}

/// Returns a file's size and orientation without decoding it. It throws for a file that
/// `read_image` would refuse by its header.
inline ImageHeader read_image_header(const std::filesystem::path& path) {
  constexpr std::string_view op = "read_image_header";
  const std::string name = path.string();
  // A mapping reads only the pages that the header lies on.
  GError* error = nullptr;
  const std::unique_ptr<GMappedFile, void (*)(GMappedFile*)> file(
      g_mapped_file_new(name.c_str(), FALSE, &error), &g_mapped_file_unref);
  const std::unique_ptr<GError, void (*)(GError*)> cause(error, &g_error_free);
  if (!file) detail::fail(op, name, ": ", cause->message);
  const std::span bytes(g_mapped_file_get_contents(file.get()),
                        g_mapped_file_get_length(file.get()));
  return detail::ImageDecoder(std::as_bytes(bytes), op, name, {}).header();
}

}  // namespace retape::data
