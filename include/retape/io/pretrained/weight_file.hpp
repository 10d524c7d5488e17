// The open weights of a folder, and the copying of one model tensor out of them.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/pager.hpp"
#include "retape/io/files/mapped_file.hpp"
#include "retape/io/pretrained/file_origin.hpp"
#include "retape/io/pretrained/format.hpp"
#include "retape/io/pretrained/weight_search.hpp"
#include "retape/io/safetensors/conversion.hpp"
#include "retape/io/safetensors/writer.hpp"
#include "retape/tensor/parameter_weights.hpp"

namespace retape::detail {

/// Where the elements of one model tensor come from.
struct StoredForm {
  /// One tensor of the file, or several that are joined along the model's first axis.
  std::vector<std::string> parts{};
  bool transposed = false;
  /// If it is defined, it replaces the file's tensor.
  Array resized{};
};

/// Copies of this object share the open files.
class WeightFile {
 public:
  WeightFile(const std::filesystem::path& folder, const std::vector<io::SideFile>& side_files) {
    const auto path = WeightSearch(folder, "load_pretrained").readable();
    require(path.has_value(), "load_pretrained", folder.string(), ": it has no model.safetensors");
    file_ = std::make_shared<io::Safetensors>(*path);
    std::set<std::string> opened;
    for (const auto& [pattern, name] : side_files) {
      if (opened.insert(name).second && std::filesystem::exists(folder / name)) {
        file_->open_file(folder / name);
      }
    }
  }

  const io::Safetensors& safetensors() const { return *file_; }
  const io::StoredTensor& operator[](const std::string& name) const {
    return file_->tensors().at(name);
  }

  /// The shape that `read` gives.
  Shape shape_of(const StoredForm& form) const {
    if (form.resized.defined()) return form.resized.shape();
    Shape part = (*this)[form.parts[0]].shape;
    if (form.transposed && part.rank() == 2) part = {part[1], part[0]};
    return form.parts.size() == 1 ? part : part.with(0, part[0] * std::ssize(form.parts));
  }

  /// Converts straight to the type of `target`, which is contiguous.
  void read(const StoredForm& form, const Array& target) const {
    assemble(form, target, [&](const std::string& name, const Array& place) {
      file_->read_into((*this)[name], place);
    });
  }

  Array read(const StoredForm& form, const ArrayType& type) const {
    if (!type.floating && !form.transposed && !form.resized.defined() && form.parts.size() == 1) {
      return read_array(*file_, form.parts[0], type);  // which also checks the bytes of bools
    }
    Array array = Array::allocate(type, shape_of(form));
    read(form, array);
    return array;
  }

  /// Whether the file has the tensor in that type, so that reading it converts nothing.
  bool is_stored_as(const StoredForm& form, const ArrayType& type) const {
    return !form.resized.defined() && std::ranges::all_of(form.parts, [&](const std::string& name) {
      return stored_type((*this)[name].dtype)->element == type.element;
    });
  }

  /// Under a MemoryLimit, lets `loaded` be read again from here if it has the file's very bytes.
  void offer_as_origin(const StoredForm& form, const Array& loaded) const {
    if (Pager::active == nullptr || loaded.type->device != Cpu::name ||
        loaded.storage->page() == nullptr || form.parts.size() != 1 || form.transposed ||
        !is_stored_as(form, *loaded.type)) {
      return;
    }
    const UsingBlocks reading(Writes::nothing);
    const io::StoredTensor& tensor = (*this)[form.parts[0]];
    loaded.storage->set_origin(std::make_shared<FileOrigin>(file_->file_of(tensor), tensor.bytes,
                                                            loaded.address(), form.parts[0]));
  }

  /// Reads the tensor at any later time. It throws if the file has been written in place since.
  WeightSource later(const StoredForm& form) const {
    return [*this, form, expected = hash_of(form)](const Array& target) {
      std::size_t hash = 0;
      assemble(form, target, [&](const std::string& name, const Array& place) {
        const io::StoredTensor& part = (*this)[name];
        const StoredType& type = *stored_type(part.dtype);
        std::size_t done = 0;
        const auto use = [&](std::span<const std::byte> chunk) {
          hash = extended(hash, chunk);
          upload_converted(chunk, type, place, done / type.bytes);
          done += chunk.size();
        };
        if (!file_->file_of(part)->copy_in_chunks(part.bytes, use)) refuse_changed(name);
      });
      if (hash != expected) refuse_changed(form.parts[0]);
    };
  }

 private:
  /// Fills `target` through `read_part(name, place)`, which copies one tensor of the file.
  void assemble(const StoredForm& form, const Array& target,
                const std::function<void(const std::string&, const Array&)>& read_part) const {
    if (form.resized.defined()) {
      const std::string bytes = downloaded(form.resized);
      return upload_converted(std::as_bytes(std::span(bytes)),
                              stored_type_of(form.resized.type->element), target);
    }
    const Index count = std::ssize(form.parts);
    for (Index k = 0; k < count; ++k) {
      const io::StoredTensor& part = (*this)[form.parts[k]];
      const Index rows = count > 1 ? target.shape()[0] / count : 0;
      const Array place =
          count > 1 ? target.viewed(target.layout.sliced(0, k * rows, rows)) : target;
      if (form.transposed) {
        const Array stored = Array::allocate(*target.type, part.shape, MemoryKind::parameter);
        read_part(form.parts[k], stored);
        stored.viewed(stored.layout.permuted({1, 0})).copy_to(place);
      } else {
        read_part(form.parts[k], place);
      }
    }
  }

  static std::size_t extended(std::size_t hash, std::span<const std::byte> chunk) {
    const std::string_view text(reinterpret_cast<const char*>(chunk.data()), chunk.size());
    return 31 * hash + std::hash<std::string_view>()(text);
  }

  /// Hashes the bytes that `assemble` reads from the file.
  std::size_t hash_of(const StoredForm& form) const {
    std::size_t hash = 0;
    if (form.resized.defined()) return hash;
    for (const std::string& name : form.parts) {
      const io::StoredTensor& part = (*this)[name];
      file_->file_of(part)->read_in_chunks(
          part.bytes, [&](std::span<const std::byte> chunk) { hash = extended(hash, chunk); });
    }
    return hash;
  }

  [[noreturn]] void refuse_changed(const std::string& name) const {
    fail("load_pretrained", file_->file_of((*this)[name])->path().string(),
         " has been overwritten or lost since it was loaded, and the fp32 master of '", name,
         "' was still to be read from it; load the model again, or freeze it if it is not to "
         "train");
  }

  std::shared_ptr<io::Safetensors> file_;
};

}  // namespace retape::detail
