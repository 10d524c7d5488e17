#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/autograd/reads.hpp"
#include "retape/autograd/variable.hpp"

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

  void give(int input, Array term) {
    inputs[input].served = true;
    terms.emplace_back(input, std::move(term));
  }

  /// Memory for a term that the op writes. A gradient's first term is written straight to its home.
  const Array& open_term(int input, const ArrayType& type) {
    Port& port = inputs[input];
    if (!port.open_term) {
      const GradientSum& total = *port.gradient;
      const bool at_home = total.home().defined() && !total.defined() && total.type() == type &&
                           !port.served && std::ranges::count(inputs, &total, &Port::gradient) == 1;
      port.open_term = terms.size();
      give(input, at_home ? total.home() : Array::allocate(type, port.array.shape(), total.kind()));
    }
    return terms[*port.open_term].second;
  }

  const Array& running_total(int input) {
    Port& port = inputs[input];
    port.served = true;
    return port.gradient->writable(port.array.shape());
  }

  /// Zeros for an output that the loss does not depend on.
  const Array& output_gradient(int output, bool may_be_strided = true) {
    const Port& port = outputs[output];
    const Array& total = port.gradient->total();
    if (total.defined() && (may_be_strided || total.layout.is_contiguous())) return total;
    return port.gradient->writable(port.array.shape());
  }

  /// What a rehearsal takes an op to do that it cannot run: read each gradient, and write a term
  /// for each input.
  void imitate_backward(bool accepts_strides) {
    for (int k = 0; k < std::ssize(outputs); ++k) {
      if (outputs[k].array.type->floating) output_gradient(k, accepts_strides);
    }
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (inputs[i].gradient != nullptr) open_term(i, *inputs[i].array.type);
    }
  }
};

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
  virtual double cost(std::span<const Operand> inputs) const {
    double elements = 0;
    for (const Operand& input : inputs) elements += static_cast<double>(input.shape().numel());
    return elements;
  }
};

inline Array allocate_output(std::string_view op, const ArrayType& type, const Shape& shape) {
  const AllocatingFor allocating(op);
  return Array::allocate(type, shape);
}

/// The scratch memory that an op declared, on the device of its first input.
inline std::unique_ptr<Storage> allocate_workspace(const Operation& operation,
                                                   std::span<const Operand> inputs) {
  const std::size_t bytes = operation.workspace_bytes(inputs);
  if (bytes == 0) return nullptr;
  return std::make_unique<Storage>(inputs.front().array.type->allocator(), bytes);
}

}  // namespace retape::detail
