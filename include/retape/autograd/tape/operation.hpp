#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/autograd/tape/reads.hpp"
#include "retape/autograd/tape/variable.hpp"

namespace retape::detail {

/// What an op's backward sees. The sweep reuses one frame, so that its vectors stay allocated.
struct BackwardFrame {
  struct Port {
    Array array;                      ///< without storage unless the op declared that it reads it
    GradientSum* gradient = nullptr;  ///< null for an input that needs none
    bool served = false;
    std::optional<std::size_t> open_term{};  ///< the term that the op was handed to write
  };

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// Added to the inputs' totals once the op has returned, and let go of its own references.
  std::vector<std::pair<int, Array>> terms;
  void* workspace = nullptr;

  void give(int input, Array term);

  /// Memory for a term that the op writes. A gradient's first term is written straight to its home.
  const Array& open_term(int input, const ArrayType& type);

  const Array& running_total(int input);

  /// Zeros for an output that the loss does not depend on.
  const Array& output_gradient(int output, bool may_be_strided = true);

  /// What a rehearsal takes an op to do that it cannot run: read each gradient, and write a term
  /// for each input.
  void imitate_backward(bool accepts_strides);
};

/// The elements of all inputs together.
double element_count(std::span<const Operand> inputs);

/// The untyped face of an op. Forward is a pure function of the op's members and its inputs.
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
  virtual Reads reads(Wanted /*wanted*/) const { return {}; }
  virtual std::size_t workspace_bytes(std::span<const Operand> /*inputs*/) const { return 0; }

  /// A collective involves other ranks, so it runs once and is never replayed.
  virtual bool is_collective() const { return false; }
  virtual bool is_view() const { return false; }
  /// Whether a rehearsal shows what its backward really allocates.
  virtual bool rehearsable() const { return true; }
  /// Whether its input's gradient is its output's, element for element, under another shape.
  virtual bool only_reshapes() const { return false; }

  /// Operations in forward; by default, one per input element.
  virtual double cost(std::span<const Operand> inputs) const { return element_count(inputs); }
};

Array allocate_output(std::string_view op, const ArrayType& type, const Shape& shape);

/// The scratch memory that an op declared, on the device of its first input.
std::unique_ptr<Storage> allocate_workspace(const Operation& operation,
                                            std::span<const Operand> inputs);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/autograd/tape/operation.ipp"
#endif
