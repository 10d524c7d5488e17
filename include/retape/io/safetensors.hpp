// Hugging Face's safetensors files. Needs nlohmann-json and zlib (the CMake target retape::io).
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "retape/io/files/mapped_file.hpp"
#include "retape/io/safetensors/header.hpp"
#include "retape/io/safetensors/writer.hpp"

namespace retape {

namespace io {
class Safetensors;
}  // namespace io

namespace detail {
class WeightLoader;
inline Array read_array(const io::Safetensors& file, const std::string& name, const ArrayType& as);
}  // namespace detail

namespace io {

/// Maps its files into memory, so opening costs only the header. Copies share the mapping.
class Safetensors {
 public:
  /// `path` is a .safetensors file, or the .index.json that lists a model's shards.
  explicit Safetensors(const std::filesystem::path& path) : path_(path) {
    path.extension() == ".json" ? open_shards() : open_file(path);
  }

  const std::filesystem::path& path() const { return path_; }
  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }
  const std::map<std::string, std::string>& metadata() const { return metadata_; }

  /// A copy. Floating types convert to each other; any other must be T.
  template <Element T, DeviceTag Device = Cpu>
  Tensor<T, Device> read(const std::string& name) const {
    return detail::constant<T, Device>(
        detail::read_array(*this, name, detail::array_type<T, Device>));
  }

 private:
  friend class detail::WeightLoader;

  void open_file(const std::filesystem::path& path) {
    files_.push_back(std::make_shared<detail::MappedFile>(path, "safetensors"));
    detail::SafetensorsHeader header(files_.back()->bytes(), path.string());
    for (const auto& [name, tensor] : header.tensors) {
      require(tensors_.emplace(name, tensor).second, "safetensors", path.string(), ": tensor '",
              name, "' is in another shard too");
    }
    metadata_.merge(header.metadata);
  }

  void open_shards() {
    const nlohmann::json index = detail::read_json(path_, "safetensors");
    const auto shard_of = index.find("weight_map");
    require(shard_of != index.end() && shard_of->is_object(), "safetensors", path_.string(),
            ": it has no 'weight_map'");
    std::set<std::string> opened;
    for (const auto& [name, entry] : shard_of->items()) {
      const std::string shard = entry.is_string() ? entry.get<std::string>() : "";
      // The system ends a name at a zero byte, which would give one file any number of names.
      require(!shard.empty() && shard.find('/') == std::string::npos &&
                  shard.find('\0') == std::string::npos,
              "safetensors", path_.string(), ": the shard of '", name,
              "' must be a file beside it, but it is ", entry);
      if (opened.insert(shard).second) open_file(path_.parent_path() / shard);
      require(tensors_.contains(name), "safetensors", path_.string(), ": tensor '", name,
              "' is not in its shard, ", shard);
    }
  }

  std::filesystem::path path_;
  std::vector<std::shared_ptr<const detail::MappedFile>> files_;
  std::map<std::string, StoredTensor> tensors_;
  std::map<std::string, std::string> metadata_;
};

}  // namespace io

namespace detail {

/// Calls `function` with a number of that element type, and says whether it is a floating one.
bool with_floating(std::string_view element, const auto& function) {
  const auto attempt = [&]<class T>(T number) {
    return element == element_name<T>() && (function(number), true);
  };
  return attempt(0.0) || attempt(0.0F) || attempt(bf16{}) || attempt(fp16{});
}

/// Through double, which holds every floating type exactly.
inline std::vector<std::byte> converted(std::span<const std::byte> bytes, const StoredType& from,
                                        const ArrayType& to) {
  const std::size_t count = bytes.size() / from.bytes;
  std::vector<std::byte> result(count * to.element_bytes);
  std::array<double, 1024> block{};
  for (std::size_t start = 0; start < count; start += block.size()) {
    const std::size_t size = std::min(block.size(), count - start);
    with_floating(from.element, [&]<class T>(T number) {
      for (std::size_t i = 0; i < size; ++i) {
        std::memcpy(static_cast<void*>(&number), &bytes[(start + i) * sizeof(T)], sizeof(T));
        block[i] = convert<double>(number);
      }
    });
    with_floating(to.element, [&]<class T>(T number) {
      for (std::size_t i = 0; i < size; ++i) {
        number = convert<T>(block[i]);
        std::memcpy(&result[(start + i) * sizeof(T)], &number, sizeof(T));
      }
    });
  }
  return result;
}

/// Whether `read_array` can give `tensor` as that type.
inline bool is_readable_as(const io::StoredTensor& tensor, const ArrayType& as) {
  const StoredType* type = stored_type(tensor.dtype);
  return type != nullptr && (type->element == as.element ||
                             (as.floating && with_floating(type->element, [](auto) {})));
}

inline Array read_array(const io::Safetensors& file, const std::string& name, const ArrayType& as) {
  const auto check = [&](bool condition, const auto&... parts) {
    require(condition, "safetensors", file.path().string(), ": tensor '", name, "' ", parts...);
  };
  const auto found = file.tensors().find(name);
  check(found != file.tensors().end(), "is not there");
  const auto& [dtype, shape, bytes] = found->second;
  check(is_readable_as(found->second, as), "is ", dtype, ", which cannot be read as ", as.element);
  check(
      dtype != "BOOL" || std::ranges::all_of(bytes, [](std::byte b) { return b <= std::byte{1}; }),
      "is BOOL, but holds more than zeros and ones");

  Array array = Array::allocate(as, shape);
  if (bytes.empty()) return array;
  if (const StoredType& type = *stored_type(dtype); type.element == as.element) {
    as.upload(bytes.data(), array.address(), bytes.size());
  } else {
    const std::vector<std::byte> values = converted(bytes, type, as);
    as.upload(values.data(), array.address(), values.size());
  }
  return array;
}

}  // namespace detail
}  // namespace retape
