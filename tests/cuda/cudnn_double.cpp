// Stands in for cuDNN's attention in emulated programs, so that what leads up to it is run. It
// holds callers to attention/fused.hpp, and writes nothing beyond a sequence's length, nor for a
// key that no query sees.
#include <emulator.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>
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
      : problem_(problem), tensors_(tensors), batch_(batch), head_(head) {
    const Index queries = problem.ragged ? tensors.query_lengths[batch] : problem.queries;
    const Index keys = problem.ragged ? tensors.key_lengths[batch] : problem.keys;
    const bool follows_empty = problem.ragged && batch > 0 && tensors.key_lengths[batch - 1] == 0;
    rt::require(queries >= 0 && queries <= problem.queries && keys >= 0 && keys <= problem.keys &&
                    (queries == 0) == (keys == 0) && (keys == 0 || !follows_empty),
                "cuDNN", "a length is wrong");
    query_ = read(tensors.query, Ragged::query, queries);
    key_ = read(tensors.key, Ragged::key, keys);
    value_ = read(tensors.value, Ragged::value, keys);
    // The real kernels work in whole tiles, and so multiply by the mask's padding too.
    for (Index at = 0; problem.dropout_scale > 0 && at < problem.queries * problem.keys; at += 61) {
      const float kept = number(tensors.dropout_mask, row(0) * problem.keys + at);
      rt::require(kept == 0 || kept == 1, "cuDNN", "the dropout mask has ", kept);
    }
  }

  void forward(void* output, float* log_sums) const {
    Rows outputs(query_.size(), std::vector<double>(problem_.value_width));
    for (std::size_t q = 0; q < query_.size(); ++q) {
      double total = 0;
      for (std::size_t k = 0; k < visible(q); ++k) total += std::exp(score(q, k));
      for (std::size_t k = 0; k < visible(q); ++k) {
        add(outputs[q], std::exp(score(q, k)) / total * dropout(q, k), value_[k]);
      }
      log_sums[row(q)] = static_cast<float>(std::log(total));
    }
    write(output, Ragged::output, outputs);
  }

  /// The heads of a group come in order, and add up their gradients of keys and values.
  void backward(const void* output, const float* log_sums, const void* output_grad,
                const FusedGradients& grads) const {
    const Rows o = read(output, Ragged::output, std::ssize(query_));
    const Rows d_o = read(output_grad, Ragged::output, std::ssize(query_));
    const std::size_t seen = query_.empty() ? 0 : visible(query_.size() - 1);
    Rows d_query(query_.size(), std::vector<double>(problem_.width));
    static thread_local Rows d_key;
    static thread_local Rows d_value;
    if (head_ % group() == 0) {
      d_key.assign(seen, std::vector<double>(problem_.width));
      d_value.assign(seen, std::vector<double>(problem_.value_width));
    }
    for (std::size_t q = 0; q < query_.size(); ++q) {
      const double along = dot(d_o[q], o[q]);
      for (std::size_t k = 0; k < visible(q); ++k) {
        const double p = std::exp(score(q, k) - log_sums[row(q)]);
        const double d_product =
            p * (dot(d_o[q], value_[k]) * dropout(q, k) - along) * problem_.scale;
        add(d_value[k], p * dropout(q, k), d_o[q]);
        add(d_query[q], d_product, key_[k]);
        add(d_key[k], d_product, query_[q]);
      }
    }
    write(grads.query, Ragged::query_grad, d_query);
    write(grads.key, Ragged::key_grad, d_key);
    write(grads.value, Ragged::value_grad, d_value);
  }

 private:
  static double dot(const std::vector<double>& a, const std::vector<double>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }

  static void add(std::vector<double>& sum, double factor, const std::vector<double>& term) {
    for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += factor * term[i];
  }

  Index group() const { return problem_.heads / problem_.key_heads; }

  static bool is_by_key(Ragged array) {
    return array != Ragged::query && array != Ragged::output && array != Ragged::query_grad;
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

  double dropout(std::size_t q, std::size_t k) const {
    if (problem_.dropout_scale == 0) return 1;
    return number(tensors_.dropout_mask, row(q) * problem_.keys + k) * problem_.dropout_scale;
  }

  float number(const void* data, Index at) const {
    return problem_.brain_float ? static_cast<float>(static_cast<const rt::bf16*>(data)[at])
                                : static_cast<float>(static_cast<const rt::fp16*>(data)[at]);
  }

  Index width_of(Ragged array) const {
    using enum Ragged;
    return array == value || array == output || array == value_grad ? problem_.value_width
                                                                    : problem_.width;
  }

  FusedProblem::Steps steps_of(Ragged array) const {
    using enum Ragged;
    if (array == query) return problem_.query_steps;
    if (array == key) return problem_.key_steps;
    if (array == value) return problem_.value_steps;
    const Index length = is_by_key(array) ? problem_.keys : problem_.queries;
    const Index heads = is_by_key(array) ? problem_.key_heads : problem_.heads;
    const Index width = width_of(array);
    return {length * heads * width, heads * width, width};
  }

  Index start(const void* data, Ragged array, Index position) const {
    const FusedProblem::Steps steps = steps_of(array);
    const std::int64_t* const offsets = tensors_.offsets[static_cast<int>(array)];
    const auto aligned = [](const void* pointer) {
      return reinterpret_cast<std::uintptr_t>(pointer) % 16 == 0;
    };
    rt::require(
        aligned(data) && aligned(offsets) && aligned(tensors_.key_lengths) &&
            aligned(tensors_.query_lengths) &&
            std::ranges::all_of(steps, [](Index step) { return step > 0 && step % 8 == 0; }),
        "cuDNN", "an array is not aligned");
    const Index within =
        position * steps[1] + (is_by_key(array) ? head_ / group() : head_) * steps[2];
    if (!problem_.ragged) return batch_ * steps[0] + within;
    rt::require(offsets[batch_] % steps[1] == 0 && offsets[batch_] + within < offsets[batch_ + 1],
                "cuDNN", "an offset is wrong");
    return offsets[batch_] + within;
  }

  Rows read(const void* data, Ragged array, Index length) const {
    Rows rows(length);
    for (Index position = 0; position < length; ++position) {
      const Index first = start(data, array, position);
      for (Index at = 0; at < width_of(array); ++at)
        rows[position].push_back(number(data, first + at));
    }
    return rows;
  }

  void write(void* data, Ragged array, const Rows& rows) const {
    for (Index position = 0; position < std::ssize(rows); ++position) {
      auto* to = static_cast<std::uint16_t*>(data) + start(data, array, position);
      for (const double value : rows[position]) {
        const auto single = static_cast<float>(value);
        *to++ = problem_.brain_float ? rt::bf16(single).bits : rt::fp16(single).bits;
      }
    }
  }

  const FusedProblem& problem_;
  const FusedTensors& tensors_;
  Index batch_;
  Index head_;
  Rows query_, key_, value_;
};

bool for_each_head(bool backward, const FusedProblem& problem, const FusedTensors& tensors,
                   const auto& pass) {
  if (rt::detail::rehearsing()) return true;
  static std::set<std::pair<bool, FusedProblem>> plans;
  const bool new_plan = plans.emplace(backward, problem).second;
  return emulator::enqueue_library_call(rt::cuda::stream(), new_plan, [=] {
           for (Index n = 0; n < problem.batch * problem.heads; ++n) {
             pass(Head(problem, tensors, n / problem.heads, n % problem.heads));
           }
         }) == cudaSuccess;
}

constexpr FusedAttention stand_in{
    [](const FusedProblem& problem, const FusedTensors& tensors, void* output, float* log_sums) {
      return for_each_head(false, problem, tensors,
                           [=](const Head& head) { head.forward(output, log_sums); });
    },
    [](const FusedProblem& problem, const FusedTensors& tensors, const void* output,
       const float* log_sums, const void* output_grad, const FusedGradients& grads) {
      return for_each_head(true, problem, tensors, [=](const Head& head) {
        head.backward(output, log_sums, output_grad, grads);
      });
    }};

[[maybe_unused]] const FusedAttention* const registered = fused_attention = &stand_in;

}  // namespace
