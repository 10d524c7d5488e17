// cuBLASLt's descriptors and algorithm for one kind of product. Its epilogues need column-major
// matrices, so row-major C = A * B is posed as transpose(C) = transpose(B) * transpose(A).
#pragma once

#include <cublasLt.h>

#include <array>
#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "retape/core/shape.hpp"

namespace retape::detail::gpu {

inline void check(cublasStatus_t status, std::string_view call) {
  if (status != CUBLAS_STATUS_SUCCESS) fail(call, cublasLtGetStatusString(status));
}

/// A batch of row-major matrices, or of their transposes. Distances are in elements.
struct MatrixForm {
  Index leading_dimension;
  bool transposed = false;
  Index batch_stride = 0;

  auto operator<=>(const MatrixForm&) const = default;
};

struct GemmSize {
  Index batch;
  Index rows;
  Index columns;
  Index depth;

  auto operator<=>(const GemmSize&) const = default;
};

/// All that the choice of an algorithm depends on.
struct GemmProblem {
  GemmSize size;
  MatrixForm a, b, out;
  cudaDataType_t input_type, output_type;
  cublasComputeType_t compute_type;
  std::uint32_t a_alignment, b_alignment, out_alignment;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  std::uint32_t bias_alignment = 0;  ///< of the bias, or of its gradient

  auto operator<=>(const GemmProblem&) const = default;
};

class GemmPlan {
 public:
  GemmPlan(cublasLtHandle_t handle, const GemmProblem& problem, const void* bias,
           std::uint64_t workspace_bytes)
      : a_(layout(problem.input_type, problem.size.batch, problem.size.rows, problem.size.depth,
                  problem.a)),
        b_(layout(problem.input_type, problem.size.batch, problem.size.depth, problem.size.columns,
                  problem.b)),
        out_(layout(problem.output_type, problem.size.batch, problem.size.rows,
                    problem.size.columns, problem.out)),
        in_double_(problem.compute_type == CUBLAS_COMPUTE_64F) {
    cublasLtMatmulDesc_t operation = nullptr;
    check(cublasLtMatmulDescCreate(&operation, problem.compute_type,
                                   in_double_ ? CUDA_R_64F : CUDA_R_32F),
          "cublasLtMatmulDescCreate");
    operation_.reset(operation);
    set(CUBLASLT_MATMUL_DESC_TRANSA, problem.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, problem.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (bias != nullptr) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE, problem.epilogue);
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);  // the heuristic looks at its alignment
    }
    choose_algorithm(handle, problem, workspace_bytes);
  }

  bool supported() const { return algorithm_.has_value(); }

  /// out = a * b + addend, with the epilogue. The addend may be null, or `out` itself.
  void run(cublasLtHandle_t handle, const void* a, const void* b, const void* bias,
           const void* addend, void* out, void* workspace, std::size_t workspace_bytes,
           cudaStream_t stream) const {
    static constexpr std::array<float, 2> floats{0, 1};
    static constexpr std::array<double, 2> doubles{0, 1};
    const auto number = [&](std::size_t n) -> const void* {
      if (in_double_) return &doubles[n];
      return &floats[n];
    };
    if (bias != nullptr) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    check(cublasLtMatmul(handle, operation_.get(), number(1), b, b_.get(), a, a_.get(),
                         number(addend != nullptr ? 1 : 0), addend != nullptr ? addend : out,
                         out_.get(), out, out_.get(), &algorithm_.value(), workspace,
                         workspace_bytes, stream),
          "cublasLtMatmul");
  }

 private:
  template <auto destroy>
  struct Destroy {
    void operator()(auto* descriptor) const { destroy(descriptor); }
  };
  using MatrixLayout =
      std::unique_ptr<cublasLtMatrixLayoutOpaque_t, Destroy<cublasLtMatrixLayoutDestroy>>;

  /// A stored row is a column to cuBLASLt.
  static MatrixLayout layout(cudaDataType_t type, Index batch, Index rows, Index columns,
                             const MatrixForm& form) {
    if (form.transposed) std::swap(rows, columns);
    cublasLtMatrixLayout_t raw = nullptr;
    check(cublasLtMatrixLayoutCreate(&raw, type, columns, rows, form.leading_dimension),
          "cublasLtMatrixLayoutCreate");
    MatrixLayout owned(raw);
    const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
      check(cublasLtMatrixLayoutSetAttribute(raw, attribute, &value, sizeof value),
            "cublasLtMatrixLayoutSetAttribute");
    };
    if (batch > 1) {
      set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batch));
      set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, form.batch_stride);
    }
    return owned;
  }

  template <class Value>
  void set(cublasLtMatmulDescAttributes_t attribute, Value value) const {
    check(cublasLtMatmulDescSetAttribute(operation_.get(), attribute,
                                         static_cast<const void*>(&value), sizeof value),
          "cublasLtMatmulDescSetAttribute");
  }

  /// Takes the heuristic's first choice. Timing candidates would make a replay depend on luck.
  void choose_algorithm(cublasLtHandle_t handle, const GemmProblem& problem,
                        std::uint64_t workspace_bytes) {
    cublasLtMatmulPreference_t preference = nullptr;
    check(cublasLtMatmulPreferenceCreate(&preference), "cublasLtMatmulPreferenceCreate");
    const std::unique_ptr<cublasLtMatmulPreferenceOpaque_t,
                          Destroy<cublasLtMatmulPreferenceDestroy>>
        owned(preference);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value),
            "cublasLtMatmulPreferenceSetAttribute");
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.b_alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.a_alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.out_alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.out_alignment);
    if (problem.output_type == CUDA_R_16BF || problem.output_type == CUDA_R_16F) {
      // The other schemes of split-K would round partial sums to 16 bits.
      prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
             std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    }

    cublasLtMatmulHeuristicResult_t result{};
    int found = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle, operation_.get(), b_.get(), a_.get(), out_.get(),
                                       out_.get(), preference, 1, &result, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return;
    check(status, "cublasLtMatmulAlgoGetHeuristic");
    if (found > 0 && result.state == CUBLAS_STATUS_SUCCESS) algorithm_ = result.algo;
  }

  MatrixLayout a_;
  MatrixLayout b_;
  MatrixLayout out_;
  std::unique_ptr<cublasLtMatmulDescOpaque_t, Destroy<cublasLtMatmulDescDestroy>> operation_;
  std::optional<cublasLtMatmulAlgo_t> algorithm_;
  bool in_double_;
};

}  // namespace retape::detail::gpu
