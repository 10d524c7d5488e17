// How many launches a transformer block takes at the sizes of real models. The emulator counts
// kernels, products, cuDNN's calls, copies and fills alike, in a dry run.
#include <doctest/doctest.h>

#ifdef RETAPE_EMULATED
#include <emulator.hpp>

#include <cstdint>
#include <vector>

#include <retape/cuda.hpp>

#include "ops/outcome.hpp"

namespace launches_tests {
namespace {

using Block = rt::nn::TransformerBlock<rt::bf16, rt::Cuda>;
using Mask = rt::nn::AttentionMask<rt::bf16, rt::Cuda>;

/// The launches that a third block adds to a steady forward and backward pass of two.
std::int64_t launches_per_block(const rt::nn::TransformerBlockOptions& options,
                                const rt::Shape& shape, const Mask& mask) {
  const auto launches = [&](std::size_t count) {
    std::vector<Block> blocks;
    while (blocks.size() < count) blocks.emplace_back(768, 12, 3072, options);
    const rt::ParameterList parameters = rt::nn::parameters(blocks);
    rt::dist::DataParallel parallel(rt::dist::local_world(), parameters);
    for (int step = 0; step < 2; ++step) {
      for (const rt::AnyParameter& parameter : parameters) parameter.zero_grad();
      rt::cuda::synchronize();
      emulator::reset_counters();
      auto x = rt::zeros<rt::bf16, rt::Cuda>(shape);
      for (const Block& block : blocks) x = block(x, mask);
      parallel.backward(rt::sum(x));
    }
    return emulator::counters().launches();
  };
  emulator::set_dry(true);
  emulator::set_capacity(std::size_t{80} << 30U);
  const std::int64_t added = launches(3) - launches(2);
  rt::cuda::synchronize();
  emulator::set_capacity(emulator::default_capacity);
  emulator::set_dry(false);
  return added;
}

TEST_CASE("with 132 SMs a ViT block takes at most 42 launches, and a BERT block with dropout 48") {
  REQUIRE_MESSAGE(rt::cuda::multiprocessor_count() == 132, "set RETAPE_EMULATOR_SMS");
  const rt::nn::TransformerBlockOptions bert{
      .norm_first = false, .dropout = 0.1, .attention_dropout = 0.1};
  std::vector<rt::Index> lengths;
  for (rt::Index k = 0; k < 32; ++k) lengths.push_back(384 - 6 * k);
  const auto offsets = rt::SequenceOffsets::from_lengths(lengths);

  const std::int64_t vit = launches_per_block({}, {256, 197, 768}, {});
  const std::int64_t packed =
      launches_per_block(bert, {offsets.tokens(), 768}, {.offsets = offsets});
  const std::int64_t padded = launches_per_block(
      bert, {32, 384, 768}, {.key_padding_mask = rt::zeros<bool, rt::Cuda>({32, 384})});
  MESSAGE("ViT ", vit, ", packed BERT ", packed, ", padded BERT ", padded);
  CHECK(vit <= 42);
  CHECK(packed <= 48);
  CHECK(padded <= 48);
}

}  // namespace
}  // namespace launches_tests
#endif
