// Attention as graphs of cudnn-frontend. Describing them takes neither a GPU nor a handle.
#pragma once

#include <cudnn_frontend.h>

#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "retape/cuda/attention/fused.hpp"

namespace retape::detail::gpu::cudnn {

namespace fe = cudnn_frontend;
using Graph = fe::graph::Graph;

/// The number by which a graph knows each tensor.
namespace uid {
enum : std::int64_t {
  query = 1,
  key,
  value,
  query_lengths,
  key_lengths,
  output,
  log_sums,
  output_grad,
  query_grad,
  key_grad,
  value_grad,
  dropout_mask,
  offsets,  ///< the first of `ragged_arrays` numbers
};
}  // namespace uid

/// The address of every tensor that a graph reads or writes.
using VariantPack = std::unordered_map<std::int64_t, void*>;

/// A tensor as cuDNN sees it: the axes are [batch, heads, length, width] in any order in memory.
struct Layout {
  std::int64_t uid;
  fe::DataType_t type;
  std::vector<std::int64_t> dims;
  std::vector<std::int64_t> strides;

  void describe(fe::graph::Tensor_attributes& tensor) const {
    tensor.set_uid(uid).set_data_type(type).set_dim(dims).set_stride(strides);
  }

  auto as_input(Graph& graph) const {
    fe::graph::Tensor_attributes tensor;
    describe(tensor);
    return graph.tensor(tensor);
  }

  void as_output(fe::graph::Tensor_attributes& tensor) const { describe(tensor.set_output(true)); }
};

inline fe::DataType_t element_type(const FusedProblem& p) {
  return p.brain_float ? fe::DataType_t::BFLOAT16 : fe::DataType_t::HALF;
}

inline Index heads_of(const FusedProblem& p, std::int64_t id) {
  const bool by_key =
      id == uid::key || id == uid::value || id == uid::key_grad || id == uid::value_grad;
  return by_key ? p.key_heads : p.heads;
}

inline Layout strided(const FusedProblem& p, std::int64_t id, Index length, Index width,
                      const FusedProblem::Steps& steps) {
  const auto [batch_step, length_step, head_step] = steps;
  return {id,
          element_type(p),
          {p.batch, heads_of(p, id), length, width},
          {batch_step, head_step, length_step, 1}};
}

inline Layout contiguous(const FusedProblem& p, std::int64_t id, Index length, Index width) {
  const Index token = heads_of(p, id) * width;
  return strided(p, id, length, width, {length * token, token, width});
}

/// Before cuDNN 9.26, the backward pass reads no other layout correctly.
inline Layout log_sums_layout(const FusedProblem& p) {
  return {uid::log_sums,
          fe::DataType_t::FLOAT,
          {p.batch, p.heads, p.queries, 1},
          {p.heads * p.queries, p.queries, 1, 1}};
}

inline Layout dropout_mask_layout(const FusedProblem& p) {
  return {uid::dropout_mask,
          element_type(p),
          {p.batch, p.heads, p.queries, p.keys},
          {p.heads * p.queries * p.keys, p.queries * p.keys, p.keys, 1}};
}

inline Layout one_per_sequence(std::int64_t id, fe::DataType_t type, Index count) {
  return {id, type, {count, 1, 1, 1}, {1, 1, 1, 1}};
}

/// What the two passes share. Given `sm`, such as 90, the frontend asks no device for it.
template <class Attributes>
struct GraphStart {
  using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;

  FusedProblem p;
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  Tensor query, key, value;
  Attributes attributes;

  GraphStart(const FusedProblem& problem, int sm) : p(problem) {
    graph->set_sm_version(sm)
        .set_io_data_type(element_type(p))
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    query = input(strided(p, uid::query, p.queries, p.width, p.query_steps), Ragged::query);
    key = input(strided(p, uid::key, p.keys, p.width, p.key_steps), Ragged::key);
    value = input(strided(p, uid::value, p.keys, p.value_width, p.value_steps), Ragged::value);
    attributes.set_name("attention").set_attn_scale(p.scale);
    if (p.causal) {
      attributes.set_diagonal_alignment(fe::DiagonalAlignment_t::TOP_LEFT)
          .set_diagonal_band_right_bound(0);
    }
    if (p.ragged) {
      const auto lengths = [&](std::int64_t id) {
        return one_per_sequence(id, fe::DataType_t::INT32, p.batch).as_input(*graph);
      };
      attributes.set_padding_mask(true)
          .set_seq_len_q(lengths(uid::query_lengths))
          .set_seq_len_kv(lengths(uid::key_lengths));
    }
  }

  Tensor input(const Layout& layout, Ragged array) {
    return with_offsets(layout.as_input(*graph), array);
  }

