// Collectives that carry no gradient, such as those that metrics need.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "retape/dist/world.hpp"
#include "retape/tensor/arithmetic.hpp"
#include "retape/tensor/cast.hpp"
#include "retape/tensor/comparison.hpp"
#include "retape/tensor/selection.hpp"

namespace retape {

namespace detail {

template <class T>
concept PlainNumber = Element<T> && std::is_arithmetic_v<T> && !std::same_as<T, bool>;

std::string_view name_of(dist::ReduceOp op);

/// Copies `size` bytes from every rank's `own` into `all`, by rank. `type` names their type.
void gather_bytes(const dist::World& world, std::string_view call, std::string_view type,
                  const void* own, std::size_t size, void* all);

template <PlainNumber T>
std::vector<T> exchange_numbers(const dist::World& world, std::string_view call, T number) {
  std::vector<T> numbers(static_cast<std::size_t>(world.size()));
  gather_bytes(world, call, element_name<T>(), &number, sizeof number, numbers.data());
  return numbers;
}

/// Returns the reduction of `x`, which holds float, double or int64, over all ranks.
Array all_reduce_copy(const dist::World& world, const Variable& x, dist::ReduceOp op);

/// Returns a copy of the `x` of rank `root`.
Array broadcast_copy(const dist::World& world, const Variable& x, int root);

}  // namespace detail

namespace dist {

/// Returns once every rank has called it.
inline void barrier(const World& world) { detail::group_of(world).exchange("barrier"); }

/// Returns every rank's number, in the order of the ranks.
template <detail::PlainNumber T>
std::vector<T> all_gather(const World& world, T number) {
  return detail::exchange_numbers(world, "all_gather", number);
}

/// Returns every rank's text, in the order of the ranks.
std::vector<std::string> all_gather(const World& world, std::string_view text);

/// Returns the sum, minimum or maximum of all ranks' numbers, or NaN if any of them is NaN.
template <detail::PlainNumber T>
T all_reduce(const World& world, T number, ReduceOp op = ReduceOp::sum) {
  const std::vector<T> numbers = detail::exchange_numbers(
      world, detail::join("all_reduce (", detail::name_of(op), ")"), number);
  const auto nan = std::ranges::find_if(numbers, [](T each) { return std::isnan(each); });
  if (nan != numbers.end()) return *nan;
  if (op == ReduceOp::min) return std::ranges::min(numbers);
  if (op == ReduceOp::max) return std::ranges::max(numbers);
  return std::accumulate(numbers.begin(), numbers.end(), T{});
}

/// Reduces tensors of one shape element by element. 16-bit floats are reduced in fp32.
template <TensorLike X>
  requires(!BoolTensor<X> && !std::same_as<ElementOf<X>, std::uint64_t>)
TensorOf<X> all_reduce(const World& world, const X& x, ReduceOp op = ReduceOp::sum) {
  using T = ElementOf<X>;
  using Carrier = std::conditional_t<Floating<T>, Wide<T>, std::int64_t>;
  const Tensor<Carrier, DeviceOf<X>> own = cast<Carrier>(x);
  const detail::Array result = detail::all_reduce_copy(world, detail::variable_of(own), op);
  Tensor<Carrier, DeviceOf<X>> reduced = detail::constant<Carrier, DeviceOf<X>>(result);
  if constexpr (Floating<T>) {
    if (op != ReduceOp::sum) {  // MPI's min and max may drop a NaN, but its sum keeps it
      const Tensor<Carrier, DeviceOf<X>> nans = where(isnan(own), own, 0);
      reduced += all_reduce(world, nans);
    }
  }
  return cast<T>(reduced);
}

/// Returns the tensor of rank `root`. The other ranks pass any tensor of the same shape.
template <TensorLike X>
TensorOf<X> broadcast(const World& world, const X& x, int root = 0) {
  return detail::constant<ElementOf<X>, DeviceOf<X>>(
      detail::broadcast_copy(world, detail::variable_of(x), root));
}

}  // namespace dist
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/dist/collectives.ipp"
#endif
