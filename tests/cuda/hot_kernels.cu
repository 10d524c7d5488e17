// The kernels of a transformer's training step, for check_hot_kernels.sh.
#include <retape/kernels/activation.cuh>
#include <retape/kernels/attention.cuh>
#include <retape/kernels/copy.cuh>
#include <retape/kernels/cross_entropy.cuh>
#include <retape/kernels/elementwise.cuh>
#include <retape/kernels/embedding.cuh>
#include <retape/kernels/key_order.cuh>
#include <retape/kernels/normalization.cuh>
#include <retape/kernels/ragged.cuh>
#include <retape/kernels/reduction.cuh>
#include <retape/kernels/updates.cuh>
#include <retape/optim/adamw.hpp>
#include <retape/tensor/activations.hpp>

namespace retape::detail::kernels {

using Leaf = Argument<false>;

template <class... Kernel>
void keep(Kernel*... /*kernels*/) {}

template <class T>
void keep_hot_kernels() {
  constexpr int n = lanes<T>;
  keep(each_pack<n, Map<Call<Add, Leaf, Leaf>, T, T>>, each_pack<n, Map<Call<Gelu, Leaf>, T, T>>,
       each_pack<n, MapBackward<Call<Gelu, Leaf>, T>>, each_pack<n, Transfer<true, T, T>>,
       each_pack<n, Dropout<T>>, each_pack<n, DropAndAdd<T>>, each_pack<n, Activate<T, false>>,
       each_pack<n, Activate<T, true>>, normalize<n, T>, normalize_backward<n, T>, softmax<T>,
       softmax_backward<T>, extend_softmax<T>, cross_entropy<T>, cross_entropy_backward<T>,
       attention_weights<T>, attention_weights_backward<T>, each_index<MoveKeys<T>>,
       each_index<SelectRows<n, T>>, each_index<AddRows<n, T>>, fold_rows<Fold::sum, T, float>,
       fold_columns<Fold::sum, n, T, float>,
       update<float, ElementUpdate<optim::AdamWOptions, float>>, sum_of_squares<float>,
       scale<float>);
}

template void keep_hot_kernels<float>();
template void keep_hot_kernels<bf16>();
template void keep_hot_kernels<fp16>();

}  // namespace retape::detail::kernels

/// The check must find its faults: narrow loads, a narrow store, and more values than registers.
extern "C" __global__ void __launch_bounds__(1024)
    planted_faults(volatile float* x, ushort2* pair) {
  *pair = {static_cast<unsigned short>(x[0]), static_cast<unsigned short>(x[1])};
  float held[128];
#pragma unroll
  for (int i = 0; i < 128; ++i) held[i] = x[i];
#pragma unroll
  for (int i = 0; i < 128; ++i) x[i] = held[127 - i];
}
