// From a graph to a compiled plan, or to the finding that cuDNN has none that can be trusted.
#pragma once

#include <cudnn_frontend.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/cuda/attention/fused.hpp"
#include "retape/cuda/cudnn/graphs.hpp"

namespace retape::detail::gpu::cudnn {

enum class Pass : std::uint8_t { forward, backward };

inline std::unique_ptr<Graph> graph_of(Pass pass, const FusedProblem& problem, int sm) {
  return pass == Pass::forward ? forward_graph(problem, sm) : backward_graph(problem, sm);
}

/// Returns false for a problem that cuDNN accepts but might get wrong. A `version` is like 91900.
inline bool is_trusted(Pass pass, const FusedProblem& p, int sm, std::size_t version) {
  if (version < 91002) return false;  // the first release after the faulty 9.10.0 and 9.10.1
  // A kernel may take a row's maximum before it scales. NaN would also be no key for the cache.
  if (!std::isfinite(p.scale) || p.scale <= 0) return false;
  if (p.dropout_scale > 0 && version >= 91100 && version < 91400) return false;  // faulty dropout
  if (pass == Pass::forward || p.ragged) return true;

  if (version < 91501 && p.keys % 128 != 0) return false;  // reads out of bounds
  // Hopper leaves the empty half of the last 128 keys unmasked, so dQ is NaN in rows whose
  // log-sum-exp is below -88.7. No release is known to be free of this.
  const bool tail_is_masked = p.causal && p.queries <= p.keys;
  return sm / 10 != 9 || p.keys % 128 != 64 || tail_is_masked;
}

/// Tells "not supported" from a fault. The frontend passes on cuDNN's statuses only as text.
inline bool is_refusal(const fe::error_t& error) {
  const auto mentions = [&](const char* text) {
    return error.err_msg.find(text) != std::string::npos;
  };
  // cuDNN counts a missing library as "not supported", but that should not just make runs slow.
  for (const char* fault : {"PREREQUISITE_MISSING", "SUBLIBRARY", "CUDNN_STATUS_INTERNAL_ERROR",
                            "CUDNN_STATUS_EXECUTION_FAILED"}) {
    if (mentions(fault)) return false;
  }
  return error.code == fe::error_code_t::GRAPH_NOT_SUPPORTED ||
         mentions("CUDNN_STATUS_NOT_SUPPORTED") || mentions("No valid engine configs") ||
         mentions("Deselecting execution plan");
}

/// Runs a call of the frontend, which reports some failures by result and others by exception.
template <class Call>
fe::error_t attempt(const Call& call) {
  try {
    return call();
  } catch (const fe::cudnnException& thrown) {
    return {fe::error_code_t::CUDNN_BACKEND_API_FAILED, thrown.what()};
  }
}

inline void check(const fe::error_t& result, std::string_view step) {
  if (result.is_bad()) fail("cuDNN", step, " failed: ", result.err_msg);
}

/// Returns false if cuDNN does not support the step, and throws for any other failure.
inline bool accepted(const fe::error_t& result, std::string_view step) {
  if (result.is_bad() && is_refusal(result)) return false;
  check(result, step);
  return true;
}

/// Asks cuDNN's heuristics for engines, best first. A graph with device properties needs no handle.
inline bool find_engines(Graph& graph, cudnnHandle_t handle) {
  return accepted(attempt([&] { return graph.validate(); }), "validation") &&
         accepted(attempt([&] { return graph.build_operation_graph(handle); }), "lowering") &&
         accepted(attempt([&] { return graph.create_execution_plans({fe::HeurMode_t::A}); }),
                  "the search for an engine");
}

/// Takes the first engine that compiles. `Graph::build_plans` would not say why none did.
inline bool compile(Graph& graph) {
  fe::error_t fault;
  for (std::int64_t engine = 0; engine < graph.get_execution_plan_count(); ++engine) {
    const fe::error_t result = attempt([&] { return graph.build_plan_at_index(engine); });
    if (result.is_good()) return true;
    if (fault.is_good() && !is_refusal(result)) fault = result;
  }
  check(fault, "compilation");
  return false;
}

struct Plan {
  std::unique_ptr<Graph> graph;  ///< null where cuDNN has no plan
  std::int64_t workspace_bytes = 0;
};

inline Plan make_plan(std::unique_ptr<Graph> graph, cudnnHandle_t handle,
                      const std::vector<fe::NumericalNote_t>& barred = {}) {
  if (!find_engines(*graph, handle) || !compile(graph->deselect_numeric_notes(barred))) return {};
  std::int64_t bytes = 0;
  check(graph->get_workspace_size(bytes), "the workspace query");
  return {std::move(graph), bytes};
}

}  // namespace retape::detail::gpu::cudnn
