// The fields of a struct that has no constructor, found by how many initializers it takes. A
// structured binding of the wrong size does not compile, so any doubt means "no fields known".
#pragma once

#include <cstddef>
#include <cstdlib>
#include <type_traits>
#include <utility>

namespace retape::detail {

/// Initializes a field of S, but neither a base nor a union, which a binding cannot take apart.
template <class S, std::size_t position>
struct AnyField {
  template <class T>
    requires(!std::is_base_of_v<T, S> && !std::is_union_v<T>)
  operator T() const&& {
    std::abort();
  }

  /// Without this, braces would go on to the fields of the base or the union.
  template <class T>
    requires((std::is_base_of_v<T, S> && !std::is_same_v<T, S>) || std::is_union_v<T>)
  operator T() const&& = delete;
};

/// Initializes a reference, which AnyField cannot.
struct AnyReference {
  template <class T>
  operator T&() const {
    std::abort();
  }
};

/// Each element of an array takes an initializer too. Braces of its own show that the initializer
/// between these two runs is not the first of several for one field.
template <class S, std::size_t... before, std::size_t... after>
constexpr bool is_whole_field(std::index_sequence<before...> /*earlier*/,
                              std::index_sequence<after...> /*later*/) {
  if constexpr (requires { S{AnyField<S, before>()..., {}, AnyField<S, after>()...}; }) {
    return true;
  } else {
    return requires { S{AnyField<S, before>()..., {AnyField<S, 0>()}, AnyField<S, after>()...}; };
  }
}

inline constexpr std::size_t max_known_fields = 16;

/// The number of fields, or 0 if it is unknown. It counts down from the number of positions.
template <class S, std::size_t... k>
constexpr std::size_t count_fields(std::index_sequence<k...> /*positions*/) {
  if constexpr (sizeof...(k) == 0) {
    return 0;
  } else if constexpr (!requires { S{AnyField<S, k>()...}; }) {
    return count_fields<S>(std::make_index_sequence<sizeof...(k) - 1>());
  } else {
    // Clang reaches into bases and unions with braces, and nvcc into arrays with parentheses.
    constexpr bool flat = std::is_constructible_v<S, AnyField<S, k>...> &&
                          (is_whole_field<S>(std::make_index_sequence<k>(),
                                             std::make_index_sequence<sizeof...(k) - k - 1>()) &&
                           ...);
    constexpr bool more = requires { S{AnyField<S, k>()..., {}}; } || requires {
      S{AnyField<S, k>()..., AnyField<S, 0>()};
    } || requires { S{AnyField<S, k>()..., AnyReference()}; };
    return flat && !more ? sizeof...(k) : 0;
  }
}

template <class S>
constexpr std::size_t known_field_count() {
  if constexpr (std::is_aggregate_v<S> && !requires { std::tuple_size<S>::value; }) {
    return count_fields<S>(std::make_index_sequence<max_known_fields>());
  } else {
    return 0;
  }
}

/// Calls `use` once with all fields of the object, if they are known.
template <class S>
void with_known_fields([[maybe_unused]] const S& object, [[maybe_unused]] const auto& use) {
  constexpr std::size_t count = known_field_count<S>();
  if constexpr (count == 1) {
    const auto& [a] = object;
    use(a);
  } else if constexpr (count == 2) {
    const auto& [a, b] = object;
    use(a, b);
  } else if constexpr (count == 3) {
    const auto& [a, b, c] = object;
    use(a, b, c);
  } else if constexpr (count == 4) {
    const auto& [a, b, c, d] = object;
    use(a, b, c, d);
  } else if constexpr (count == 5) {
    const auto& [a, b, c, d, e] = object;
    use(a, b, c, d, e);
  } else if constexpr (count == 6) {
    const auto& [a, b, c, d, e, f] = object;
    use(a, b, c, d, e, f);
  } else if constexpr (count == 7) {
    const auto& [a, b, c, d, e, f, g] = object;
    use(a, b, c, d, e, f, g);
  } else if constexpr (count == 8) {
    const auto& [a, b, c, d, e, f, g, h] = object;
    use(a, b, c, d, e, f, g, h);
  } else if constexpr (count == 9) {
    const auto& [a, b, c, d, e, f, g, h, i] = object;
    use(a, b, c, d, e, f, g, h, i);
  } else if constexpr (count == 10) {
    const auto& [a, b, c, d, e, f, g, h, i, j] = object;
    use(a, b, c, d, e, f, g, h, i, j);
  } else if constexpr (count == 11) {
    const auto& [a, b, c, d, e, f, g, h, i, j, k] = object;
    use(a, b, c, d, e, f, g, h, i, j, k);
  } else if constexpr (count == 12) {
    const auto& [a, b, c, d, e, f, g, h, i, j, k, l] = object;
    use(a, b, c, d, e, f, g, h, i, j, k, l);
  } else if constexpr (count == 13) {
    const auto& [a, b, c, d, e, f, g, h, i, j, k, l, m] = object;
    use(a, b, c, d, e, f, g, h, i, j, k, l, m);
  } else if constexpr (count == 14) {
    const auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = object;
    use(a, b, c, d, e, f, g, h, i, j, k, l, m, n);
  } else if constexpr (count == 15) {
    const auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o] = object;
    use(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o);
  } else if constexpr (count == 16) {
    const auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = object;
    use(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p);
  }
}

}  // namespace retape::detail
