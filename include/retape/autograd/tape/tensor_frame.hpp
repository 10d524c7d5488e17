// The arguments and results of a backward that is written with ops. Under `create_graph` they are
// on the tape, so that the backward is recorded. Otherwise they are constants.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/autograd/tape/operation.hpp"

namespace retape::detail {

struct TensorFrame {
  struct Input {
    Variable tensor;                           ///< without bytes until it is read
    const ArrayType* gradient_type = nullptr;  ///< null if it wants no gradient
  };

  struct Output {
    Variable tensor;
    Variable gradient;  ///< undefined if the loss does not depend on the output
    bool was_read = false;
    bool asked = false;  ///< whether the op has asked for the gradient
  };

  int input_count() const { return static_cast<int>(inputs.size()); }
  int output_count() const { return static_cast<int>(outputs.size()); }

  /// The layout and the type, which is null for an absent optional input.
  const Array& form_of(int input) const;
  bool wants(int input) const;

  /// These two throw unless the op's `reads` names the tensor.
  Variable input(int position);
  Variable output(int position = 0);

  const Variable& output_grad(int position = 0);

  /// Adds a term to an input's gradient, unless the term is undefined or the input wants none.
  void give(int input, Variable term);

  /// Throws if an input that wants a gradient has no term.
  void require_all_served() const;

  std::string_view op;
  Reads reads;
  std::vector<Input> inputs{};
  std::vector<Output> outputs{};
  /// Gives the bytes of a saved value, and recomputes them if they were dropped.
  std::function<std::shared_ptr<Storage>(Value& value)> fetch{};
  std::vector<std::pair<int, Variable>> terms{};

 private:
  Variable saved(Variable tensor, bool named, std::string_view kind, int position) const;
};

/// Runs an op's `differentiate` as its ordinary backward.
void backward_by_ops(const Operation& operation, BackwardFrame& frame);

/// For an output that a recorded backward has read, and whose gradient the op then ignores.
[[noreturn]] void refuse_ignored_gradient(std::string_view op, int output);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/autograd/tape/tensor_frame.ipp"
#endif
