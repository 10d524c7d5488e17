// The op table's views, and the ops that move elements without changing them.
#pragma once

#include <vector>

#include "support/op_table_row.hpp"

namespace op_table {

template <class T, class D>
void add_views(Table<T, D>& t) {
  using X = const rt::Tensor<T, D>&;
  constexpr auto cube = "2x3x4 | 0x3x4";
  // Puts the pieces back in another order, so that each one's extent matters.
  using Rejoin = decltype([](const std::vector<rt::Tensor<T, D>>& parts) {
    return rt::concat(std::vector(parts.rbegin(), parts.rend()), -1);
  });

  t.map("contiguous", [](X x) { return rt::contiguous(x); });
  t.map("detach", [](X x) { return rt::detach(x); }).differentiable = false;
  t.add("reshape", cube, [](X x) { return rt::reshape(x, {-1, 2, 2}); });
  t.add("flatten", cube, [](X x) { return rt::flatten(x, 1); });
  t.add("squeeze", "2x1x3 | 2x2x3 | 0x1", [](X x) { return rt::squeeze(x, 1); });
  t.map("unsqueeze", [](X x) { return rt::unsqueeze(x, -1); });
  t.add("permute", cube, [](X x) { return rt::permute(x, {2, 0, 1}); });
  t.add("transpose", cube, [](X x) { return rt::transpose(x, 0, -1); });
  t.add("slice", "2x7 | 2x1 | 0x7", [](X x) { return rt::slice(x, 1, 1, -1, 2); });
  t.add("slice/overlapping", "2x5", [](X x) { return x.slice(1, 1) * x.slice(1, 0, -1); });
  t.add("narrow", cube, [](X x) { return rt::narrow(x, 2, -3, 2); });
  t.add("select", cube, [](X x) { return rt::select(x, 1, -1); });
  t.add("subscript", "2x3 | 2 | 2x0", [](X x) { return x[1]; });
  t.add("expand", "3x1 | 2x3x1 | 1x0x1", [](X x) { return rt::expand(x, {2, -1, 4}); });
  t.add("expand/to_nothing", "3x1", [](X x) { return rt::expand(x, {3, 0}); });
  t.add("split", "2x5 | 0x5 | 2x0", [](X x) { return Rejoin{}(rt::split(x, 2, 1)); });
  t.add("split/sizes", cube, [](X x) { return Rejoin{}(rt::split(x, {1, 0, 3}, 2)); });
  t.add("chunk", "2x5 | 0x5 | 2x0", [](X x) { return Rejoin{}(rt::chunk(x, 2, -1)); });
  t.add("unbind", cube, [](X x) { return Rejoin{}(rt::unbind(x, 1)); });
}

template <class T, class D>
void add_assembly(Table<T, D>& t) {
  using X = const rt::Tensor<T, D>&;

  t.add("concat", "2x3 2x1 | 2x0 2x2 | 0x3 0x1", [](X a, X b) { return rt::concat({a, b, a}, 1); });
  t.add("concat/mixed", "2x3 2x1", [](X a, X b) { return rt::concat<T, D>({-b, a}, -1); });
  t.add("stack", "2x3 2x3 | scalar scalar | 0 0", [](X a, X b) { return rt::stack({a, b}, -1); });
  t.add("pad", "2x3 | 2x2x1 | 0x3 | 2x0", [](X x) { return rt::pad(x, {1, 2, 0, 1}, 0.5); });
  t.add("slice_scatter", "2x5 2x2 | 0x5 0x2 | 2x1 2x0",
        [](X x, X source) { return rt::slice_scatter(x, source, 1, 1, 5, 2); });
  t.add("slice_scatter/itself", "2x4",
        [](X x) { return rt::slice_scatter(x, x.slice(1, 1), 1, 0, 3); });
  t.add("repeat", "2x3 | 3 | 0x2", [](X x) { return rt::repeat(x, {2, 1, 2}); });
  t.add("roll", "2x5 | 2x0", [](X x) { return rt::roll(x, 2, 1); });
  t.add("roll/back", "5x2", [](X x) { return rt::roll(x, -7, 0); });
  t.add("flip", "2x3x2 | 0x2x2", [](X x) { return rt::flip(x, {0, -2}); });
  t.add("tril", "2x3x4 | 0x3", [](X x) { return rt::tril(x, -1); });
  t.add("triu", "2x3x4 | 0x3", [](X x) { return rt::triu(x, 1); });
}

template <class T, class D>
void add_indexing(Table<T, D>& t) {
  using X = const rt::Tensor<T, D>&;
  constexpr auto scattered = "2x3x2 2x4x2 | 2x3 2x0 | 0x3 0x4";
  using Places = decltype([] { return std::vector{indices<D>({4}, 2), indices<D>({2, 1}, 3)}; });

  t.add("gather", "2x3x2 | 2x3 | 0x3",
        [](X x) { return rt::gather(x, 1, indices<D>(x.shape().with(1, 4), 3)); });
  t.add("scatter", "2x3 2x2",
        [](X x, X s) { return rt::scatter(x, 1, rt::tensor<int, D>({2, 2}, {2, 0, 1, 2}), s); });
  t.add("scatter/repeated", scattered,
        [](X x, X s) { return rt::scatter(x, 1, indices<D>(s.shape(), 3), s); });
  t.add("scatter_add", scattered,
        [](X x, X s) { return rt::scatter_add(x, 1, indices<D>(s.shape(), 3), s); });
  t.add("scatter_add/itself", "2x3",
        [](X x) { return rt::scatter_add(x, 1, indices<D>(x.shape(), 3), x); });
  t.add("index_select", "2x3x2 | 0x3 | 2x3x0",
        [](X x) { return rt::index_select(x, 1, indices<D>({5}, 3)); });
  t.add("index_put", "2x3x2 2 | 2x3 2x4 | 2x3x0 scalar",
        [](X x, X values) { return rt::index_put(x, Places{}(), values); });
  t.add("index_put/accumulate", "2x3x2 2 | 2x3 2x4 | 2x3x0 scalar",
        [](X x, X values) { return rt::index_put(x, Places{}(), values, true); });
  t.add("embedding", "4x3 | 4x0", [](X w) { return rt::embedding(indices<D>({2, 3}, 4), w); });
  t.add("embedding/no_ids", "4x3", [](X w) { return rt::embedding(indices<D>({0}, 4), w); });
  t.add("embedding/tied", "4x3",
        [](X w) { return rt::linear(rt::embedding(indices<D>({5}, 4), w), w); });
  // The sum hands one gradient to both inputs, and the other terms add to that of `a` in place.
  t.add("gather/shared_gradient", "3x3 3x3", [](X a, X b) {
    const auto picked = rt::gather(a, 1, indices<D>({3, 3}, 3));
    return picked + rt::index_select(a, 0, indices<D>({3}, 3)) + a.slice(0, 2) + a + b;
  });
  t.map("one_hot", [](X x) { return rt::one_hot(rt::cast<rt::Index>(x), 3); }, positive);
  t.add("eye", "3x3 | 0x0", [](X x) { return x * rt::eye<T, D>(x.size(0)); });
}

template <class T, class D>
void add_movement(Table<T, D>& t) {
  add_views(t);
  add_assembly(t);
  add_indexing(t);
}

}  // namespace op_table
