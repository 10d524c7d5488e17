// Decodes image files into upright 8-bit pixels. Needs libvips (the CMake target retape::images).
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "retape/data/image/types.hpp"
#include "retape/data/pixels/image.hpp"

namespace retape::data {

/// Decodes the first frame, turned as its EXIF orientation says. What is transparent becomes white.
/// `name` is only for errors. Any number of threads may call this at once.
Image decode_image(std::span<const std::byte> bytes, std::string_view name,
                   const ImageOptions& options = {});

/// Reads a file, and decodes it as `decode_image` does.
Image read_image(const std::filesystem::path& path, const ImageOptions& options = {});

/// Returns a file's size and orientation without decoding it. It throws for a file that
/// `read_image` would refuse by its header.
ImageHeader read_image_header(const std::filesystem::path& path);

/// The image as a JPEG in a "data:" URL, for embedding in SVG or HTML.
std::string jpeg_data_url(const Image& image);

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/image.ipp"
#endif
