#include <cstddef>
#include <ostream>
#include <string>
#include <type_traits>

#include <retape/retape.hpp>

#include "pins.hpp"

namespace api::tensors {

using Buffer = rt::Buffer<float>;

static_assert(std::same_as<Tensor, rt::Tensor<float, rt::Cpu>>);
static_assert(std::same_as<Tensor::value_type, float>);
static_assert(std::same_as<Tensor::device_type, rt::Cpu>);
static_assert(std::same_as<rt::ElementOf<const Parameter&>, float>);
static_assert(std::same_as<rt::DeviceOf<Buffer>, rt::Cpu>);
static_assert(std::same_as<rt::TensorOf<Parameter>, Tensor>);
static_assert(rt::TensorLike<Tensor> && rt::TensorLike<Parameter> && rt::TensorLike<Buffer>);
static_assert(rt::FloatingTensor<Tensor> && rt::BoolTensor<Mask> && rt::IndexTensor<Ids>);
static_assert(!rt::FloatingTensor<Ids> && !rt::BoolTensor<Ids> && !rt::IndexTensor<Mask>);
static_assert(rt::TensorOrScalar<Tensor> && rt::TensorOrScalar<int> && !rt::TensorLike<int>);
static_assert(std::is_copy_constructible_v<Tensor> && std::is_copy_assignable_v<Tensor>);
static_assert(std::movable<Parameter> && !std::is_copy_constructible_v<Parameter>);
static_assert(std::movable<Buffer> && !std::is_copy_constructible_v<Buffer>);

void creation(const std::vector<float>& values, const Tensor& x, rt::Generator* generator) {
  are<Tensor>(Tensor(), rt::tensor<float>({2}, values), rt::tensor<float, rt::Cpu>({2}, {0.5, 1}),
              rt::full<float>({2}, 1), rt::zeros<float>({2}), rt::ones<float, rt::Cpu>({2}),
              rt::full_like(x, 2), rt::zeros_like(x), rt::ones_like(x), rt::eye<float>(2),
              rt::arange<float>(0, 1, 0.5), rt::linspace<float>(0, 1, 3));
  const rt::Pinned<float> pinned({2}, values);
  are<Tensor>(pinned.upload(), rt::Pinned<float, rt::Cpu>().upload());
  are<rt::Shape>(pinned.shape());
  are<bool>(pinned.defined());
  are<Ids>(rt::arange(3), rt::arange(1, 3), rt::arange<Index, rt::Cpu>(1, 5, 2));
  are<Tensor>(rt::rand<float>({2}), rt::rand<float, rt::Cpu>({2}, generator), rt::randn<float>({2}),
              rt::randn<float, rt::Cpu>({2}, generator));
  are<Ids>(rt::randint(0, 9, {2}), rt::randint<Index, rt::Cpu>(0, 9, {2}, generator),
           rt::randperm(3), rt::randperm<rt::Cpu>(3, generator));
}

void members(Tensor& x, const Parameter& parameter, std::ostream& out) {
  are<bool>(x.defined(), x.is_contiguous(), x.requires_grad());
  are<rt::Shape>(x.shape(), x.strides());
  are<const float*>(x.data());
  are<int>(x.dim());
  are<Index>(x.size(-1), x.numel());
  are<float>(x.item());
  are<std::vector<float>>(x.to_vector());
  are<Tensor>(x.requires_grad_(), x.requires_grad_(false), Tensor(x).requires_grad_(),
              Tensor(x).requires_grad_(false), rt::Tensor(parameter), x.eval(), x.to<rt::Cpu>());
  are<Ids>(rt::cast<Index>(x));
  are<Tensor>(rt::cast<float>(x > 0));
  out << x << parameter;
}

void views(const Tensor& x) {
  are<Tensor>(x.detach(), x.contiguous(), x.reshape({-1, 2}), x.flatten(), x.flatten(1),
              x.flatten(1, 2), x.squeeze(0), x.unsqueeze(0), x.permute({1, 0}), x.transpose(0, 1),
              x.slice(0), x.slice(0, 1), x.slice(0, 1, 4), x.slice(0, 1, 4, 2), x.narrow(0, 1, 2),
              x.select(0, 1), x[0], x.expand({2, -1}));
  are<Tensor>(rt::detach(x), rt::contiguous(x), rt::reshape(x, {-1, 2}), rt::flatten(x),
              rt::flatten(x, 1, 2), rt::squeeze(x, 0), rt::unsqueeze(x, 0), rt::permute(x, {1, 0}),
              rt::transpose(x, 0, 1), rt::slice(x, 0), rt::slice(x, 0, 1, 4, 2),
              rt::narrow(x, 0, 1, 2), rt::select(x, 0, 1), rt::expand(x, {2, -1}));
  are<Tensors>(rt::split(x, 2), rt::split(x, 2, 1), rt::split(x, {1, 2}), rt::split(x, {1, 2}, 1),
               rt::chunk(x, 2), rt::chunk(x, 2, 1), rt::unbind(x), rt::unbind(x, 1));
}

void expressions(const Tensor& x) {
  auto named = x * 2 + 1;
  const auto copy = named;
  are<rt::Shape>(named.shape());
  are<bool>(named.requires_grad());
  are<Tensor>(named.requires_grad_(), named.requires_grad_(false), named.reshape({-1}));
  named = x;
  named = copy;
  named += x;
  const Tensor value = named;
}

void arithmetic(Tensor& x, const Tensor& y, const Ids& ids) {
  give<Tensor>(x + y, x + 1, 1 + x, x - y, x - 1, 1 - x, x * y, x * 2, 2 * x, x / y, x / 2, 2 / x,
               -x, rt::pow(x, y), rt::pow(x, 2), rt::pow(2, x), rt::lerp(x, y, 0.5),
               rt::lerp(x, y, y));
  give<Ids>(ids + 1, -ids, rt::floor_divide(ids, 2), rt::remainder(ids, 2));
  are<Tensor>(x += y, x -= y, x *= y, x /= y, x += 1, x -= 1, x *= 2, x /= 2, rt::relu_(x));
}

void functions(const Tensor& x) {
  give<Tensor>(rt::sign(x), rt::floor(x), rt::ceil(x), rt::round(x), rt::abs(x), rt::square(x),
               rt::sqrt(x), rt::rsqrt(x), rt::reciprocal(x), rt::exp(x), rt::expm1(x), rt::log(x),
               rt::log1p(x), rt::sin(x), rt::cos(x), rt::tan(x), rt::asin(x), rt::acos(x),
               rt::atan(x), rt::tanh(x), rt::erf(x));
  give<Tensor>(rt::relu(x), rt::leaky_relu(x), rt::leaky_relu(x, 0.2), rt::elu(x), rt::elu(x, 2),
               rt::sigmoid(x), rt::logsigmoid(x), rt::softplus(x), rt::silu(x), rt::gelu(x),
               rt::quick_gelu(x), rt::gelu_tanh(x));
}

void masks(const Tensor& x, const Tensor& y, const Mask& a, const Mask& b) {
  are<Mask>(x == y, x != y, (x < y), x <= y, (x > y), x >= y, x == 0, 0 < x, a & b, a | b, a ^ b,
            !a, ~a, rt::isnan(x), rt::isinf(x), rt::isfinite(x));
  give<Tensor>(rt::where(a, x, y), rt::where(a, x, 0), rt::where(a, 0, y), rt::where(a, 0, 1),
               rt::masked_fill(x, a, 0), rt::masked_fill(x, a, y), rt::maximum(x, y),
               rt::maximum(x, 0), rt::minimum(x, y), rt::minimum(0, x), rt::clamp(x, 0, 1),
               rt::clamp(x, y, y), rt::clamp_min(x, 0), rt::clamp_max(x, 1));
  give<Ids>(rt::where<Index>(a, 0, 1));
}

void parameters(const Tensor& x) {
  Parameter weight = x;
  Parameter other;
  other.tie(weight);
  are<Parameter>(weight = x, weight = weight - 0.1 * weight.grad());
  are<Parameter>(rt::Parameter(x), weight.requires_grad_(), weight.requires_grad_(false),
                 weight.copy_(x), weight.add_(x), weight.add_(x, 0.5), weight.lerp_(x, 0.5),
                 weight.clamp_(0, 1));
  are<bool>(weight.defined(), weight.requires_grad(), weight.has_grad());
  are<rt::Shape>(weight.shape());
  are<Tensor>(weight.grad(), weight.detach(), weight.transpose(0, 1));
  weight.zero_grad();
}

void buffers(const Tensor& x) {
  Buffer buffer = x;
  are<Buffer>(buffer = x, buffer = buffer * 2);
  are<Buffer>(Buffer(), rt::Buffer(x), buffer.copy_(x), buffer.add_(x), buffer.add_(x, 0.5),
              buffer.lerp_(x, 0.5), buffer.clamp_(0, 1));
  are<bool>(buffer.defined());
  are<rt::Shape>(buffer.shape());
  are<Tensor>(buffer.eval());
}

void lists(const Parameter& weight) {
  const rt::AnyParameter any(weight, "weight");
  are<std::string>(any.name());
  are<rt::Shape>(any.shape());
  are<bool>(any.requires_grad(), any.has_grad(), any == rt::AnyParameter(weight));
  are<Parameter>(any.as<float>(), any.as<float, rt::Cpu>());
  any.requires_grad_();
  any.requires_grad_(false);
  any.zero_grad();

  rt::ParameterList list{weight, any};
  list.push_back(weight);
  for (const rt::AnyParameter& each : list) are<Index>(each.numel(), list.numel());
  are<std::size_t>(list.size());
  are<bool>(list.empty());
  are<rt::AnyParameter>(list[0]);
  are<rt::ParameterList>(list.filter(&rt::AnyParameter::requires_grad), list.matching("*.bias"),
                         list + rt::ParameterList());
}

}  // namespace api::tensors
