// The one place that calls cuBLASLt.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <map>
#include <mutex>

#include "retape/cuda/copy.hpp"
#include "retape/cuda/gemm/plan.hpp"

namespace retape::detail::gpu {

class Blas {
 public:
  static Blas& instance() {
    runtime();  // selects the device in this thread
    static auto* const blas = new Blas;
    return *blas;
  }

  /// Returns false if cuBLASLt has no algorithm for the problem.
  bool run(const GemmProblem& problem, const void* a, const void* b, const void* bias, bool add,
           void* out) {
    if (rehearsing()) return true;
    const std::scoped_lock lock(mutex_);  // the workspace is for one product at a time
    if (plans_.size() >= most_plans) plans_.clear();
    const GemmPlan& plan =
        plans_.try_emplace(problem, handle_, problem, bias, workspace_bytes).first->second;
    if (!plan.supported()) return false;
    plan.run(handle_, a, b, bias, add, out, workspace_, workspace_bytes, cuda::stream());
    return true;
  }

 private:
  static constexpr std::size_t most_plans = 8192;
  /// Hopper asks for this much. On any GPU it is room to split a weight gradient's long sum.
  static constexpr std::size_t workspace_bytes = std::size_t{32} << 20U;

  Blas() {
    check(cublasLtCreate(&handle_), "cublasLtCreate");
    check(cudaMalloc(&workspace_, workspace_bytes), "cudaMalloc");
  }

  std::mutex mutex_;
  cublasLtHandle_t handle_ = nullptr;
  void* workspace_ = nullptr;
  std::map<GemmProblem, GemmPlan> plans_;
};

template <class T>
inline constexpr cudaDataType_t data_type = std::same_as<T, bf16>    ? CUDA_R_16BF
                                            : std::same_as<T, fp16>  ? CUDA_R_16F
                                            : std::same_as<T, float> ? CUDA_R_32F
                                                                     : CUDA_R_64F;

template <class T>
struct Matrices {
  T* data;
  MatrixForm form;

  Matrices<const T> transposed() const {
    return {data, {form.leading_dimension, !form.transposed, form.batch_stride}};
  }
  template <std::same_as<const T> U>
  operator Matrices<U>() const {
    return {data, form};
  }

  /// The alignment that every matrix's start has. It is capped at that of the allocator's blocks,
  /// so that a replay in other blocks gets the same algorithm.
  std::uint32_t alignment() const {
    const auto bits = reinterpret_cast<std::uintptr_t>(data) | form.batch_stride * sizeof(T) | 256U;
    return std::uint32_t{1} << static_cast<unsigned>(std::countr_zero(bits));
  }
};

/// out = a * b + bias, or out += a * b. No size is zero; `bias` is one row, or null.
template <class T, class Out>
void gemm(const GemmSize& size, const Matrices<const T>& a, const Matrices<const T>& b,
          const Matrices<Out>& out, bool add = false, const Out* bias = nullptr) {
  constexpr Index largest = std::numeric_limits<std::int32_t>::max();
  constexpr Index largest_batch = 32768;  // some kernels have the batch on a grid's short axis
  require(std::max({size.rows, size.columns, size.depth}) <= largest, "matmul",
          "on a GPU, a side of a matrix must be below 2^31");
  cublasComputeType_t compute = std::same_as<T, double> ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
  if (std::same_as<T, float> && cuda::allow_tf32()) compute = CUBLAS_COMPUTE_32F_FAST_TF32;

  for (Index first = 0; first < size.batch; first += largest_batch) {
    const GemmSize part{std::min(largest_batch, size.batch - first), size.rows, size.columns,
                        size.depth};
    Out* const target = out.data + first * out.form.batch_stride;
    const auto run = [&](const Out* row, bool onto_target) {
      const std::uint32_t bias_alignment =
          row != nullptr ? Matrices<const Out>{row, {0}}.alignment() : 0;
      const GemmProblem problem{.size = part,
                                .a = a.form,
                                .b = b.form,
                                .out = out.form,
                                .input_type = data_type<T>,
                                .output_type = data_type<Out>,
                                .compute_type = compute,
                                .a_alignment = a.alignment(),
                                .b_alignment = b.alignment(),
                                .out_alignment = out.alignment(),
                                .bias_alignment = bias_alignment};
      return Blas::instance().run(problem, a.data + first * a.form.batch_stride,
                                  b.data + first * b.form.batch_stride, row, onto_target, target);
    };
    if (run(bias, add)) continue;
    if (bias != nullptr) {  // without the epilogue
      const Layout rows{{part.batch, part.rows, part.columns},
                        {out.form.batch_stride, out.form.leading_dimension, 1}};
      Copying::copy(
          Strided<const Out>{bias, Layout::contiguous({part.columns}).expanded(rows.shape)},
          Strided<Out>{target, rows});
      if (run(nullptr, true)) continue;
    }
    fail("matmul", "cuBLASLt has no algorithm for ", element_name<T>(), " matrices of [", size.rows,
         ", ", size.depth, "] and [", size.depth, ", ", size.columns, "] on ", cuda::device_name());
  }
}

}  // namespace retape::detail::gpu
