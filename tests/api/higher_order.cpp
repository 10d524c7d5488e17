// docs/higher-order.md
#include <map>
#include <string>
#include <vector>

#include <retape/higher_order.hpp>
#include <retape/nn.hpp>

#include "pins.hpp"

namespace api::higher_order {

using Tensor = rt::Tensor<float>;
using Tensors = std::vector<Tensor>;

Tensor of_one(const Tensor& x);
Tensor of_all(const Tensors& x);

void gradients(const Tensor& y, const Tensors& inputs, const rt::ParameterList& parameters,
               const rt::Tensor<rt::bf16>& half) {
  are<Tensors>(rt::grad(y, inputs, y), rt::grad(y, {y}, y * 2, {.create_graph = true}),
               rt::grad(y, {half}, y), rt::grad(y, parameters), rt::grad(y, parameters, y, {}),
               rt::grad(y, parameters, {.allow_unused = true}), rt::hvp(y, parameters, inputs));
  const rt::HessianProduct by_parameters(y, parameters);
  const rt::HessianProduct by_tensors(y, inputs);
  are<Tensors>(by_parameters(inputs), by_tensors(inputs), Tensors(by_tensors.gradients()));
}

void functions(const Tensor& x, const Tensors& inputs) {
  are<Tensor>(rt::vjp(&of_one, x, x).output, rt::jvp(&of_one, x * 2, x).product,
              rt::hvp(&of_one, x, x, {.create_graph = true, .strict = true}).product,
              rt::jacobian(&of_one, x), rt::hessian(&of_one, x),
              rt::jvp(&of_all, inputs, inputs).product);
  are<Tensors>(rt::vjp(&of_all, inputs, x).product, rt::hvp(&of_all, {x, x}, {x, x}).product,
               rt::jacobian(&of_all, inputs));
  are<std::vector<Tensors>>(rt::hessian(&of_all, inputs));
  static_assert(!rt::FunctionalOptions{}.create_graph && !rt::FunctionalOptions{}.strict);
}

void evaluates() { const rt::EnableGrad recording; }

void checks(const rt::Tensor<double>& x) {
  are<bool>(rt::gradgradcheck([](const auto& in) { return in[0] * in[0]; }, {x}, {.eps = 1e-5}));
}

void substitutes(rt::nn::Linear<float>& layer, const Tensor& x, const Tensors& tensors,
                 const std::map<std::string, Tensor>& named) {
  are<Tensor>(rt::nn::functional_call(layer, tensors, x), rt::nn::functional_call(layer, named, x));
  const rt::nn::Substitution in_order(rt::nn::parameters(layer), tensors);
  const rt::nn::Substitution by_name(rt::nn::parameters(layer), named);
}

}  // namespace api::higher_order
