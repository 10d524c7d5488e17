// Collectives that carry no gradient, as metrics need them.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "retape/dist/group/region.hpp"
#include "retape/dist/world.hpp"
#include "retape/tensor/arithmetic.hpp"
#include "retape/tensor/cast.hpp"
#include "retape/tensor/comparison.hpp"
#include "retape/tensor/selection.hpp"

namespace retape {

namespace detail {

template <class T>
concept PlainNumber = Element<T> && std::is_arithmetic_v<T> && !std::same_as<T, bool>;

inline std::string_view name_of(dist::ReduceOp op) {
  return std::array{"sum", "min", "max"}[static_cast<std::size_t>(op)];
}

template <PlainNumber T>
std::vector<T> exchange_numbers(const dist::World& world, std::string_view call, T number) {
  std::vector<T> numbers;
  for (const std::string& packet :
       group_of(world).exchange(join(call, " of one ", element_name<T>()), pack(number))) {
    numbers.push_back(unpacked<T>(packet));
  }
  return numbers;
}

/// A copy of `x` that `start` has sent through one collective.
template <class Start>
Array communicated(const dist::World& world, std::string_view op, std::string_view variant,
                   const Variable& x, const Start& start) {
  Group& group = group_of(world);
  const std::string call = join(op, " (", variant, ") of ", *x.array.type, ' ', x.shape());
  Array copy = group.sharing_failure([&] {
    require(!x.tracked() || !grad_enabled, op,
            "it has no backward, but the tensor needs a gradient; detach it or use NoGrad");
    return x.array.copied(*x.array.type);
  });
  group.exchange(call);
  const Traced event(op, "communication");
  group.transfer([&] { group.communicator().wait(start(copy), call); });
  return copy;
}

}  // namespace detail

namespace dist {

/// Returns once every rank has called it.
inline void barrier(const World& world) { detail::group_of(world).exchange("barrier"); }

/// Every rank's number, by rank.
template <detail::PlainNumber T>
std::vector<T> all_gather(const World& world, T number) {
  return detail::exchange_numbers(world, "all_gather", number);
}

/// Every rank's text, by rank.
inline std::vector<std::string> all_gather(const World& world, std::string_view text) {
  return detail::group_of(world).exchange("all_gather of a string", text);
}

/// The sum, least or greatest of all ranks' numbers; NaN if any of them is.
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

/// Element by element, over tensors of one shape. 16-bit floats are reduced in fp32.
template <TensorLike X>
  requires(!BoolTensor<X> && !std::same_as<ElementOf<X>, std::uint64_t>)
TensorOf<X> all_reduce(const World& world, const X& x, ReduceOp op = ReduceOp::sum) {
  using T = ElementOf<X>;
  using Carrier = std::conditional_t<Floating<T>, Wide<T>, std::int64_t>;
  const Tensor<Carrier, DeviceOf<X>> own = cast<Carrier>(x);
  const detail::Array result =
      detail::communicated(world, "all_reduce", detail::name_of(op), detail::variable_of(own),
                           [&](const detail::Array& array) {
                             return world.communicator().all_reduce(detail::numbers_of(array), op);
                           });
  Tensor<Carrier, DeviceOf<X>> reduced = detail::constant<Carrier, DeviceOf<X>>(result);
  if constexpr (Floating<T>) {
    if (op != ReduceOp::sum) {  // MPI's min and max may drop a NaN, but its sum keeps it
      const Tensor<Carrier, DeviceOf<X>> nans = where(isnan(own), own, 0);
      reduced += all_reduce(world, nans);
    }
  }
  return cast<T>(reduced);
}

/// The tensor of rank `root`. The others pass any tensor of its shape.
template <TensorLike X>
TensorOf<X> broadcast(const World& world, const X& x, int root = 0) {
  require(root >= 0 && root < world.size(), "broadcast", "root ", root, " must lie in [0, ",
          world.size(), ")");
  return detail::constant<ElementOf<X>, DeviceOf<X>>(
      detail::communicated(world, "broadcast", detail::join("from rank ", root),
                           detail::variable_of(x), [&](const detail::Array& array) {
                             return world.communicator().broadcast(detail::bytes_of(array), root);
                           }));
}

}  // namespace dist
}  // namespace retape
