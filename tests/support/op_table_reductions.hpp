// The op table's reductions, statistics and rankings.
#pragma once

#include "support/op_table_row.hpp"

namespace op_table {

template <class T, class D>
void add_reductions(Table<T, D>& t) {
  using X = const rt::Tensor<T, D>&;
  constexpr auto cube = "2x3x2 | 0x3x2 | 2x3x0";
  constexpr auto empty_axis_too = "2x3x2 | 0x3x2 | 2x0x2";
  constexpr auto whole = "2x3 | scalar";

  t.map("sum/all", [](X x) { return rt::sum(x); });
  t.add("sum", empty_axis_too, [](X x) { return rt::sum(x, 1); });
  t.add("sum/apart", empty_axis_too, [](X x) { return rt::sum(x, {-1, 0}, true); });
  t.add("sum/count", empty_axis_too, [](X x) { return rt::sum(x > 0, 1); });
  t.add("prod", empty_axis_too, [](X x) { return rt::prod(x, 1); });
  t.add("mean/all", whole, [](X x) { return rt::mean(x); });
  t.add("mean", cube, [](X x) { return rt::mean(x, 1, true); });
  t.add("amax", "2x3x2 | 2x0x2", [](X x) { return rt::amax(x, {0, 2}); });
  t.add("amin", cube, [](X x) { return rt::amin(x, 1, true); });
  t.add("max/all", whole, [](X x) { return rt::max(x); });
  t.add("min/all", whole, [](X x) { return rt::min(x); });
  t.add("any", empty_axis_too, [](X x) { return rt::any(x > 1, 1); });
  t.add("all", empty_axis_too, [](X x) { return rt::all(x > -1, 1); });
  t.add("cumsum", empty_axis_too, [](X x) { return rt::cumsum(x, 1); });

  t.add("var", cube, [](X x) { return rt::var(x, 1); });
  t.add("var/biased", cube, [](X x) { return rt::var(x, 1, {.correction = 0, .keepdim = true}); });
  t.add("stddev", cube, [](X x) { return rt::stddev(x, 1); });
  t.add("l2_norm", empty_axis_too, [](X x) { return rt::l2_norm(x, 1); });
  t.add("normalize", empty_axis_too, [](X x) { return rt::normalize(x); });
  t.add("cosine_similarity", "2x3 2x3 | 2x3x1 3x2 | 2x1 2x3 | 0x3 3",
        [](X a, X b) { return rt::cosine_similarity(a, b); });
  t.add("logsumexp", cube, [](X x) { return rt::logsumexp(x, 1); });
  t.add("logsumexp/all", whole, [](X x) { return rt::logsumexp(x, {}, true); });

  t.add("topk", cube, [](X x) { return rt::topk(x, 2, 1).values; });
  t.add("topk/smallest", cube, [](X x) { return rt::topk(x, 2, 1, false).indices; });
  t.add("sort", empty_axis_too, [](X x) { return rt::sort(x, 1).values; });
  t.add("argsort", empty_axis_too, [](X x) { return rt::argsort(x, 1, true); });
  t.add("max", cube, [](X x) { return rt::max(x, 1).values; });
  t.add("min", cube, [](X x) { return rt::min(x, 1, true).values; });
  t.add("argmax", cube, [](X x) { return rt::argmax(x, 1); });
  t.add("argmin", cube, [](X x) { return rt::argmin(x, 1, true); });
  t.add("argmax/all", whole, [](X x) { return rt::argmax(x); });
  t.add("argmin/all", whole, [](X x) { return rt::argmin(x); });
}

}  // namespace op_table
