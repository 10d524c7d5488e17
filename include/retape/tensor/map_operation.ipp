#pragma once

#include <array>
#include <limits>
#include <vector>

#include "retape/tensor/map_operation.hpp"

namespace retape::detail {

inline Strided<const void> broadcast_view(const Array& array, const Shape& shape) {
  return {array.strided<const void>().data, array.layout.expanded(shape)};
}

RETAPE_INLINE std::string UntypedMap::description() const {
  FormulaParts parts;
  list_formula(parts);
  return parts.description();
}

RETAPE_INLINE void UntypedMap::broadcast_leaves(std::span<const Operand> leaves, const Shape& shape,
                                                Strided<const void>* views) {
  for (const Operand& leaf : leaves) *views++ = broadcast_view(leaf.array, shape);
}

RETAPE_INLINE void UntypedMap::broadcast_leaves(const BackwardFrame& frame, const Shape& shape,
                                                Strided<const void>* views) {
  for (const BackwardFrame::Port& leaf : frame.inputs) *views++ = broadcast_view(leaf.array, shape);
}

RETAPE_INLINE void UntypedMap::give_gradients(BackwardFrame& frame, LeafSet passed_through,
                                              SumTo sum_to) const {
  const int leaves = static_cast<int>(frame.inputs.size());
  const Array& gradient = frame.output_gradient(0);
  std::vector<Array> terms(leaves);
  std::array<void*, std::numeric_limits<LeafSet>::digits> targets{};
  bool any = false;
  LeafSet wide = 0;
  for (int leaf = 0; leaf < leaves; ++leaf) {
    const BackwardFrame::Port& port = frame.inputs[leaf];
    if (port.gradient == nullptr || contains(passed_through, leaf)) continue;
    // A term stays wide if it is going to be summed over a broadcast, or into an fp32 total.
    const ArrayType& type =
        port.array.shape() != gradient.shape() ? gradient.type->widened() : port.gradient->type();
    if (type.wide == nullptr) wide |= LeafSet{1} << leaf;
    terms[leaf] = Array::allocate(type, gradient.shape());
    targets[leaf] = terms[leaf].address();
    any = true;
  }
  if (any) compute_terms(frame, gradient, targets.data(), wide);
  for (int leaf = 0; leaf < leaves; ++leaf) {
    const BackwardFrame::Port& port = frame.inputs[leaf];
    if (port.gradient == nullptr) continue;
    if (!terms[leaf].defined()) terms[leaf] = gradient;
    frame.give(leaf, sum_to(std::move(terms[leaf]), port.array.shape()));
  }
}

RETAPE_INLINE Variable run_map(std::unique_ptr<const Operation> operation, const ArrayType& type,
                               const Shape& shape, std::vector<Operand> leaves) {
  const Array output = allocate_output(operation->name(), type, shape);
  Variable result;
  run(std::move(operation), std::move(leaves), {&output, 1}, {&result, 1});
  return result;
}

}  // namespace retape::detail
