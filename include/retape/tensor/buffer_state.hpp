// The untyped state that tied buffers share.
#pragma once

#include "retape/core/array.hpp"
#include "retape/tensor/state_owner.hpp"

namespace retape::detail {

/// Everything about one buffer. The Array is its value.
struct BufferState : Array, Membership {
  static constexpr LiveMember::Kind member_kind = LiveMember::Kind::buffer;

  explicit BufferState(const Array& initial)
      : Array(initial.copied(*initial.type, MemoryKind::parameter)) {}

  Array master;  ///< fp32, for a 16-bit buffer that `add_` or `lerp_` has updated

  Array& value() { return *this; }

  /// The most precise copy of the value.
  const Array& precise() const { return master.defined() ? master : *this; }

  void keep_master();

  bool is_16_bit() const { return type->wide != nullptr; }
  bool has_master() const { return master.defined(); }
  bool has_lasting_master() const { return master.defined(); }

  void set_lasting_master(bool lasting);

  /// Comes before every write. Tensors that were read from the buffer keep their value.
  void begin_update();

  /// `source` has the buffer's shape, and its type or the wide one.
  void assign(const Array& source);
};

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/tensor/buffer_state.ipp"
#endif
