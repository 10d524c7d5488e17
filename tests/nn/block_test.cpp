// A transformer block's fused, packed and one-token forms, against the plain composition.
#include <doctest/doctest.h>

#include <cmath>
#include <functional>
#include <vector>

#include <retape/retape.hpp>

namespace block_test {
namespace {

using namespace retape;
using Values = Tensor<double>;
using Block = nn::TransformerBlock<double>;
using Function = std::function<Values(const Values&)>;

/// Compares the results, and the gradients of the input and of every parameter.
void check_same(auto& block, const Values& input, const Function& actual,
                const Function& expected) {
  const auto outcome = [&](const Function& function) {
    const Values x = input.detach().requires_grad_();
    manual_seed(3);
    const Values y = function(x);
    nn::zero_grad(block);
    sum(sin(y + arange<double>(y.numel()).reshape(y.shape()))).backward();
    std::vector<Values> all{y.detach().flatten(), x.grad().flatten()};
    for (const AnyParameter& parameter : nn::parameters(block)) {
      if (parameter.requires_grad()) all.push_back(parameter.as<double>().grad().flatten());
    }
    return concat(all);
  };
  CHECK(amax(abs(outcome(actual) - outcome(expected))).item() < 1e-11);
}

Values composed(const Block& block, const Values& x) {
  const auto attend = [&](const Values& input) {
    return block.drop_path(block.dropout(block.attention(input, input)));
  };
  const auto feed = [&](const Values& input) {
    const Values hidden = block.mlp.dropout(gelu(block.mlp.up(input)));
    return block.drop_path(block.dropout(block.mlp.down(hidden)));
  };
  if (block.norm_first) {
    const Values mixed = x + attend(block.attention_norm(x));
    return mixed + feed(block.mlp_norm(mixed));
  }
  const Values mixed = block.attention_norm(x + attend(x));
  return block.mlp_norm(mixed + feed(mixed));
}

TEST_CASE("a block equals its composed form, with any dropout, adapters, ties and frozen layers") {
  for (unsigned variant = 0; variant < 32; ++variant) {
    CAPTURE(variant);
    const auto has = [&](unsigned bit) { return (variant >> bit & 1U) != 0; };
    Block block(8, 2, 12,
                {.norm_first = has(0),
                 .dropout = 0.2,
                 .attention_dropout = 0.1,
                 .drop_path = has(1) ? 0.3 : 0});
    if (has(2)) block.mlp.dropout.p = 0.25;
    if (has(3)) {
      for (const AnyParameter& adapter : nn::add_lora(block, {.rank = 2, .targets = {"*"}})) {
        adapter.as<double>().copy_(randn<double>(adapter.shape()));
      }
    } else if (has(4)) {
      block.attention.key.weight.tie(block.attention.query.weight);
      nn::freeze(block.attention.value);
    }
    check_same(
        block, randn<double>({4, 5, 8}), [&](const Values& x) { return block(x); },
        [&](const Values& x) { return composed(block, x); });
  }
}

TEST_CASE_TEMPLATE("packed sequences give what each gives alone", Attention,
                   nn::MultiheadAttention<double>, nn::PackedAttention<double>) {
  const SequenceOffsets offsets{0, 3, 3, 4, 11};
  for (const bool causal : {false, true}) {
    nn::TransformerBlock<double, Cpu, Attention> block(8, 2, 12, {.norm_first = causal});
    const nn::AttentionMask<double> mask{.is_causal = causal, .offsets = offsets};
    const auto each_alone = [&](const Values& x, const Function& pick) {
      std::vector<Values> results;
      for (Index k = 0; k < offsets.count(); ++k) {
        const Values own = x.narrow(0, offsets.start(k), offsets.length(k)).unsqueeze(0);
        results.push_back(pick(block(own, {.is_causal = causal})[0]));
      }
      return concat(results);
    };
    const Values input = randn<double>({11, 8});
    check_same(
        block, input, [&](const Values& x) { return block(x, mask); },
        [&](const Values& x) { return each_alone(x, std::identity{}); });
    for (const nn::Token token : {nn::Token::first, nn::Token::last}) {
      const Function pick = [&](const Values& rows) {
        if (rows.size(0) == 0) return zeros<double>({1, 8});
        return rows[token == nn::Token::first ? 0 : -1].unsqueeze(0);
      };
      check_same(
          block, input, [&](const Values& x) { return block.one_token(x, token, mask); },
          [&](const Values& x) { return each_alone(x, pick); });
    }
  }
}

TEST_CASE("one token of a padded batch is that token of the whole result, under any mask") {
  for (unsigned variant = 0; variant < 16; ++variant) {
    CAPTURE(variant);
    const auto has = [&](unsigned bit) { return (variant >> bit & 1U) != 0; };
    Block block(8, 2, 12, {.norm_first = has(0)});
    const nn::AttentionMask<double> mask{
        .key_padding_mask = has(3) ? (rand<float>({3, 5}) < 0.3).eval() : Tensor<bool>(),
        .bias = randn<double>({2, has(1) ? 5 : 1, 5}),
        .is_causal = has(2)};
    const nn::Token token = has(3) ? nn::Token::first : nn::Token::last;
    check_same(
        block, randn<double>({3, 5, 8}),
        [&](const Values& x) { return block.one_token(x, token, mask); },
        [&](const Values& x) { return block(x, mask).select(1, has(3) ? 0 : -1); });
  }
}

TEST_CASE("stochastic depth drops whole sequences of a packed batch, as it drops rows") {
  Block block(8, 2, 12, {.drop_path = 0.5});
  const auto offsets = SequenceOffsets::from_lengths(std::vector<Index>(6, 3));
  check_same(
      block, randn<double>({18, 8}),
      [&](const Values& x) { return block(x, {.offsets = offsets}); },
      [&](const Values& x) { return block(x.reshape({6, 3, 8})).flatten(0, 1); });
}

/// A user's attention that changes what its base computes.
struct Doubled : nn::MultiheadAttention<double> {
  using MultiheadAttention::MultiheadAttention;
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): users do this
  Values operator()(const Values& x, const nn::AttentionMask<double>& mask) const {
    return MultiheadAttention::operator()(x, mask) * 2;
  }
};

TEST_CASE("a block calls a user's attention, even one that derives from ours") {
  nn::TransformerBlock<double, Cpu, Doubled> block(8, 2, 12);
  check_same(
      block, randn<double>({2, 3, 8}),
      [&](const Values& x) { return block.one_token(x, nn::Token::first); },
      [&](const Values& x) {
        const Values mixed = x + block.attention(block.attention_norm(x), {});
        return (mixed + block.mlp(block.mlp_norm(mixed))).eval().select(1, 0);
      });
}

TEST_CASE("a layer refuses an input that does not match its mask") {
  using doctest::Contains;
  const Block block(8, 2, 12);
  const Values x = ones<double>({5, 8});
  CHECK_THROWS_WITH(block(x), Contains("or else [tokens, width] with offsets"));
  CHECK_THROWS_WITH(block(x.unsqueeze(0), {.offsets = {0, 5}}),
                    Contains("since there are offsets"));
  CHECK_THROWS_WITH(block(x, {.offsets = {0, 4}}), Contains("the offsets end at 4"));
  CHECK_THROWS_WITH(block.one_token(x, nn::Token::first, {.offsets = {0, 4}}),
                    Contains("the offsets end at 4"));
  CHECK_THROWS_WITH(block(x, {.bias = x, .offsets = {0, 5}}), Contains("cannot be combined"));
  CHECK_THROWS_WITH(block(x, {.offsets = {0, 2, 5}, .context_offsets = {0, 3, 5}}),
                    Contains("context_offsets"));
  CHECK_THROWS_WITH(block.attention(x, x, {.offsets = {0, 2, 5}}), Contains("context_offsets"));
  CHECK_THROWS_WITH(block.one_token(x.unsqueeze(0), nn::Token::last, {zeros<bool>({1, 5})}),
                    Contains("pack the batch"));
  CHECK_THROWS_WITH(
      block.one_token(x.unsqueeze(0), nn::Token::last, {.bias = ones<double>({9, 5})}),
      Contains("one for each of the 5 tokens"));
}

TEST_CASE("a loss that reads only the cached keys gives no other projection a gradient") {
  const nn::MultiheadAttention<double> attention(8, 2);
  nn::KeyValueCache<double> cache;
  attention(ones<double>({1, 3, 8}), {.is_causal = true, .cache = &cache});
  sum(cache.keys).backward();
  CHECK(attention.key.weight.has_grad());
  CHECK_FALSE(attention.query.weight.has_grad());
  CHECK_FALSE(attention.value.weight.has_grad());
}

TEST_CASE("a NaN in one of the three projections is placed in the attention, and in none of them") {
  Block block(8, 2, 12);
  nn::parameters(block);
  nn::init::constant_(block.attention.query.weight, NAN);
  const DetectAnomaly detect;
  CHECK_THROWS_WITH(block(ones<double>({1, 3, 8})),
                    doctest::Contains("op 'linear' in module 'attention' was given a NaN"));
}

}  // namespace
}  // namespace block_test
