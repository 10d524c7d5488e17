// `checkpoint` and its keep-policies. docs/architecture.md follows one value through it.
#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "retape/tensor/tensor.hpp"

namespace retape {

struct CheckpointOptions {
  /// Values to keep instead of recomputing them; by default, none.
  KeepPolicy keep{};
  /// With false, the function is just called, for code that checkpoints only when told to.
  bool enabled = true;
};

/// A policy that keeps the results of the named ops: `keep_ops({"linear", "attention"})`.
KeepPolicy keep_ops(std::vector<std::string> names);

/// A policy that keeps the results of matrix products.
KeepPolicy keep_products();

namespace detail {

/// Evaluates every expression in a segment's result, so that none holds on to inner values.
template <class Result>
struct Evaluated {
  static Result from(Result result) { return result; }
};

template <class Result>
auto evaluated(Result&& result) {
  if constexpr (TensorLike<Result>) {
    return TensorOf<Result>(result);
  } else {
    return Evaluated<std::remove_cvref_t<Result>>::from(std::forward<Result>(result));
  }
}

template <class... Items>
struct Evaluated<std::tuple<Items...>> {
  static auto from(std::tuple<Items...> items) {
    return std::apply(
        [](auto&... item) {
          return std::tuple<decltype(evaluated(std::declval<Items>()))...>{
              evaluated(std::forward<Items>(item))...};
        },
        items);
  }
};

template <class A, class B>
struct Evaluated<std::pair<A, B>> {
  static auto from(std::pair<A, B> items) {
    return std::pair{evaluated(std::forward<A>(items.first)),
                     evaluated(std::forward<B>(items.second))};
  }
};

template <class Item>
struct Evaluated<std::vector<Item>> {
  // NOLINTNEXTLINE(performance-unnecessary-value-param): its items are moved
  static auto from(std::vector<Item> items) {
    std::vector<decltype(evaluated(std::declval<Item>()))> results;
    results.reserve(items.size());
    for (auto&& item : items) results.push_back(evaluated<Item>(std::move(item)));
    return results;
  }
};

}  // namespace detail

/// Calls `function` once, then frees the values that it saved for backward. Backward recomputes
/// them from the tape, bit for bit, and never calls `function` again.
template <std::invocable Function>
auto checkpoint(Function&& function, CheckpointOptions options = {}) {
  std::optional<detail::OpenSegment> segment;
  if (options.enabled) segment.emplace(std::move(options.keep));
  if constexpr (std::is_void_v<std::invoke_result_t<Function>>) {
    std::invoke(std::forward<Function>(function));
    if (segment) segment->close();
  } else {
    auto result = detail::evaluated(std::invoke(std::forward<Function>(function)));
    if (segment) segment->close();
    return result;
  }
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/tensor/checkpoint.ipp"
#endif
