// An op of your own: one struct. It can be checkpointed like any other.
#include <iostream>

#include <retape/retape.hpp>

namespace rt = retape;

/// The linear recurrence h[t] = gate[t] * h[t - 1] + x[t].
template <rt::Floating T>
struct Scan {
  static constexpr std::string_view name = "scan";
  static constexpr int gate = 0, x = 1;

  rt::Shape shape(rt::InputShapes in) const {
    rt::require(in[x].rank() == 1 && in[gate] == in[x], name, "shapes ", in[gate], " and ", in[x],
                " must both be [time]");
    return in[x];
  }

  void forward(const rt::Forward<T>& pass) const {
    const T* gates = pass.input(gate).data();
    const T* inputs = pass.input(x).data();
    T* states = pass.output();
    for (rt::Index t = 0; t < pass.input_shape(x)[0]; ++t) {
      states[t] = inputs[t] + (t > 0 ? gates[t] * states[t - 1] : 0);
    }
  }

  // Optional: without it, every input and output is saved.
  rt::Reads reads(rt::Wanted wanted) const {
    return rt::Reads{}.input(gate).output(0, wanted[gate]);
  }

  void backward(const rt::Backward<T>& pass) const {
    const T* gates = pass.input(gate).data();
    const T* state_grads = pass.output_grad_data();
    const T* states = pass.wants(gate) ? pass.output().data() : nullptr;
    T* gate_grads = pass.input_grad(gate);  // null if that input needs no gradient
    T* input_grads = pass.input_grad(x);
    T carried = 0;
    for (rt::Index t = pass.input_shape(x)[0] - 1; t >= 0; --t) {
      carried += state_grads[t];
      if (input_grads != nullptr) input_grads[t] = carried;
      if (states != nullptr) gate_grads[t] = t > 0 ? carried * states[t - 1] : 0;
      carried *= gates[t];
    }
  }
};

int main() {
  const auto logits = rt::randn<double>({5}).requires_grad_();
  const auto x = rt::randn<double>({5}).requires_grad_();
  const auto function = [](const auto& in) {
    return rt::checkpoint(
        [&] { return rt::apply_op(Scan<double>{}, rt::sigmoid(in[0]), in[1]) * 2; });
  };

  std::cout << function(std::vector{logits, x}) << '\n';
  rt::gradcheck(function, {logits, x});  // throws if a derivative is wrong
  return 0;
}
