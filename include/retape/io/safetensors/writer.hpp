// Writes safetensors files from untyped arrays.
#pragma once

#include <zlib.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "retape/autograd/tape/budget_hooks.hpp"
#include "retape/core/array.hpp"
#include "retape/core/block_use.hpp"
#include "retape/io/files/durable_file.hpp"
#include "retape/io/safetensors/header.hpp"

namespace retape::detail {

inline std::size_t byte_count(const Array& array) {
  return static_cast<std::size_t>(array.shape().numel()) * array.type->element_bytes;
}

/// The elements in row-major order, on the host.
inline std::string downloaded(const Array& array) {
  std::string bytes(byte_count(array), '\0');
  if (!bytes.empty())
    array.type->download(array.contiguous().address(), bytes.data(), bytes.size());
  return bytes;
}

inline std::uint32_t crc32_of(std::string_view bytes, std::uint32_t before = 0) {
  return static_cast<std::uint32_t>(
      crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

/// The writer asks for one tensor at a time, and holds a few megabytes of it on the host.
class SafetensorsWriter {
 public:
  void add(const std::string& name, const Array& array) {
    add(name, *array.type, array.shape(), [array] { return array; });
  }

  /// `elements` is called when the tensor's turn comes. Its result may have any strides, and may
  /// have 16 bits where `type` is wide.
  void add(const std::string& name, const ArrayType& type, const Shape& shape,
           std::function<Array()> elements) {
    entries_.push_back({name, stored_type_of(type.element), shape,
                        [&type, elements = std::move(elements)](const Put& put) {
                          put_in_pieces(elements(), type, put);
                        }});
  }

  void add_bytes(const std::string& name, const ArrayType& type, const Shape& shape,
                 std::string bytes) {
    entries_.push_back({name, stored_type_of(type.element), shape,
                        [bytes = std::move(bytes)](const Put& put) { put(bytes); }});
  }

  /// With `sealed`, the file ends in a tensor "checksum": the CRC-32 of all bytes before it.
  void write(const std::filesystem::path& path, const std::map<std::string, std::string>& metadata,
             bool sealed = false) {
    // Wide types first, so that every tensor is aligned.
    std::ranges::sort(entries_, [](const Entry& a, const Entry& b) {
      return std::tie(b.type.bytes, a.name) < std::tie(a.type.bytes, b.name);
    });
    std::uint32_t checksum = 0;
    if (sealed) {
      entries_.push_back({"checksum", *stored_type("U8"), {sizeof checksum}, [&](const Put& put) {
                            put(bytes_of_number(checksum));
                          }});
    }
    const std::string header = header_text(metadata, path.string());
    const OutsideBudget pieces;
    DurableFile file(path);
    const auto put = [&](const std::string& bytes) {
      if (sealed) checksum = crc32_of(bytes, checksum);
      file.write(bytes);
    };
    put(bytes_of_number<std::uint64_t>(header.size()) + header);
    for (const Entry& entry : std::exchange(entries_, {})) entry.write(put);
    file.commit();
  }

 private:
  using Put = std::function<void(const std::string& bytes)>;

  struct Entry {
    std::string name;
    StoredType type;
    Shape shape;
    std::function<void(const Put&)> write;
  };

  static void put_in_pieces(const Array& array, const ArrayType& type, const Put& put) {
    const UsingBlocks reading(Writes::nothing);
    const Array rows = array.viewed(array.layout.collapsed());
    const Index count = rows.shape()[0];
    if (rows.shape().numel() == 0) return;
    const Index step = ceil_div(Index{1} << 19U, rows.shape().numel() / count);
    for (Index first = 0; first < count; first += step) {
      const Array piece = rows.viewed(rows.layout.sliced(0, first, std::min(step, count - first)));
      put(downloaded(*piece.type == type ? piece : piece.copied(type)));
    }
  }

  template <class Number>
  static std::string bytes_of_number(Number number) {
    return {reinterpret_cast<const char*>(&number), sizeof number};
  }

  std::string header_text(const std::map<std::string, std::string>& metadata,
                          const std::string& path) const {
    constexpr std::string_view op = "save_safetensors";
    nlohmann::json header{{"__metadata__", metadata}};
    std::size_t end = 0;
    for (const auto& [name, type, shape, write] : entries_) {
      require(!header.contains(name), op, path, ": the name '", name, "' is taken");
      const std::size_t start = end;
      end += static_cast<std::size_t>(shape.numel()) * type.bytes;
      header[name] = {{"dtype", type.dtype},
                      {"shape", std::vector<Index>(shape.begin(), shape.end())},
                      {"data_offsets", {start, end}}};
    }
    std::string text;
    try {
      text = header.dump();
    } catch (const nlohmann::json::type_error&) {
      fail(op, path, ": names and metadata must be UTF-8");
    }
    text.resize(static_cast<std::size_t>(round_up(std::ssize(text), 8)), ' ');
    require(text.size() <= SafetensorsHeader::max_bytes, op, path, ": a header of ", text.size(),
            " bytes exceeds the limit of ", SafetensorsHeader::max_bytes);
    return text;
  }

  std::vector<Entry> entries_;
};

}  // namespace retape::detail
