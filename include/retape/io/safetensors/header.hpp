// A safetensors file is the length of its header in 8 little-endian bytes, the header in JSON, and
// the tensors' bytes with no gap between them. Nothing in the header is trusted.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "retape/data/json.hpp"
#include "retape/io/safetensors/stored_tensor.hpp"

namespace retape::detail {

static_assert(std::endian::native == std::endian::little, "retape: safetensors is little-endian");

struct StoredType {
  std::string_view dtype;
  std::string_view element;  ///< as `element_name` gives it
  std::size_t bytes;
};

inline constexpr auto stored_types = std::to_array<StoredType>({{"F64", "double", 8},
                                                                {"F32", "float", 4},
                                                                {"F16", "fp16", 2},
                                                                {"BF16", "bf16", 2},
                                                                {"I64", "int64", 8},
                                                                {"I32", "int32", 4},
                                                                {"I16", "int16", 2},
                                                                {"I8", "int8", 1},
                                                                {"U64", "uint64", 8},
                                                                {"U32", "uint32", 4},
                                                                {"U16", "uint16", 2},
                                                                {"U8", "uint8", 1},
                                                                {"BOOL", "bool", 1}});

/// The result is null for a type that retape lacks, such as F8_E4M3.
inline const StoredType* stored_type(std::string_view dtype) {
  const auto found = std::ranges::find(stored_types, dtype, &StoredType::dtype);
  return found != stored_types.end() ? &*found : nullptr;
}

inline const StoredType& stored_type_of(std::string_view element) {
  return *std::ranges::find(stored_types, element, &StoredType::element);
}

/// Parses a file's header, and checks it against the file's size.
class SafetensorsHeader {
 public:
  static constexpr std::uint64_t max_bytes = 100'000'000;

  /// `name` is for messages.
  SafetensorsHeader(std::span<const std::byte> file, std::string name) : name_(std::move(name)) {
    const nlohmann::json header = parse_json(split(file), "safetensors", name_ + ": its header");
    check(header.is_object(), "its header is not a JSON object");
    for (const auto& [key, entry] : header.items()) {
      if (key == "__metadata__") {
        read_metadata(entry);
      } else {
        tensors.emplace(key, read_entry(key, entry));
      }
    }
    check_coverage();
  }

  std::map<std::string, io::StoredTensor> tensors;
  std::map<std::string, std::string> metadata;

 private:
  template <class... Parts>
  void check(bool condition, const Parts&... parts) const {
    require(condition, "safetensors", name_, ": ", parts...);
  }

  /// Returns the header's text, and keeps what follows it.
  std::string_view split(std::span<const std::byte> file) {
    const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
    check(!text.starts_with("version https://git-lfs"),
          "it is a Git LFS pointer, not the weights; run `git lfs pull` in its folder");
    std::uint64_t length = 0;
    check(file.size() >= sizeof length, "truncated: it has only ", file.size(), " bytes");
    std::memcpy(&length, file.data(), sizeof length);
    check(length <= max_bytes, "not a safetensors file: it claims a header of ", length,
          " bytes, and the limit is ", max_bytes);
    check(length <= file.size() - sizeof length, "truncated: its header needs ", length,
          " bytes, but only ", file.size() - sizeof length, " follow");
    data_ = file.subspan(sizeof length + length);
    return text.substr(sizeof length, length);
  }

  void read_metadata(const nlohmann::json& entry) {
    check(entry.is_object() || entry.is_null(), "__metadata__ is not a JSON object");
    for (const auto& [key, value] : entry.items()) {
      check(value.is_string(), "the metadata '", key, "' is not a string");
      metadata.emplace(key, value.get<std::string>());
    }
  }

  std::vector<std::uint64_t> counts(const std::string& key, const nlohmann::json& entry,
                                    const char* field) const {
    check(entry.contains(field) && entry[field].is_array() &&
              std::ranges::all_of(entry[field], &nlohmann::json::is_number_unsigned),
          "tensor '", key, "' needs '", field, "', a list of whole numbers from 0");
    return entry[field].get<std::vector<std::uint64_t>>();
  }

  Shape read_shape(const std::string& key, const nlohmann::json& entry) const {
    const std::vector<std::uint64_t> sizes = counts(key, entry, "shape");
    check(sizes.size() <= Shape::max_rank, "tensor '", key, "' has ", sizes.size(),
          " axes, and the limit is ", Shape::max_rank);
    std::uint64_t bound = 1;
    for (const std::uint64_t size : sizes) {
      check(size <= max_elements / bound, "tensor '", key, "' has the shape ", entry["shape"],
            ", which exceeds the limit of ", max_elements, " elements");
      bound *= std::max<std::uint64_t>(size, 1);
    }
    return sizes;
  }

  io::StoredTensor read_entry(const std::string& key, const nlohmann::json& entry) const {
    check(entry.contains("dtype") && entry["dtype"].is_string(), "tensor '", key,
          "' needs 'dtype', a string");
    const auto dtype = entry["dtype"].get<std::string>();
    const Shape shape = read_shape(key, entry);
    const std::vector<std::uint64_t> offsets = counts(key, entry, "data_offsets");
    check(offsets.size() == 2 && offsets[0] <= offsets[1], "tensor '", key,
          "' needs 'data_offsets' of a start and an end");
    check(offsets[1] <= data_.size(), "truncated: tensor '", key, "' ends at byte ", offsets[1],
          " of the data, but there are only ", data_.size());
    const std::size_t size = offsets[1] - offsets[0];
    if (const StoredType* type = stored_type(dtype)) {
      const std::size_t needed = static_cast<std::size_t>(shape.numel()) * type->bytes;
      check(size == needed, "tensor '", key, "' has ", size, " bytes, but ", dtype, ' ', shape,
            " needs ", needed);
    }
    return {dtype, shape, data_.subspan(offsets[0], size)};
  }

  void check_coverage() const {
    std::vector<std::tuple<std::size_t, std::size_t, std::string_view>> spans;
    for (const auto& [key, tensor] : tensors) {
      spans.emplace_back(tensor.bytes.data() - data_.data(), tensor.bytes.size(), key);
    }
    std::ranges::sort(spans);
    std::size_t end = 0;
    for (const auto& [start, size, key] : spans) {
      check(start == end, "tensor '", key,
            start < end ? "' overlaps another" : "' follows bytes that belong to no tensor");
      end += size;
    }
    check(end == data_.size(), data_.size() - end, " bytes follow the last tensor");
  }

  std::string name_;
  std::span<const std::byte> data_;
};

}  // namespace retape::detail
