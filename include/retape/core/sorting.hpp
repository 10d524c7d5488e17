// A stable sort that compiles without warnings under every supported compiler.
#pragma once

#include <functional>
#include <list>
#include <vector>

namespace retape::detail {

/// In place of std::stable_sort, in whose libstdc++ 12 version clang warns of a deprecated call.
template <class T, class Order, class Key>
void sort_stably(std::vector<T>& items, Order order, Key key) {
  std::list<T> sorted(items.begin(), items.end());
  sorted.sort(
      [&](const T& a, const T& b) { return order(std::invoke(key, a), std::invoke(key, b)); });
  items.assign(sorted.begin(), sorted.end());
}

}  // namespace retape::detail
