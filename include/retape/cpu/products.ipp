#pragma once

#include <optional>
#include <type_traits>

#include "retape/core/instances.hpp"
#include "retape/cpu/copy.hpp"
#include "retape/cpu/gemm/gemm.hpp"
#include "retape/cpu/products.hpp"

namespace retape::detail::cpu {

/// A batch of matrices as `gemm` wants them: of the wide type, with one stride of 1.
template <class C>
class MatrixBatch {
 public:
  template <class T>
  explicit MatrixBatch(const Strided<const T>& source) : layout_(source.layout) {
    if constexpr (std::same_as<T, C>) {
      data_ = source.data;
      if (layout_.leading_dimension(-2, -1) || layout_.leading_dimension(-1, -2)) return;
    }
    // Matrices that broadcasting repeats are copied once.
    Layout distinct = source.layout;
    for (int axis = 0; axis < distinct.shape.rank() - 2; ++axis) {
      if (distinct.strides[axis] == 0) distinct.shape[axis] = 1;
    }
    const Layout packed = Layout::contiguous(distinct.shape);
    C* copy = copy_.emplace(packed.shape.numel()).data();
    Copying::copy(Strided<const T>{source.data, distinct}, Strided<C>{copy, packed});
    data_ = copy;
    layout_ = packed.expanded(source.layout.shape);
  }

  GemmOperand<C> operator[](Index matrix) const {
    Index offset = layout_.offset;
    for (int axis = layout_.shape.rank() - 3; axis >= 0; --axis) {
      offset += matrix % layout_.shape[axis] * layout_.strides[axis];
      matrix /= layout_.shape[axis];
    }
    const std::optional<Index> by_rows = layout_.leading_dimension(-2, -1);
    return {data_ + offset, by_rows.value_or(layout_.strides[-1]), !by_rows};
  }

 private:
  const C* data_ = nullptr;
  Layout layout_;
  std::optional<Scratch<C>> copy_;
};

inline constexpr Index small_area = 16384;

inline constexpr Index part_depth = 256;

/// A small result, such as a narrow layer's gradient, has too few blocks to share among threads.
template <class C>
void multiply_in_parts(const GemmArguments<C>& args) {
  const Index columns = args.size.columns;
  const Index depth = args.size.depth;
  const Index parts = std::min<Index>(depth / part_depth, 16) / 2 * 2;
  const Index area = args.size.rows * columns;
  const Scratch<C> sums(parts * area);
  parallel_for(parts, area * ceil_div(depth / parts, lanes), [&](Index part) {
    const Index first = depth * part / parts;
    const GemmSize size{args.size.rows, columns, depth * (part + 1) / parts - first};
    gemm<C>({size, args.a.from(0, first), args.b.from(first, 0), sums.data() + part * area});
  });
  write_start(args);
  parallel_chunks(area, [=, out = args.out, all = sums.data()](Index first, Index count) {
    for (Index part = 0; part < parts; ++part) {
      for_lanes(count, [=](Index i) { out[first + i] += all[part * area + first + i]; });
    }
  });
}

/// `start` is as in GemmArguments.
template <class T, class C>
void multiply_batch(const Strided<const T>& a, const Strided<const T>& b,
                    const std::type_identity_t<C>* start, const Strided<C>& out) {
  const Shape& shape = out.layout.shape;
  const GemmSize size{shape[-2], shape[-1], a.layout.shape[-1]};
  if (size.depth == 0) {
    return write_start<C>(
        {{shape.numel() / size.columns, size.columns, 0}, {}, {}, out.data, start});
  }

  const MatrixBatch<C> left(a);
  const MatrixBatch<C> right(b);
  const Index area = size.rows * size.columns;
  const Index matrices = shape.numel() / area;
  if (matrices == 1 && area <= small_area && size.depth >= 2 * part_depth) {
    return multiply_in_parts<C>({size, left[0], right[0], out.data, start});
  }
  // Few matrices leave the threads to each product.
  const Index work = matrices >= get_num_threads() ? area * ceil_div(size.depth, lanes) : 0;
  parallel_for(matrices, work, [&](Index matrix) {
    C* to = out.data + matrix * area;
    gemm<C>({size, left[matrix], right[matrix], to, start == out.data ? to : start});
  });
}

template <class T, class Out>
void Products::matmul(const Strided<const T>& a, const Strided<const T>& b, const Out* bias,
                      bool add, Out* out) {
  using C = Wide<T>;
  const Layout result = Layout::contiguous(a.layout.shape.with(-1, b.layout.shape[-1]));
  if (result.shape.numel() == 0) return;
  if constexpr (std::same_as<Out, C>) {
    multiply_batch(a, b, add ? out : bias, Strided<C>{out, result});
  } else {
    const Layout row = Layout::contiguous({bias != nullptr ? result.shape[-1] : 0});
    const Scratch<C> wide_bias(row.shape.numel());
    Copying::copy(Strided<const Out>{bias, row}, Strided<C>{wide_bias.data(), row});
    const Scratch<C> wide(result.shape.numel());
    multiply_batch(a, b, bias != nullptr ? wide_bias.data() : nullptr,
                   Strided<C>{wide.data(), result});
    const Strided<const C> product{wide.data(), result};
    if (add) return Copying::add(product, Strided<Out>{out, result});
    Copying::copy(product, Strided<Out>{out, result});
  }
}

#ifdef RETAPE_COMPILED
// NOLINTNEXTLINE(bugprone-macro-parentheses): T is a type
#define RETAPE_PRODUCTS_KERNELS(MARK, T) MARK(Products::matmul<T, Wide<T>>)
RETAPE_FOR_FLOATING_TYPES(RETAPE_PRODUCTS_KERNELS, RETAPE_INSTANTIATE)
RETAPE_INSTANTIATE(Products::matmul<bf16, bf16>)
RETAPE_INSTANTIATE(Products::matmul<fp16, fp16>)
#endif

}  // namespace retape::detail::cpu
