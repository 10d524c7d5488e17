// Stands in for cuDNN's attention in emulated programs, so that what leads up to it is run. It
// holds callers to attention/fused.hpp, and reads and writes nothing beyond a sequence's length.
#include <emulator.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include <retape/core/allocation_hooks.hpp>
#include <retape/core/dtype.hpp>
#include <retape/cuda/attention/fused.hpp>
#include <retape/cuda/runtime.hpp>

namespace {

namespace rt = retape;
using rt::Index;
using namespace rt::detail::gpu;

class Head {
 public:
  using Rows = std::vector<std::vector<double>>;

  Head(const FusedProblem& problem, const FusedTensors& tensors, Index batch, Index head)
      : problem_(problem), batch_(batch), head_(head) {
    const Index keys = problem.padded ? tensors.key_lengths[batch] : problem.keys;
    rt::require(keys >= 1 && (!problem.padded || tensors.query_lengths[batch] == problem.queries),
                "cuDNN", "a length is wrong");
    query_ = read(tensors.query, problem.query_steps, problem.queries, problem.width);
    key_ = read(tensors.key, problem.key_steps, keys, problem.width);
    value_ = read(tensors.value, problem.value_steps, keys, problem.value_width);
  }

  void forward(void* output, float* log_sums) const {
    Rows outputs(query_.size(), std::vector<double>(problem_.value_width));
    for (std::size_t q = 0; q < query_.size(); ++q) {
      double total = 0;
      for (std::size_t k = 0; k < visible(q); ++k) total += std::exp(score(q, k));
      for (std::size_t k = 0; k < visible(q); ++k) {
        add(outputs[q], std::exp(score(q, k)) / total, value_[k]);
      }
      log_sums[row(q)] = static_cast<float>(std::log(total));
    }
    write(output, problem_.queries, outputs);
  }

  void backward(const void* output, const float* log_sums, const void* output_grad,
                const FusedGradients& grads) const {
    const auto steps = packed(problem_.queries, problem_.value_width);
    const Rows o = read(output, steps, problem_.queries, problem_.value_width);
    const Rows d_o = read(output_grad, steps, problem_.queries, problem_.value_width);
    Rows d_query(query_.size(), std::vector<double>(problem_.width));
    Rows d_key(key_.size(), std::vector<double>(problem_.width));
    Rows d_value(key_.size(), std::vector<double>(problem_.value_width));
    for (std::size_t q = 0; q < query_.size(); ++q) {
      const double along = dot(d_o[q], o[q]);
      for (std::size_t k = 0; k < visible(q); ++k) {
        const double p = std::exp(score(q, k) - log_sums[row(q)]);
        const double d_product = p * (dot(d_o[q], value_[k]) - along) * problem_.scale;
        add(d_value[k], p, d_o[q]);
        add(d_query[q], d_product, key_[k]);
        add(d_key[k], d_product, query_[q]);
      }
    }
    write(grads.query, problem_.queries, d_query);
    write(grads.key, problem_.keys, d_key);
    write(grads.value, problem_.keys, d_value);
  }

 private:
  static double dot(const std::vector<double>& a, const std::vector<double>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }

  static void add(std::vector<double>& sum, double factor, const std::vector<double>& term) {
    for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += factor * term[i];
  }

  std::size_t visible(std::size_t q) const {
    return problem_.causal ? std::min(q + 1, key_.size()) : key_.size();
  }
  double score(std::size_t q, std::size_t k) const {
    return dot(query_[q], key_[k]) * problem_.scale;
  }
  Index row(std::size_t q) const {
    return (batch_ * problem_.heads + head_) * problem_.queries + q;
  }

  FusedProblem::Steps packed(Index length, Index width) const {
    return {length * problem_.heads * width, problem_.heads * width, width};
  }

  Index start(const void* data, const FusedProblem::Steps& steps, Index position) const {
    rt::require(
        reinterpret_cast<std::uintptr_t>(data) % 16 == 0 &&
            std::ranges::all_of(steps, [](Index step) { return step > 0 && step % 8 == 0; }),
        "cuDNN", "an array is not aligned");
    return batch_ * steps[0] + position * steps[1] + head_ * steps[2];
  }

  Rows read(const void* data, const FusedProblem::Steps& steps, Index length, Index width) const {
    Rows rows(length);
    for (Index position = 0; position < length; ++position) {
      const Index first = start(data, steps, position);
      for (Index at = first; at < first + width; ++at) {
        rows[position].push_back(problem_.brain_float
                                     ? static_cast<float>(static_cast<const rt::bf16*>(data)[at])
                                     : static_cast<float>(static_cast<const rt::fp16*>(data)[at]));
      }
    }
    return rows;
  }

  void write(void* data, Index length, const Rows& rows) const {
    for (Index position = 0; position < std::ssize(rows); ++position) {
      auto* to = static_cast<std::uint16_t*>(data) +
                 start(data, packed(length, std::ssize(rows[position])), position);
      for (const double value : rows[position]) {
        const auto single = static_cast<float>(value);
        *to++ = problem_.brain_float ? rt::bf16(single).bits : rt::fp16(single).bits;
      }
    }
  }

  const FusedProblem& problem_;
  Index batch_;
  Index head_;
  Rows query_, key_, value_;
};

bool for_each_head(const FusedProblem& problem, const FusedTensors& tensors, const auto& pass) {
  if (rt::detail::rehearsing()) return true;
  return emulator::enqueue(rt::cuda::stream(), [=] {
           for (Index n = 0; n < problem.batch * problem.heads; ++n) {
             pass(Head(problem, tensors, n / problem.heads, n % problem.heads));
           }
           return true;
         }) == cudaSuccess;
}

constexpr FusedAttention stand_in{
    [](const FusedProblem& problem, const FusedTensors& tensors, void* output, float* log_sums) {
      return for_each_head(problem, tensors,
                           [=](const Head& head) { head.forward(output, log_sums); });
    },
    [](const FusedProblem& problem, const FusedTensors& tensors, const void* output,
       const float* log_sums, const void* output_grad, const FusedGradients& grads) {
      return for_each_head(problem, tensors, [=](const Head& head) {
        head.backward(output, log_sums, output_grad, grads);
      });
    }};

[[maybe_unused]] const FusedAttention* const registered = fused_attention = &stand_in;

}  // namespace
