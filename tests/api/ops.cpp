#include <retape/retape.hpp>

#include "pins.hpp"

namespace api::ops {

using rt::Reduction;
using rt::Size2d;

void joining(const Tensor& x, const Tensors& parts, const Ids& ids) {
  are<Tensor>(rt::concat(parts), rt::concat(parts, 1), rt::concat({x, x}), rt::concat({-x, x}, 1),
              rt::concat<float, rt::Cpu>({-x, x}, 1), rt::stack(parts), rt::stack(parts, 1),
              rt::stack({x, x}), rt::stack({-x, x}, 1), rt::stack<float, rt::Cpu>({-x, x}, 1));
  are<Ids>(rt::concat({ids, ids}), rt::concat({ids, ids}, 1), rt::stack({ids, ids}),
           rt::stack({ids, ids}, 1));
  are<Tensor>(rt::pad(x, {1, 1}), rt::pad(x, {1, 1}, 0.5), rt::slice_scatter(x, x),
              rt::slice_scatter(x, x, 0, 1, 4, 2), rt::repeat(x, {2, 1}), rt::roll(x, 1, 0));
}

void indexing(const Tensor& x, const Ids& ids) {
  are<Tensor>(rt::gather(x, 0, ids), rt::scatter(x, 0, ids, x), rt::scatter_add(x, 0, ids, x),
              rt::index_select(x, 0, ids), rt::embedding(ids, x), rt::embedding(ids, x, 0),
              rt::index_put(x, {ids, ids}, x), rt::index_put(x, {ids}, x, true), rt::flip(x, {0}),
              rt::one_hot<float>(ids, 3), rt::tril(x), rt::tril(x, 1), rt::triu(x), rt::triu(x, 1));
  are<Ids>(rt::one_hot(ids, 3));
}

void reductions(const Tensor& x, const Mask& mask) {
  are<Tensor>(rt::sum(x), rt::sum(x, 0), rt::sum(x, {0, 1}, true), rt::prod(x),
              rt::prod(x, {0}, true), rt::mean(x), rt::mean(x, {0}, true), rt::amax(x),
              rt::amax(x, {0}, true), rt::amin(x), rt::amin(x, {0}, true), rt::max(x), rt::min(x),
              rt::cumsum(x, 0));
  are<Ids>(rt::sum(mask));
  are<Mask>(rt::any(mask), rt::any(mask, {0}, true), rt::all(mask), rt::all(mask, {0}, true));
  are<Tensor>(rt::var(x), rt::var(x, {0}, {.correction = 0, .keepdim = true}), rt::stddev(x),
              rt::stddev(x, {0}, {.keepdim = true}), rt::l2_norm(x), rt::l2_norm(x, {0}, true),
              rt::normalize(x), rt::normalize(x, -1, 1e-6), rt::cosine_similarity(x, x),
              rt::cosine_similarity(x, x, -1, 1e-6), rt::logsumexp(x), rt::logsumexp(x, {0}, true));
  static_assert(rt::VarianceOptions{}.correction == 1 && !rt::VarianceOptions{}.keepdim);
}

void ranking(const Tensor& x) {
  are<rt::Ranked<float>>(rt::topk(x, 2), rt::topk(x, 2, 0, false), rt::sort(x),
                         rt::sort(x, 0, true), rt::max(x, 0), rt::max(x, 0, true), rt::min(x, 0),
                         rt::min(x, 0, true));
  const auto [values, indices] = rt::sort(x);
  are<Tensor>(values, rt::sort(x).values);
  are<Ids>(indices, rt::sort(x).indices, rt::argsort(x), rt::argsort(x, 0, true), rt::argmax(x),
           rt::argmax(x, 0), rt::argmax(x, 0, true), rt::argmin(x), rt::argmin(x, 0),
           rt::argmin(x, 0, true));
}

void layers(const Tensor& x, const Parameter& w, const Mask& mask, rt::Generator* generator) {
  are<Tensor>(rt::matmul(x, w), rt::linear(x, w), rt::linear(x, w, w), rt::softmax(x),
              rt::softmax(x, 0), rt::log_softmax(x), rt::log_softmax(x, 0), rt::dropout(x),
              rt::dropout(x, 0.1, false, generator), rt::drop_path(x, 0.1),
              rt::drop_path(x, 0.1, false, generator));
  are<Tensor>(rt::layer_norm(x, {4}), rt::layer_norm(x, {4}, w, w, 1e-6), rt::rms_norm(x, {4}),
              rt::rms_norm(x, {4}, w, 1e-5));
  are<rt::Normalized<float>>(rt::add_layer_norm(x, x, {4}),
                             rt::add_layer_norm(x, x, {4}, w, w, 1e-6), rt::add_rms_norm(x, x, {4}),
                             rt::add_rms_norm(x, x, {4}, w, 1e-5),
                             rt::Normalized<float, rt::Cpu>{.output = x, .sum = x});

  const rt::AttentionOptions<float> options{.key_padding_mask = mask,
                                            .bias = x,
                                            .dropout_p = 0.1,
                                            .is_causal = true,
                                            .scale = 0.5,
                                            .generator = generator};
  are<Tensor>(rt::scaled_dot_product_attention(x, x, x),
              rt::scaled_dot_product_attention(x, x, x, options));

  const rt::SequenceOffsets offsets = rt::SequenceOffsets::from_lengths({2, 3});
  are<rt::Index>(offsets.count(), offsets.tokens(), offsets.start(0), offsets.length(0),
                 offsets.max_length());
  are<std::vector<rt::Index>>(offsets.values(), offsets.positions(), offsets.sequence_ids());
  are<Tensor>(rt::sequence_mean(x, {0, 2, 5}), rt::varlen_attention(x, x, x, offsets),
              rt::varlen_attention(x, x, x, offsets,
                                   {.key_offsets = offsets,
                                    .dropout_p = 0.1,
                                    .is_causal = true,
                                    .scale = 0.5,
                                    .generator = generator}),
              rt::fused_linear(x, w, w,
                               {.input_activation = rt::nn::Activation::gelu,
                                .dropout_p = 0.1,
                                .residual = x,
                                .generator = generator}));
}

void convolutions(const Tensor& x, const Parameter& w) {
  are<Tensor>(
      rt::conv2d(x, w), rt::conv2d(x, w, w),
      rt::conv2d(
          x, w, {},
          {.stride = 2, .padding = {1, 0}, .dilation = 2, .groups = 2, .channels_last = true}));
  constexpr rt::Conv2dOptions c{};
  static_assert(c.stride == Size2d(1) && c.padding == Size2d(0) && c.dilation == Size2d(1) &&
                c.groups == 1 && !c.channels_last);

  are<Tensor>(rt::conv_transpose2d(x, w), rt::conv_transpose2d(x, w, w,
                                                               {.stride = 2,
                                                                .padding = 1,
                                                                .output_padding = 1,
                                                                .groups = 2,
                                                                .dilation = 2,
                                                                .channels_last = true}));
  constexpr rt::ConvTranspose2dOptions t{};
  static_assert(t.stride == Size2d(1) && t.padding == Size2d(0) && t.output_padding == Size2d(0) &&
                t.dilation == Size2d(1) && t.groups == 1 && !t.channels_last);
}

void pooling(const Tensor& x) {
  are<Tensor>(
      rt::max_pool2d(x, 2),
      rt::max_pool2d(x, {2, 3},
                     {.stride = 1, .padding = 1, .ceil_mode = true, .channels_last = true}));
  constexpr rt::MaxPool2dOptions m{};
  static_assert(!m.stride && m.padding == Size2d(0) && !m.ceil_mode && !m.channels_last);

  are<Tensor>(rt::avg_pool2d(x, 2), rt::avg_pool2d(x, {2, 3},
                                                   {.stride = 1,
                                                    .padding = 1,
                                                    .ceil_mode = true,
                                                    .count_include_pad = false,
                                                    .channels_last = true}));
  constexpr rt::AvgPool2dOptions a{};
  static_assert(!a.stride && a.padding == Size2d(0) && !a.ceil_mode && a.count_include_pad &&
                !a.channels_last);

  are<Tensor>(rt::adaptive_avg_pool2d(x, 1),
              rt::adaptive_avg_pool2d(x, 1, {.channels_last = true}));
  static_assert(!rt::AdaptivePool2dOptions{}.channels_last);

  using Mode = rt::Interpolation;
  are<Mode>(Mode::nearest, Mode::bilinear, Mode::bicubic);
  are<Tensor>(
      rt::interpolate(x, 4),
      rt::interpolate(x, {4, 6},
                      {.mode = Mode::bicubic, .align_corners = true, .channels_last = true}));
  constexpr rt::InterpolateOptions i{};
  static_assert(i.mode == Mode::nearest && !i.align_corners && !i.channels_last);
}

void losses(const Tensor& x, const Tensor& y, const Ids& labels) {
  const rt::CrossEntropyOptions<float> classes{
      .weight = y, .ignore_index = 0, .reduction = Reduction::sum, .label_smoothing = 0.1};
  are<Tensor>(rt::cross_entropy(x, labels), rt::cross_entropy(x, labels, classes));

  const rt::BinaryCrossEntropyOptions<float> binary{.reduction = Reduction::none, .pos_weight = y};
  are<Tensor>(rt::binary_cross_entropy_with_logits(x, y),
              rt::binary_cross_entropy_with_logits(x, y, binary));

  const rt::LossOptions summed{.reduction = Reduction::sum};
  are<Tensor>(rt::mse_loss(x, y), rt::mse_loss(x, y, summed), rt::l1_loss(x, y),
              rt::l1_loss(x, y, summed), rt::kl_div(x, y),
              rt::kl_div(x, y, {.reduction = Reduction::batchmean, .log_target = true}));
  static_assert(rt::KlDivOptions{}.reduction == Reduction::mean && !rt::KlDivOptions{}.log_target);
  static_assert(rt::LossOptions{}.reduction == Reduction::mean);

  are<Tensor>(rt::smooth_l1_loss(x, y),
              rt::smooth_l1_loss(x, y, {.reduction = Reduction::sum, .beta = 0.5}));
  constexpr rt::SmoothL1Options smooth{};
  static_assert(smooth.reduction == Reduction::mean && smooth.beta == 1);

  are<Tensor>(rt::cosine_embedding_loss(x, y, labels),
              rt::cosine_embedding_loss(x, y, y, {.margin = 0.5, .reduction = Reduction::sum}));
  constexpr rt::CosineEmbeddingOptions cosine{};
  static_assert(cosine.margin == 0 && cosine.reduction == Reduction::mean);

  are<Tensor>(
      rt::sigmoid_focal_loss(x, y),
      rt::sigmoid_focal_loss(x, y, {.alpha = 0.5, .gamma = 1, .reduction = Reduction::sum}));
  constexpr rt::FocalLossOptions focal{};
  static_assert(focal.alpha == 0.25 && focal.gamma == 2 && focal.reduction == Reduction::none);

  are<Tensor>(rt::generalized_box_iou_loss(x, y),
              rt::generalized_box_iou_loss(x, y, {.reduction = Reduction::sum, .eps = 1e-6}));
  constexpr rt::BoxLossOptions box{};
  static_assert(box.reduction == Reduction::none && box.eps == 1e-7);
}

}  // namespace api::ops
