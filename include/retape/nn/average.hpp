// A moving average of a model's weights.
#pragma once

#include <cstddef>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/nn/members.hpp"
#include "retape/tensor/comparison.hpp"

namespace retape {

namespace detail {

/// A parameter or a buffer. Its elements are read only when their turn comes, since a master that
/// is sharded must be gathered.
struct NamedValue {
  std::string name;
  const ArrayType* type;
  Shape shape;
  std::function<Array()> precise;
};

using NamedValues = std::vector<NamedValue>;

NamedValues precise_values(const Members& members);

void require_alike(const NamedValues& average, const NamedValues& model);

/// Whether both are the same 16-bit weights with no master, like the frozen parts of a model and of
/// its average. Moving one towards the other would only cost the memory of a master.
bool equal_without_masters(const Array& a, const Array& b);

}  // namespace detail

namespace nn {

/// Moves every parameter and buffer of `average` the fraction `weight` of the way to `model`'s, as
/// an EMA teacher does; buffers of integers are copied. A float module can follow a 16-bit one.
template <detail::Walkable Average, detail::Walkable Model>
void lerp_(Average& average, Model& model, double weight) {
  const detail::Members members = detail::members_of(model);
  const detail::NamedValues ends = detail::precise_values(members);
  const detail::NamedValues starts = detail::precise_values(detail::members_of(average));
  detail::require_alike(starts, ends);

  std::size_t next_parameter = 0;
  std::size_t next_buffer = members.parameters.size();
  std::set<const detail::Membership*> moved;  // a tied parameter comes under each of its names
  const auto move = [&]<class X>(std::string_view /*name*/, X& state) {
    const std::size_t place = detail::IsParameter<X> ? next_parameter++ : next_buffer++;
    auto& target = *detail::Access::state(state).get();
    if (!moved.insert(&target).second) return;
    const detail::Array own = starts[place].precise();
    const detail::Array end = ends[place].precise();
    if (detail::equal_without_masters(own, end)) return;
    const auto value = detail::wide_constant<ElementOf<X>, DeviceOf<X>>(end);
    if constexpr (FloatingTensor<X>) {
      // Between equal infinities, as in a mask, the difference would be NaN.
      const auto start = detail::wide_constant<ElementOf<X>, DeviceOf<X>>(own);
      target.keep_master();
      state.copy_(where(start == value, start, lerp(start, value, weight)));
    } else {
      state.copy_(value);
    }
  };
  detail::MemberWalk<decltype(move)>{move}.collect({}, average);
}

}  // namespace nn
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/nn/average.ipp"
#endif
