#pragma once

#include <cstdint>
#include <memory>

#include "retape/core/array.hpp"

namespace retape::detail {

RETAPE_INLINE std::uint64_t ArrayType::digest(const void* data, std::size_t bytes) const {
  const ByteSpan span{data, static_cast<Index>(bytes)};
  std::uint64_t result = 0;
  digests({&span, 1})(&result);
  return result;
}

RETAPE_INLINE Array Array::allocate(const ArrayType& type, const Shape& shape, MemoryKind kind) {
  const std::size_t bytes = static_cast<std::size_t>(shape.numel()) * type.element_bytes;
  return {std::make_shared<Storage>(type.allocator(), bytes, kind), Layout::contiguous(shape),
          &type};
}

RETAPE_INLINE Array Array::zeros(const ArrayType& type, const Shape& shape, MemoryKind kind) {
  Array array = allocate(type, shape, kind);
  type.zero(array);
  return array;
}

RETAPE_INLINE bool Array::is_exclusive() const {
  return storage.use_count() == 1 && layout.is_contiguous() &&
         storage->bytes() == static_cast<std::size_t>(shape().numel()) * type->element_bytes;
}

RETAPE_INLINE Array Array::copied(const ArrayType& as, MemoryKind kind) const {
  Array copy = allocate(as, shape(), kind);
  copy_to(copy);
  return copy;
}

RETAPE_INLINE void Array::make_exclusive(MemoryKind kind) {
  if (!is_exclusive()) *this = copied(*type, kind);
  storage->count_as(kind);
  storage->leave_origin();
}

RETAPE_INLINE const ArrayType& Array::narrower_type(const Array& other) const {
  return type->wide != nullptr ? *type : *other.type;
}

}  // namespace retape::detail
