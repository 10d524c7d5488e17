// Shares attention's heads among the threads, and gives each its kernel and its memory.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "retape/core/bytes.hpp"
#include "retape/core/instances.hpp"
#include "retape/cpu/attention.hpp"
#include "retape/cpu/attention/passes.hpp"
#include "retape/cpu/attention/short_heads.hpp"
#include "retape/cpu/copy.hpp"
#include "retape/cpu/gemm/units.hpp"
#include "retape/cpu/kept_buffer.hpp"

namespace retape::detail::cpu {

inline namespace RETAPE_VECTOR_NAMESPACE {

/// Replaces an input by a contiguous copy, unless the elements of each row are neighbours already.
template <class T>
class UnitStride {
 public:
  UnitStride(Strided<const T>& input, const Index* offsets) {
    if (input.layout.strides[3] == 1 || input.layout.shape[3] <= 1) return;
    Strided<const T> whole = input;
    Shape& shape = whole.layout.shape;
    if (offsets != nullptr) shape = shape.with(1, offsets[shape[0]]).with(0, 1);
    const Layout packed = Layout::contiguous(shape);
    Copying::copy(whole, Strided<T>{copy_.emplace(shape.numel()).data(), packed});
    input = {copy_->data(), {input.layout.shape, packed.strides}};
  }

 private:
  std::optional<Scratch<T>> copy_;
};

/// Each query head writes a gradient of its own for its keys or values, so that heads need not wait
/// for each other. Where heads share keys, this holds those gradients and sums each group's.
template <class T>
class GradientByQueryHead {
 public:
  GradientByQueryHead(const AttentionArguments<T>& args, Index width, T* target)
      : split_{tokens_of(args) * args.key.layout.shape[2], args.group(), width}, target_(target) {
    if (target != nullptr && split_.size > 1) parts_.emplace(split_.outer * split_.size * width);
  }

  T* data() const { return parts_ ? parts_->data() : target_; }

  void sum_groups() const {
    if (!parts_) return;
    const Index group = split_.size;
    const Index width = split_.inner;
    parallel_for(split_.outer, group * width, [=, parts = data(), to = target_](Index row) {
      for_vectors<Wide<T>>(width, [=](Index i, Index left) {
        Vector<Wide<T>> sum{};
        for (Index k = 0; k < group; ++k)
          sum += load_wide(parts + (row * group + k) * width + i, left);
        store_rounded(sum, left, to + row * width + i);
      });
    });
  }

 private:
  static Index tokens_of(const AttentionArguments<T>& args) {
    const Shape& key = args.key.layout.shape;
    return args.packed.keys != nullptr ? args.packed.keys[key[0]] : key[0] * key[1];
  }

  AxisSplit split_;
  T* target_;
  std::optional<Scratch<T>> parts_;
};

/// One pass over all heads.
template <class T>
class AttentionTasks {
 public:
  /// In the forward pass, `output_grad` and `grads` are null.
  struct Arrays {
    const T* output;
    const Strided<const T>* output_grad = nullptr;
    const AttentionGradients<T>* grads = nullptr;
  };

  AttentionTasks(const AttentionArguments<T>& args, Arrays arrays) : args_(args), arrays_(arrays) {}

  /// Calls `use(pass)` with the `HeadPass` of each head, or with the `ShortHeads` that it is among.
  template <class Use>
  void run(const Use& use) const {
    if (heads_ == 0) return;
    // What is allocated below must not depend on a mask's values.
    if (run_short_heads(use) == batch_ && args_.padded.data == nullptr) return;

    // Heads that add to the same part of a broadcast bias run in order, in one task.
    const auto span = [&](int bias_axis, Index size) {
      const bool shared = is_backward() && arrays_.grads->bias.data != nullptr &&
                          arrays_.grads->bias.layout.strides[bias_axis] == 0;
      return shared ? std::max<Index>(size, 1) : 1;
    };
    const Index batch_span = span(0, batch_);
    const Index head_span = span(1, heads_);
    const Index head_tasks = heads_ / head_span;
    const std::vector<Index> long_ones = long_sequences();
    for_tasks(std::ssize(long_ones) * heads_, [&](Index task, std::byte* memory) {
      const Index count = std::ssize(long_ones);
      run_head(long_ones[task % count], task / count, false, memory, use);
    });
    for_tasks(batch_ / batch_span * head_tasks, [&](Index task, std::byte* memory) {
      if (std::ranges::binary_search(long_ones, task / head_tasks)) return;
      for (Index k = 0; k < batch_span * head_span; ++k) {
        run_head(task / head_tasks + k / head_span, task % head_tasks + k % head_span, true, memory,
                 use);
      }
    });
  }

 private:
  using Widening = VectorKernel<Wide<T>>;

  bool is_backward() const { return arrays_.grads != nullptr; }

  /// Groups heads of like lengths, and returns how many sequences it took.
  template <class Use>
  Index run_short_heads(const Use& use) const {
    using Group = ShortHeads<T>;
    if (rehearsing() && args_.padded.data != nullptr) return 0;
    std::vector<std::pair<Index, Index>> by_length;
    for (Index batch = 0; batch < batch_; ++batch) {
      const AttentionHead<T> head(args_, batch, 0);
      if (Group::takes(head)) by_length.emplace_back(head.queries + head.keys, batch);
    }
    std::ranges::sort(by_length);
    const Index count = std::ssize(by_length) * heads_;
    parallel_for(ceil_div(count, Group::n), parallel_grain / 2, [&](Index task) {
      std::vector<AttentionHead<T>> heads;
      heads.reserve(Group::n);
      for (Index k = task * Group::n; k < std::min((task + 1) * Group::n, count); ++k) {
        heads.emplace_back(args_, by_length[k / heads_].second, k % heads_);
      }
      Group group(heads, kept_buffer().template room<Wide<T>>(Group::memory_size));
      use(group);
    });
    return std::ssize(by_length);
  }

  /// Threads claim consecutive tasks. So that none claims all heads of a packed sequence which is
  /// much longer than the rest, such sequences get a loop of their own, with the heads outermost.
  std::vector<Index> long_sequences() const {
    std::vector<Index> found;
    if (args_.packed.keys == nullptr || batch_ == 0) return found;
    const Index limit = std::max<Index>(2 * args_.packed.keys[batch_] / batch_, 128);
    for (Index batch = 0; batch < batch_; ++batch) {
      if (rows_of_sequence(args_.packed.keys, 0, batch).count > limit) found.push_back(batch);
    }
    return found;
  }

  /// A head of up to 2 MiB is packed into a buffer that each thread keeps. A larger one goes into
  /// scratch, so that a budget counts it and it is freed afterwards.
  template <class Task>
  void for_tasks(Index tasks, const Task& task) const {
    constexpr Index most_kept_bytes = 2_MiB;
    const HeadSize longest{args_.query.layout.shape[1], args_.key.layout.shape[1],
                           args_.query.layout.shape[3], args_.value.layout.shape[3],
                           args_.padded.data != nullptr};
    const auto bytes_for = [&]<class Kernel>(Kernel) {
      return AttentionBuffers<Kernel, T>(nullptr, longest, is_backward()).bytes;
    };
    const Index bytes = std::max(bytes_for(Widening{}), with_kernel<T, Widening>(bytes_for));
    const Index sets = bytes > most_kept_bytes ? buffer_sets(tasks) : 0;
    std::optional<Scratch<std::byte>> scratch;
    if (sets > 0) scratch.emplace(sets * bytes);
    parallel_for(tasks, 4 * longest.keys * (longest.queries + longest.width), [&](Index k) {
      task(k, sets > 0 ? scratch->data() + buffer_set_of(k, tasks, sets) * bytes
                       : kept_buffer().template room<std::byte>(std::max<Index>(bytes, 1)));
    });
  }

  [[gnu::noinline]] static KeptBuffer& kept_buffer() {
    thread_local KeptBuffer buffer;
    return buffer;
  }

  template <class Use>
  void run_head(Index batch, Index head_index, bool prefetch, std::byte* memory,
                const Use& use) const {
    const AttentionHead<T> head(args_, batch, head_index);
    if (ShortHeads<T>::takes(head)) return;
    const NextHeadFetch fetch = prefetch ? fetch_after(batch, head_index) : NextHeadFetch{};
    const auto run_with = [&]<class Kernel>(Kernel) {
      const HeadPass<Kernel, T> pass(head, fetch, memory, is_backward());
      use(pass);
    };
    // The bf16 units do not repay the packing of pairs in a head this small.
    if (std::min(head.queries, head.keys) <= lanes) return run_with(Widening{});
    with_kernel<T, Widening>(run_with);
  }

  [[gnu::noinline]] NextHeadFetch fetch_after(Index batch, Index head) const {
    NextHeadFetch fetch;
    if (++head == heads_) {
      head = 0;
      if (++batch == batch_) return fetch;
    }
    const AttentionHead<T> next(args_, batch, head);
    const auto input = [&](GemmOperand<T> rows, Index count, Index width) {
      fetch.add(rows.data, rows.leading_dimension, count, width);
    };
    const auto output = [&](const T* all, GemmRange rows, Index width) {
      if (all != nullptr)
        fetch.add(next.in_output(all, rows, width), heads_ * width, rows.count, width);
    };
    input(next.by_query(args_.query), next.queries, next.width);
    input(next.by_key(args_.key), next.keys, next.width);
    input(next.by_key(args_.value), next.keys, next.value_width);
    output(arrays_.output, next.query_rows, next.value_width);
    if (!is_backward()) return fetch;
    input(next.by_query(*arrays_.output_grad), next.queries, next.value_width);
    output(arrays_.grads->query, next.query_rows, next.width);
    output(arrays_.grads->key, next.key_rows, next.width);
    output(arrays_.grads->value, next.key_rows, next.value_width);
    return fetch;
  }

  AttentionArguments<T> args_;
  Arrays arrays_;
  Index batch_ = args_.query.layout.shape[0];
  Index heads_ = args_.query.layout.shape[2];
  UnitStride<T> query_{args_.query, args_.packed.queries};
  UnitStride<T> key_{args_.key, args_.packed.keys};
  UnitStride<T> value_{args_.value, args_.packed.keys};
};

}  // namespace RETAPE_VECTOR_NAMESPACE

template <class T>
void Attention::attention(const AttentionArguments<T>& args, T* output, Wide<T>* normalisers) {
  AttentionTasks<T>(args, {output}).run([=](auto& pass) { pass.forward(output, normalisers); });
}

template <class T>
void Attention::attention_backward(const AttentionArguments<T>& args, const T* output,
                                   const Wide<T>* normalisers, const Strided<const T>& output_grad,
                                   const AttentionGradients<T>& grads) {
  Strided<const T> incoming = output_grad;
  const UnitStride<T> copy(incoming, args.packed.queries);
  const GradientByQueryHead<T> key(args, args.key.layout.shape[3], grads.key);
  const GradientByQueryHead<T> value(args, args.value.layout.shape[3], grads.value);
  const AttentionGradients<T> by_head{grads.query, key.data(), value.data(), grads.bias};
  AttentionTasks<T>(args, {output, &incoming, &by_head}).run([&](auto& pass) {
    pass.backward(output, normalisers, incoming, by_head);
  });
  key.sum_groups();
  value.sum_groups();
}

#ifdef RETAPE_COMPILED
#define RETAPE_ATTENTION_KERNELS(MARK, T) \
  MARK(Attention::attention<T>)           \
  MARK(Attention::attention_backward<T>)
RETAPE_FOR_FLOATING_TYPES(RETAPE_ATTENTION_KERNELS, RETAPE_INSTANTIATE)
#endif

}  // namespace retape::detail::cpu
