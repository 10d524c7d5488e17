// The contract of a backend: every function that `Backend<Device>` provides, and the rules that all
// of them keep. Ops reach a device through these functions alone. The tests check the CPU's and the
// GPU's backends against the concepts below, and no program needs to include this file.
//
// Arguments. The op has checked every shape and option, so a kernel checks none. Any size may be
// zero unless its entry says otherwise. A plain pointer leads to contiguous elements in the
// device's memory, and `Strided` allows any layout. An output is uninitialised, and the kernel
// fills all of it. T is the element type, and C is `Wide<T>`, in which all arithmetic runs.
//
// Determinism. The same arguments give the same bits, for one build, device and thread count,
// because a replay must reproduce its forward pass. So no result depends on timing, on which thread
// ran a task, or on the block of memory that the allocator gave. Random numbers are a function of
// the draw and the element's position, and are the same on every device. A GPU may break this rule
// only outside `cuda::set_deterministic(true)`, in the kernels that docs/gpu.md lists.
//
// Long sums. No more than `longest_plain_sum` terms are added up one after another in float. A
// longer sum is blocked, or runs in double.
//
// Rehearsal. A memory budget runs backward passes without data, to learn what they allocate. While
// `rehearsing()`, a kernel allocates exactly what it otherwise would, but touches no element, since
// its pointers lead nowhere. `parallel_for` and `cuda::launch` do nothing then. Code that touches
// elements anywhere else asks `rehearsing()` first.
//
// Scratch. Temporary memory that grows with a tensor is `Scratch`, so that budgets count it. Its
// size depends on shapes, layouts, offsets and options, never on values. It is allocated by the
// calling thread, outside `parallel_for`. A thread may keep buffers of a bounded size, which are
// not counted.
//
// Alignment. The allocator's blocks are aligned to 64 bytes on the CPU, and to 256 on a GPU. A view
// may start at any element, so a kernel that wants more than an element's alignment checks for it.
//
// Streams. On the CPU, a function has finished when it returns. On a GPU, it queues its work in
// `cuda::stream()` and returns, unless its entry says that it waits. Memory may be freed as soon as
// the last kernel that uses it is queued. Work in another stream is ordered with events.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "retape/core/allocator.hpp"
#include "retape/core/byte_digest.hpp"
#include "retape/core/conv_geometry.hpp"
#include "retape/core/device.hpp"
#include "retape/core/distributions.hpp"
#include "retape/core/download.hpp"
#include "retape/core/kernel_arguments.hpp"
#include "retape/core/tier.hpp"
#include "retape/core/updates.hpp"

