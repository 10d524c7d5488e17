// Ops that give one row for each sequence of a packed batch.
#pragma once

#include <algorithm>
#include <vector>

#include "retape/core/sequence_offsets.hpp"
#include "retape/ops/indexing.hpp"
#include "retape/tensor/arithmetic.hpp"

namespace retape {

namespace detail {

/// A list of the host's as a tensor with one axis.
template <DeviceTag Device>
Tensor<Index, Device> index_tensor(const std::vector<Index>& indices) {
  return tensor<Index, Device>({indices.size()}, indices);
}

/// Adds row j of the first input to row `indices[j]` of `rows` zeros, in the wide type.
template <Floating T, DeviceTag Device>
struct SumRowsOp {
  using C = Wide<T>;
  static constexpr std::string_view name = "sequence_sum";
  static constexpr bool rehearsable = true;
  Index rows;

  Output<C> shape(InputShapes in) const { return {in[0].with(0, rows)}; }
  Reads reads(Wanted /*wanted*/) const { return Reads{}.input(1); }

  void forward(const Forward<T, Device>& pass) const {
    C* const sums = pass.template output<C>();
    Backend<Device>::fill(Strided<C>{sums, Layout::contiguous(pass.output_shape())}, C{0});
    Backend<Device>::add_rows(split_around(pass.output_shape(), 0), pass.input_shape(0)[0],
                              pass.input_data(0), pass.template input_data<Index>(1), std::nullopt,
                              sums);
  }

  void backward(const Backward<T, Device>& pass) const {
    const Shape& shape = pass.input_shape(0);
    Backend<Device>::select_rows(
        split_around(shape.with(0, rows), 0), shape[0], pass.template output_grad_data<C>(),
        pass.template input_data<Index>(1), pass.template input_grad<C>(0));
  }
};

template <Floating T, DeviceTag Device>
Tensor<Wide<T>, Device> sequence_sum(const Tensor<T, Device>& x, const SequenceOffsets& offsets) {
  return apply_op(SumRowsOp<T, Device>{offsets.count()}, x,
                  index_tensor<Device>(offsets.sequence_ids()));
}

/// The shape [rows, 1, 1...], which broadcasts one number to each row of `shape`.
inline Shape one_per_row(const Shape& shape) {
  Shape column{shape[0]};
  while (column.rank() < shape.rank()) column.push_back(1);
  return column;
}

}  // namespace detail

/// Averages each sequence of a packed `x`: from [tokens, ...] to [sequences, ...]. An empty
/// sequence gives zeros.
template <FloatingTensor X>
TensorOf<X> sequence_mean(const X& x, const SequenceOffsets& offsets) {
  using C = Wide<ElementOf<X>>;
  detail::check_packed(x.shape(), offsets, "sequence_mean", "the input");
  std::vector<Index> lengths(offsets.count());
  for (Index k = 0; k < offsets.count(); ++k) lengths[k] = std::max<Index>(offsets.length(k), 1);
  const auto sums = detail::sequence_sum<ElementOf<X>, DeviceOf<X>>(x, offsets);
  return cast<ElementOf<X>>(sums /
                            tensor<C, DeviceOf<X>>(detail::one_per_row(sums.shape()), lengths));
}

}  // namespace retape
