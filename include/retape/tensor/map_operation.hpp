// The op that runs a fused element-wise formula, forward and backward.
#pragma once

#include <array>
#include <string>

#include "retape/tensor/formula.hpp"
#include "retape/tensor/tensor.hpp"

namespace retape::detail {

/// The part of a formula's op that depends on no type, so that each formula compiles only its
/// loops.
class UntypedMap : public Operation {
 public:
  virtual void list_formula(FormulaParts& parts) const = 0;

 protected:
  std::string description() const;

  using SumTo = Array (*)(Array, const Shape&);

  /// Writes a view of each leaf at the output's shape.
  static void broadcast_leaves(std::span<const Operand> leaves, const Shape& shape,
                               Strided<const void>* views);
  static void broadcast_leaves(const BackwardFrame& frame, const Shape& shape,
                               Strided<const void>* views);

  /// Leaves that are `passed_through`, like the terms of a sum, share the output's gradient.
  void give_gradients(BackwardFrame& frame, LeafSet passed_through, SumTo sum_to) const;

 private:
  /// Writes the leaves' gradients, at the output's shape, to those `targets` that are not null.
  virtual void compute_terms(const BackwardFrame& frame, const Array& gradient,
                             void* const* targets, LeafSet wide) const = 0;
};

Variable run_map(std::unique_ptr<const Operation> operation, const ArrayType& type,
                 const Shape& shape, std::vector<Operand> leaves);

/// A whole formula as one op: one loop forward, and one backward for all of its leaves.
template <class Formula, Element T, DeviceTag Device, Element Out = T>
class MapOperation final : public UntypedMap {
  using Views = std::array<Strided<const void>, Formula::leaves>;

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
    static const std::string all = description();
    return all;
  }

  void list_formula(FormulaParts& parts) const override { formula_.list(parts); }

  RETAPE_SINGLE_COPY void forward(std::span<const Operand> inputs, std::span<const Array> outputs,
                                  void* /*workspace*/) const override {
    Views views;
    broadcast_leaves(inputs, outputs[0].shape(), views.data());
    Backend<Device>::template map<T>(formula_, views, outputs[0].strided<Out>());
  }

  Reads reads(Wanted wanted) const override {
    return {.inputs = Formula::reads(static_cast<LeafSet>(wanted.bits))};
  }

  double cost(std::span<const Operand> inputs) const override {
    return Formula::calls * Operation::cost(inputs) / Formula::leaves;
  }

  void backward([[maybe_unused]] BackwardFrame& frame) const override {
    if constexpr (Floating<Out>) give_gradients(frame, Formula::passed_through, &sum_to<T, Device>);
  }

 private:
  void compute_terms([[maybe_unused]] const BackwardFrame& frame,
                     [[maybe_unused]] const Array& gradient, [[maybe_unused]] void* const* targets,
                     [[maybe_unused]] LeafSet wide) const override {
    if constexpr (Floating<Out> && Formula::passed_through != first_leaves(Formula::leaves)) {
      Views views;
      broadcast_leaves(frame, gradient.shape(), views.data());
      std::array<void*, Formula::leaves> to;
      for (int leaf = 0; leaf < Formula::leaves; ++leaf) to[leaf] = targets[leaf];
      Backend<Device>::map_backward(formula_, views, gradient.strided<const T>(), to, wide);
    }
  }

  Formula formula_;
};

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/tensor/map_operation.ipp"
#endif
