// Attention's two paths, and the cases in which they could part from the CPU.
#include <doctest/doctest.h>

#include <cmath>
#include <string>
#include <vector>

#include <retape/cuda.hpp>

#include "cuda/cpu_oracle.hpp"
#include "cuda/kernel_table.hpp"
#include "cuda/settings.hpp"

namespace cuda_tests {
namespace {

using Bf16 = rt::Tensor<rt::bf16, rt::Cuda>;
using Bf16s = op_tests::Tensors<rt::bf16, rt::Cuda>;
using Bf16Attention = rt::AttentionOptions<rt::bf16, rt::Cuda>;

Bf16s three_inputs(const rt::Shape& shape) {
  Bf16s inputs;
  for (std::size_t k = 0; k < 3; ++k) {
    inputs.push_back(op_table::numbers<rt::bf16, rt::Cuda>(shape, k, {-1, 1}));
  }
  return inputs;
}

op_tests::Outcome attend(const Bf16s& inputs, const Bf16Attention& options = {}) {
  return op_tests::run(
      [&](const Bf16s& x) { return rt::scaled_dot_product_attention(x[0], x[1], x[2], options); },
      inputs);
}

std::string paths_of(const rt::Shape& shape, const Bf16Attention& options = {}) {
  rt::cuda::take_attention_paths();
  attend(three_inputs(shape), options);
  return rt::cuda::take_attention_paths();
}

TEST_CASE("cuDNN runs where it is known to be right, and the report says why not elsewhere") {
  const rt::Shape shape{2, 2, 9, 64};
  const auto padding = op_table::mask<rt::Cuda>({2, 9});
  CHECK(paths_of(shape) == "cuDNN");
  CHECK(paths_of(shape, {.is_causal = true}) == "cuDNN");
  CHECK(paths_of(shape, {.key_padding_mask = padding}) == "cuDNN");
  const auto tiled = [](const std::string& paths, const char* reason) {
    return paths.starts_with("tiled cuBLASLt (") && paths.find(reason) != std::string::npos;
  };
  CHECK(tiled(paths_of(shape, {.dropout_p = 0.1}), "dropout"));
  CHECK(tiled(paths_of(shape, {.bias = rt::zeros<rt::bf16, rt::Cuda>({9})}), "bias"));
  CHECK(tiled(paths_of(shape, {.key_padding_mask = padding, .is_causal = true}), "causal"));
  CHECK(tiled(paths_of({2, 2, 1, 64}), "single"));
  CHECK(tiled(paths_of({2, 2, 9, 12}), "widths"));
  CHECK(tiled(paths_of({1, 1, 2, 136}), "widths"));
  const Deterministic deterministic;
  CHECK(tiled(paths_of(shape), "deterministic"));
}

TEST_CASE("either path's backward can follow the other's forward") {
  const Bf16s inputs = three_inputs({2, 2, 9, 16});
  const Bf16Attention options{.key_padding_mask = op_table::mask<rt::Cuda>({2, 9})};
  const op_tests::Outcome expected = attend(inputs, options);
  for (const bool tiled_first : {true, false}) {
    const Deterministic mode(tiled_first);
    const auto switching = [&](const Bf16s& x) {
      const Bf16 output = rt::scaled_dot_product_attention(x[0], x[1], x[2], options);
      rt::cuda::set_deterministic(!tiled_first);
      return output;
    };
    rt::cuda::take_attention_paths();
    op_tests::check_close(op_tests::run(switching, inputs), expected, 0x1p-6);
    CHECK(rt::cuda::take_attention_paths() == "cuDNN; tiled cuBLASLt (deterministic mode)");
  }
}

TEST_CASE("NaN in padding has no effect, and a sequence of padding alone gives zeros") {
  const auto padding = rt::tensor<bool, rt::Cuda>({2, 4}, {true, false, true, false,  //
                                                           true, true, true, true});
  const Bf16s clean = three_inputs({2, 1, 4, 8});
  const Bf16 nan = rt::full<rt::bf16, rt::Cuda>({}, NAN);
  Bf16s spoilt = clean;
  for (const int k : {1, 2}) spoilt[k] = rt::where(padding.reshape({2, 1, 4, 1}), nan, clean[k]);
  for (const bool tiled : {false, true}) {
    const Deterministic mode(tiled);
    const op_tests::Outcome outcome = attend(spoilt, {.key_padding_mask = padding});
    op_tests::check_close(outcome, attend(clean, {.key_padding_mask = padding}), 0x1p-7);
    for (const auto& values :
         {outcome.output, outcome.gradients[0], outcome.gradients[1], outcome.gradients[2]}) {
      CHECK(op_tests::Values(values.begin() + 32, values.end()) == op_tests::Values(32));
    }
  }
}

TEST_CASE("attention leaves nothing uninitialised for DetectAnomaly to find") {
  const rt::DetectAnomaly anomalies;
  for (const bool tiled : {false, true}) {
    const Deterministic mode(tiled);
    Bf16s inputs = three_inputs({1, 2, 8, 8});
    CHECK_NOTHROW(attend(inputs));
    inputs[1] = inputs[2] = inputs[1].slice(2, 0, 0);
    CHECK_NOTHROW(attend(inputs));
  }
}

TEST_CASE("cuDNN agrees with the tiles at the sizes of real models") {
#ifdef RETAPE_EMULATED
  constexpr rt::Index heads = 1, shrink = 8;  // the stand-in has no blocks whose edges matter
#else
  constexpr rt::Index heads = 12, shrink = 1;
#endif
  const auto check = [](rt::Index queries, rt::Index keys, rt::Index width, bool causal,
                        const std::vector<rt::Index>& lengths) {
    INFO(queries, " queries and ", keys, " keys of width ", width);
    rt::manual_seed(5);
    Bf16s inputs;
    for (const rt::Index length : {queries, keys, keys}) {
      inputs.push_back(
          rt::randn<rt::bf16, rt::Cuda>({3, length / shrink, heads, width}).transpose(1, 2));
    }
    std::vector<bool> padding;
    for (const rt::Index length : lengths) {
      for (rt::Index key = 0; key < keys / shrink; ++key) padding.push_back(key * shrink >= length);
    }
    Bf16Attention options{.is_causal = causal};
    if (!lengths.empty())
      options.key_padding_mask = rt::tensor<bool, rt::Cuda>({3, keys / shrink}, padding);
    rt::cuda::take_attention_paths();
    const op_tests::Outcome fused = attend(inputs, options);
    CHECK(rt::cuda::take_attention_paths().starts_with("cuDNN"));
    const Deterministic tiled;
    op_tests::check_close(fused, attend(inputs, options), 0x1p-5, 1e-3);
  };
  check(197, 197, 64, false, {});
  check(384, 384, 64, false, {384, 129, 1});
  check(300, 300, 128, true, {});
  check(100, 300, 64, true, {});
  check(192, 192, 64, false, {});  // on Hopper, the backward of this one is tiled
}

TEST_CASE("tiles of some heads, and of some queries, give the whole's result") {
  op_table::Table<float, rt::Cuda> table;
  op_table::add_large_attention(table);
  for (const rt::Index scores : {40, 250, 500}) {
    const rt::detail::ScopedValue small(rt::detail::gpu::scores_per_tile, scores);
    for (const auto& row : table.rows) {
      for (const op_table::Shapes& shapes : row.cases) {
        INFO(row.name, " on", op_tests::describe(shapes), " in tiles of ", scores);
        check_against_cpu(row, row.inputs(shapes));
      }
    }
  }
}

TEST_CASE("one long sequence among short ones is padded in a run of its own, with the same masks") {
  const auto offsets =
      rt::SequenceOffsets::from_lengths({2, 1, 0, 3, 1, 2, 1, 1, 90, 1, 2, 0, 1, 2, 3});
  const Bf16s inputs = three_inputs({offsets.tokens(), 2, 8});
  const auto outcome = [&] {
    rt::reset_peak_memory_stats<rt::Cuda>();
    return op_tests::run(
        [&](const Bf16s& x) {
          return rt::varlen_attention(x[0], x[1], x[2], offsets, {.dropout_p = 0.3});
        },
        inputs);
  };
  const op_tests::Outcome in_one_run = outcome();
  const std::size_t peak = rt::memory_stats<rt::Cuda>().peak_activation_bytes;
  const rt::detail::ScopedValue strict(rt::detail::gpu::free_padded_rows, rt::Index{0});
  op_tests::check_close(outcome(), in_one_run, 0x1p-7);
  CHECK(rt::memory_stats<rt::Cuda>().peak_activation_bytes < peak / 2);
}

#ifdef RETAPE_EMULATED
TEST_CASE("without a plan from cuDNN, tiles take over") {
  const Bf16s inputs = three_inputs({2, 2, 9, 16});
  const op_tests::Outcome expected = attend(inputs);
  const rt::detail::gpu::FusedAttention refusing{
      [](const auto&, const auto&, void*, float*) { return false; },
      [](const auto&, const auto&, const void*, const float*, const void*, const auto&) {
        return false;
      }};
  const rt::detail::ScopedValue no_plans(rt::detail::gpu::fused_attention, &refusing);
  rt::cuda::take_attention_paths();
  op_tests::check_close(attend(inputs), expected, 0x1p-6);
  CHECK(rt::cuda::take_attention_paths() ==
        "tiled cuBLASLt (cuDNN has no plan for it, or a known fault)");
}
#endif

}  // namespace
}  // namespace cuda_tests
