// The op that runs a fused element-wise formula, forward and backward.
#pragma once

#include <array>
#include <string>

#include "retape/tensor/formula.hpp"
#include "retape/tensor/tensor.hpp"

namespace retape::detail {

/// What all formulas with so many leaves share, so that each of them compiles little but its loops.
template <int leaves, Element T, DeviceTag Device>
class MapOverLeaves : public Operation {
 protected:
  using Views = std::array<Strided<const void>, leaves>;
  using Targets = std::array<void*, leaves>;

  [[gnu::noinline]] static Views broadcast_leaves(const auto& ports, const Shape& shape) {
    Views views;
    for (int leaf = 0; leaf < leaves; ++leaf) {
      const Array& array = ports[leaf].array;
      views[leaf] = {array.strided<const void>().data, array.layout.expanded(shape)};
    }
    return views;
  }

  /// Leaves that are `passed_through`, like the terms of a sum, share the output's gradient.
  [[gnu::noinline]] void give_gradients(BackwardFrame& frame, LeafSet passed_through) const {
    const Array& gradient = frame.output_gradient(0);
    std::array<Array, leaves> terms;
    Targets targets{};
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
    if (any) {
      compute_terms(broadcast_leaves(frame.inputs, gradient.shape()), gradient.strided<const T>(),
                    targets, wide);
    }
    for (int leaf = 0; leaf < leaves; ++leaf) {
      const BackwardFrame::Port& port = frame.inputs[leaf];
      if (port.gradient == nullptr) continue;
      frame.give(leaf, sum_to<T, Device>(terms[leaf].defined() ? std::move(terms[leaf]) : gradient,
                                         port.array.shape()));
    }
  }

 private:
  /// Gradients at the output's shape.
  virtual void compute_terms(const Views& views, const Strided<const T>& gradient,
                             const Targets& targets, LeafSet wide) const = 0;
};

Variable run_map(std::unique_ptr<const Operation> operation, const ArrayType& type,
                 const Shape& shape, std::vector<Operand> leaves);

/// A whole formula as one op: one loop forward, and one backward for all of its leaves.
template <class Formula, Element T, DeviceTag Device, Element Out = T>
class MapOperation final : public MapOverLeaves<Formula::leaves, T, Device> {
  using Base = MapOverLeaves<Formula::leaves, T, Device>;

 public:
  explicit MapOperation(const Formula& formula) : formula_(formula) {}

  /// Unlike std::make_unique, this instantiates no smart pointer for each formula.
  static std::unique_ptr<const Operation> of(const Formula& formula) {
    return std::unique_ptr<const Operation>(new MapOperation(formula));
  }

  static Variable run(const Formula& formula, const Shape& shape, std::vector<Operand> leaves) {
    return run_map(of(formula), array_type<Out, Device>, shape, std::move(leaves));
  }

  std::string_view name() const override {
    static const std::string all = description_by(&Formula::describe);
    return all;
  }

  RETAPE_SINGLE_COPY void forward(std::span<const Operand> inputs, std::span<const Array> outputs,
                                  void* /*workspace*/) const override {
    Backend<Device>::template map<T>(formula_, Base::broadcast_leaves(inputs, outputs[0].shape()),
                                     outputs[0].strided<Out>());
  }

  Reads reads(Wanted wanted) const override {
    return {.inputs = Formula::reads(static_cast<LeafSet>(wanted.bits))};
  }

  double cost(std::span<const Operand> inputs) const override {
    return Formula::calls * Operation::cost(inputs) / Formula::leaves;
  }

  void backward([[maybe_unused]] BackwardFrame& frame) const override {
    if constexpr (Floating<Out>) this->give_gradients(frame, Formula::passed_through);
  }

 private:
  void compute_terms([[maybe_unused]] const typename Base::Views& views,
                     [[maybe_unused]] const Strided<const T>& gradient,
                     [[maybe_unused]] const typename Base::Targets& targets,
                     [[maybe_unused]] LeafSet wide) const override {
    if constexpr (Floating<Out> && Formula::passed_through != first_leaves(Formula::leaves)) {
      Backend<Device>::map_backward(formula_, views, gradient, targets, wide);
    }
  }

  Formula formula_;
};

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/tensor/map_operation.ipp"
#endif
