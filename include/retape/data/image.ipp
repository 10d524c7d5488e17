#pragma once

#include <vips/vips.h>

#include <cerrno>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "retape/data/image.hpp"
#include "retape/data/image/decoder.hpp"

namespace retape::data {

RETAPE_INLINE Image decode_image(std::span<const std::byte> bytes, std::string_view name,
                                 const ImageOptions& options) {
  return detail::ImageDecoder(bytes, "decode_image", name, options).decode();
}

RETAPE_INLINE Image read_image(const std::filesystem::path& path, const ImageOptions& options) {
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

RETAPE_INLINE ImageHeader read_image_header(const std::filesystem::path& path) {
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

RETAPE_INLINE std::string jpeg_data_url(const Image& image) {
  constexpr std::string_view op = "jpeg_data_url";
  detail::check_image(image, op);
  detail::start_vips();
  const detail::VipsPointer<VipsImage> source(
      vips_image_new_from_memory(image.pixels.data(), image.pixels.size(),
                                 static_cast<int>(image.width), static_cast<int>(image.height),
                                 static_cast<int>(image.channels), VIPS_FORMAT_UCHAR),
      &g_object_unref);
  void* bytes = nullptr;
  std::size_t size = 0;
  require(source != nullptr && vips_jpegsave_buffer(source.get(), &bytes, &size, nullptr) == 0, op,
          "libvips cannot write a JPEG of ", image.width, "x", image.height, " pixels");
  const detail::VipsPointer<void> jpeg(bytes, &g_free);
  const detail::VipsPointer<char> digits(g_base64_encode(static_cast<guchar*>(bytes), size),
                                         &g_free);
  return std::string("data:image/jpeg;base64,") + digits.get();
}

}  // namespace retape::data
