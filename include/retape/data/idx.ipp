#pragma once

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "retape/data/idx.hpp"

namespace retape::detail {

/// Reads a file that may or may not be gzipped. Its errors name the file.
class GzipReader {
 public:
  GzipReader(const std::filesystem::path& path, std::string_view op)
      : name_(path.string()), op_(op), file_(gzopen(name_.c_str(), "rb"), &gzclose) {
    if (file_ == nullptr) fail(op_, name_, ": ", std::generic_category().message(errno));
  }

  /// Fills `bytes` (under 2 GiB), unless the file ends first. Returns how many it read.
  std::size_t read(std::span<std::uint8_t> bytes) {
    const int count = gzread(file_.get(), bytes.data(), static_cast<unsigned>(bytes.size()));
    int status = Z_OK;
    const char* cause = gzerror(file_.get(), &status);  // starts with the file's name
    check(status != Z_BUF_ERROR, "truncated: the gzip stream breaks off");
    require(status == Z_OK, op_, cause, status == Z_DATA_ERROR ? " (corrupt gzip data)" : "");
    return static_cast<std::size_t>(count);
  }

  template <class... Parts>
  void check(bool condition, const Parts&... parts) const {
    require(condition, op_, name_, ": ", parts...);
  }

 private:
  std::string name_;
  std::string_view op_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

inline Shape read_idx_header(GzipReader& file) {
  std::array<std::uint8_t, 4> word{};
  file.check(file.read(word) == word.size() && word[0] == 0 && word[1] == 0,
             "not an IDX file, which starts with two zero bytes, a type and a rank");
  const int type = word[2];
  const int rank = word[3];
  file.check(type == 8, "the element type is ", type, ", but only unsigned bytes (8) are read");
  file.check(rank >= 1 && rank <= Shape::max_rank, "the header gives ", rank,
             " axes, but there must be 1 to ", Shape::max_rank);
  Shape shape;
  while (shape.rank() < rank) {
    file.check(file.read(word) == word.size(), "truncated: the file ends inside its header");
    Index size = 0;
    for (const std::uint8_t byte : word) size = size * 256 + byte;
    shape.push_back(size);
  }
  return shape;
}

}  // namespace retape::detail

namespace retape::data {

RETAPE_INLINE IdxArray read_idx(const std::filesystem::path& path, const IdxOptions& options) {
  detail::GzipReader file(path, "read_idx");
  const Shape shape = detail::read_idx_header(file);
  Index bound = 1;
  for (const Index size : shape) {
    file.check(size <= options.max_bytes / bound, "shape ", shape, " exceeds the limit of ",
               options.max_bytes, " bytes");
    bound *= std::max<Index>(size, 1);
  }

  // Memory follows the bytes that arrive, not the header's promise.
  constexpr std::size_t chunk = 1U << 20U;
  const auto promised = static_cast<std::size_t>(shape.numel());
  std::vector<std::uint8_t> values;
  while (values.size() < promised) {
    const std::size_t start = values.size();
    values.resize(std::min(promised, start + chunk));
    const std::size_t end = start + file.read(std::span(values).subspan(start));
    file.check(end == values.size(), "truncated: shape ", shape, " needs ", promised,
               " bytes, but there are ", end);
  }
  // Reading on to the end also makes zlib verify the checksum.
  std::array<std::uint8_t, 1> extra{};
  file.check(file.read(extra) == 0, "more data follows the ", promised, " bytes of shape ", shape);
  return {shape, std::move(values)};
}

RETAPE_INLINE std::filesystem::path find_idx_labels(const std::filesystem::path& images) {
  std::string name = images.filename().string();
  const std::size_t word = name.rfind("images");
  require(word != std::string::npos, "find_idx_labels", images.string(),
          ": the name lacks \"images\", which \"labels\" replaces in the name of the labels file");
  name.replace(word, 6, "labels");
  for (const char* rank : {"idx3", "idx4"}) {
    const std::size_t found = name.find(rank, word);
    if (found != std::string::npos) name.replace(found, 4, "idx1");
  }

  const std::filesystem::path labels = images.parent_path() / name;
  const std::filesystem::path other =
      images.parent_path() / (name.ends_with(".gz") ? labels.stem().string() : name + ".gz");
  std::error_code ignored;
  const bool as_named = std::filesystem::exists(labels, ignored);
  require(as_named || std::filesystem::exists(other, ignored), "find_idx_labels", images.string(),
          ": found no labels in ", labels.string(), " or ", other.string());
  return as_named ? labels : other;
}

RETAPE_INLINE IdxImages read_idx_images(const std::filesystem::path& path,
                                        const IdxOptions& options) {
  constexpr std::string_view op = "read_idx_images";
  IdxArray images = read_idx(path, options);
  require(images.shape.rank() == 3 || images.shape.rank() == 4, op, path.string(), ": shape ",
          images.shape, " is not [count, height, width] or [count, height, width, channels]");
  require(images.shape.numel() > 0, op, path.string(), ": shape ", images.shape, " has no pixels");

  const std::filesystem::path labels_path = find_idx_labels(path);
  IdxArray labels = read_idx(labels_path, options);
  require(labels.shape == Shape{images.shape[0]}, op, labels_path.string(),
          ": the labels have shape ", labels.shape, ", but there are ", images.shape[0], " images");
  if (images.shape.rank() == 3) images.shape.push_back(1);
  return {images.shape, std::move(images.values), std::move(labels.values)};
}

}  // namespace retape::data
