// BLIP-2 (Li et al., 2023) with OPT as its language model, and the parameter names of Hugging
// Face's.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "retape/models/blip2/encoders.hpp"
#include "retape/models/opt/model.hpp"

namespace retape::models {

/// A ViT and a Q-Former turn an image into embeddings that go before a text's, in OPT. Texts are
/// [batch, length], padded on the right, and without transformers' placeholders for the image.
/// Nothing is frozen until you call `nn::freeze(model.language_model)`.
template <Floating T, DeviceTag Device = Cpu>
struct Blip2ForConditionalGeneration {
  Blip2Config config;
  Parameter<T, Device> query_tokens;
  detail::Blip2ImageTower<T, Device> vision_model;
  detail::QFormer<T, Device> qformer;
  nn::Linear<T, Device> language_projection;
  OptForCausalLM<T, Device> language_model;

  Blip2ForConditionalGeneration() = default;

  explicit Blip2ForConditionalGeneration(Blip2Config settings)
      : config(std::move(settings)),
        query_tokens(Parameter<T, Device>::zeros(
            {1, config.num_query_tokens, config.qformer_config.hidden_size})),
        vision_model(config.vision_config),
        qformer(config.qformer_config, config.vision_config.hidden_size),
        language_projection(config.qformer_config.hidden_size, config.text_config.hidden_size) {
    detail::initialize_normally<T, Device>(*this, config.initializer_range);
    config.text_config.gradient_checkpointing |= config.gradient_checkpointing;
    language_model = OptForCausalLM<T, Device>(config.text_config);
  }

  void visit(auto& member) {
    member("config", config);
    member("query_tokens", query_tokens);
    member("vision_model", vision_model);
    member("qformer", qformer);
    member("language_projection", language_projection);
    member("language_model", language_model);
  }

  /// Returns [batch, num_query_tokens, the language model's hidden_size].
  Tensor<T, Device> embed_images(const Tensor<T, Device>& images) const {
    const Tensor<T, Device> tokens = vision_model(images, config);
    return language_projection(qformer(query_tokens, tokens, config.gradient_checkpointing));
  }

  /// Returns the logits [batch, length, vocab_size] of each token's successor.
  Tensor<T, Device> operator()(const Tensor<T, Device>& images,
                               const Tensor<Index, Device>& input_ids) const {
    return language_model.head(decode(images, input_ids));
  }

  /// Returns [count, vocab_size] for the positions `row * length + column`. Only those go through
  /// the head, and nothing after a row's last is computed.
  Tensor<T, Device> operator()(const Tensor<T, Device>& images,
                               const Tensor<Index, Device>& input_ids,
                               const Tensor<Index, Device>& positions) const {
    require(positions.dim() == 1, "Blip2", "positions of shape ", positions.shape(),
            " must have one axis");
    return (*this)(images, input_ids, positions.to_vector());
  }

  /// The same for positions that the host holds, which spare it a wait for a GPU.
  Tensor<T, Device> operator()(const Tensor<T, Device>& images,
                               const Tensor<Index, Device>& input_ids,
                               std::vector<Index> places) const {
    return language_model.head(hidden_states(images, input_ids, std::move(places)));
  }

  /// What `language_model.head` reads at those positions, for its `cross_entropy`.
  Tensor<T, Device> hidden_states(const Tensor<T, Device>& images,
                                  const Tensor<Index, Device>& input_ids,
                                  std::vector<Index> places) const {
    const Tensor<T, Device> embeddings = joined(images, input_ids);
    for (Index& place : places) {
      require(place >= 0 && place < input_ids.numel(), "Blip2", "the position ", place,
              " is outside input_ids of shape ", input_ids.shape());
      place += (place / input_ids.size(1) + 1) * config.num_query_tokens;
    }
    return language_model.decode(embeddings, std::move(places));
  }

  /// Returns each image's continuation of `prompt`, which starts with the first token of a
  /// text.
  std::vector<std::vector<Index>> generate(const Tensor<T, Device>& images,
                                           const std::vector<Index>& prompt,
                                           const GenerateOptions& options = {}) const {
    const NoGrad no_grad;
    const Tensor<Index, Device> ids = tensor<Index, Device>({1, prompt.size()}, prompt);
    return language_model.generate(joined(images, ids.expand({images.size(0), -1})), options);
  }

  /// Works as `Vit::resize` does, for square images.
  void resize(Index image_size) {
    Blip2VisionConfig& vision = config.vision_config;
    detail::resize_positions(vision_model.positions,
                             detail::patch_grid(vision.image_size, vision.patch_size, "Blip2"),
                             detail::patch_grid(image_size, vision.patch_size, "Blip2"));
    vision.image_size = image_size;
  }

 private:
  /// transformers' processor starts each text with placeholders, which would be read as words here.
  void refuse_placeholders(const Tensor<Index, Device>& ids) const {
    if (!config.image_token_index) return;
    const Index token = *config.image_token_index;
    const Tensor<Index, Device> is_placeholder = cast<Index>(ids.select(1, 0) == token);
    detail::Backend<Device>::check_indices(
        is_placeholder.data(), is_placeholder.numel(), 1, std::nullopt, [token](Index /*bad*/) {
          detail::fail("Blip2", "a text starts with the image_token_index ", token,
                       "; leave out the placeholders, since the model puts the image first itself");
        });
  }

  Tensor<T, Device> joined(const Tensor<T, Device>& images,
                           const Tensor<Index, Device>& ids) const {
    detail::check_token_rows(
        ids.shape(), config.text_config.max_position_embeddings - config.num_query_tokens, "Blip2");
    refuse_placeholders(ids);
    const Tensor<T, Device> queries = embed_images(images);
    require(queries.size(0) == ids.size(0), "Blip2", "there are ", queries.size(0), " images, but ",
            ids.size(0), " texts");
    return concat({queries, language_model.words(ids)}, 1);
  }

  Tensor<T, Device> decode(const Tensor<T, Device>& images,
                           const Tensor<Index, Device>& ids) const {
    return language_model.decode(joined(images, ids)).slice(1, config.num_query_tokens);
  }
};

}  // namespace retape::models
