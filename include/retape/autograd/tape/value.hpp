// A Value is one output of a recorded op, whether it is saved or not. This comment states the rules
// for keeping its bytes. Checkpoints and budgets both follow them.
//
// Five verbs say what happens to the bytes:
//
//   hold       An entry needs the value's bytes, because its backward reads them or because its own
//              recomputation starts from them. The first hold puts the bytes into `kept`.
//   claim      An entry needs the value only if the entry is itself recomputed, and the value can
//              then be recomputed first. A claim keeps no bytes.
//   release    An entry ends its hold or its claim. The last hold to end empties `kept`.
//   drop       A checkpoint or a budget empties `kept` although holds remain.
//   recompute  A backward pass runs the producer's forward again. The new bytes belong to that pass
//              (`BackwardPlan::bytes`), and never go back into `kept`. A pass that is recorded
//              holds them instead, for a while: see higher_order/restored_values.hpp.
//
// A value is always in one of three states:
//
//   state     holds   kept    dropped_by   where backward finds the bytes
//   unsaved   0       null    any          it does not read them; a claim may have them recomputed
//   kept      > 0     bytes   null         on the tape
//   dropped   > 0     null    set          it recomputes them
//
// `hold` leads from unsaved to kept, `drop` from kept to dropped, and the last `release` from
// either to unsaved. The program's tensors have references of their own to the bytes, and so has a
// backward pass to the values that it is going to read. The last reference to end frees them.
//
// A whole entry is "released" once `Entry::release` has ended all its holds and claims.
//
// Invariants:
//
//   1. `holds` counts the operands with `holds_value`, plus one if the producer saved this output
//      for its own backward. `claims` counts the operands with `claims_value`. An operand has at
//      most one of the two.
//   2. A value is dropped only if `kept` is the last reference to its bytes, apart from that of a
//      backward pass. So a drop frees memory, and no tensor is left that could hold the value
//      again.
//   3. A value is dropped or claimed only if its producer is `recomputable()`: the producer is no
//      collective, is not released, and holds or claims each input that has a Value. Its other
//      inputs are leaves, their views and constants, whose bytes it owns until it is released.
//   4. An entry releases nothing while it `may_be_recomputed()`, that is, while another entry
//      claims one of its outputs or holds a dropped one.
//
// By 3 and 4, the inputs of a dropped value lead back to kept values, leaves and constants, so it
// can always be recomputed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "retape/autograd/tape/gradient_hooks.hpp"
#include "retape/autograd/tape/gradient_sum.hpp"

namespace retape::detail {

struct Entry;
struct Segment;

struct Value {
  /// What a budget's cached plan recommends for this value during forward.
  enum class Advice : std::uint8_t { none, keep, drop };

  Entry* producer = nullptr;
  Shape shape;
  const ArrayType* type = nullptr;

  std::shared_ptr<Storage> kept;  ///< the tape's one reference to the bytes, for all holds
  std::shared_ptr<const Segment> dropped_by;  ///< a checkpoint's segment, or the budget's
  int holds = 0;
  int claims = 0;
  std::size_t slot = 0;  ///< its index in the current backward pass's Graph
  Advice advice = Advice::none;
  /// Whether its producer's recorded backward has read it. The op must then heed its gradient.
  bool in_own_backward = false;

  std::unique_ptr<GradientSum> retained;  ///< null until `retain_grad()`
  std::shared_ptr<GradientHooks> hooks;   ///< null until `register_hook()`

  std::size_t bytes() const {
    return static_cast<std::size_t>(shape.numel()) * type->element_bytes;
  }

  void hold(const std::shared_ptr<Storage>& storage) {
    ++holds;
    kept = storage;
  }

  void release() {
    if (--holds == 0) kept.reset();
  }

  void drop(std::shared_ptr<const Segment> segment) {
    kept.reset();
    dropped_by = std::move(segment);
  }
};

}  // namespace retape::detail
