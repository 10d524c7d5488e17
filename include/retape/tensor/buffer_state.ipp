#pragma once

#include "retape/tensor/buffer_state.hpp"

namespace retape::detail {

RETAPE_INLINE void BufferState::keep_master() {
  if (is_16_bit() && !master.defined()) {
    master = copied(*type->wide, MemoryKind::parameter);
  }
}

RETAPE_INLINE void BufferState::set_lasting_master(bool lasting) {
  if (lasting) return keep_master();
  master = {};
}

RETAPE_INLINE void BufferState::begin_update() {
  missed_by_load.clear();
  make_exclusive(MemoryKind::parameter);
  if (master.defined()) master.make_exclusive(MemoryKind::parameter);
}

RETAPE_INLINE void BufferState::assign(const Array& source) {
  begin_update();
  source.copy_to(*this);
  if (master.defined()) source.copy_to(master);
}

}  // namespace retape::detail
