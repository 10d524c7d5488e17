// Attention's two paths, and the cases in which they could part from the CPU.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include <retape/cuda.hpp>

#include "cuda/cpu_oracle.hpp"
#include "cuda/kernel_table.hpp"
#include "cuda/settings.hpp"

#ifdef RETAPE_EMULATED
#include <emulator.hpp>
#endif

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
  CHECK(paths_of(shape, {.dropout_p = 0.1}) == "cuDNN");
  CHECK(paths_of({2, 2, 1, 64}) == "cuDNN");
  const auto tiled = [](const std::string& paths, const char* reason) {
    return paths.starts_with("tiled cuBLASLt (") && paths.find(reason) != std::string::npos;
  };
  CHECK(tiled(paths_of(shape, {.dropout_p = 1}), "keeps nothing"));
  CHECK(tiled(paths_of(shape, {.bias = rt::zeros<rt::bf16, rt::Cuda>({9})}), "bias"));
  CHECK(tiled(paths_of(shape, {.key_padding_mask = padding, .is_causal = true}), "causal"));
  CHECK(tiled(paths_of({2, 2, 9, 12}), "widths"));
  CHECK(tiled(paths_of({1, 1, 2, 136}), "widths"));
  const rt::detail::ScopedValue small(rt::detail::gpu::most_mask_elements, rt::Index{128} * 128);
  CHECK(tiled(paths_of(shape, {.dropout_p = 0.1}), "too large"));
  const Deterministic deterministic;
  CHECK(tiled(paths_of(shape), "deterministic"));
}

TEST_CASE("either path's backward can follow the other's forward") {
  const auto padding = op_table::mask<rt::Cuda>({2, 9});
  const Bf16s inputs = three_inputs({2, 2, 9, 16});
  const auto packed = [](const Bf16s& x, const rt::SequenceOffsets& offsets) {
    const auto rows = [](const Bf16& heads) { return heads.transpose(1, 2).flatten(0, 1); };
    return rt::varlen_attention(rows(x[0]), rows(x[1]), rows(x[2]), offsets, {.dropout_p = 0.2});
  };
  for (int form = 0; form < 4; ++form) {
    CAPTURE(form);
    const auto attention = [&](const Bf16s& x) {
      if (form == 0) return rt::scaled_dot_product_attention(x[0], x[1], x[2]);
      if (form > 1) return packed(x, {0, form == 2 ? 9 : 4, 18});
      return rt::scaled_dot_product_attention(x[0], x[1], x[2], {.key_padding_mask = padding});
    };
    const op_tests::Outcome expected = op_tests::run(attention, inputs);
    for (const bool tiled_first : {true, false}) {
      const Deterministic mode(tiled_first);
      const auto switching = [&](const Bf16s& x) {
        const Bf16 output = attention(x);
        rt::cuda::set_deterministic(!tiled_first);
        return output;
      };
      rt::cuda::take_attention_paths();
      op_tests::check_close(op_tests::run(switching, inputs), expected, 0x1p-6);
      CHECK(rt::cuda::take_attention_paths() == "cuDNN; tiled cuBLASLt (deterministic mode)");
    }
  }
}

/// The tiles are checked against the CPU elsewhere, with the same dropout masks.
void check_cudnn_against_tiles(const std::function<Bf16(const Bf16s&)>& attention,
                               const Bf16s& inputs) {
  rt::cuda::take_attention_paths();
  const op_tests::Outcome fused = op_tests::run(attention, inputs);
  CHECK(rt::cuda::take_attention_paths() == "cuDNN");
  const Deterministic tiled;
  op_tests::check_close(fused, op_tests::run(attention, inputs), 0x1p-5, 1e-3);
}

