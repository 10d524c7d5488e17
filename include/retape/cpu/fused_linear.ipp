// The activation is applied to each block as a product packs it, so its result is not saved.
// The rest happens to each tile of the result while that is in the cache.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "retape/core/instances.hpp"
#include "retape/cpu/fused_linear.hpp"
#include "retape/cpu/gelu_table.hpp"
#include "retape/cpu/gemm/gemm.hpp"
#include "retape/cpu/random_words.hpp"

namespace retape::detail::cpu {

inline namespace RETAPE_VECTOR_NAMESPACE {

/// An activation and its gradient, for whole vectors.
template <class Functor, class C>
struct EachLane {
  static Vector<C> value(Vector<C> x) {
    return map_lanes<C>([](C lane) { return Functor{}.value(lane); }, x);
  }
  static Vector<C> gradient(Vector<C> x, Vector<C> output_grad) {
    return map_lanes<C>([](C lane, C grad) { return activation_grad(Functor{}, lane, grad); }, x,
                        output_grad);
  }
};

template <class Functor, class T>
decltype(auto) vector_activation() {
#ifdef __AVX512F__
  if constexpr (std::same_as<Functor, Gelu> && std::same_as<Wide<T>, float>) {
    return GeluTable<T>::get();
  } else
#endif
  {
    return EachLane<Functor, Wide<T>>{};
  }
}

/// The last vector goes through the same instructions as the others, so it gets the same bits.
template <class Functor, class T>
[[gnu::flatten]] void activate_row(const T* x, Index count, T* out) {
  const auto& activation = vector_activation<Functor, T>();
  for (Index i = 0; i < count; i += vector_size<Wide<T>>) {
    store_rounded(activation.value(load_wide(x + i, count - i)), count - i, out + i);
  }
}

template <class T>
RowFunction<T> row_function(std::optional<nn::Activation> activation) {
  if (!activation) return nullptr;
  return with_activation(*activation, []<class Functor>(Functor) -> RowFunction<T> {
    return &activate_row<Functor, T>;
  });
}

/// Turns the gradient of an activation's result into that of its input.
template <class Functor, class T>
[[gnu::flatten]] void through_activation(const GemmEpilogue<T>& epilogue,
                                         const SumTile<Wide<T>>& tile) {
  using C = Wide<T>;
  const auto [sums, leading_dimension, rows, columns] = tile;
  const auto& activation = vector_activation<Functor, T>();
  for (Index row = 0; row < rows.count; ++row) {
    const T* x = epilogue.input + (rows.first + row) * epilogue.width + columns.first;
    C* at = sums + row * leading_dimension;
    for (Index i = 0; i < columns.count; i += vector_size<C>) {
      const Index left = columns.count - i;
      store_rounded(activation.gradient(load_wide(x + i, left), load_wide(at + i, left)), left,
                    at + i);
    }
  }
}

template <class T>
[[gnu::flatten]] void drop_and_add(const GemmEpilogue<T>& epilogue, const SumTile<Wide<T>>& tile) {
  using C = Wide<T>;
  const DropoutMask& mask = epilogue.dropout;
  const Index corner = tile.rows.first * epilogue.width + tile.columns.first;
  RandomWords random;
  for (Index done = 0; mask.drops() && done < tile.columns.count; done += chunk_size) {
    const Index count = std::min(chunk_size, tile.columns.count - done);
    const auto drop = [&, threshold = mask.threshold, scale = static_cast<C>(mask.scale)](
                          Index row, const std::uint32_t* words) {
      for_vectors<C>(
          count, [=, at = tile.sums + row * tile.leading_dimension + done](Index i, Index left) {
            store_rounded(load_wide(at + i, left) * dropout_factors(words + i, threshold, scale),
                          left, at + i);
          });
    };
    random.for_rows(mask.draw, corner + done, epilogue.width, tile.rows.count, count, drop);
  }
  if (epilogue.input == nullptr) return;
  store_sums(tile, StartRows<T>{epilogue.input + corner, epilogue.width}, tile.sums,
             tile.leading_dimension);
}

/// A product packs `a` once for each block of columns, and would repeat the activation as often.
/// Threads may split a block that fits, but they then repeat it side by side.
template <class T, class Out>
bool fits_one_block(const GemmArguments<T, Out>& args) {
  return args.rows > few_rows && with_gemm_kernel<T>([&]<class Kernel>(Kernel) {
           const Index depth = std::min(args.depth, slice_depth<Kernel>(args.depth));
           return args.parts[0].columns <= block_columns<Kernel>(depth);
         });
}

}  // namespace RETAPE_VECTOR_NAMESPACE

template <class T>
void FusedLinear::linear(const LinearInput<T>& input, std::span<const LinearLayer<T>> layers,
                         const LinearEpilogue<T>& epilogue) {
  const auto [rows, depth] = input.rows;
  std::array<std::optional<WideRow<T>>, most_linear_layers> biases;
  std::array<GemmPart<T, T>, most_linear_layers> parts{};
  std::size_t count = 0;
  for (const LinearLayer<T>& layer : layers) {
    if (layer.width == 0) continue;
    const Wide<T>* bias = biases[count].emplace(layer.bias, layer.width).data();
    parts[count++] = {GemmOperand<T>::of(layer.weight, depth, true), layer.width, layer.out, bias};
  }
  if (count == 0) return;

  const RowFunction<T> activation = depth > 0 ? row_function<T>(input.activation) : nullptr;
  GemmArguments<T, T> args{rows, depth, {input.data, depth, false, activation}, {&parts[0], count}};
  if (epilogue.dropout.drops() || epilogue.residual != nullptr) {
    args.epilogue = {&drop_and_add<T>, parts[0].columns, epilogue.residual, epilogue.dropout};
  }
  if (activation == nullptr || fits_one_block(args)) return gemm(args);

  const Scratch<T> activated(rows * depth);
  parallel_chunks(rows * depth, [=, x = input.data, to = activated.data()](Index first, Index n) {
    activation(x + first, n, to + first);
  });
  args.a = {activated.data(), depth, false};
  gemm(args);
}

template <class T>
void FusedLinear::activated_input_grad(const LinearInput<T>& input, Index width,
                                       const T* output_grad, LinearWeight<T> weight,
                                       T* input_grad) {
  const auto [rows, columns] = input.rows;
  const GemmPart<T, T> part{GemmOperand<T>::of(weight, columns, false), columns, input_grad};
  GemmEpilogue<T> epilogue{nullptr, columns, input.data};
  with_activation(input.activation.value(), [&]<class Functor>(Functor) {
    epilogue.apply = &through_activation<Functor, T>;
  });
  if (columns == 0) return;
  gemm<T, T>({rows, width, {output_grad, width, false}, {&part, 1}, false, epilogue});
}

template <class T, class Out>
void FusedLinear::activated_weight_grad(const LinearInput<T>& input, Index width,
                                        const T* output_grad, bool add, Out* weight_grad,
                                        Wide<T>* bias_grad) {
  const auto [rows, columns] = input.rows;
  const GemmPart<T, Out> part{
      {input.data, columns, false, row_function<T>(input.activation)}, columns, weight_grad};
  gemm<T, Out>({width, rows, {output_grad, width, true}, {&part, 1}, add, {}, bias_grad});
}

#ifdef RETAPE_COMPILED
// NOLINTBEGIN(bugprone-macro-parentheses): T is a type
#define RETAPE_FUSED_LINEAR_KERNELS(MARK, T) \
  MARK(FusedLinear::linear<T>)               \
  MARK(FusedLinear::activated_input_grad<T>) \
  MARK(FusedLinear::activated_weight_grad<T, Wide<T>>)
// NOLINTEND(bugprone-macro-parentheses)
RETAPE_FOR_FLOATING_TYPES(RETAPE_FUSED_LINEAR_KERNELS, RETAPE_INSTANTIATE)
RETAPE_INSTANTIATE(FusedLinear::activated_weight_grad<bf16, bf16>)
RETAPE_INSTANTIATE(FusedLinear::activated_weight_grad<fp16, fp16>)
#endif

}  // namespace retape::detail::cpu
