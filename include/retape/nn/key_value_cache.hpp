// The keys and values that an attention layer keeps while a model generates.
#pragma once

#include <memory>

#include "retape/ops/concat.hpp"

namespace retape {
namespace detail {

/// Memory [batch, heads, capacity, width] whose first tokens are `filled`. Tensors see only those,
/// so writing after them changes no tensor's value.
struct CacheRoom {
  Array all;
  Index filled = 0;
};

/// Returns `present` followed by `more`, in `room`. It starts a new room if that one is full, or if
/// `present` is not all that it holds, as when a copy of the cache has gone on first.
Array append_tokens(std::shared_ptr<CacheRoom>& room, const Array& present, const Array& more,
                    Index capacity);

}  // namespace detail

namespace nn {

/// One layer's keys and values of the tokens so far, [batch, heads, length, width].
template <Floating T, DeviceTag Device = Cpu>
struct KeyValueCache {
  Tensor<T, Device> keys{};
  Tensor<T, Device> values{};
  /// The first call allocates room for so many tokens. A cache that outgrows its room doubles it.
  Index capacity = 0;
  std::shared_ptr<detail::CacheRoom> key_room{}, value_room{};

  /// The number of tokens so far.
  Index length() const { return keys.defined() ? keys.size(2) : 0; }

  /// Adds tokens. It copies the earlier ones only if a gradient has to flow through the cache.
  void append(const Tensor<T, Device>& more_keys, const Tensor<T, Device>& more_values) {
    keys = extended(key_room, keys, more_keys);
    values = extended(value_room, values, more_values);
  }

 private:
  Tensor<T, Device> extended(std::shared_ptr<detail::CacheRoom>& room,
                             const Tensor<T, Device>& present,
                             const Tensor<T, Device>& more) const {
    if (is_grad_enabled() && (present.requires_grad() || more.requires_grad())) {
      return present.defined() ? concat({present, more}, 2) : more;
    }
    return detail::constant<T, Device>(detail::append_tokens(
        room, detail::Access::variable(present).array, detail::variable_of(more).array, capacity));
  }
};

}  // namespace nn
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/nn/key_value_cache.ipp"
#endif
