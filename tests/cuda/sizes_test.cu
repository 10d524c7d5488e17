// The sizes of real models, and tensors of more than 2^31 elements. They are too slow for the
// emulator, which runs the same cases with fewer rows.
#include <doctest/doctest.h>

#include <cmath>
#include <vector>

#include <retape/cuda.hpp>

#include "cuda/cpu_oracle.hpp"

namespace sizes_tests {
namespace {

using cuda_tests::check_shapes;
using rt::Index;

#ifdef RETAPE_EMULATED
constexpr Index tokens = 5, wide = 96, classes = 306, many_rows = 67;
#else
constexpr Index tokens = 4133, wide = 3072, classes = 30522, many_rows = (Index{1} << 21) + 3;
#endif

TEST_CASE_TEMPLATE("a block's kernels agree with the CPU at the sizes of BERT-base", T, float,
                   rt::bf16) {
  constexpr Index width = wide / 4;
  check_shapes<T>("large/linear", {{tokens, width}, {wide, width}, {wide}});
  check_shapes<T>("large/fused_linear", {{tokens, wide}, {width, wide}, {width}, {tokens, width}});
  check_shapes<T>("large/add_layer_norm", {{tokens, width}, {tokens, width}, {width}, {width}});
  check_shapes<T>("large/sum", {{1, 4 * tokens, width}});
  check_shapes<T>("large/embedding", {{classes, width}});
}

TEST_CASE_TEMPLATE("a vocabulary's logits and their loss agree with the CPU", T, float, rt::bf16) {
  constexpr Index masked = tokens / 16 + 1;
  // The input's gradient is a sum over all classes, in whatever order cuBLASLt takes them.
  check_shapes<T>("large/linear", {{masked, wide / 4}, {classes, wide / 4}, {classes}}, 1e-4);
  check_shapes<T>("large/cross_entropy", {{masked, classes}});
}

TEST_CASE("kernels reach the last elements of a tensor with more than 2^31") {
  using Values = rt::Tensor<rt::bf16, rt::Cuda>;
  using Floats = std::vector<float>;
  constexpr Index width = 1024;
  const auto last = [](const Values& rows) {
    return rt::cast<float>(rows[-1].narrow(0, -2, 2)).to_vector();
  };
  // Rows alternate between 1 and -1, and the last row is 4 times that.
  const Values signs =
      rt::tensor<rt::bf16, rt::Cuda>({2}, {1, -1}).expand({width / 2, 2}).flatten();
  const auto is_last = rt::arange<Index, rt::Cuda>(many_rows).unsqueeze(1) == many_rows - 1;
  const Values x = rt::where(is_last, signs * 4, signs);

  CHECK(last(x) == Floats{4, -4});
  CHECK(last(x + x) == Floats{8, -8});
  CHECK(last(x.transpose(0, 1).contiguous()) == Floats{-1, -4});
  CHECK(last(rt::index_select(x, 0, rt::full<Index, rt::Cuda>({1}, many_rows - 1))) ==
        Floats{4, -4});
  CHECK(last(rt::layer_norm(x, {width})) == Floats{1, -1});
  CHECK(last(rt::matmul(x, rt::eye<rt::bf16, rt::Cuda>(width))) == Floats{4, -4});
  CHECK(rt::cast<float>(rt::amax(x, 0))[0].item() == 4);
  CHECK(rt::cast<float>(rt::softmax(x)[-1])[0].item() ==
        doctest::Approx(2.0 / width).epsilon(0.01).scale(0));
  const Floats kept = rt::cast<float>(rt::abs(rt::dropout(x, 0.5)[-1])).to_vector();
  CHECK(std::ranges::count(kept, 8.0F) + std::ranges::count(kept, 0.0F) == width);
  CHECK(std::abs(std::ranges::count(kept, 8.0F) - width / 2) < width / 8);
}

}  // namespace
}  // namespace sizes_tests
