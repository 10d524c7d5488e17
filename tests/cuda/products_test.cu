// How products and convolutions reach NVIDIA's libraries, and what happens when those decline.
#include <doctest/doctest.h>

#include <algorithm>
#include <string>
#include <vector>

#include <retape/cuda.hpp>

#include "cuda/cpu_oracle.hpp"
#include "cuda/kernel_table.hpp"

#ifdef RETAPE_EMULATED
#include <cublasLt.h>
#include <emulator.hpp>
#endif

namespace products_tests {
namespace {

using cuda_tests::check_shapes;
using rt::detail::gpu::routes;
using Flipped = rt::detail::ScopedValue<bool>;

/// Returns the gradients of a layer's weight and bias, which are fp32.
op_tests::Values parameter_gradients(rt::Index rows, rt::Index in, rt::Index out) {
  rt::manual_seed(1);
  const rt::nn::Linear<rt::bf16, rt::Cuda> layer(in, out);
  for (int batch = 0; batch < 2; ++batch) {
    layer(op_table::numbers<rt::bf16, rt::Cuda>({rows, in}, batch))
        .backward(op_table::numbers<rt::bf16, rt::Cuda>({rows, out}, 2 + batch));
  }
  return op_tests::values_of(rt::concat({layer.weight.grad().flatten(), layer.bias.grad()}));
}

TEST_CASE("a bias's gradient and a residual are the same inside the product and outside") {
  const op_tests::Values inside = parameter_gradients(300, 16, 24);
  for (const bool in_product : {true, false}) {
    const Flipped bias(routes.bias_grad_in_product, in_product);
    const Flipped residual(routes.residual_in_product, in_product);
    CHECK(op_tests::error(parameter_gradients(300, 16, 24), inside) < 1e-5);
    check_shapes<rt::bf16>("large/fused_linear/residual", {{33, 24}, {40, 24}, {40}, {33, 40}});
  }
}

TEST_CASE("large products with unaligned rows are the same on padded copies") {
  const op_tests::Values padded = parameter_gradients(129, 133, 130);
  check_shapes<rt::bf16>("large/fused_linear/residual",
                         {{129, 133}, {130, 133}, {130}, {129, 130}});
  check_shapes<rt::fp16>("large/linear", {{129, 128}, {130, 128}, {130}});
  const Flipped plain(routes.pad_unaligned_products, false);
  CHECK(op_tests::error(parameter_gradients(129, 133, 130), padded) < 1e-5);
}

TEST_CASE("a convolution's weight gradient can go through 16 bits, and that is reported") {
  const op_table::Shapes shapes{{2, 8, 7, 6}, {16, 8, 3, 3}, {16}};
  const Flipped narrow(routes.narrow_convolution_grads, true);
  rt::cuda::take_fallbacks();
  check_shapes<rt::bf16>("large/conv2d", shapes);
  CHECK(rt::cuda::take_fallbacks() == "convolution weight gradients rounded to 16 bits: 1");
  CHECK(rt::cuda::take_fallbacks().empty());
}

#ifdef RETAPE_EMULATED
TEST_CASE("a stem's weight gradient stays in cuDNN, and what cuDNN declines is counted") {
  rt::cuda::take_fallbacks();
  check_shapes<rt::bf16>("large/conv2d", {{2, 3, 7, 6}, {16, 3, 3, 3}, {16}});
  CHECK(rt::cuda::take_fallbacks() == "convolution weight gradients rounded to 16 bits: 1");
  const auto ones = [](const rt::Shape& shape) { return rt::ones<rt::bf16, rt::Cuda>(shape); };
  rt::conv2d(ones({1, 2, 3, 3}), ones({2, 1, 2, 2}), {}, {.groups = 2});
  CHECK(rt::cuda::take_fallbacks() == "convolution passes without cuDNN: 1");
}

// Plans are cached, so each of these cases has shapes of its own.
TEST_CASE("without an epilogue, biases and their gradients are added up separately") {
  emulator::set_epilogues_available(false);
  rt::cuda::take_fallbacks();
  check_shapes<rt::bf16>("large/fused_linear/residual", {{43, 24}, {40, 24}, {40}, {43, 40}});
  const op_tests::Values separate = parameter_gradients(47, 16, 24);
  CHECK(emulator::counters().last_matmul.epilogue == CUBLASLT_EPILOGUE_DEFAULT);
  CHECK(rt::cuda::take_fallbacks().empty());
  {  // a budget's rehearsal sees the scratch of the separate sum
    const rt::nn::Linear<rt::bf16, rt::Cuda> layer(8, 64);
    const op_tests::Tensors<rt::bf16, rt::Cuda> x{rt::ones<rt::bf16, rt::Cuda>({1001, 8})};
    op_tests::check_forecast([&](const auto& inputs) { return layer(inputs[0]); }, x);
  }
  emulator::set_epilogues_available(true);
  const Flipped outside(routes.bias_grad_in_product, false);
  CHECK(parameter_gradients(47, 16, 24) == separate);

  routes.bias_grad_in_product = true;
  parameter_gradients(53, 16, 24);
  CHECK(emulator::counters().last_matmul.epilogue == CUBLASLT_EPILOGUE_BGRADB);
}

TEST_CASE("without any algorithm, a plain kernel computes the product, and that is counted") {
  emulator::set_products_available(false);
  emulator::reset_counters();
  rt::cuda::take_fallbacks();
  check_shapes<float>("large/linear", {{59, 13}, {7, 13}, {7}});
  CHECK(rt::cuda::take_fallbacks() == "products without cuBLASLt: 3");
  check_shapes<rt::bf16>("large/fused_linear/residual", {{59, 8}, {16, 8}, {16}, {59, 16}});
  check_shapes<rt::fp16>("large/matmul", {{2, 1, 59, 5}, {3, 5, 1}});
  const op_tests::Values plain = parameter_gradients(61, 16, 8);
  CHECK(emulator::counters().matmuls == 0);
  emulator::set_products_available(true);

  const auto sum_of_terms = [](std::size_t first, std::size_t second) {
    const auto numbers = [](const rt::Shape& shape, std::size_t stream) {
      return rt::cast<double>(op_table::numbers<rt::bf16, rt::Cuda>(shape, stream));
    };
    const auto gradient = numbers({61, 8}, second);
    return rt::concat({rt::matmul(gradient.transpose(0, 1), numbers({61, 16}, first)).flatten(),
                       rt::sum(gradient, 0)});
  };
  CHECK(op_tests::error(plain, op_tests::values_of(sum_of_terms(0, 2) + sum_of_terms(1, 3))) <
        1e-6);
}
#endif

}  // namespace
}  // namespace products_tests
