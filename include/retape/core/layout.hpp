#pragma once

#include <optional>

#include "retape/core/shape.hpp"

namespace retape::detail {

/// Where a tensor's elements lie in its storage. Callers have checked every argument.
struct Layout {
  Shape shape;
  Strides strides;
  Index offset = 0;

  [[gnu::noinline]] static Layout contiguous(const Shape& shape, Index offset = 0) {
    Layout layout{shape, shape, offset};
    Index stride = 1;
    for (int dim = shape.rank() - 1; dim >= 0; --dim) {
      layout.strides[dim] = stride;
      stride *= shape[dim];
    }
    return layout;
  }

  bool is_contiguous() const {
    Index expected = 1;
    for (int dim = shape.rank() - 1; dim >= 0; --dim) {
      if (shape[dim] != 1 && strides[dim] != expected) return shape.numel() == 0;
      expected *= shape[dim];
    }
    return true;
  }

  Layout permuted(const Dims& order) const {
    Layout result = *this;
    for (int dim = 0; dim < order.rank(); ++dim) {
      result.shape[dim] = shape[static_cast<int>(order[dim])];
      result.strides[dim] = strides[static_cast<int>(order[dim])];
    }
    return result;
  }

  Layout sliced(int axis, Index start, Index count, Index step = 1) const {
    Layout result = *this;
    result.shape[axis] = count;
    result.strides[axis] *= count > 1 ? step : 1;
    // An empty window must not point past the storage.
    result.offset = result.shape.numel() == 0 ? 0 : offset + start * strides[axis];
    return result;
  }

  [[gnu::noinline]] Layout expanded(const Shape& target) const {
    if (target == shape) return *this;
    Layout result{target, target, offset};
    for (int dim = -target.rank(); dim < 0; ++dim) {
      result.strides[dim] = dim >= -shape.rank() && shape[dim] != 1 ? strides[dim] : 0;
    }
    return result;
  }

  /// The step along `outer`, if matrices are stored with `inner` as their contiguous axis.
  std::optional<Index> leading_dimension(int outer, int inner) const {
    const Index width = shape[inner];
    if (width != 1 && strides[inner] != 1) return std::nullopt;
    if (shape[outer] == 1) return width;
    if (strides[outer] < width) return std::nullopt;
    return strides[outer];
  }

  /// The same elements in the same order, on the fewest axes (and at least one).
  [[gnu::noinline]] Layout collapsed() const {
    if (is_contiguous()) return {{shape.numel()}, {1}, offset};
    Layout result{{}, {}, offset};
    for (int dim = 0; dim < shape.rank(); ++dim) {
      if (shape[dim] == 1) continue;
      if (!result.shape.empty() && result.strides[-1] == strides[dim] * shape[dim]) {
        result.shape[-1] *= shape[dim];
        result.strides[-1] = strides[dim];
      } else {
        result.shape.push_back(shape[dim]);
        result.strides.push_back(strides[dim]);
      }
    }
    return result.shape.empty() ? Layout{{1}, {1}, offset} : result;
  }

  /// The same elements under another shape, if strides can express that.
  std::optional<Layout> reshaped(const Shape& target) const {
    Layout result = contiguous(target, offset);
    if (is_contiguous()) return result;

    // Each evenly spaced run must split exactly into axes of the target.
    const Layout runs = collapsed();
    int run = runs.shape.rank() - 1;
    Index covered = 1;
    for (int dim = target.rank() - 1; dim >= 0; --dim) {
      if (covered == runs.shape[run] && run > 0) {
        --run;
        covered = 1;
      }
      result.strides[dim] = runs.strides[run] * covered;
      covered *= target[dim];
      if (runs.shape[run] % covered != 0) return std::nullopt;
    }
    return result;
  }
};

/// How a backend sees a tensor: `data[layout.offset]` is its first element.
template <class T>
struct Strided {
  T* data = nullptr;
  Layout layout;
};

}  // namespace retape::detail
