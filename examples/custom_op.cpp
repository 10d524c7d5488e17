// A fused op of your own: one struct. It gets retape's threads and scratch memory, and works under
// checkpoints and memory budgets like any other.
#include <iostream>

#include <retape/cpu.hpp>
#include <retape/ops.hpp>

namespace rt = retape;

/// The linear recurrence h[b, t] = gate[t] * h[b, t - 1] + x[b, t].
template <std::floating_point T>
struct Scan {
  static constexpr std::string_view name = "scan";
  static constexpr int gate = 0, x = 1;

  rt::Shape shape(rt::InputShapes in) const {
    rt::require(in[x].rank() == 2 && in[gate] == rt::Shape{in[x][1]}, name, "shapes ", in[gate],
                " and ", in[x], " must be [time] and [batch, time]");
    return in[x];
  }

  void forward(const rt::Forward<T>& pass) const {
    const rt::Index batch = pass.input_shape(x)[0], time = pass.input_shape(x)[1];
    const T* gates = pass.input_data(gate);
    const T* inputs = pass.input_data(x);
    T* states = pass.output();
    rt::parallel_for(batch, time, [=](rt::Index b) {  // each sequence is a task of `time` steps
      T state = 0;
      for (rt::Index t = 0; t < time; ++t) {
        states[b * time + t] = state = gates[t] * state + inputs[b * time + t];
      }
    });
  }

  // This is optional. Without it, every input and output is saved.
  rt::Reads reads(rt::Wanted wanted) const {
    return rt::Reads{}.input(gate).output(0, wanted[gate]);
  }

  void backward(const rt::Backward<T>& pass) const {
    const rt::Index batch = pass.input_shape(x)[0], time = pass.input_shape(x)[1];
    const T* gates = pass.input_data(gate);
    const T* state_grads = pass.output_grad_data();
    T* input_grads = pass.input_grad(x);  // null if that input needs no gradient

    const rt::Scratch<T> scratch(input_grads == nullptr ? batch * time : 0);
    T* totals = input_grads == nullptr ? scratch.data() : input_grads;
    rt::parallel_for(batch, time, [=](rt::Index b) {
      T carried = 0;
      for (rt::Index t = time - 1; t >= 0; --t) {
        totals[b * time + t] = carried + state_grads[b * time + t];
        carried = gates[t] * totals[b * time + t];
      }
    });

    // This adds to the gate's gradient so far. Each element has one task, so no two threads race.
    if (T* gate_grads = pass.input_grad_accumulator(gate)) {
      const T* states = pass.output_data();
      rt::parallel_for(time, batch, [=](rt::Index t) {
        for (rt::Index b = 0; t > 0 && b < batch; ++b) {
          gate_grads[t] += totals[b * time + t] * states[b * time + t - 1];
        }
      });
    }
  }
};

int main() {
  const auto logits = rt::randn<double>({5}).requires_grad_();
  const auto x = rt::randn<double>({2, 5}).requires_grad_();
  const auto function = [](const auto& in) {
    return rt::checkpoint(
        [&] { return rt::apply_op(Scan<double>{}, rt::sigmoid(in[0]), in[1]) * 2; });
  };

  std::cout << function(std::vector{logits, x}) << '\n';
  rt::gradcheck(function, {logits, x});  // throws if a derivative is wrong
  rt::gradcheck(function, {logits, x.detach()});
  return 0;
}
