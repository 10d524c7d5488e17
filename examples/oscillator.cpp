// A network learns the motion of a damped oscillator from its equation alone,
//   u'' + 0.4 u' + 4 u = 0,  u(0) = 1,  u'(0) = 0,
// and is compared with the exact solution. Training differentiates u'' once more.
#include <cmath>
#include <iostream>

#include <retape/higher_order.hpp>
#include <retape/nn.hpp>
#include <retape/optim.hpp>

namespace rt = retape;
using Tensor = rt::Tensor<float>;

constexpr double damping = 0.4, stiffness = 4, duration = 4;

struct Motion {
  rt::nn::Linear<float> first{1, 32}, second{32, 32}, last{32, 1};

  void visit(auto& member) {
    member("first", first);
    member("second", second);
    member("last", last);
  }

  /// The factor gives every network the right position and velocity at the start.
  Tensor operator()(const Tensor& t) const {
    return 1 + rt::square(rt::tanh(t)) * last(rt::tanh(second(rt::tanh(first(t - duration / 2)))));
  }
};

/// Each row of `u` depends on its own time only, so the gradient of the sum has each derivative.
Tensor derivative(const Tensor& u, const Tensor& t) {
  return rt::grad(rt::sum(u), {t}, {.create_graph = true})[0];
}

int main() {
  constexpr int steps = 3000;
  Motion motion;
  rt::optim::AdamW optimizer(rt::nn::parameters(motion), {.weight_decay = 0});
  for (int step = 0; step < steps; ++step) {
    const Tensor t = (rt::rand<float>({64, 1}) * duration).requires_grad_();
    const Tensor position = motion(t);
    const Tensor velocity = derivative(position, t);
    const Tensor acceleration = derivative(velocity, t);
    const Tensor loss =
        rt::mean(rt::square(acceleration + damping * velocity + stiffness * position));
    loss.backward();
    optimizer.set_lr(0.01 * (steps - step) / steps);
    optimizer.step();
    optimizer.zero_grad();
    if (step % 500 == 0) std::cout << "step " << step << ": loss " << loss.item() << '\n';
  }

  const Tensor t = rt::linspace<float>(0, duration, 200).unsqueeze(1);
  const double decay = damping / 2;
  const double frequency = std::sqrt(stiffness - decay * decay);
  const Tensor exact =
      rt::exp(-decay * t) * (rt::cos(frequency * t) + decay / frequency * rt::sin(frequency * t));
  const float error = rt::max(rt::abs(motion(t) - exact)).item();
  std::cout << "largest distance from the exact solution: " << error << '\n';
  return error < 0.01F ? 0 : 1;
}
