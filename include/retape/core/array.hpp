// The untyped tensor that the engine works on, and the table that describes its element type.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "retape/core/byte_digest.hpp"
#include "retape/core/download.hpp"
#include "retape/core/layout.hpp"
#include "retape/core/storage.hpp"

namespace retape::detail {

struct Array;

/// An element type on a device, with the few kernels that untyped code needs.
struct ArrayType {
  std::string_view element;
  std::string_view device;
  std::size_t element_bytes;
  bool floating;
  const ArrayType* wide;  ///< the fp32 type of a 16-bit one, else null
  CachingAllocator& (*allocator)();
  void (*zero)(const Array& array);
  /// In `copy` and `add`, one side may have the wide type.
  void (*copy)(const Array& from, const Array& to);
  void (*add)(const Array& from, const Array& to);
  bool (*has_nan)(const Array& contiguous);
  /// Gives a std::uint64_t for each span. Equal bytes give equal numbers.
  Download (*digests)(std::span<const ByteSpan> spans);
  void (*upload)(const void* host, void* device, std::size_t bytes);
  void (*download)(const void* device, void* host, std::size_t bytes);

  const ArrayType& widened() const { return wide != nullptr ? *wide : *this; }

  std::uint64_t digest(const void* data, std::size_t bytes) const;

  // Types are also compared by name, since each shared library may have its own copy of a table.
  friend bool operator==(const ArrayType& a, const ArrayType& b) {
    return &a == &b || (a.element == b.element && a.device == b.device);
  }

  friend std::ostream& operator<<(std::ostream& out, const ArrayType& type) {
    return out << type.element << " on " << type.device;
  }
};

/// Untyped elements: a window into shared storage. It knows nothing of gradients.
struct Array {
  std::shared_ptr<Storage> storage;
  Layout layout;
  const ArrayType* type = nullptr;

  static Array allocate(const ArrayType& type, const Shape& shape,
                        MemoryKind kind = MemoryKind::activation);

  static Array zeros(const ArrayType& type, const Shape& shape,
                     MemoryKind kind = MemoryKind::activation);

  bool defined() const { return storage != nullptr; }
  const Shape& shape() const { return layout.shape; }
  Array viewed(const Layout& window) const { return {storage, window, type}; }

  /// The first element, or null if undefined.
  template <class T>
  T* data() const {
    return defined() ? static_cast<T*>(storage->data()) + layout.offset : nullptr;
  }

  /// The first element as an untyped pointer, or null if undefined.
  void* address() const {
    if (!defined()) return nullptr;
    return static_cast<char*>(storage->data()) + layout.offset * type->element_bytes;
  }

  template <class T>
  Strided<T> strided() const {
    return {defined() ? static_cast<T*>(storage->data()) : nullptr, layout};
  }

  /// Whether this is all of a storage that nobody else sees, so that it may be written.
  bool is_exclusive() const;

  void copy_to(const Array& target) const { narrower_type(target).copy(*this, target); }
  void add_to(const Array& target) const { narrower_type(target).add(*this, target); }

  Array copied(const ArrayType& as, MemoryKind kind = MemoryKind::activation) const;

  Array contiguous() const { return layout.is_contiguous() ? *this : copied(*type); }

  /// Copy-on-write: afterwards this array may be written, and every other keeps its value.
  void make_exclusive(MemoryKind kind);

 private:
  const ArrayType& narrower_type(const Array& other) const;
};

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/core/array.ipp"
#endif
