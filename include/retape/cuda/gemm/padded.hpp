// Tensor cores want rows that are multiples of 16 bytes, and a vocabulary of 30,522 or 50,265 is
// not. So a large product with such rows runs on copies that are filled up with zeros.
#pragma once

#include <algorithm>
#include <optional>

#include "retape/cuda/gemm/gemm.hpp"

namespace retape::detail::gpu {

/// The sizes at which every operand has aligned rows. They are `size` if that is so already, or if
/// the copies would cost more than they gain.
inline GemmSize aligned_size(const GemmSize& size, const MatrixForm& a, const MatrixForm& b) {
  if (size.batch > 1 || std::min({size.rows, size.columns, size.depth}) < 128) return size;
  const auto side = [](Index length, bool contiguous) {
    return contiguous ? round_up(length, 8) : length;
  };
  return {1, side(size.rows, a.transposed), side(size.columns, true),
          side(size.depth, !a.transposed || b.transposed)};
}

/// Memory for a matrix with more rows or columns, in the same orientation.
template <class T>
class PaddedMatrix {
 public:
  PaddedMatrix(const MatrixForm& form, const Shape& shape, const Shape& padded)
      : own_{shape, form.transposed ? Strides{1, form.leading_dimension}
                                    : Strides{form.leading_dimension, 1}},
        form_{form.transposed ? padded[0] : padded[1], form.transposed},
        whole_{padded, form.transposed ? Strides{1, padded[0]} : Strides{padded[1], 1}},
        memory_(padded.numel()) {}

  Matrices<T> matrices() const { return {memory_.data(), form_}; }

  void read(const T* source) const {
    Copying::copy(Strided<const T>{source, own_}, Strided<T>{memory_.data(), corner()});
    for (const int axis : {0, 1}) {
      const Index first = own_.shape[axis];
      Copying::fill(
          Strided<T>{memory_.data(), whole_.sliced(axis, first, whole_.shape[axis] - first)}, T{});
    }
  }

  void write(T* target) const {
    Copying::copy(Strided<const T>{memory_.data(), corner()}, Strided<T>{target, own_});
  }

 private:
  Layout corner() const { return {own_.shape, whole_.strides}; }

  Layout own_;
  MatrixForm form_;
  Layout whole_;
  Scratch<T> memory_;
};

/// An operand where it lies if it has the padded shape, and otherwise a padded copy.
template <class T>
struct PaddedOperand {
  PaddedOperand(const Matrices<const T>& source, const Shape& shape, const Shape& padded)
      : matrices(source) {
    if (source.data == nullptr || shape == padded) return;
    copy.emplace(source.form, shape, padded).read(source.data);
    matrices = copy->matrices();
  }

  Matrices<const T> matrices;
  std::optional<PaddedMatrix<T>> copy;
};

/// `gemm` for one matrix, at the sizes `padded`.
template <class T, class Out>
void padded_gemm(const GemmSize& size, const GemmSize& padded, const Matrices<const T>& a,
                 const Matrices<const T>& b, const Matrices<Out>& out,
                 const Addends<Out>& addends) {
  const PaddedOperand<T> left(a, {size.rows, size.depth}, {padded.rows, padded.depth});
  const PaddedOperand<T> right(b, {size.depth, size.columns}, {padded.depth, padded.columns});
  if (size.rows == padded.rows && size.columns == padded.columns) {
    return gemm<T, Out>(padded, left.matrices, right.matrices, out, addends);
  }
  const PaddedOperand<Out> bias({addends.bias, {size.columns}}, {1, size.columns},
                                {1, padded.columns});
  const PaddedMatrix<Out> result(out.form, {size.rows, size.columns},
                                 {padded.rows, padded.columns});
  if (addends.matrix != nullptr) result.read(addends.matrix);
  gemm<T, Out>(padded, left.matrices, right.matrices, result.matrices(),
               {addends.matrix != nullptr ? result.matrices().data : nullptr, bias.matrices.data});
  result.write(out.data);
}

}  // namespace retape::detail::gpu
