#include <retape/retape.hpp>

#include "pins.hpp"

namespace api::configs {

namespace models = rt::models;
using rt::nn::Activation;

models::BertConfig bert() {
  static_assert(skip_strings || [] {
    const models::BertConfig d;
    return d.model_type == "bert" && d.vocab_size == 30522 && d.hidden_size == 768 &&
           d.num_hidden_layers == 12 && d.num_attention_heads == 12 &&
           d.intermediate_size == 3072 && d.max_position_embeddings == 512 &&
           d.type_vocab_size == 2 && d.pad_token_id == 0 && d.hidden_act == Activation::gelu &&
           d.hidden_dropout_prob == 0.1 && d.attention_probs_dropout_prob == 0.1 &&
           !d.classifier_dropout && d.layer_norm_eps == 1e-12 && d.initializer_range == 0.02 &&
           d.tie_word_embeddings && d.num_labels == 2 && d.id2label.empty() &&
           d.classifier_pooling == models::Pooling::pooler && !d.gradient_checkpointing;
  }());
  return {.model_type = "bert",
          .vocab_size = 30522,
          .hidden_size = 768,
          .num_hidden_layers = 12,
          .num_attention_heads = 12,
          .intermediate_size = 3072,
          .max_position_embeddings = 512,
          .type_vocab_size = 2,
          .pad_token_id = 0,
          .hidden_act = Activation::gelu,
          .hidden_dropout_prob = 0.1,
          .attention_probs_dropout_prob = 0.1,
          .classifier_dropout = 0.1,
          .layer_norm_eps = 1e-12,
          .initializer_range = 0.02,
          .tie_word_embeddings = true,
          .num_labels = 2,
          .id2label = {"no", "yes"},
          .classifier_pooling = models::Pooling::pooler,
          .gradient_checkpointing = false,
          .source_json = "{}"};
}

models::VitConfig vit() {
  static_assert(skip_strings || [] {
    const models::VitConfig d;
    return d.image_size == rt::Size2d(224) && d.patch_size == 16 && d.num_channels == 3 &&
           d.hidden_size == 768 && d.num_hidden_layers == 12 && d.num_attention_heads == 12 &&
           d.intermediate_size == 3072 && d.num_labels == 1000 && d.hidden_dropout_prob == 0 &&
           d.attention_probs_dropout_prob == 0 && d.drop_path_rate == 0 &&
           d.layer_norm_eps == 1e-12 && d.initializer_range == 0.02 && !d.gradient_checkpointing &&
           d.hidden_act == Activation::gelu && d.qkv_bias && d.id2label.empty();
  }());
  return {.image_size = 224,
          .patch_size = 16,
          .num_channels = 3,
          .hidden_size = 768,
          .num_hidden_layers = 12,
          .num_attention_heads = 12,
          .intermediate_size = 3072,
          .hidden_act = Activation::gelu,
          .qkv_bias = true,
          .hidden_dropout_prob = 0,
          .attention_probs_dropout_prob = 0,
          .drop_path_rate = 0,
          .layer_norm_eps = 1e-12,
          .initializer_range = 0.02,
          .num_labels = 1000,
          .id2label = {"no", "yes"},
          .gradient_checkpointing = false,
          .source_json = "{}"};
}

models::VitDetConfig vitdet() {
  static_assert(skip_strings || [] {
    const models::VitDetConfig d;
    return d.image_size == rt::Size2d(224) && d.pretrain_image_size == rt::Size2d(224) &&
           d.patch_size == 16 && d.num_channels == 3 && d.hidden_size == 768 &&
           d.num_hidden_layers == 12 && d.num_attention_heads == 12 && d.mlp_ratio == 4 &&
           d.window_size == 0 && d.window_block_indices.empty() &&
           d.residual_block_indices.empty() && d.use_absolute_position_embeddings &&
           !d.use_relative_position_embeddings && d.qkv_bias && d.hidden_act == Activation::gelu &&
           d.dropout_prob == 0 && d.drop_path_rate == 0 && d.layer_norm_eps == 1e-6 &&
           d.initializer_range == 0.02 && d.pyramid_channels == 256 && d.head_layers == 4 &&
           d.num_labels == 80 && d.id2label.empty() && !d.gradient_checkpointing;
  }());
  return {.image_size = 224,
          .pretrain_image_size = 224,
          .patch_size = 16,
          .num_channels = 3,
          .hidden_size = 768,
          .num_hidden_layers = 12,
          .num_attention_heads = 12,
          .mlp_ratio = 4,
          .window_size = 0,
          .window_block_indices = {0, 1},
          .residual_block_indices = {0, 1},
          .use_absolute_position_embeddings = true,
          .use_relative_position_embeddings = false,
          .qkv_bias = true,
          .hidden_act = Activation::gelu,
          .dropout_prob = 0,
          .drop_path_rate = 0,
          .layer_norm_eps = 1e-6,
          .initializer_range = 0.02,
          .pyramid_channels = 256,
          .head_layers = 4,
          .num_labels = 80,
          .id2label = {"no", "yes"},
          .gradient_checkpointing = false,
          .source_json = "{}"};
}

models::ClipTextConfig clip_text() {
  static_assert([] {
    const models::ClipTextConfig d;
    return d.vocab_size == 49408 && d.hidden_size == 512 && d.num_hidden_layers == 12 &&
           d.num_attention_heads == 8 && d.intermediate_size == 2048 &&
           d.max_position_embeddings == 77 && d.eos_token_id == 49407 &&
           d.hidden_act == Activation::quick_gelu && d.attention_dropout == 0 &&
           d.layer_norm_eps == 1e-5;
  }());
  return {.vocab_size = 49408,
          .hidden_size = 512,
          .num_hidden_layers = 12,
          .num_attention_heads = 8,
          .intermediate_size = 2048,
          .max_position_embeddings = 77,
          .eos_token_id = 49407,
          .hidden_act = Activation::quick_gelu,
          .attention_dropout = 0,
          .layer_norm_eps = 1e-5};
}

models::ClipVisionConfig clip_vision() {
  static_assert([] {
    const models::ClipVisionConfig d;
    return d.image_size == 224 && d.patch_size == 32 && d.num_channels == 3 &&
           d.hidden_size == 768 && d.num_hidden_layers == 12 && d.num_attention_heads == 12 &&
           d.intermediate_size == 3072 && d.hidden_act == Activation::quick_gelu &&
           d.attention_dropout == 0 && d.layer_norm_eps == 1e-5;
  }());
  return {.image_size = 224,
          .patch_size = 32,
          .num_channels = 3,
          .hidden_size = 768,
          .num_hidden_layers = 12,
          .num_attention_heads = 12,
          .intermediate_size = 3072,
          .hidden_act = Activation::quick_gelu,
          .attention_dropout = 0,
          .layer_norm_eps = 1e-5};
}

models::ClipConfig clip() {
  static_assert(skip_strings || [] {
    const models::ClipConfig d;
    return d.projection_dim == 512 && d.logit_scale_init_value == 2.6592 &&
           !d.gradient_checkpointing;
  }());
  return {.text_config = models::ClipTextConfig{},
          .vision_config = models::ClipVisionConfig{},
          .projection_dim = 512,
          .logit_scale_init_value = 2.6592,
          .gradient_checkpointing = false,
          .source_json = "{}"};
}

models::OptConfig opt() {
  static_assert(skip_strings || [] {
    const models::OptConfig d;
    return d.vocab_size == 50272 && d.hidden_size == 768 && d.num_hidden_layers == 12 &&
           d.num_attention_heads == 12 && d.ffn_dim == 3072 && d.max_position_embeddings == 2048 &&
           d.pad_token_id == 1 && d.bos_token_id == 2 && d.eos_token_id == 2 &&
           d.activation_function == Activation::relu && d.dropout == 0.1 &&
           d.attention_dropout == 0 && d.init_std == 0.02 && !d.gradient_checkpointing;
  }());
  return {.vocab_size = 50272,
          .hidden_size = 768,
          .num_hidden_layers = 12,
          .num_attention_heads = 12,
          .ffn_dim = 3072,
          .max_position_embeddings = 2048,
          .pad_token_id = 1,
          .bos_token_id = 2,
          .eos_token_id = 2,
          .activation_function = Activation::relu,
          .dropout = 0.1,
          .attention_dropout = 0,
          .init_std = 0.02,
          .gradient_checkpointing = false,
          .source_json = "{}"};
}

models::Blip2VisionConfig blip2_vision() {
  static_assert([] {
    const models::Blip2VisionConfig d;
    return d.image_size == 224 && d.patch_size == 14 && d.hidden_size == 1408 &&
           d.num_hidden_layers == 39 && d.num_attention_heads == 16 &&
           d.intermediate_size == 6144 && d.hidden_act == Activation::gelu && d.qkv_bias &&
           d.attention_dropout == 0 && d.layer_norm_eps == 1e-6;
  }());
  return {.image_size = 224,
          .patch_size = 14,
          .hidden_size = 1408,
          .num_hidden_layers = 39,
          .num_attention_heads = 16,
          .intermediate_size = 6144,
          .hidden_act = Activation::gelu,
          .qkv_bias = true,
          .attention_dropout = 0,
          .layer_norm_eps = 1e-6};
}

models::Blip2QFormerConfig blip2_qformer() {
  static_assert([] {
    const models::Blip2QFormerConfig d;
    return d.hidden_size == 768 && d.num_hidden_layers == 12 && d.num_attention_heads == 12 &&
           d.intermediate_size == 3072 && d.cross_attention_frequency == 2 &&
           !d.use_qformer_text_input && d.hidden_act == Activation::gelu &&
           d.hidden_dropout_prob == 0.1 && d.attention_probs_dropout_prob == 0.1 &&
           d.layer_norm_eps == 1e-12;
  }());
  return {.hidden_size = 768,
          .num_hidden_layers = 12,
          .num_attention_heads = 12,
          .intermediate_size = 3072,
          .cross_attention_frequency = 2,
          .use_qformer_text_input = false,
          .hidden_act = Activation::gelu,
          .hidden_dropout_prob = 0.1,
          .attention_probs_dropout_prob = 0.1,
          .layer_norm_eps = 1e-12};
}

models::Blip2Config blip2() {
  static_assert(skip_strings || [] {
    const models::Blip2Config d;
    return d.num_query_tokens == 32 && !d.image_token_index && d.initializer_range == 0.02 &&
           !d.gradient_checkpointing;
  }());
  return {.vision_config = models::Blip2VisionConfig{},
          .qformer_config = models::Blip2QFormerConfig{},
          .text_config = models::OptConfig{},
          .num_query_tokens = 32,
          .image_token_index = 0,
          .initializer_range = 0.02,
          .gradient_checkpointing = false,
          .source_json = "{}"};
}

}  // namespace api::configs
