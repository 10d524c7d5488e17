#pragma once

#include <string_view>

#include <retape/retape.hpp>

namespace retape::testing {

/// The identity. Its backward takes memory that it does not declare.
struct Hungry {
  static constexpr std::string_view name = "hungry";
  Index bytes;
  int* backward_calls = nullptr;

  Shape shape(InputShapes in) const { return in[0]; }
  Reads reads(Wanted /*wanted*/) const { return {}; }
  void forward(const Forward<double>& pass) const { pass.set_output(0, pass.input(0)); }

  void backward(const Backward<double>& pass) const {
    if (backward_calls != nullptr) ++*backward_calls;
    const Tensor<double> meal = zeros<double>({bytes / 8});
    pass.add_input_grad(0, pass.output_grad());
  }
};

/// The same, but a budget sees it coming.
struct OpenlyHungry : Hungry {
  static constexpr bool rehearsable = true;
};

}  // namespace retape::testing
