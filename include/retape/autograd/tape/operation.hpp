// The engine's untyped view of an op, and of the arguments of its backward. tensor/apply.hpp wraps
// a typed op in these.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

#include "retape/autograd/tape/reads.hpp"
#include "retape/autograd/tape/variable.hpp"

namespace retape::detail {

/// The arguments and results of one op's backward. A pass reuses one frame, so that its vectors
/// stay allocated.
struct BackwardFrame {
  struct Port {
    Array array;                      ///< without storage unless the op declared that it reads it
    GradientSum* gradient = nullptr;  ///< null for an input that needs none
    /// Whether the op has given this input a gradient.
    bool served = false;
    /// Whether the op has asked for this output's gradient.
    bool asked = false;
    std::optional<std::size_t> open_term{};  ///< the index of the term that the op writes
  };

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// Each term is added to its input's total once the op has returned. By then the op has no
  /// reference to it, so its memory can be reused.
  std::vector<std::pair<int, Array>> terms;
  void* workspace = nullptr;

  void give(int input, Array term);

  /// Returns memory for a term that the op writes. A gradient's first term goes straight to its
  /// home.
  const Array& open_term(int input, const ArrayType& type);

  /// Returns the input's total itself, for an op that adds to it in place.
  const Array& running_total(int input);

  /// Returns zeros for an output that the loss does not depend on.
  const Array& output_gradient(int output, bool may_be_strided = true);

  /// Stands in for an op that cannot be rehearsed: it reads each output's gradient, and allocates a
  /// term for each input.
  void imitate_backward(bool accepts_strides);
};

/// The elements of all inputs together.
double element_count(std::span<const Operand> inputs);

struct TensorFrame;

/// The struct that an op was written as.
struct OpIdentity {
  const std::type_info* type;
  const void* address;
};

/// `forward` must be a pure function of the op's members and its inputs, since recomputation calls
/// it again.
class Operation {
 public:
  Operation() = default;
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  virtual ~Operation() = default;

  virtual std::string_view name() const = 0;
  virtual void forward(std::span<const Operand> inputs, std::span<const Array> outputs,
                       void* workspace) const = 0;
  virtual void backward(BackwardFrame& frame) const = 0;
  /// Runs a backward that is written with ops, which the tape can record. Returns false if the op
  /// has none. For the library's own ops, higher_order/ then finds one by their `identity`.
  virtual bool differentiate(TensorFrame& /*frame*/) const { return false; }
  virtual OpIdentity identity() const { return {&typeid(*this), this}; }
  /// The op at the core of a fused one, such as the product of a fused linear layer.
  virtual std::unique_ptr<const Operation> unfused() const { return nullptr; }
  virtual Reads reads(Wanted /*wanted*/) const { return {}; }
  virtual std::size_t workspace_bytes(std::span<const Operand> /*inputs*/) const { return 0; }

  /// A collective involves other ranks, so it runs once and is never recomputed.
  virtual bool is_collective() const { return false; }
  virtual bool is_view() const { return false; }
  /// Whether a rehearsal shows what its backward really allocates.
  virtual bool rehearsable() const { return true; }
  /// Whether its input's gradient is its output's, element for element, under another shape.
  virtual bool only_reshapes() const { return false; }

  /// Estimates the arithmetic operations of forward.
  virtual double cost(std::span<const Operand> inputs) const { return element_count(inputs); }
};

Array allocate_output(std::string_view op, const ArrayType& type, const Shape& shape);

/// Allocates the scratch memory that an op declared, on the device of its first input.
std::unique_ptr<Storage> allocate_workspace(const Operation& operation,
                                            std::span<const Operand> inputs);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/autograd/tape/operation.ipp"
#endif
