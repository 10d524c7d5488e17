// cuBLASLt's heuristic and matmul, which hold the caller to what the manual requires.
#include <algorithm>
#include <cstring>
#include <limits>

#include "asan.hpp"
#include "limits.hpp"
#include "matmul_descriptors.hpp"
#include "matrix_product.hpp"
#include "streams.hpp"

using namespace emulator::detail;

namespace {

constexpr std::uint64_t wanted_workspace_bytes = 4096;
constexpr std::uintptr_t workspace_alignment = 256;
/// The widest access that a kernel makes. One may read the bias so, whatever its address
/// (pytorch#194497).
constexpr std::uintptr_t widest_access = 16;

/// Everything that an algorithm is chosen for.
struct Problem {
  MatmulOperation operation;
  MatrixLayout a, b, c, d;

  bool operator==(const Problem&) const = default;
};

struct Algorithm {
  /// Without the bias pointer, which may change between calls.
  Problem problem;
  std::array<std::uint32_t, 4> alignments;
  std::uint64_t workspace_bytes;

  bool operator==(const Algorithm&) const = default;
};

struct Heuristic {
  /// A cublasLtMatmulAlgo_t holds a place in this list, counted from 1.
  std::vector<Algorithm> chosen;
  bool epilogues_available = true;
  bool products_available = true;
};

std::uintptr_t address(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

Problem read_problem(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                     cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c,
                     cublasLtMatrixLayout_t d) {
  require(handle != nullptr, "the handle is null", CUBLAS_STATUS_NOT_INITIALIZED);
  return {contents<MatmulOperation>(operation), contents<MatrixLayout>(a),
          contents<MatrixLayout>(b), contents<MatrixLayout>(c != nullptr ? c : d),
          contents<MatrixLayout>(d)};
}

void check_types(const Problem& problem) {
  const auto input = problem.a.type, output = problem.d.type;
  const auto compute = problem.operation.compute_type, scale = problem.operation.scale_type;
  const bool narrow = input == CUDA_R_16F || input == CUDA_R_16BF;
  const auto all_are = [&](cudaDataType type) {
    return input == type && output == type && scale == static_cast<std::int32_t>(type);
  };
  const bool listed = (compute == CUBLAS_COMPUTE_64F && all_are(CUDA_R_64F)) ||
                      (compute == CUBLAS_COMPUTE_32F_FAST_TF32 && all_are(CUDA_R_32F)) ||
                      (compute == CUBLAS_COMPUTE_32F && all_are(CUDA_R_32F)) ||
                      (compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F && narrow &&
                       (output == input || output == CUDA_R_32F));
  require_supported(listed && problem.b.type == input && problem.c.type == output,
                    "the combination of types is not supported");
}

/// Only C may repeat one row or column, through a leading dimension of 0.
Matrices view(const MatrixLayout& layout, std::int32_t transform, bool may_broadcast = false) {
  constexpr std::uint64_t largest = std::numeric_limits<std::int32_t>::max();
  require_supported(layout.order == CUBLASLT_ORDER_COL || layout.order == CUBLASLT_ORDER_ROW,
                    "the order is not emulated");
  require_supported(layout.rows > 0 && layout.columns > 0,
                    "the manual does not define products of empty matrices");
  require_supported(layout.rows <= largest && layout.columns <= largest,
                    "a dimension does not fit in 32 bits");
  require_valid(layout.batches > 0, "the batch count is not positive");
  require_supported(layout.batch_stride >= 0, "negative batch strides are not emulated");
  require_valid(transform == CUBLAS_OP_N || transform == CUBLAS_OP_T || transform == CUBLAS_OP_C,
                "unknown transform");
  const bool by_column = layout.order == CUBLASLT_ORDER_COL;
  const auto rows = static_cast<std::int64_t>(layout.rows);
  const auto columns = static_cast<std::int64_t>(layout.columns);
  const std::int64_t leading = layout.leading_dimension;
  require_valid(leading >= (by_column ? rows : columns) || (may_broadcast && leading == 0),
                "a leading dimension is too small");
  const Matrices stored{.type = static_cast<cudaDataType>(layout.type),
                        .rows = rows,
                        .columns = columns,
                        .batches = layout.batches,
                        .row_stride = by_column ? 1 : leading,
                        .column_stride = by_column ? leading : 1,
                        .batch_stride = layout.batch_stride};
  return transform == CUBLAS_OP_N ? stored : stored.transposed();
}

BiasRole bias_role(const Problem& problem) {
  const MatmulOperation& operation = problem.operation;
  if (operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT) return BiasRole::none;
  require_supported(problem.d.order == CUBLASLT_ORDER_COL, "a bias needs D in column order");
  require_supported(
      operation.bias_type == -1 || operation.bias_type == static_cast<std::int32_t>(problem.d.type),
      "the bias does not have D's type");
  if (operation.epilogue == CUBLASLT_EPILOGUE_BIAS) return BiasRole::added;
  if (operation.epilogue == CUBLASLT_EPILOGUE_BGRADA) return BiasRole::sums_of_a;
  require_supported(operation.epilogue == CUBLASLT_EPILOGUE_BGRADB, "the epilogue is not emulated");
  return BiasRole::sums_of_b;
}

/// The product, as yet without scalars or matrix pointers. Refuses impossible problems.
MatrixProduct describe(const Problem& problem) {
  check_types(problem);
  const MatmulOperation& operation = problem.operation;
  const Matrices a = view(problem.a, operation.transform_a);
  const Matrices b = view(problem.b, operation.transform_b);
  const Matrices c = view(problem.c, CUBLAS_OP_N, true), d = view(problem.d, CUBLAS_OP_N);
  require_valid(a.rows == d.rows && b.columns == d.columns && a.columns == b.rows,
                "m, n or k differs between the matrices");
  require_valid(c.rows == d.rows && c.columns == d.columns && problem.c.order == problem.d.order,
                "C and D differ in shape or order");
  require_valid(a.batches == d.batches && b.batches == d.batches && c.batches == d.batches,
                "the batch counts differ");
  const BiasRole role = bias_role(problem);
  const Matrices bias{.data = operation.bias,
                      .type = d.type,
                      .rows = role == BiasRole::sums_of_b ? d.columns : d.rows,
                      .columns = 1,
                      .batches = d.batches,
                      .row_stride = 1,
                      .batch_stride = operation.bias_batch_stride};
  return {a, b, c, d, bias, 1, 0, role, operation.compute_type == CUBLAS_COMPUTE_32F_FAST_TF32};
}

Problem without_bias_pointer(Problem problem) {
  problem.operation.bias = nullptr;
  return problem;
}

bool has_algorithm(const MatrixProduct& product) {
  if (!immortal<Heuristic>().products_available) return false;
  // The manual is silent, but the tests of NVIDIA's nvmath-python take bias gradients only of an
  // operand that is contiguous along the bias.
  if (product.bias_role == BiasRole::sums_of_a && product.a.row_stride != 1) return false;
  if (product.bias_role == BiasRole::sums_of_b && product.b.column_stride != 1) return false;
  return product.bias_role == BiasRole::none || immortal<Heuristic>().epilogues_available;
}

Algorithm choose(const Problem& problem, const MatmulPreference& preference) {
  return {without_bias_pointer(problem), preference.alignments,
          std::min(preference.workspace_bytes, wanted_workspace_bytes)};
}

cublasLtMatmulAlgo_t remember(const Algorithm& algorithm) {
  auto& chosen = immortal<Heuristic>().chosen;
  const auto place =
      static_cast<std::uint64_t>(std::ranges::find(chosen, algorithm) - chosen.begin());
  if (place == chosen.size()) chosen.push_back(algorithm);
  return {{place + 1}};
}

Algorithm recall(const cublasLtMatmulAlgo_t* handle, const Problem& problem) {
  if (handle == nullptr) {
    require_supported(has_algorithm(describe(problem)), "no algorithm has this epilogue");
    return choose(problem, {});
  }
  const auto& chosen = immortal<Heuristic>().chosen;
  const std::uint64_t place = handle->data[0] - 1;
  require_valid(place < chosen.size(), "the algorithm did not come from the heuristic");
  require_supported(chosen[place].problem == without_bias_pointer(problem),
                    "the algorithm was chosen for other descriptors");
  return chosen[place];
}

struct Operand {
  Matrices matrices;
  std::uintptr_t alignment;
  bool written;
};

/// The memory that the call touches. C is left out where it is unread, or is D.
std::vector<Operand> operands_of(const MatrixProduct& product, const Algorithm& algorithm) {
  const auto [a, b, c, d] = algorithm.alignments;
  std::vector<Operand> operands{{product.a, a, false}, {product.b, b, false}, {product.d, d, true}};
  if (product.c.data == product.d.data) {
    require_valid(algorithm.problem.c == algorithm.problem.d, "C is D, with another layout");
    operands.back().alignment = std::max(c, d);
  } else if (product.beta != 0) {
    operands.push_back({product.c, c, false});
  }
  if (product.bias_role != BiasRole::none) {
    require_valid(product.bias.data != nullptr, "the epilogue has no bias pointer");
    operands.push_back({product.bias, widest_access, product.bias_role != BiasRole::added});
  }
  return operands;
}

struct Run {
  std::uintptr_t begin, end;
  bool written;
};

void append_contiguous_runs(const Operand& operand, std::vector<Run>& runs) {
  const Matrices& given = operand.matrices;
  const bool by_column = given.row_stride == 1 && (given.column_stride != 1 || given.columns == 1);
  const Matrices matrices = by_column ? given : given.transposed();
  const bool packed = matrices.column_stride == matrices.rows;
  const std::int64_t length = packed ? matrices.rows * matrices.columns : matrices.rows;
  for (std::int64_t batch = 0; batch < matrices.batches; ++batch) {
    for (std::int64_t column = 0; column < (packed ? 1 : matrices.columns); ++column) {
      const std::int64_t offset = batch * matrices.batch_stride + column * matrices.column_stride;
      const std::uintptr_t begin = address(matrices.data) + offset * matrices.element_bytes();
      runs.push_back({begin, begin + length * matrices.element_bytes(), operand.written});
    }
  }
}

/// Compares runs, not whole spans, since slices of one buffer may interleave without touching.
void check_overlaps(std::vector<Run> runs) {
  std::ranges::sort(runs, {}, &Run::begin);
  std::uintptr_t touched_end = 0, written_end = 0;
  for (const Run& run : runs) {
    require_valid(run.begin >= (run.written ? touched_end : written_end),
                  "an output overlaps an operand, the workspace or itself");
    touched_end = std::max(touched_end, run.end);
    if (run.written) written_end = run.end;
  }
}

void check_memory(const std::vector<Operand>& operands, void* workspace, std::size_t bytes) {
  std::vector<Run> runs;
  for (const Operand& operand : operands) {
    const Matrices& matrices = operand.matrices;
    require_valid(emulator::is_device_memory(matrices.data, matrices.span_bytes()),
                  "an operand is not within a device allocation");
    require_supported(address(matrices.data) % operand.alignment == 0 &&
                          address(matrices.data) % matrices.element_bytes() == 0,
                      "an operand is less aligned than when the algorithm was chosen");
    append_contiguous_runs(operand, runs);
  }
  if (bytes > 0) {
    require_valid(address(workspace) % workspace_alignment == 0,
                  "the workspace is not aligned to 256 bytes");
    require_valid(emulator::is_device_memory(workspace, bytes),
                  "the workspace is not within a device allocation");
    runs.push_back({address(workspace), address(workspace) + bytes, true});
  }
  check_overlaps(std::move(runs));
}

double read_scalar(const void* scalar, const MatmulOperation& operation) {
  require_valid(scalar != nullptr && !emulator::is_device_memory(scalar, 1),
                "alpha or beta is not in host memory");
  return operation.scale_type == CUDA_R_64F ? *static_cast<const double*>(scalar)
                                            : *static_cast<const float*>(scalar);
}

/// The arithmetic runs without ASan, and another stream may have freed an operand since the call.
void check_still_allocated(const std::vector<Operand>& operands) {
  for (const Operand& operand : operands) {
    const Matrices& matrices = operand.matrices;
    if (__asan_region_is_poisoned(const_cast<void*>(matrices.data), matrices.span_bytes()) !=
        nullptr)
      fail("cublasLtMatmul ran on memory at %p that is freed or not yet allocated", matrices.data);
  }
}

}  // namespace

void emulator::set_epilogues_available(bool available) {
  const std::scoped_lock lock(mutex());
  immortal<Heuristic>().epilogues_available = available;
}

void emulator::set_products_available(bool available) {
  const std::scoped_lock lock(mutex());
  immortal<Heuristic>().products_available = available;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int requested,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* returned) {
  return api_call(__func__, [&] {
    ++tally().heuristic_queries;
    require_valid(requested > 0 && results != nullptr && returned != nullptr,
                  "no room for results");
    *returned = 0;
    const Problem problem = read_problem(handle, operation, a, b, c, d);
    const Algorithm algorithm = choose(problem, contents<MatmulPreference>(preference));
    if (!has_algorithm(describe(problem))) return CUBLAS_STATUS_SUCCESS;
    results[0] = {remember(algorithm), algorithm.workspace_bytes, CUBLAS_STATUS_SUCCESS, 1, {}};
    *returned = 1;
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algo,
                              void* workspace, std::size_t workspace_bytes, cudaStream_t stream) {
  return api_call(__func__, [&] {
    try {
      require_stream_of_current_device(stream);
    } catch (const Refusal& refusal) {
      throw Refusal{CUBLAS_STATUS_EXECUTION_FAILED, refusal.reason};
    }
    const Problem problem = read_problem(handle, operation, a_layout, b_layout, c_layout, d_layout);
    MatrixProduct product = describe(problem);
    product.a.data = a;
    product.b.data = b;
    product.c.data = c;
    product.d.data = d;
    product.alpha = read_scalar(alpha, problem.operation);
    product.beta = read_scalar(beta, problem.operation);
    const Algorithm algorithm = recall(algo, problem);
    const std::size_t scratch_bytes = algorithm.workspace_bytes;
    require_valid(workspace_bytes >= scratch_bytes,
                  "the workspace is smaller than the algorithm needs");
    const std::vector<Operand> operands = operands_of(product, algorithm);
    check_memory(operands, workspace, workspace_bytes);

    ++tally().matmuls;
    tally().last_matmul = {problem.operation.epilogue, problem.operation.compute_type, product.beta,
                           d};
    push_unless_dry(stream, [=] {
      check_still_allocated(operands);
      if (scratch_bytes > 0) std::memset(workspace, limits::poison, scratch_bytes);
      compute(product);
    });
    return CUBLAS_STATUS_SUCCESS;
  });
}