  void output(const Tensor& tensor, const Layout& layout, Ragged array) {
    layout.as_output(*with_offsets(tensor, array));
  }

  static Tensor constant(float value) {
    return std::make_shared<fe::graph::Tensor_attributes>(value);
  }

 private:
  Tensor with_offsets(Tensor tensor, Ragged array) {
    if (!p.ragged) return tensor;
    const int k = static_cast<int>(array);
    if (!offsets_[k]) {
      offsets_[k] =
          one_per_sequence(uid::offsets + k, fe::DataType_t::INT64, p.batch + 1).as_input(*graph);
    }
    tensor->set_ragged_offset(offsets_[k]);
    return tensor;
  }

  std::array<Tensor, ragged_arrays> offsets_;
};

/// cuDNN's "stats" are max + ln(sum(exp(score - max))) of the scaled and masked scores. They are
/// never ragged, since Ampere's backward pass could not read them.
inline std::unique_ptr<Graph> forward_graph(const FusedProblem& p, int sm) {
  GraphStart<fe::graph::SDPA_attributes> g(p, sm);
  if (p.dropout_scale > 0) {
    g.attributes.set_dropout(dropout_mask_layout(p).as_input(*g.graph),
                             g.constant(p.dropout_scale));
  }
  const auto [output, stats] =
      g.graph->sdpa(g.query, g.key, g.value, g.attributes.set_generate_stats(true));
  g.output(output, contiguous(p, uid::output, p.queries, p.value_width), Ragged::output);
  log_sums_layout(p).as_output(*stats);
  return std::move(g.graph);
}

inline std::unique_ptr<Graph> backward_graph(const FusedProblem& p, int sm) {
  GraphStart<fe::graph::SDPA_backward_attributes> g(p, sm);
  if (p.dropout_scale > 0) {
    g.attributes.set_dropout(dropout_mask_layout(p).as_input(*g.graph), g.constant(p.dropout_scale),
                             g.constant(1 / p.dropout_scale));
  }
  const auto output = g.input(contiguous(p, uid::output, p.queries, p.value_width), Ragged::output);
  const auto grad =
      g.input(contiguous(p, uid::output_grad, p.queries, p.value_width), Ragged::output);
  const auto stats = log_sums_layout(p).as_input(*g.graph);
  const auto [query_grad, key_grad, value_grad] =
      g.graph->sdpa_backward(g.query, g.key, g.value, output, grad, stats, g.attributes);
  g.output(query_grad, contiguous(p, uid::query_grad, p.queries, p.width), Ragged::query_grad);
  g.output(key_grad, contiguous(p, uid::key_grad, p.keys, p.width), Ragged::key_grad);
  g.output(value_grad, contiguous(p, uid::value_grad, p.keys, p.value_width), Ragged::value_grad);
  return std::move(g.graph);
}

/// Adds the offsets of the arrays from `first` to `last`.
inline void add_offsets(const FusedTensors& tensors, Ragged first, Ragged last, VariantPack& pack) {
  for (int k = static_cast<int>(first); k <= static_cast<int>(last); ++k) {
    pack[uid::offsets + k] = const_cast<std::int64_t*>(tensors.offsets[k]);
  }
}

// cuDNN takes what it only reads through `void*` too.
inline VariantPack forward_pack(const FusedProblem& p, const FusedTensors& tensors,
                                const void* output, const float* log_sums) {
  VariantPack pack{{uid::query, const_cast<void*>(tensors.query)},
                   {uid::key, const_cast<void*>(tensors.key)},
                   {uid::value, const_cast<void*>(tensors.value)},
                   {uid::output, const_cast<void*>(output)},
                   {uid::log_sums, const_cast<float*>(log_sums)}};
  if (p.dropout_scale > 0) pack[uid::dropout_mask] = const_cast<void*>(tensors.dropout_mask);
  if (p.ragged) {
    pack[uid::query_lengths] = const_cast<std::int32_t*>(tensors.query_lengths);
    pack[uid::key_lengths] = const_cast<std::int32_t*>(tensors.key_lengths);
    add_offsets(tensors, Ragged::query, Ragged::output, pack);
  }
  return pack;
}

inline VariantPack backward_pack(const FusedProblem& p, const FusedTensors& tensors,
                                 const void* output, const float* log_sums, const void* output_grad,
                                 const FusedGradients& grads) {
  VariantPack pack = forward_pack(p, tensors, output, log_sums);
  pack[uid::output_grad] = const_cast<void*>(output_grad);
  pack[uid::query_grad] = grads.query;
  pack[uid::key_grad] = grads.key;
  pack[uid::value_grad] = grads.value;
  if (p.ragged) add_offsets(tensors, Ragged::query_grad, Ragged::value_grad, pack);
  return pack;
}

}  // namespace retape::detail::gpu::cudnn
