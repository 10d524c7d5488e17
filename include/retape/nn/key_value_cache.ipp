#pragma once

#include <algorithm>

#include "retape/nn/key_value_cache.hpp"

namespace retape::detail {

RETAPE_INLINE Array append_tokens(std::shared_ptr<CacheRoom>& room, const Array& present,
                                  const Array& more, Index capacity) {
  const Shape& shape = more.shape();
  const auto fits = [&](const Shape& kept) {
    return kept.rank() == 4 && kept.with(2, 0) == shape.with(2, 0);
  };
  require(shape.rank() == 4 && (!present.defined() || fits(present.shape())), "KeyValueCache",
          "new tokens of shape ", shape, " do not fit the cache's ", present.shape(),
          "; both must be [batch, heads, length, width]");
  const Index before = present.defined() ? present.shape()[2] : 0;
  const Index after = before + shape[2];
  const auto tokens = [&](Index first, Index count) {
    return room->all.viewed(room->all.layout.sliced(2, first, count));
  };
  const bool is_whole = room && present.storage == room->all.storage &&
                        present.layout.offset == 0 &&
                        present.layout.strides == room->all.layout.strides &&
                        present.shape() == room->all.shape().with(2, room->filled);
  if (!is_whole || after > room->all.shape()[2]) {
    const Index size = after <= capacity ? capacity : std::max(after, 2 * before);
    room = std::make_shared<CacheRoom>(CacheRoom{Array::allocate(*more.type, shape.with(2, size))});
    if (before > 0) present.copy_to(tokens(0, before));
  }
  more.copy_to(tokens(before, shape[2]));
  room->filled = after;
  return tokens(0, after);
}

}  // namespace retape::detail
