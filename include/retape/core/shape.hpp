// Shapes, and the rule of broadcasting.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <ostream>
#include <ranges>

#include "retape/core/compiler_check.hpp"
#include "retape/core/error.hpp"

namespace retape {

/// The type of sizes, positions, token ids and labels.
using Index = std::int64_t;

namespace detail {
template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;
}  // namespace detail

/// Up to eight sizes, one per axis. Negative positions count from the end.
class Shape {
 public:
  using value_type = Index;
  static constexpr int max_rank = 8;

  Shape() = default;

  template <detail::Integer... Sizes>
  Shape(Sizes... sizes) : sizes_{static_cast<Index>(sizes)...}, rank_(sizeof...(Sizes)) {
    static_assert(sizeof...(Sizes) <= max_rank, "retape: a tensor has at most 8 axes");
  }

  template <std::ranges::input_range Sizes>
    requires(!std::same_as<Sizes, Shape> && detail::Integer<std::ranges::range_value_t<Sizes>>)
  Shape(const Sizes& sizes) {
    for (const auto size : sizes) push_back(static_cast<Index>(size));
  }

  int rank() const { return rank_; }
  std::size_t size() const { return static_cast<std::size_t>(rank_); }
  bool empty() const { return rank_ == 0; }
  const Index* begin() const { return sizes_.data(); }
  const Index* end() const { return sizes_.data() + rank_; }
  Index operator[](int dim) const { return sizes_[axis(dim, "Shape")]; }
  Index& operator[](int dim) { return sizes_[axis(dim, "Shape")]; }

  /// The product of the sizes, so 1 without axes.
  Index numel() const {
    Index count = 1;
    for (const Index size : *this) count *= size;
    return count;
  }

  /// `dim` as a position from the front; throws in the name of `op` if there is no such axis.
  int axis(Index dim, std::string_view op) const {
    if (dim < -rank_ || dim >= rank_) refuse_axis(dim, op);
    return static_cast<int>(dim < 0 ? dim + rank_ : dim);
  }

  /// The sizes of the axes in [first, last).
  Shape slice(int first, int last) const;

  /// A copy in which axis `dim` has another size.
  Shape with(int dim, Index size) const {
    Shape changed = *this;
    changed[dim] = size;
    return changed;
  }

  void push_back(Index size) { insert(rank_, size); }

  void insert(int position, Index size);

  void erase(int dim);

  friend bool operator==(const Shape& a, const Shape& b) {
    int dim = 0;
    while (dim < a.rank_ && a.sizes_[dim] == b.sizes_[dim]) ++dim;
    return dim == a.rank_ && a.rank_ == b.rank_;
  }

  friend std::ostream& operator<<(std::ostream& out, const Shape& shape) {
    out << '[';
    for (int dim = 0; dim < shape.rank_; ++dim) out << (dim > 0 ? ", " : "") << shape.sizes_[dim];
    return out << ']';
  }

 private:
  [[noreturn, gnu::cold]] void refuse_axis(Index dim, std::string_view op) const;

  std::array<Index, max_rank> sizes_{};
  int rank_ = 0;
};

/// A list of axes: `1`, `{0, -1}`.
using Dims = Shape;

/// Steps between neighbours along each axis, in elements.
using Strides = Shape;

namespace detail {

inline constexpr Index max_elements = Index{1} << 48;

constexpr Index ceil_div(Index count, Index step) { return (count + step - 1) / step; }
constexpr Index round_up(Index count, Index step) { return ceil_div(count, step) * step; }

/// Refuses a shape from the user that is negative, or so large that its strides could overflow.
void check_sizes(const Shape& shape, std::string_view op);

/// NumPy's rule: aligned from the right, sizes are equal or one of them is 1.
std::optional<Shape> try_broadcast(const Shape& a, const Shape& b);

Shape broadcast(const Shape& a, const Shape& b, std::string_view op);

/// A contiguous tensor seen as [outer, size, inner] around the axes in [first, last).
struct AxisSplit {
  Index outer;
  Index size;
  Index inner;
};

AxisSplit split_around(const Shape& shape, int first, int last);

AxisSplit split_around(const Shape& shape, int axis);

}  // namespace detail
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/core/shape.ipp"
#endif
