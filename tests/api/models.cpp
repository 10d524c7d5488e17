#include <string>

#include <retape/retape.hpp>

#include "pins.hpp"

namespace api::architectures {

namespace models = rt::models;
namespace nn = rt::nn;
using Linear = nn::Linear<float>;
using LayerNorm = nn::LayerNorm<float>;
using Embedding = nn::Embedding<float>;

void bert(const Ids& ids, const Mask& mask) {
  using models::Pooling;
  const models::BertConfig config = models::bert_preset("bert-tiny");
  const models::TokenBatch<> batch{
      .input_ids = ids, .key_padding_mask = mask, .token_type_ids = ids};
  are<bool>(config.is_roberta());
  are<Index>(config.max_length());

  using Bert = models::Bert<float>;
  Bert model(config);
  are<Bert>(Bert(), Bert(config, false));
  are<Embedding>(model.words, model.positions, model.token_types);
  are<Tensor>(model(batch), model({.input_ids = ids}), model.embed(batch, Pooling::cls),
              model.embed(batch, Pooling::mean), model.embed(batch, Pooling::pooler));

  using Classifier = models::BertForSequenceClassification<float>;
  Classifier classifier(config);
  are<Classifier>(Classifier());
  are<Tensor>(classifier(batch));

  using MaskedLM = models::BertForMaskedLM<float>;
  MaskedLM masked(config);
  are<MaskedLM>(MaskedLM());
  are<Tensor>(masked(batch), masked(batch, ids));

  are<models::BertConfig>(model.config, classifier.config(), masked.config());
  are<Bert>(classifier.bert, masked.bert);
  are<Linear>(model.pooler, classifier.dense, classifier.classifier, masked.dense, masked.decoder);
  are<LayerNorm>(model.norm, masked.norm);
  are<nn::Dropout>(model.dropout, classifier.dropout);
  are_modules(model, model.blocks, model.blocks[0], classifier, masked);
}

void vit(const Tensor& images) {
  const models::VitConfig config = models::vit_preset("vit-tiny");
  using Vit = models::Vit<float>;
  Vit model(config);
  are<Vit>(Vit(), Vit(config, false));
  are<Parameter>(model.cls_token, model.positions);
  are<nn::PatchEmbedding<float>>(model.patches);
  are<nn::Dropout>(model.dropout);
  are<LayerNorm>(model.norm);
  are<Tensor>(model(images), model(images, true), model.encode(images), model.encode(images, true),
              model.pool(images));
  model.resize({32, 64});

  using Classifier = models::VitForImageClassification<float>;
  Classifier classifier(config);
  are<Classifier>(Classifier());
  are<Vit>(classifier.vit);
  are<Tensor>(classifier(images), classifier(images, true));
  classifier.resize(32);

  are<models::VitConfig>(model.config, classifier.config());
  are<Linear>(model.pooler, classifier.classifier);
  are_modules(model, model.blocks, model.blocks[0], classifier);
}

void vitdet(const Tensor& images, const std::vector<rt::LabeledBox>& objects) {
  const models::VitDetConfig config = models::vitdet_preset("vitdet-mini");
  using VitDet = models::VitDet<float>;
  VitDet backbone(config);
  are<Parameter>(backbone.positions);
  are<nn::PatchEmbedding<float>>(backbone.patches);
  are<Tensor>(backbone(images));

  using Detector = models::VitDetForObjectDetection<float>;
  Detector detector(config);
  are<Detector>(Detector());
  are<VitDet>(VitDet(), detector.backbone);
  are<models::VitDetConfig>(backbone.config, detector.config(), models::vitdet_from({}));
  are_modules(backbone, backbone.blocks, backbone.blocks[0], detector, detector.pyramid,
              detector.head);

  const models::PyramidLevel level{.cells = {2, 3}, .stride = 4};
  are<double>(level.center(0));
  models::FcosTargets targets(models::pyramid_levels(config, {32, 64}));
  targets.add_image(objects);
  static_assert(models::FcosTargets::background == -1 && models::FcosTargets::ignored == -2);
  are<bool>(targets.has_cell_for(rt::Box{}), level == targets.levels().at(0));
  are<Indices>(targets.labels(), targets.positives());
  are<std::vector<double>>(targets.distances());
  are<Index>(targets.count(), level.size());

  const models::FcosOutput<float> output = detector(images);
  are<std::vector<models::PyramidLevel>>(output.levels, targets.levels());
  are<rt::Size2d>(output.image_size);
  are<Tensor>(output.class_logits, output.distances, output.centerness_logits,
              models::fcos_loss(output, targets));

  const models::DetectOptions options{
      .score_threshold = 0.5, .max_candidates = 9, .nms_threshold = 0.5, .max_detections = 3};
  are<std::vector<std::vector<rt::Detection>>>(models::detect(output),
                                               models::detect(output, options));
  constexpr models::DetectOptions d{};
  static_assert(d.score_threshold == 0.05 && d.max_candidates == 3000 && d.nms_threshold == 0.6 &&
                d.max_detections == 100);
}

void clip(const Tensor& images, const Ids& ids) {
  using Clip = models::Clip<float>;
  static_assert(std::same_as<Clip::Embeddings, Tensor>);
  Clip model(models::clip_preset("clip-mnist"));
  are<Clip>(Clip());
  are<models::ClipConfig>(model.config);
  are<Parameter>(model.logit_scale);
  are<Linear>(model.visual_projection, model.text_projection);
  are<Tensor>(model(images, ids), model.embed_images(images), model.embed_texts(ids));
  model.clamp_logit_scale();
  model.lock_image();
  model.lock_image(1);
  model.resize(32);
  are_modules(model, model.text_model, model.vision_model);
}

template <class Model>
void decoder(Model& model, const Tensor& x, const Ids& ids, const Indices& prompt) {
  std::vector<rt::Generator> generators(1);
  const models::GenerateOptions options{
      .temperature = 1, .top_k = 9, .top_p = 0.9, .stop_token_ids = {2}, .generators = generators};
  const models::DecoderContext<float> context{.positions = ids, .length = 2, .mask = {}};
  are<Tensor>(model(ids), model(ids, {0, 2}), model.hidden_states(ids), model.loss(ids, ids),
              model.loss(ids, ids, {0, 2}, rt::Reduction::sum), model.decode(x, context));
  are<std::vector<Indices>>(model.generate({prompt, prompt}), model.generate(x, options));
  are<nn::AttentionMask<float>>(context.mask_of(0));
  are<rt::Index>(model.max_length(), model.end_tokens()[0]);
  are<Embedding>(model.words);
  are<Linear>(model.head);
  are_modules(model, model.blocks);
}

void decoders(const Tensor& x, const Ids& ids, const Indices& prompt) {
  models::LlamaForCausalLM<float> llama(models::llama_preset("llama-tiny"));
  models::Gpt2ForCausalLM<float> gpt2(models::Gpt2Config{});
  models::OptForCausalLM<float> opt(models::OptConfig{});
  decoder(llama, x, ids, prompt);
  decoder(gpt2, x, ids, prompt);
  decoder(opt, x, ids, prompt);

  const nn::GatedFeedForward<float> mlp(4, 8, nn::Activation::silu, true);
  nn::KeyValueCache<float> cache{.capacity = 9};
  const rt::RotaryOptions rotary{.theta = 1,
                                 .scaling = rt::RotaryScaling::llama3,
                                 .factor = 2,
                                 .low_freq_factor = 1,
                                 .high_freq_factor = 4,
                                 .original_max_position_embeddings = 8};
  Ids best;
  llama.head.initialize_normally(0.02);
  are<Tensor>(mlp(x), mlp(x, x), mlp.down.gated(x, x, {.residual = x}),
              llama.head.cross_entropy(x, ids), nn::project(x, mlp.gate, mlp.up, mlp.up)[0],
              nn::attend(x, x, x, {.is_causal = true, .cache = &cache, .sliding_window = 2}, 0.1),
              rt::gated_linear(x, x, x, x, {.activation = nn::Activation::gelu, .residual = x}),
              rt::rotary(x, rt::rotary_table<float>(ids, 4, rotary)),
              rt::linear_cross_entropy(x, x, x, ids,
                                       {.ignore_index = 0,
                                        .reduction = rt::Reduction::sum,
                                        .label_smoothing = 0.1,
                                        .predictions = &best}),
              rt::scaled_dot_product_attention(
                  x, x, x, {.is_causal = true, .causal_offset = 1, .sliding_window = 2}));
}

void opt_and_blip2(const Tensor& x, const Ids& ids, const Indices& prompt) {
  const models::GenerateOptions options{.max_new_tokens = 9, .eos_token_id = 2, .vocab_size = 99};
  constexpr models::GenerateOptions d{};
  static_assert(d.max_new_tokens == 30 && !d.eos_token_id && !d.vocab_size);

  using Opt = models::OptForCausalLM<float>;
  Opt opt(models::OptConfig{});
  are<models::OptConfig>(opt.config);
  are<Embedding>(opt.words, opt.positions);
  are<LayerNorm>(opt.norm);
  are<Tensor>(opt(ids), opt.decode(x));
  are<std::vector<Indices>>(opt.generate(x), opt.generate(x, options));

  using Blip2 = models::Blip2ForConditionalGeneration<float>;
  Blip2 blip2(models::blip2_preset("blip2-tiny"));
  are<Blip2>(Blip2());
  are<models::Blip2Config>(blip2.config);
  are<Parameter>(blip2.query_tokens);
  are<Tensor>(blip2(x, ids), blip2(x, ids, ids), blip2.embed_images(x));
  are<std::vector<Indices>>(blip2.generate(x, prompt), blip2.generate(x, prompt, options));
  blip2.resize(32);

  are<Opt>(Opt(), blip2.language_model);
  are<Linear>(opt.head, blip2.language_projection);
  are_modules(opt, opt.blocks, opt.blocks[0], blip2, blip2.vision_model, blip2.qformer);
}

}  // namespace api::architectures
