// An op as a user would write it, with public names alone.
#pragma once

#include <span>
#include <string_view>

#include <retape/cpu/threads.hpp>
#include <retape/ops.hpp>

namespace retape::testing {

/// The arithmetic of one row of `x * cumsum(a, 1) * w`. `sums` is a row of scratch.
template <Floating T>
struct GatedRow {
  using C = Wide<T>;
  Index width;
  const T *x, *a, *w;
  const T* dy = nullptr;
  C *dx = nullptr, *da = nullptr, *dw_by_row = nullptr;

  RETAPE_HOST_DEVICE void running_sums(Index row, C* sums) const {
    C total = 0;
    for (Index i = 0; i < width; ++i) sums[i] = total += static_cast<C>(a[row * width + i]);
  }

  RETAPE_HOST_DEVICE void forward(Index row, C* sums, T* y) const {
    running_sums(row, sums);
    for (Index i = 0, at = row * width; i < width; ++i, ++at) {
      y[at] = static_cast<T>(static_cast<C>(x[at]) * sums[i] * static_cast<C>(w[i]));
    }
  }

  /// It reads both gradients before it writes either, which would lose a term if they overlapped.
  RETAPE_HOST_DEVICE void backward(Index row, C* sums) const {
    running_sums(row, sums);
    C later = 0;
    for (Index i = width - 1, at = row * width + i; i >= 0; --i, --at) {
      const auto g = static_cast<C>(dy[at]);
      later += g * static_cast<C>(x[at]) * static_cast<C>(w[i]);
      const C da_so_far = da != nullptr ? da[at] : 0;
      if (dx != nullptr) dx[at] += g * sums[i] * static_cast<C>(w[i]);
      if (da != nullptr) da[at] = da_so_far + later;
      dw_by_row[at] = g * static_cast<C>(x[at]) * sums[i];
    }
  }
};

template <Floating C>
struct AddColumns {
  Index rows, width;
  const C* from;
  C* to;

  RETAPE_HOST_DEVICE void operator()(Index column) const {
    for (Index row = 0; row < rows; ++row) to[column] += from[row * width + column];
  }
};

/// `x * cumsum(a, 1) * w`, for x and a [rows, width], with its kernels for the CPU.
template <Floating T>
struct GatedSum {
  using C = Wide<T>;
  static constexpr std::string_view name = "gated_sum";
  static constexpr Index work = 1 << 14;  // so that even a few short rows get all threads

  Shape shape(InputShapes in) const { return in[0]; }
  Reads reads(Wanted /*wanted*/) const { return Reads{}.input(0).input(1).input(2); }

  void forward(const Forward<T>& pass) const {
    const GatedRow<T> task = inputs_of(pass);
    parallel_for_with_scratch<C>(pass.input_shape(0)[0], work, task.width,
                                 [task, y = pass.output()](Index row, std::span<C> sums) {
                                   task.forward(row, sums.data(), y);
                                 });
  }

  void backward(const Backward<T>& pass) const {
    backward_with(pass, [](Index rows, const GatedRow<T>& task) {
      parallel_for_with_scratch<C>(rows, work, task.width, [task](Index row, std::span<C> sums) {
        task.backward(row, sums.data());
      });
    });
  }

 protected:
  template <class Pass>
  static GatedRow<T> inputs_of(const Pass& pass) {
    return {pass.input_shape(0)[1], pass.input_data(0), pass.input_data(1), pass.input_data(2)};
  }

  template <DeviceTag Device, class RunRows>
  static void backward_with(const Backward<T, Device>& pass, const RunRows& run_rows) {
    const Index rows = pass.input_shape(0)[0];
    GatedRow<T> task = inputs_of(pass);
    const Scratch<C, Device> dw_by_row(rows * task.width);
    task.dy = pass.output_grad_data();
    task.dx = pass.input_grad_accumulator(0);
    task.da = pass.input_grad_accumulator(1);
    task.dw_by_row = dw_by_row.data();
    run_rows(rows, task);
    if (C* dw = pass.input_grad_accumulator(2)) {
      for_each_index<Device>(name, task.width, rows,
                             AddColumns<C>{rows, task.width, dw_by_row.data(), dw});
    }
  }
};

template <Floating T, DeviceTag Device>
Tensor<T, Device> composed_gated_sum(const Tensor<T, Device>& x, const Tensor<T, Device>& a,
                                     const Tensor<T, Device>& w) {
  return x * cumsum(a, 1) * w;
}

}  // namespace retape::testing