TEST_CASE("cuDNN's ragged attention agrees with the tiles for random lengths, masks and pieces") {
  std::minstd_rand random(11);
  const auto below = [&](rt::Index bound) { return static_cast<rt::Index>(random() % bound); };
  for (int round = 0; round < 16; ++round) {
    CAPTURE(round);
    const rt::Index batch = 2 + below(4);
    const rt::Index heads = 1 + below(2);
    const double dropout = round % 4 < 2 ? 0.25 : 0;
    const rt::detail::ScopedValue pieces(rt::detail::gpu::most_mask_elements,
                                         heads * 128 * 128 << below(3));
    rt::manual_seed(round);
    const auto inputs = [&](const rt::Shape& queries, const rt::Shape& keys) {
      return Bf16s{rt::randn<rt::bf16, rt::Cuda>(queries), rt::randn<rt::bf16, rt::Cuda>(keys),
                   rt::randn<rt::bf16, rt::Cuda>(keys.with(-1, 16))};
    };
    if (round % 2 == 0) {
      std::vector<rt::Index> query_lengths{3};
      std::vector<rt::Index> key_lengths{11};
      while (std::ssize(key_lengths) < batch) {
        query_lengths.push_back(below(4) * below(5));
        key_lengths.push_back(below(4) * below(7));
      }
      std::ranges::reverse(query_lengths);
      std::ranges::reverse(key_lengths);
      const auto queries = rt::SequenceOffsets::from_lengths(query_lengths);
      const auto keys = rt::SequenceOffsets::from_lengths(key_lengths);
      const rt::VarlenAttentionOptions options{keys, dropout, below(2) == 0};
      check_cudnn_against_tiles(
          [&](const Bf16s& x) { return rt::varlen_attention(x[0], x[1], x[2], queries, options); },
          inputs({queries.tokens(), heads, 8}, {keys.tokens(), heads, 8}));
    } else {
      const rt::Index keys = 2 + below(20);
      std::vector<bool> padding(batch * keys);
      for (auto&& hidden : padding) hidden = below(3) == 0;
      const Bf16Attention options{
          .key_padding_mask = rt::tensor<bool, rt::Cuda>({batch, keys}, padding),
          .dropout_p = dropout};
      check_cudnn_against_tiles(
          [&](const Bf16s& x) {
            return rt::scaled_dot_product_attention(x[0], x[1], x[2], options);
          },
          inputs({batch, heads, 1 + below(6), 8}, {batch, heads, keys, 8}));
    }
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
  const auto check = [](rt::Index queries, rt::Index keys, rt::Index width, Bf16Attention options,
                        const std::vector<rt::Index>& lengths = {}) {
    INFO(queries, " queries and ", keys, " keys of width ", width);
    rt::manual_seed(5);
    Bf16s inputs;
    for (const rt::Index length : {queries, keys, keys}) {
      const rt::Index tokens = std::max<rt::Index>(length / shrink, 1);
      inputs.push_back(rt::randn<rt::bf16, rt::Cuda>({3, tokens, heads, width}).transpose(1, 2));
    }
    std::vector<bool> padding;
    for (const rt::Index length : lengths) {
      for (rt::Index key = 0; key < keys / shrink; ++key) padding.push_back(key * shrink >= length);
    }
    if (!lengths.empty())
      options.key_padding_mask = rt::tensor<bool, rt::Cuda>({3, keys / shrink}, padding);
    check_cudnn_against_tiles(
        [&](const Bf16s& x) { return rt::scaled_dot_product_attention(x[0], x[1], x[2], options); },
        inputs);
  };
  check(197, 197, 64, {});
  check(1, 197, 64, {});
  check(192, 192, 64, {});
  check(384, 384, 64, {}, {384, 129, 1});
  check(384, 384, 64, {.dropout_p = 0.1}, {384, 129, 1});
  check(256, 256, 64, {.is_causal = true});
  check(300, 300, 128, {.dropout_p = 0.1, .is_causal = true});
  check(100, 300, 64, {.is_causal = true});

  std::vector<rt::Index> lengths;
  for (rt::Index k = 0; k < 19; ++k) lengths.push_back(1 + k * k * 37 % 400 / shrink);
  const auto offsets = rt::SequenceOffsets::from_lengths(lengths);
  check_cudnn_against_tiles(
      [&](const Bf16s& x) {
        const auto part = [&](int k) { return x[0].select(1, k); };
        return rt::varlen_attention(part(0), part(1), part(2), offsets, {.dropout_p = 0.1});
      },
      {rt::randn<rt::bf16, rt::Cuda>({offsets.tokens(), 3, heads, 32})});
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
  const Deterministic tiled;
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
TEST_CASE("texts of any lengths share a few of cuDNN's plans") {
  emulator::reset_counters();
  emulator::set_dry(true);
  for (rt::Index length = 2; length <= 512; length += 17) {
    const Bf16s inputs(3, rt::zeros<rt::bf16, rt::Cuda>({5 + length % 4, 5, length, 8}));
    attend(inputs, {.key_padding_mask = rt::zeros<bool, rt::Cuda>({inputs[0].size(0), length})});
  }
  emulator::set_dry(false);
  CHECK(emulator::counters().library_plans == 8);  // both passes, at 128, 256, 384 and 512
}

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
