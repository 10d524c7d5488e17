#pragma once

#include <algorithm>
#include <set>
#include <span>

#include "retape/io/files/mapped_file.hpp"
#include "retape/io/safetensors.hpp"
#include "retape/io/safetensors/conversion.hpp"
#include "retape/io/safetensors/header.hpp"
#include "retape/io/safetensors/writer.hpp"

namespace retape::io {

RETAPE_INLINE Safetensors::Safetensors(const std::filesystem::path& path) : path_(path) {
  path.extension() == ".json" ? open_shards() : open_file(path);
}

RETAPE_INLINE void Safetensors::open_file(const std::filesystem::path& path) {
  files_.push_back(std::make_shared<detail::MappedFile>(path, "safetensors"));
  detail::SafetensorsHeader header(files_.back()->bytes(), path.string());
  for (const auto& [name, tensor] : header.tensors) {
    require(tensors_.emplace(name, tensor).second, "safetensors", path.string(), ": tensor '", name,
            "' is in another shard too");
  }
  metadata_.merge(header.metadata);
}

RETAPE_INLINE void Safetensors::open_shards() {
  const nlohmann::json index = data::read_json(path_, "safetensors");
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

RETAPE_INLINE const std::shared_ptr<const detail::MappedFile>& Safetensors::file_of(
    const StoredTensor& tensor) const {
  return *std::ranges::find_if(files_,
                               [&](const auto& file) { return file->contains(tensor.bytes); });
}

RETAPE_INLINE void Safetensors::read_into(const StoredTensor& tensor,
                                          const detail::Array& target) const {
  const detail::StoredType& type = *detail::stored_type(tensor.dtype);
  file_of(tensor)->read_in_chunks(tensor.bytes, [&](std::span<const std::byte> chunk) {
    const auto start = static_cast<std::size_t>(chunk.data() - tensor.bytes.data());
    detail::upload_converted(chunk, type, target, start / type.bytes);
  });
}

RETAPE_INLINE std::uint32_t Safetensors::checksum() const {
  std::uint32_t sum = 0;
  for (const auto& [name, tensor] : tensors_) {
    file_of(tensor)->read_in_chunks(tensor.bytes, [&](std::span<const std::byte> chunk) {
      sum = detail::crc32_of({reinterpret_cast<const char*>(chunk.data()), chunk.size()}, sum);
    });
  }
  return sum;
}

RETAPE_INLINE void save_safetensors(const std::filesystem::path& path,
                                    const std::vector<NamedTensor>& tensors,
                                    const std::map<std::string, std::string>& metadata) {
  detail::SafetensorsWriter writer;
  for (const NamedTensor& tensor : tensors) {
    writer.add(tensor.name(), detail::Access::state(tensor));
  }
  writer.write(path, metadata);
}

}  // namespace retape::io

namespace retape::detail {

RETAPE_INLINE bool is_readable_as(const io::StoredTensor& tensor, const ArrayType& as) {
  const StoredType* type = stored_type(tensor.dtype);
  return type != nullptr && (type->element == as.element ||
                             (as.floating && with_floating(type->element, [](auto) {})));
}

RETAPE_INLINE Array read_array(const io::Safetensors& file, const std::string& name,
                               const ArrayType& as) {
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
  file.read_into(found->second, array);
  return array;
}

}  // namespace retape::detail
