// Layouts against brute force: the list of every element's place in the storage.
#include <doctest/doctest.h>

#include <algorithm>
#include <random>
#include <utility>
#include <vector>

#include <retape/retape.hpp>

using retape::Index;
using retape::Shape;
using retape::detail::Layout;

namespace {

std::vector<Index> places(const Layout& layout) {
  std::vector<Index> result{layout.offset};
  for (int dim = 0; dim < layout.shape.rank(); ++dim) {
    for (const Index start : std::exchange(result, {})) {
      for (Index i = 0; i < layout.shape[dim]; ++i) {
        result.push_back(start + i * layout.strides[dim]);
      }
    }
  }
  return result;
}

/// If any strides fit, they are the distances from the first element to its neighbours.
bool strides_exist(const std::vector<Index>& wanted, const Shape& shape) {
  if (wanted.empty()) return true;
  Layout candidate = Layout::contiguous(shape, wanted[0]);
  for (int dim = 0; dim < shape.rank(); ++dim) {
    if (shape[dim] > 1) candidate.strides[dim] = wanted[candidate.strides[dim]] - wanted[0];
  }
  return places(candidate) == wanted;
}

class RandomLayouts {
 public:
  /// A contiguous layout after some transposes, slices and broadcasts.
  Layout view() {
    Shape shape;
    for (int rank = below(5); rank > 0; --rank) shape.push_back(below(40) == 0 ? 0 : 1 + below(6));
    Layout layout = Layout::contiguous(shape);
    for (int changes = shape.empty() ? 0 : below(4); changes > 0; --changes) {
      layout = changed(layout);
    }
    return layout;
  }

  Shape shape_with(Index count) {
    Shape shape(std::vector<Index>(below(5) + (count == 1 ? 0 : 1), 1));
    if (count == 0) shape[below(shape.rank())] = 0;
    for (Index factor = 2; factor <= count; ++factor) {
      for (; count % factor == 0; count /= factor) shape[below(shape.rank())] *= factor;
    }
    return shape;
  }

 private:
  int below(Index bound) { return static_cast<int>(engine_() % bound); }

  Layout changed(Layout layout) {
    const int axis = below(layout.shape.rank());
    const Index size = layout.shape[axis];
    if (size == 1) return layout.expanded(layout.shape.with(axis, 2 + below(3)));
    if (size == 0 || below(2) == 0) {
      const int other = below(layout.shape.rank());
      std::swap(layout.shape[axis], layout.shape[other]);
      std::swap(layout.strides[axis], layout.strides[other]);
      return layout;
    }
    const Index start = below(size);
    const Index step = 1 + below(2);
    return layout.sliced(axis, start, (size - start + step - 1) / step, step);
  }

  std::mt19937 engine_{1};
};

}  // namespace

TEST_CASE("a reshape is a view exactly when strides can express it") {
  RandomLayouts random;
  int strided_views = 0;
  int copies = 0;
  for (int trial = 0; trial < 10'000; ++trial) {
    const Layout layout = random.view();
    const Shape target = random.shape_with(layout.shape.numel());
    INFO(layout.shape, " with strides ", layout.strides, " as ", target);
    const auto reshaped = layout.reshaped(target);
    REQUIRE(reshaped.has_value() == strides_exist(places(layout), target));
    if (reshaped) {
      REQUIRE(reshaped->shape == target);
      REQUIRE(places(*reshaped) == places(layout));
    }
    strided_views += reshaped && !layout.is_contiguous() ? 1 : 0;
    copies += reshaped ? 0 : 1;
  }
  CHECK(strided_views > 500);
  CHECK(copies > 500);
}

TEST_CASE("collapsing keeps the elements, and contiguous means consecutive") {
  RandomLayouts random;
  for (int trial = 0; trial < 5'000; ++trial) {
    const Layout layout = random.view();
    INFO(layout.shape, " with strides ", layout.strides);
    const std::vector<Index> all = places(layout);
    REQUIRE(places(layout.collapsed()) == all);
    const auto gap = std::ranges::adjacent_find(all, [](Index a, Index b) { return b != a + 1; });
    REQUIRE(layout.is_contiguous() == (gap == all.end()));
  }
}
