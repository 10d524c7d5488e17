// The one place that calls cuBLASLt.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <map>
#include <mutex>
#include <optional>

#include "retape/cuda/copy.hpp"
#include "retape/cuda/fallbacks.hpp"
#include "retape/cuda/gemm/plan.hpp"
#include "retape/kernels/product.cuh"

namespace retape::detail::gpu {

class Blas {
 public:
  static Blas& instance() {
    runtime();  // selects the device in this thread
    static auto* const blas = new Blas;
    return *blas;
  }

  /// Returns false if cuBLASLt has no algorithm for the problem.
  bool run(const GemmProblem& problem, const void* a, const void* b, const void* bias,
           const void* addend, void* out) {
    const std::scoped_lock lock(mutex_);  // the workspace is for one product at a time
    if (plans_.size() >= most_plans) plans_.clear();
    const GemmPlan& plan =
        plans_.try_emplace(problem, handle_, problem, bias, workspace_bytes).first->second;
    if (!plan.supported()) return false;
    if (rehearsing()) return true;  // only now, since a fallback may need scratch
    plan.run(handle_, a, b, bias, addend, out, workspace_, workspace_bytes, cuda::stream());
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

  Matrices from(Index matrix) const { return {data + matrix * form.batch_stride, form}; }

  kernels::StridedMatrices<T> strided() const {
    const Index apart = form.leading_dimension;
    return {data, form.batch_stride, form.transposed ? 1 : apart, form.transposed ? apart : 1};
  }

  /// The alignment that every matrix's start has. It is capped at that of the allocator's blocks,
  /// so that a replay in other blocks gets the same algorithm.
  std::uint32_t alignment() const {
    const auto bits = reinterpret_cast<std::uintptr_t>(data) | form.batch_stride * sizeof(T) | 256U;
    return std::uint32_t{1} << static_cast<unsigned>(std::countr_zero(bits));
  }
};

/// What is added to a product. Either may be null.
template <class Out>
struct Addends {
  const Out* matrix = nullptr;  ///< it has the result's layout, and may be the result itself
  const Out* bias = nullptr;    ///< one row
};

/// Runs one call of cuBLASLt, or returns false if that has no algorithm. The epilogue adds `vector`
/// to each row of the result, or writes the sum of each row of `a` to it.
template <class T, class Out>
bool try_gemm(const GemmSize& size, const Matrices<const T>& a, const Matrices<const T>& b,
              const Matrices<Out>& out, const Out* addend,
              cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT,
              const Out* vector = nullptr) {
  constexpr Index largest = std::numeric_limits<std::int32_t>::max();
  require(std::max({size.rows, size.columns, size.depth}) <= largest, "matmul",
          "on a GPU, a side of a matrix must be below 2^31");
  cublasComputeType_t compute = std::same_as<T, double> ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
  if (std::same_as<T, float> && cuda::allow_tf32()) compute = CUBLAS_COMPUTE_32F_FAST_TF32;
  const GemmProblem problem{
      .size = size,
      .a = a.form,
      .b = b.form,
      .out = out.form,
      .input_type = data_type<T>,
      .output_type = data_type<Out>,
      .compute_type = compute,
      .a_alignment = a.alignment(),
      .b_alignment = b.alignment(),
      .out_alignment = std::min(out.alignment(), Matrices<const Out>{addend, {0}}.alignment()),
      .epilogue = epilogue,
      .bias_alignment = Matrices<const Out>{vector, {0}}.alignment()};
  return Blas::instance().run(problem, a.data, b.data, vector, addend, out.data);
}

/// Does the same with a bias, in the epilogue if there is an algorithm for that.
template <class T, class Out>
bool try_gemm_with_bias(const GemmSize& size, const Matrices<const T>& a,
                        const Matrices<const T>& b, const Matrices<Out>& out,
                        const Addends<Out>& addends) {
  if (try_gemm(size, a, b, out, addends.matrix, CUBLASLT_EPILOGUE_BIAS, addends.bias)) return true;
  if (addends.matrix == out.data) return false;  // the bias would overwrite it
  const Layout rows{{size.batch, size.rows, size.columns},
                    {out.form.batch_stride, out.form.leading_dimension, 1}};
  const Strided<Out> target{out.data, rows};
  Copying::copy(
      Strided<const Out>{addends.bias, Layout::contiguous({size.columns}).expanded(rows.shape)},
      target);
  if (addends.matrix != nullptr) Copying::add(Strided<const Out>{addends.matrix, rows}, target);
  return try_gemm<T, Out>(size, a, b, out, out.data);
}

/// out = a * b + addends. No size is zero.
template <class T, class Out>
void gemm(const GemmSize& size, const Matrices<const T>& a, const Matrices<const T>& b,
          const Matrices<Out>& out, Addends<Out> addends = {}) {
  // cuBLASLt's heuristic has no setting for a bias's alignment, and its kernels may read 16 bytes.
  std::optional<Scratch<Out>> aligned_bias;
  if (!aligned(addends.bias)) {
    const Layout row = Layout::contiguous({size.columns});
    Copying::copy(Strided<const Out>{addends.bias, row},
                  Strided<Out>{aligned_bias.emplace(size.columns).data(), row});
    addends.bias = aligned_bias->data();
  }
  constexpr Index largest_batch = 32768;  // some kernels have the batch on a grid's short axis
  for (Index first = 0; first < size.batch; first += largest_batch) {
    const GemmSize part{std::min(largest_batch, size.batch - first), size.rows, size.columns,
                        size.depth};
    const Matrices<const T> left = a.from(first);
    const Matrices<const T> right = b.from(first);
    const Matrices<Out> target = out.from(first);
    Addends<Out> added = addends;
    if (added.matrix != nullptr) added.matrix += first * out.form.batch_stride;
    if (added.bias != nullptr ? try_gemm_with_bias(part, left, right, target, added)
                              : try_gemm(part, left, right, target, added.matrix)) {
      continue;
    }
    Fallbacks::instance().count("products without cuBLASLt");
    launch_each(
        "matmul", part.batch * part.rows * part.columns,
        kernels::PlainProduct<T, Out>{part.rows, part.columns, part.depth, left.strided(),
                                      right.strided(), target.strided(), added.matrix, added.bias});
  }
}

}  // namespace retape::detail::gpu