namespace retape::detail::contract {

/// Stands for any formula, task or update rule. Only the signatures that take one are checked.
struct Functor {};

/// Holding and moving elements of any type. `StorageBackend<Device>` provides this much.
template <class B, class T, class C = Wide<T>>
concept HoldsElements =
    requires(Strided<const T> from, Strided<T> to, Strided<C> wide, const T* x, T* out, T value,
             Index count, void* memory, std::size_t bytes, std::span<const ByteSpan> spans,
             std::shared_ptr<const void> pinned, std::string_view name, Functor task) {
      // The source of all of the device's memory. It is never destroyed.
      { B::allocator() } -> std::same_as<CachingAllocator&>;
      // Copies bytes from the host to the device. The host's may change as soon as this returns.
      B::upload(x, memory, bytes);
      // Copies bytes from the device to the host, and waits for them.
      B::download(x, memory, bytes);
      // Gives host memory that any thread may fill, and that no statistic or budget counts.
      { B::pin(bytes) } -> std::same_as<std::shared_ptr<void>>;
      // Uploads such memory without copying it on the host. Nothing may write to it afterwards.
      B::upload_pinned(pinned, memory, bytes);
      // Starts a copy to the host. The device's bytes may be freed as soon as this returns.
      { B::download_later(x, bytes) } -> std::same_as<Download>;

      // Sets every element to `value`.
      B::fill(to, value);
      // Copies between layouts of one shape, and converts between any two element types.
      B::copy(from, wide);
      // to += from, for floating-point types. No two elements of `to` share an address.
      B::add(from, to);
      // out[i] = start + i * step, where both numbers are an Index or both a double.
      B::sequence(count, 0.0, 1.0, out);

      // Waits, and says whether an element is NaN.
      { B::has_nan(x, count) } -> std::same_as<bool>;
      // Gives one std::uint64_t per span. Equal bytes give equal hashes.
      { B::digests(spans) } -> std::same_as<Download>;

      // Calls `task(i)` for each i below `count`. The third argument is the work of one call.
      B::each_index(name, count, count, task);
    };

/// Element-wise expressions, and loops over a functor.
template <class B, class T>
concept MapsElements =
    requires(Functor formula, Functor task, std::array<Strided<const void>, 2> leaves,
             Strided<T> out, Strided<const T> gradient, std::array<void*, 2> targets, unsigned wide,
             std::string_view name, AxisSplit grid) {
      // Evaluates a formula into a contiguous `out` of T or bool. The leaves are broadcast to its
      // shape, and hold T, or bool where `Formula::masks` says so.
      B::template map<T>(formula, leaves, out);
      // Writes each leaf's gradient, at the output's shape, to its target unless that is null. A
      // target holds T, or C if it has a bit in `wide`. A leaf without data reads as 0.
      B::map_backward(formula, leaves, gradient, targets, wide);
      // Has `task.run<n>(outer, place, inner)` compute every cell of the grid. One call computes n
      // neighbours along the inner axis, and the backend chooses n.
      B::each_cell(name, grid, task);
    };

/// Matrix products and convolutions.
template <class B, class T, class C = Wide<T>>
concept Multiplies =
    requires(Strided<const T> a, Strided<const T> b, const T* x, const T* bias, const C* wide_bias,
             bool add, T* out, C* wide_out, ConvPass pass, ConvGeometry geometry) {
      // out = a * b + bias, or out += a * b, for a [..., rows, depth] and b [..., depth, columns]
      // with equal batch axes. `out` has the type T or C, and `bias` is one row of that type, or
      // null.
      B::matmul(a, b, bias, add, out);
      B::matmul(a, b, wide_bias, add, wide_out);
      // Whether a product should add itself to a leaf's gradient, or write a term of its own.
      { B::adds_products_to_leaves } -> std::convertible_to<bool>;
      // Runs one pass of a convolution in the backend's library, on arrays that are not empty. A
      // weight's gradient has the type C. If the library declines, this does nothing and returns
      // false.
      { B::convolve(pass, geometry, x, x, out) } -> std::same_as<bool>;
      { B::convolve(pass, geometry, x, x, wide_out) } -> std::same_as<bool>;
    };

/// Linear layers, whose weights are [width, input width]. All arrays are contiguous. A weight is
/// narrow only if T is float.
template <class B, class T, class C = Wide<T>>
concept RunsLinearLayers = requires(
    LinearInput<T> input, std::span<const LinearLayer<T>> layers, LinearEpilogue<T> epilogue,
    Rows rows, Index width, const T* x, const T* dy, LinearWeight<T> weight, bool add, T* out,
    C* wide_out, C* bias_grad, WeightProduct<T, T> product, WeightProduct<T, C> wide_product) {
  // Multiplies by a weight, with the bits that `matmul` gives.
  B::weight_product(product);
  B::weight_product(wide_product);
  // Writes the output of each layer, of which there are at most `most_linear_layers`. Only a
  // single layer has an epilogue.
  B::linear(input, layers, epilogue);
  // Writes or adds the weight's gradient, of the type T or C, and writes the bias's unless that
  // is null. The input's width is not zero.
  B::linear_weight_grad(rows, x, width, dy, add, out, bias_grad);
  B::linear_weight_grad(rows, x, width, dy, add, wide_out, bias_grad);
  // The same for an input with an activation.
  B::activated_weight_grad(input, width, dy, add, out, bias_grad);
  B::activated_weight_grad(input, width, dy, add, wide_out, bias_grad);
  // Writes the gradient of that input, as it is before its activation.
  B::activated_input_grad(input, width, dy, weight, out);
};

/// Work along the middle axis of [outer, size, inner]. These also take integers and bools.
template <class B, class T, class C = Wide<T>>
concept Reduces = requires(AxisSplit split, const T* x, T* out, C* totals, bool reverse,
                           bool largest, Index count, Index* positions) {
  // Writes each line's sum, product, maximum or minimum to [outer, inner].
  B::template fold<Fold::sum>(split, x, totals);
  // Writes running sums, from the line's end if `reverse`.
  B::cumulative_sum(split, reverse, x, out);
  // Writes the positions of the `count` largest or smallest to [outer, count, inner], best first.
  // NaN counts as largest, and of equal elements the first wins.
  B::rank(split, count, largest, x, positions);
};

/// Reading and writing by index, along the middle axis of [outer, size, inner], with j below
/// `count`. All but `add_rows` also take integers and bools.
template <class B, class T, class C = Wide<T>>
concept Indexes =
    requires(AxisSplit split, Index count, Index limit, const Index* indices,
             std::optional<Index> skipped, std::function<void(Index)> refuse, const T* x, T* out,
             C* sums, int rank, int ranks, GatherOnDevice gather, std::size_t bytes) {
      // Calls `refuse`, which throws, with the first index outside [0, limit) that is not
      // `skipped`. A GPU puts the call off until its next wait, and no kernel follows the bad index
      // meanwhile.
      B::check_indices(indices, count, limit, skipped, refuse);
      // Copies a multiple of four bytes from `x` to `out`, but only while a bad index is put off.
      B::undo_after_bad_index(x, out, bytes);
      // Makes a bad index that was put off on one rank hold back the updates on all. It gives a
      // download of no bytes, which throws if there was one. A device that puts nothing off gives
      // an empty one.
      { B::share_checks(rank, ranks, gather) } -> std::same_as<Download>;

      // out[o, j, i] = x[o, indices[o, j, i], i]
      B::gather(split, count, x, indices, out);
      // out[o, indices[o, j, i], i] = x[o, j, i]. Of repeated indices, the last wins.
      B::template scatter<false>(split, count, x, indices, out);
      // sums[o, indices[o, j, i], i] += x[o, j, i]. The op passes doubles if the sum is long.
      B::template scatter<true>(split, count, x, indices, sums);
      // out[o, j, :] = x[o, indices[j], :]
      B::select_rows(split, count, x, indices, out);
      // sums[o, indices[j], :] += x[o, j, :], unless the index is `skipped`.
      B::add_rows(split, count, x, indices, skipped, sums);
    };

/// The fused kernels of a transformer. kernel_arguments.hpp describes their arguments.
template <class B, class T, class C = Wide<T>>
concept RunsLayers = requires(
    Rows rows, bool logarithm, const T* x, const T* y, const T* dy, T* dx, T* out, C* losses,
    const C* loss_grads, C* statistics, const C* saved, CrossEntropyArguments<T> entropy,
    NormArguments<T> norm, SoftmaxPiece<T> piece, NormResidual<T> residual, const T* bias,
    const T* dx_so_far, NormGradients<T> norm_grads, AttentionArguments<T> attention,
    Strided<const T> strided_dy, AttentionGradients<T> attention_grads) {
  // The softmax of each row, or its logarithm. A row of -inf has a softmax of zeros.
  B::softmax(rows, logarithm, x, out);
  B::softmax_backward(rows, logarithm, y, dy, dx);

  // Takes one more piece of each row into its normaliser. The pieces are not empty.
  B::extend_softmax(piece);

  // Writes each row's loss, and two statistics per row that the backward kernel reads.
  B::cross_entropy(entropy, losses, statistics);
  B::cross_entropy_backward(entropy, saved, loss_grads, dx);

  // LayerNorm or RMSNorm. Each row's statistics are its mean and its reciprocal deviation.
  B::normalize(norm, residual, bias, out, statistics);
  // `dx_so_far` is added to the input's gradient, unless it is null. It may be that gradient's
  // memory.
  B::normalize_backward(norm, saved, dy, dx_so_far, norm_grads);

  // Writes [batch, queries, heads, value width]. The statistics have room for two numbers per query
  // and head, whose meaning is the backend's own. Scratch is at most linear in the lengths.
  B::attention(attention, out, statistics);
  B::attention_backward(attention, y, saved, strided_dy, attention_grads);
};

/// Random numbers, from the words that core/philox.hpp defines.
template <class B, class T>
concept DrawsNumbers = requires(RandomDraw draw, DropoutMask mask, Index count, Index width,
                                Index low, Index high, const T* x, T* out, Index* integers) {
  // Element i is the distribution's value for words 2i and 2i + 1.
  B::template sample<Uniform<T>>(draw, count, out);
  B::template sample<Normal>(draw, count, out);
  // Uniform integers in [low, high), of any integral type.
  B::integers(draw, low, high, count, integers);
  // Multiplies element i by element i of the mask, which is 0 or its scale.
  B::dropout(mask, count, x, out);
  // Multiplies each of `count` rows by one element of the mask.
  B::drop_rows(mask, count, width, x, out);
};

/// What optimizers need. One call works on many tensors, and the spans are in the host's memory.
template <class B, class C>
concept UpdatesWeights = requires(std::string_view name, std::span<const UpdateTask> tasks,
                                  const Functor* rules, std::span<const GradientSpan> gradients,
                                  double* sums, double* total, double factor, double max_norm) {
  // Calls `rules[k](weight, gradient, state...)` on each element of task k, and rounds the new
  // weights to 16 bits where the task asks for it.
  B::template update<C>(name, tasks, rules);
  // Writes a sum of squares, taken in double, for each piece of `B::norm_piece` elements of each
  // gradient. A piece's sum does not depend on the other gradients of the call.
  B::template sum_squares<C>(gradients, sums);
  // Adds those up, and writes the result to `total` on the device.
  B::add_up(sums, B::norm_piece, total);
  // Multiplies the gradients by `factor`.
  B::template scale<C>(gradients, factor);
  // Scales the gradients by `clip_factor` of that total, without waiting for it.
  B::template clip<C>(gradients, total, max_norm);
};

/// What a MemoryLimit needs. core/tier.hpp has the rules of a tier.
template <class B>
concept Offloads = requires(const std::string& spill_dir) {
  { B::make_tier(spill_dir) } -> std::same_as<std::shared_ptr<Tier>>;
};

template <class B, class T>
concept ServesType = HoldsElements<B, T> && MapsElements<B, T> && Multiplies<B, T> &&
                     RunsLinearLayers<B, T> && Reduces<B, T> && Indexes<B, T> && RunsLayers<B, T> &&
                     DrawsNumbers<B, T> && UpdatesWeights<B, Wide<T>>;

/// A device on which every op, layer and optimizer works.
template <class Device, class B = Backend<Device>>
concept CompleteBackend =
    HoldsElements<StorageBackend<Device>, float> && ServesType<B, float> && ServesType<B, double> &&
    ServesType<B, bf16> && ServesType<B, fp16> && Offloads<B>;

}  // namespace retape::detail::contract
