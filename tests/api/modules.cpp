#include <array>
#include <optional>
#include <string>
#include <utility>

#include <retape/retape.hpp>

#include "pins.hpp"

namespace api::modules {

namespace nn = rt::nn;
using nn::Activation;
using Linear = nn::Linear<float>;

struct Model {
  static constexpr std::array renames{nn::Rename{.from = "up.", .to = "fc1."}};

  Linear up;
  std::vector<Linear> layers;
  std::optional<Parameter> scale;
  rt::Buffer<float> mean;
  nn::Dropout noise;
  bool training = true;

  Model() = default;
  explicit Model(Index width) : up(width, width) {}

  void visit(auto& member) {
    member("up", up);
    member("layers", layers);
    member("scale", scale);
    member("mean", mean);
    nn::skip(member, noise);
  }
};

static_assert(nn::Module<Model> && !nn::Module<Tensor>);

void walks(Model& model, Parameter& weight) {
  const rt::ParameterList list = nn::parameters(model);
  are_modules(model.layers, weight);
  are<std::vector<std::pair<std::string, rt::AnyParameter>>>(nn::named_parameters(model));
  are<Model>(nn::clone(model), nn::clone(model, 4));
  nn::lerp_(model, model, 0.5);
  nn::train(model);
  nn::train(model, false);
  nn::eval(model);
  nn::freeze(model);
  nn::freeze(list);
  nn::unfreeze(model);
  nn::unfreeze(list);
  nn::zero_grad(model);
  nn::zero_grad(list);

  are<rt::ParameterList>(
      nn::add_lora(model),
      nn::add_lora(model, nn::LoraOptions{.rank = 4, .alpha = 8, .targets = {"*.up"}}));
  nn::merge_lora(model);
  static_assert(skip_strings || (nn::LoraOptions{}.rank == 8 && !nn::LoraOptions{}.alpha));

  nn::init::constant_(weight, 1);
  nn::init::uniform_(weight);
  nn::init::uniform_(weight, -1, 1);
  nn::init::normal_(weight);
  nn::init::normal_(weight, 0, 0.02);
}

void projections(const Tensor& x, const Ids& ids) {
  Linear linear(2, 3);
  are<Linear>(Linear(), nn::Linear<float, rt::Cpu>(2, 3, false));
  are<Parameter>(linear.weight, linear.bias, linear.lora_a, linear.lora_b);

  using Embedding = nn::Embedding<float>;
  Embedding embedding(5, 3);
  are<Embedding>(Embedding(), Embedding(5, 3, 0));
  are<Parameter>(embedding.weight);
  are<std::optional<Index>>(embedding.padding_idx);

  using Patches = nn::PatchEmbedding<float>;
  Patches patches(3, 8, 4);
  are<Patches>(Patches(), Patches(3, 8, 4, false));
  are<Parameter>(patches.weight, patches.bias);

  using Conv = nn::Conv2d<float>;
  Conv conv(3, 8, 3);
  are<Conv>(Conv(), Conv(3, 8, {3, 1}, {.stride = 2}, false));
  are<Parameter>(conv.weight, conv.bias);
  are<rt::Conv2dOptions>(conv.options);

  using Transposed = nn::ConvTranspose2d<float>;
  Transposed transposed(3, 8, 3);
  are<Transposed>(Transposed(), Transposed(3, 8, {3, 1}, {.stride = 2}, false));
  are<Parameter>(transposed.weight, transposed.bias);
  are<rt::ConvTranspose2dOptions>(transposed.options);

  are<Tensor>(linear(x), embedding(ids), patches(x), conv(x), transposed(x));
  are_modules(linear, embedding, patches, conv, transposed);
}

void norms(const Tensor& x) {
  using LayerNorm = nn::LayerNorm<float>;
  LayerNorm layer(4);
  are<LayerNorm>(LayerNorm(), LayerNorm(4, 1e-6), LayerNorm({4, 5}), LayerNorm({4, 5}, 1e-6));

  using RMSNorm = nn::RMSNorm<float>;
  RMSNorm rms(4);
  are<RMSNorm>(RMSNorm(), RMSNorm(4, 1e-5), RMSNorm({4, 5}), RMSNorm({4, 5}, 1e-5));

  using BatchNorm = nn::BatchNorm<float>;
  BatchNorm batch(4);
  are<BatchNorm>(BatchNorm(), BatchNorm(4, {.eps = 1e-3, .momentum = 0.5}));
  are<rt::Buffer<float>>(batch.running_mean, batch.running_var);
  are<rt::Buffer<Index>>(batch.num_batches_tracked);
  are<nn::BatchNormOptions>(batch.options);
  are<bool>(batch.training);
  static_assert(nn::BatchNormOptions{}.eps == 1e-5 && nn::BatchNormOptions{}.momentum == 0.1);

  are<Parameter>(layer.weight, layer.bias, rms.weight, batch.weight, batch.bias);
  are<double>(layer.eps, rms.eps);
  are<Tensor>(layer(x), rms(x), batch(x));
  are<rt::Normalized<float>>(layer(x, x), rms(x, x));
  are_modules(layer, rms, batch);
}

void feed_forward(const Tensor& x) {
  nn::Dropout dropout{.p = 0.1, .training = false};
  nn::DropPath drop_path{.p = 0.1, .training = false};
  static_assert(nn::Dropout{}.p == 0.5 && nn::Dropout{}.training);
  static_assert(nn::DropPath{}.p == 0 && nn::DropPath{}.training);

  using FeedForward = nn::FeedForward<float>;
  FeedForward mlp(4, 16);
  are<FeedForward>(FeedForward(), FeedForward(4, 16, Activation::relu, 0.1));
  are<Linear>(mlp.up, mlp.down);
  are<nn::Dropout>(mlp.dropout);
  are<Activation>(mlp.activation, Activation::gelu, Activation::gelu_tanh, Activation::relu,
                  Activation::silu, Activation::quick_gelu);

  are<Tensor>(dropout(x), drop_path(x), mlp(x), nn::activate(x, Activation::silu));
  are_modules(dropout, drop_path, mlp);
}

void attention(const Tensor& x, const Mask& padding) {
  nn::KeyValueCache<float> cache{.keys = x, .values = x};
  const nn::AttentionMask<float> mask{
      .key_padding_mask = padding, .bias = x, .is_causal = true, .cache = &cache};
  const nn::MultiheadAttentionOptions options{
      .dropout = 0.1, .bias = true, .qkv_bias = false, .context_dim = 4};
  constexpr nn::MultiheadAttentionOptions m{};
  static_assert(m.dropout == 0 && m.bias && m.qkv_bias && m.context_dim == 0);

  using Multihead = nn::MultiheadAttention<float>;
  Multihead multihead(8, 2);
  are<Multihead>(Multihead(), Multihead(8, 2, options));
  are<Linear>(multihead.query, multihead.key, multihead.value, multihead.output);
  are<Tensor>(multihead(x), multihead(x, mask), multihead(x, x), multihead(x, x, mask),
              multihead(x, {.is_causal = true}));

  using Packed = nn::PackedAttention<float>;
  Packed packed(8, 2);
  are<Packed>(Packed(), Packed(8, 2, options));
  are<Linear>(packed.qkv, packed.output);
  are<Tensor>(packed(x), packed(x, mask));

  using Window = nn::WindowAttention<float>;
  Window window(8, 2);
  are<Window>(Window(),
              Window(8, 2, {.window_size = 7, .relative_positions = 7, .qkv_bias = false}));
  are<Linear>(window.qkv, window.output);
  are<Parameter>(window.rel_pos_h, window.rel_pos_w);
  are<Tensor>(window(x));
  constexpr nn::WindowAttentionOptions w{};
  static_assert(w.window_size == 0 && !w.relative_positions && w.qkv_bias);

  are<Index>(cache.length(), multihead.num_heads, packed.num_heads, window.num_heads,
             window.window_size);
  are<double>(multihead.dropout, packed.dropout);
  are<bool>(multihead.training, packed.training);
  are_modules(multihead, packed, window);
}

void blocks(const Tensor& x) {
  using Block = nn::TransformerBlock<float>;
  Block block(8, 2, 32);
  are<Block>(Block(), Block(8, 2, 32,
                            {.norm_first = false,
                             .activation = Activation::relu,
                             .dropout = 0.1,
                             .attention_dropout = 0.1,
                             .drop_path = 0.1,
                             .layer_norm_eps = 1e-6,
                             .qkv_bias = false}));
  constexpr nn::TransformerBlockOptions d{};
  static_assert(d.norm_first && d.activation == Activation::gelu && d.dropout == 0 &&
                d.attention_dropout == 0 && d.drop_path == 0 && d.layer_norm_eps == 1e-5 &&
                d.qkv_bias);
  are<nn::LayerNorm<float>>(block.attention_norm, block.mlp_norm);
  are<nn::MultiheadAttention<float>>(block.attention);
  are<nn::FeedForward<float>>(block.mlp);
  are<nn::Dropout>(block.dropout);
  are<nn::DropPath>(block.drop_path);
  are<bool>(block.norm_first);

  nn::TransformerBlock<float, rt::Cpu, nn::PackedAttention<float>> packed(8, 2, 32);
  are<Tensor>(block(x), block(x, {.is_causal = true}), packed(x));
  are<Tensor>(block(x, {.offsets = {0, 2}}), block.one_token(x, nn::Token::first),
              block.one_token(x, nn::Token::last, {.is_causal = true}),
              block.attention.attend(x, {}),
              block.attention(x, x, {.offsets = {0, 2}, .context_offsets = {0, 2}}),
              block.mlp.fused(x, x, block.dropout.rate()), block.mlp.up.fused(x, {.residual = x}));
  are_modules(block, packed);
}

}  // namespace api::modules
