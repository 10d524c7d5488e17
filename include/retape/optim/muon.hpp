// Muon, as `torch.optim.Muon` has it: momentum that is orthogonalised before it is applied.
// See https://kellerjordan.github.io/posts/muon/.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "retape/ops/matmul.hpp"
#include "retape/ops/statistics.hpp"
#include "retape/optim/optimizer.hpp"
#include "retape/tensor/selection.hpp"

namespace retape {

namespace detail {

/// Returns `beta * input + alpha * a * b`, rounded once as by `torch.addmm`. `matmul` would round
/// the product first, and the Newton-Schulz iteration amplifies such differences.
template <DeviceTag Device>
Tensor<bf16, Device> rounded_addmm(const Tensor<bf16, Device>& input, const Tensor<bf16, Device>& a,
                                   const Tensor<bf16, Device>& b, double beta, double alpha) {
  const auto product = make_tensor<float, Device>(input.shape(), "Muon", [&](float* out) {
    multiply_into<Device>(out, strided(a), strided(b));
  });
  return cast<bf16>(cast<float>(input) * beta + product * alpha);
}

}  // namespace detail

namespace optim {

/// How Muon scales its rate for a matrix of `rows` by `columns`.
enum class AdjustLr : std::uint8_t {
  original,         ///< by sqrt(max(1, rows / columns))
  match_rms_adamw,  ///< by 0.2 * sqrt(max(rows, columns)), so that AdamW's rates and decays fit
};

/// Muon's options, which are also its rule. It is meant for the matrices of hidden layers.
struct MuonOptions {
  static constexpr std::string_view name = "Muon";

  double lr = 1e-3;
  double weight_decay = 0.1;
  double momentum = 0.95;
  bool nesterov = true;
  std::array<double, 3> ns_coefficients{3.4445, -4.7750, 2.0315};
  double eps = 1e-7;
  int ns_steps = 5;
  AdjustLr adjust_lr_fn = AdjustLr::original;

  std::array<State, 1> state(const Shape& shape) const {
    require(shape.rank() == 2, name, "it updates only matrices, but a parameter has shape ", shape,
            "; make an AdamW for all parameters, and give Muon the matrices with set_rule");
    require(momentum >= 0 && momentum < 1, name, "momentum must lie in [0, 1), but it is ",
            momentum);
    require(eps > 0 && std::isfinite(eps), name, "eps must be finite and positive, but it is ",
            eps);
    require(ns_steps >= 0 && ns_steps < 100, name, "ns_steps must lie in [0, 100), but it is ",
            ns_steps);
    for (const double coefficient : ns_coefficients) {
      require(std::isfinite(coefficient), name, "ns_coefficients must be finite");
    }
    return {State{"momentum_buffer"}};
  }

  template <class T, class Device>
  void update_tensor(Tensor<T, Device>& weight, const Tensor<T, Device>& gradient,
                     Tensor<T, Device>& buffer, Step /*step*/) const {
    if (weight.numel() == 0) return;
    buffer = lerp(buffer, gradient, 1 - momentum);
    const Tensor<bf16, Device> update = orthogonalized(
        nesterov ? cast<bf16>(lerp(gradient, buffer, momentum)) : cast<bf16>(buffer));
    const auto rows = static_cast<double>(weight.size(0));
    const auto columns = static_cast<double>(weight.size(1));
    const double adjustment = adjust_lr_fn == AdjustLr::original
                                  ? std::sqrt(std::max(1.0, rows / columns))
                                  : 0.2 * std::sqrt(std::max(rows, columns));
    weight = weight * (1 - lr * weight_decay) + cast<T>(update) * (-lr * adjustment);
  }

 private:
  /// Brings the singular values near 1 by a Newton-Schulz iteration, in bf16 as PyTorch does.
  template <class Device>
  Tensor<bf16, Device> orthogonalized(Tensor<bf16, Device> x) const {
    const bool tall = x.size(0) > x.size(1);  // the Gram matrix of the shorter side is cheaper
    if (tall) x = x.transpose(0, 1);
    const Tensor<bf16, Device> norm = clamp_min(l2_norm(x), eps);
    x = x / norm;
    const auto [a, b, c] = ns_coefficients;
    for (int k = 0; k < ns_steps; ++k) {
      const Tensor<bf16, Device> gram = matmul(x, x.transpose(0, 1));
      x = detail::rounded_addmm(x, detail::rounded_addmm(gram, gram, gram, b, c), x, a, 1);
    }
    return tall ? x.transpose(0, 1) : x;
  }
};

using Muon = RuleOptimizer<MuonOptions>;

/// Returns the parameters that Muon is meant for, from a list that `nn::parameters` made: the
/// weights of `nn::Linear` layers and of their adapters. It leaves out those in `head`, since no
/// type shows which layer gives a model's output, and those that are tied to anything else, such as
/// an embedding.
ParameterList hidden_matrices(const ParameterList& parameters, const ParameterList& head);

/// The same for a model without a head. An empty `head` above throws, since it is likely a typo.
ParameterList hidden_matrices(const ParameterList& parameters);

}  // namespace optim
}  // namespace retape

#ifdef RETAPE_COMPILED
extern template bool retape::detail::add_kernels<retape::optim::MuonOptions, retape::Cpu>();
#else
#include "retape/optim/muon.ipp"
#endif
