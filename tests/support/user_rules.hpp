// Optimizer rules as a user writes them, with public names only, and the ten steps that
// fixtures/make_optimizers.py takes in PyTorch.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <vector>

#include <retape/frontend.hpp>

namespace user_rules {

namespace rt = retape;
using rt::optim::State;
using rt::optim::Step;

struct Lion {
  static constexpr std::string_view name = "Lion";
  double lr = 1e-4, beta1 = 0.9, beta2 = 0.99, weight_decay = 0;

  auto state() const { return std::array{State{"exp_avg"}}; }

  template <class T>
  RETAPE_HOST_DEVICE void update_element(T& weight, T gradient, T& average, Step /*step*/) const {
    const T mix = T(beta1) * average + T(1 - beta1) * gradient;
    weight = weight * T(1 - lr * weight_decay) - T(lr) * (T(mix > 0) - T(mix < 0));
    average = T(beta2) * average + T(1 - beta2) * gradient;
  }
};

/// `torch.optim.Adagrad` without weight decay, for float only. Its state does not start at zero.
struct Adagrad {
  static constexpr std::string_view name = "Adagrad";
  double lr = 1e-2, lr_decay = 0, initial_accumulator_value = 0;

  auto state() const {
    return std::array{State{.name = "sum", .initial = initial_accumulator_value}};
  }

  float prepare(Step step) const {
    return static_cast<float>(lr / (1 + static_cast<double>(step.number - 1) * lr_decay));
  }

  RETAPE_HOST_DEVICE void update_element(float& weight, float gradient, float& sum,
                                         float rate) const {
    sum += gradient * gradient;
    weight -= rate * gradient / (std::sqrt(sum) + 1e-10F);
  }
};

/// `torch.optim.Adafactor` for vectors and matrices of float, with its default constants.
struct Adafactor {
  static constexpr std::string_view name = "Adafactor";
  double lr = 1e-2, weight_decay = 0;

  auto state(const rt::Shape& shape) const {
    const bool matrix = shape.rank() == 2;
    return std::array{State{.name = "row_var", .shape = rt::Shape{shape[0], 1}, .enabled = matrix},
                      State{.name = "col_var", .shape = rt::Shape{1, shape[-1]}, .enabled = matrix},
                      State{.name = "variance", .enabled = !matrix}};
  }

  template <class Device, class Tensor = rt::Tensor<float, Device>>
  void update_tensor(rt::Tensor<float, Device>& weight, const Tensor& gradient, Tensor& rows,
                     Tensor& columns, Tensor& variance, Step step) const {
    const auto number = static_cast<double>(step.number);
    const double fresh = std::pow(number, -0.8);
    const auto rms = [](const Tensor& x) { return std::sqrt(double{rt::mean(x * x).item()}); };
    const Tensor squares = gradient * gradient;
    Tensor estimate;
    if (variance.defined()) {
      estimate = variance = rt::lerp(variance, squares, fresh);
    } else {
      rows = rt::lerp(rows, rt::mean(squares, {1}, true), fresh);
      columns = rt::lerp(columns, rt::mean(squares, {0}, true), fresh);
      estimate = rows * columns / std::max(rt::mean(rows).item(), 0x1p-23F);
    }
    const Tensor update = gradient * rt::rsqrt(rt::clamp_min(estimate, 0x1p-46));
    const double rate = std::max(1e-3, rms(weight)) * std::min(lr, 1 / std::sqrt(number));
    weight = weight * (1 - lr * weight_decay) + update * (-rate / std::max(1.0, rms(update)));
  }
};

/// The script's function of the same name.
template <class T = float, class Device = rt::Cpu>
rt::Tensor<T, Device> pattern(rt::Index salt, const rt::Shape& shape) {
  std::vector<double> values;
  for (rt::Index i = 1; i <= shape.numel(); ++i) {
    const rt::Index residue = (i * i * 7919 + i * salt * 104729 + salt) % 2003;
    values.push_back(static_cast<double>(residue) / 2048 - 0.5);
  }
  return rt::tensor<T, Device>(shape, values);
}

/// Returns the weights after the script's ten steps.
template <class T = float, class Device = rt::Cpu, rt::optim::Rule R>
std::vector<T> ten_steps(const R& rule, const rt::Shape& shape) {
  const rt::Parameter<T, Device> weight(pattern<T, Device>(0, shape));
  rt::optim::RuleOptimizer<R> optimizer({weight}, rule);
  for (int step = 1; step <= 10; ++step) {
    weight.backward(pattern<T, Device>(step, shape) + weight.detach() * 0.5);
    optimizer.step();
    optimizer.zero_grad();
  }
  return weight.to_vector();
}

/// Returns the distance between two results of `ten_steps`, as a share of the distance that the
/// expected weights have moved.
template <class T>
double relative_error(const std::vector<T>& actual, const std::vector<float>& expected) {
  const std::vector<float> start = pattern(0, {expected.size()}).to_vector();
  double error = 0;
  double moved = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(actual.at(i) - expected[i], 2);
    moved += std::pow(start[i] - expected[i], 2);
  }
  return std::sqrt(error / moved);
}

}  // namespace user_rules
