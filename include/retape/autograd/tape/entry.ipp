#pragma once

#include <algorithm>
#include <vector>

#include "retape/autograd/tape/entry.hpp"

namespace retape::detail {

RETAPE_INLINE Entry::~Entry() {
  thread_local std::vector<std::vector<Operand>>* orphans = nullptr;
  release();
  if (orphans != nullptr) {
    orphans->push_back(std::move(inputs));
    return;
  }
  std::vector<std::vector<Operand>> pending;
  orphans = &pending;
  inputs.clear();
  while (!pending.empty()) {
    const std::vector<Operand> last = std::move(pending.back());
    pending.pop_back();
  }
  orphans = nullptr;
}

RETAPE_INLINE void Entry::update_recomputable() {
  const auto secured = [](const Operand& input) {
    return !input.value || input.holds_value || input.claims_value;
  };
  recomputable_ = !released_ && !operation->is_collective() && std::ranges::all_of(inputs, secured);
}

RETAPE_INLINE bool Entry::may_be_recomputed() const {
  for (int k = 0; k < output_count(); ++k) {
    const Value& output = outputs[k];
    // A finished entry will not read its own output again, so that hold does not count.
    const int own_holds = finished && saved.has_output(k) ? 1 : 0;
    if (output.claims > 0 || (output.dropped_by && output.holds > own_holds)) return true;
  }
  return false;
}

RETAPE_INLINE void Entry::finish() {
  finished = true;
  if (!may_be_recomputed()) release();
}

RETAPE_INLINE void Entry::release() {
  for (Operand& input : inputs) {
    input.array.storage.reset();
    input.release();
  }
  for (int k = 0; k < output_count(); ++k) {
    if (saved.has_output(k)) outputs[k].release();
  }
  saved = {};
  outermost_segment = nullptr;
  released_ = true;
  recomputable_ = false;
}

}  // namespace retape::detail
