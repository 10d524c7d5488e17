// Hugging Face's safetensors files. Needs nlohmann-json and zlib (the CMake target retape::io).
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "retape/io/safetensors/stored_tensor.hpp"
#include "retape/tensor/tensor.hpp"

namespace retape {

namespace io {
class Safetensors;
}  // namespace io

namespace detail {

class MappedFile;
class WeightFile;

/// Whether `read_array` can give `tensor` as that type.
bool is_readable_as(const io::StoredTensor& tensor, const ArrayType& as);

/// The untyped form of `Safetensors::read`.
Array read_array(const io::Safetensors& file, const std::string& name, const ArrayType& as);

}  // namespace detail

namespace io {

/// An open file, or the open shards of a model. The files are mapped into memory, so opening reads
/// only their headers. Copies of this object share the mappings.
class Safetensors {
 public:
  /// `path` is a .safetensors file, or the .index.json that lists a model's shards.
  explicit Safetensors(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }
  const std::map<std::string, std::string>& metadata() const { return metadata_; }

  /// The CRC-32 of all tensors' bytes, in the order of their names. It leaves none of them in
  /// memory.
  std::uint32_t checksum() const;

  /// Copies a tensor out of the file. Floating types convert to each other; any other must be T.
  template <Element T, DeviceTag Device = Cpu>
  Tensor<T, Device> read(const std::string& name) const {
    return detail::constant<T, Device>(
        detail::read_array(*this, name, detail::array_type<T, Device>));
  }

 private:
  friend class detail::WeightFile;
  friend detail::Array detail::read_array(const Safetensors&, const std::string&,
                                          const detail::ArrayType&);

  void open_file(const std::filesystem::path& path);
  void open_shards();
  const std::shared_ptr<const detail::MappedFile>& file_of(const StoredTensor& tensor) const;

  /// `target` is contiguous, and has the tensor's size and a type that it can be read as.
  void read_into(const StoredTensor& tensor, const detail::Array& target) const;

  std::filesystem::path path_;
  std::vector<std::shared_ptr<const detail::MappedFile>> files_;
  std::map<std::string, StoredTensor> tensors_;
  std::map<std::string, std::string> metadata_;
};

/// A tensor of any type on any device, with its name in a file.
class NamedTensor {
 public:
  template <TensorLike X>
  NamedTensor(std::string name, const X& tensor)
      : name_(std::move(name)), state_(detail::variable_of(tensor).array) {}

  const std::string& name() const { return name_; }

 private:
  friend detail::Access;

  std::string name_;
  detail::Array state_;
};

/// Replaces the file at `path` only once the new one is whole and on the disk.
void save_safetensors(const std::filesystem::path& path, const std::vector<NamedTensor>& tensors,
                      const std::map<std::string, std::string>& metadata = {});

}  // namespace io
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/io/safetensors.ipp"
#endif
