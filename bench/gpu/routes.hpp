// Times each switch of retape/cuda/routes.hpp both ways, on a forward and backward pass that it
// affects.
#pragma once

#include <cstdio>
#include <functional>
#include <memory>
#include <vector>

#include "timing.hpp"

namespace bench {

class RouteBench {
 public:
  /// A toy run has the fewest rows that still take each route.
  explicit RouteBench(bool toy) : toy_(toy) {}

  void run() const {
    rt::detail::gpu::Routes& routes = rt::detail::gpu::routes;
    std::printf("%-26s %9s %9s  %s\n", "route", "ms if on", "ms if off", "on / off (quartiles)");
    const auto vit = block({}, {toy_ ? 2 : 256, toy_ ? 5 : 197, width()}, {});
    row("bias_grad_in_product", routes.bias_grad_in_product, vit);
    row("residual_in_product", routes.residual_in_product, vit);
    row("always_ragged", routes.always_ragged, vit);
    const auto texts =
        rt::SequenceOffsets::from_lengths(std::vector<Index>(toy_ ? 2 : 32, toy_ ? 5 : 384));
    row("dropout_in_cudnn", routes.dropout_in_cudnn,
        block({.norm_first = false, .dropout = 0.1, .attention_dropout = 0.1},
              {texts.tokens(), width()}, texts));
    row("pad_unaligned_products", routes.pad_unaligned_products, vocabulary());
    row("wide_heads_in_cudnn", routes.wide_heads_in_cudnn, wide_heads());
    row("narrow_convolution_grads", routes.narrow_convolution_grads, convolution());
  }

 private:
  using Pass = std::function<void()>;

  static void row(const char* name, bool& route, const Pass& pass) {
    const bool is_default = route;
    Rounds on, off, ratios;
    for (int round = 0; round < rounds; ++round) {
      route = true;
      on[round] = seconds_per_call(pass, 3);
      route = false;
      off[round] = seconds_per_call(pass, 3);
      ratios[round] = on[round] / off[round];
    }
    route = is_default;
    const bool loses = is_default ? quartile(ratios, 1) > 1 : quartile(ratios, 3) < 1;
    std::printf("%-26s %9.3f %9.3f  %.2f (%.2f to %.2f), %s by default%s\n", name,
                1e3 * quartile(on, 2), 1e3 * quartile(off, 2), quartile(ratios, 2),
                quartile(ratios, 1), quartile(ratios, 3), is_default ? "on" : "off",
                loses ? ", which is SLOWER" : "");
    std::printf("  attention: %s; fallbacks: %s\n", rt::cuda::take_attention_paths().c_str(),
                rt::cuda::take_fallbacks().c_str());
    std::fflush(stdout);
  }

  static Values input(const rt::Shape& shape) {
    return rt::randn<bf16, Cuda>(shape).requires_grad_();
  }

  /// `forward` gets an input of its own each time, so that no gradient of that adds up.
  static Pass both_ways(const rt::Shape& shape,
                        const std::function<Values(const Values&)>& forward) {
    const Values x = input(shape);
    const Values gradient = rt::randn<bf16, Cuda>(forward(x).shape());
    return [=] { forward(x.detach().requires_grad_()).backward(gradient); };
  }

  Index width() const { return toy_ ? 16 : 768; }

  Pass block(const rt::nn::TransformerBlockOptions& options, const rt::Shape& shape,
             const rt::SequenceOffsets& offsets) const {
    using Block = rt::nn::TransformerBlock<bf16, Cuda>;
    const auto layer = std::make_shared<Block>(width(), toy_ ? 2 : 12, 4 * width(), options);
    const rt::nn::AttentionMask<bf16, Cuda> mask{.offsets = offsets};
    return both_ways(shape, [=](const Values& x) { return (*layer)(x, mask); });
  }

  /// BERT's logits for 15% of 32 x 384 tokens.
  Pass vocabulary() const {
    const Index hidden = toy_ ? 128 : 768;
    const auto head = std::make_shared<rt::nn::Linear<bf16, Cuda>>(hidden, toy_ ? 130 : 30522);
    return both_ways({toy_ ? 128 : 1843, hidden}, [=](const Values& x) { return (*head)(x); });
  }

  /// ViTDet's global attention at 1024 pixels.
  Pass wide_heads() const {
    const rt::Shape shape = toy_ ? rt::Shape{1, 1, 4, 192} : rt::Shape{2, 12, 4096, 192};
    return both_ways(shape,
                     [keys = input(shape), values = input(shape.with(3, 64))](const Values& x) {
                       return rt::scaled_dot_product_attention(x, keys, values);
                     });
  }

  /// A layer of ViTDet's detection head.
  Pass convolution() const {
    const Index channels = toy_ ? 8 : 256;
    const Index side = toy_ ? 4 : 128;
    const auto weight = std::make_shared<rt::Parameter<bf16, Cuda>>(
        rt::randn<bf16, Cuda>({channels, channels, 3, 3}));
    return both_ways({4, side, side, channels}, [=](const Values& x) {
      return rt::conv2d(x, *weight, Values(), {.padding = 1, .channels_last = true});
    });
  }

  bool toy_;
};

}  // namespace bench
