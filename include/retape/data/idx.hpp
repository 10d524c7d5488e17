// IDX, the format of MNIST and its relatives: two zero bytes, an element type, a rank, one
// big-endian 32-bit size per axis, then the elements. Needs zlib (the CMake target retape::io).
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"

namespace retape::data {

struct IdxOptions {
  Index max_bytes = Index{4} << 30;  ///< per file, unpacked; a header that asks for more is refused
};

/// The contents of one IDX file.
struct IdxArray {
  Shape shape;
  std::vector<std::uint8_t> values;  ///< row-major
};

/// Reads a whole IDX file of unsigned bytes, gzipped or plain.
IdxArray read_idx(const std::filesystem::path& path, const IdxOptions& options = {});

/// The labels file beside `images`: train-images-idx3-ubyte.gz has train-labels-idx1-ubyte.gz.
/// A dot may stand before "idx", and either file may be gzipped.
std::filesystem::path find_idx_labels(const std::filesystem::path& images);

/// Row-major pixels, and one label for each image.
struct IdxImages {
  Shape shape;  ///< [count, height, width, channels]
  std::vector<std::uint8_t> pixels;
  std::vector<std::uint8_t> labels;
};

/// Reads images of shape [count, height, width] or [count, height, width, channels], and the
/// labels that lie beside them.
IdxImages read_idx_images(const std::filesystem::path& path, const IdxOptions& options = {});

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/idx.ipp"
#endif
