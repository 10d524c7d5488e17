// From the flags to what is trained, by which optimizer, at which rates.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include <retape/frontend.hpp>

#include "model_folder.hpp"
#include <retape/train/options.hpp>
#include "rates.hpp"
#include "task.hpp"

namespace trainer {

inline void freeze_matching(const rt::ParameterList& parameters, const Options& options) {
  for (const std::string& glob : options.freeze) {
    const rt::ParameterList matches = parameters.matching(glob);
    rt::require(!matches.empty(), "--freeze", "'", glob, "' matches no parameter; names look like ",
                parameters[0].name());
    rt::nn::freeze(matches);
  }
}

/// With LoRA, only the adapters, the head and what no folder supplied (`random`) train.
inline void choose_trainable(Task& task, const rt::ParameterList& random, const Options& options) {
  if (options.lora_rank > 0) {
    const rt::ParameterList trained = (random + task.parameters().matching(options.head))
                                          .filter(&rt::AnyParameter::requires_grad);
    rt::nn::freeze(task.parameters());
    rt::nn::unfreeze(trained);
    rt::nn::LoraOptions lora{.rank = options.lora_rank, .alpha = options.lora_alpha};
    lora.targets = options.lora_targets.empty() ? options.usual_lora_targets : options.lora_targets;
    task.add_lora(lora);
  }
  freeze_matching(task.parameters(), options);
}

/// The parameters that --head-lr is for.
inline rt::ParameterList output_layer(const rt::ParameterList& parameters, const Options& options) {
  if (options.output_layer.empty()) return parameters.matching(options.head);
  rt::ParameterList layer;
  for (const std::string& glob : options.output_layer) layer = layer + parameters.matching(glob);
  return layer;
}

/// Call it after `choose_trainable`.
inline Start start_of(Task& task, const Data& data, const rt::ParameterList& random,
                      const Options& options, const rt::dist::World& world) {
  Start start{Start::Kind::adapters};
  if (options.lora_rank == 0) {
    if (!model_has_weights(options)) return {Start::Kind::random};
    const rt::ParameterList head = random + task.parameters().matching(options.head);
    const rt::ParameterList trained = task.parameters().filter(&rt::AnyParameter::requires_grad);
    const bool alone = (head + trained).size() == head.size();
    start.kind = alone ? Start::Kind::head_alone : Start::Kind::pretrained;
  }
  if (options.lr || output_layer(random, options).empty()) return start;
  // Ranks on different machines may round differently, but must agree on the rate.
  start.head_input_norm = rt::dist::all_gather(world, task.head_input_norm(data)).front();
  return start;
}

/// By Hugging Face's names: 0 for the embeddings, N + 1 for block N, none for what follows them.
inline std::optional<int> depth_of(const rt::AnyParameter& parameter) {
  const std::string& name = parameter.name();
  for (const std::string block : {".layer.", ".layers."}) {
    const std::size_t found = name.find(block);
    if (found != std::string::npos) return std::stoi(name.substr(found + block.size())) + 1;
  }
  for (const char* stem : {"embeddings.", ".embed_", ".pre_layrnorm.", "qformer.layernorm."}) {
    if (name.find(stem) != std::string::npos) return 0;
  }
  return std::nullopt;
}

/// Of a model with several stacks of blocks.
inline std::string tower_of(const rt::AnyParameter& parameter) {
  const std::string first = parameter.name().substr(0, parameter.name().find('.'));
  return first.ends_with("_model") || first == "qformer" ? first : "";
}

/// The head learns at the full rate, a tower's last block at `decay` times that, and so on down.
inline void set_layer_decay(rt::optim::Optimizer& optimizer, const rt::ParameterList& parameters,
                            double decay) {
  std::map<std::string, int> heads;
  for (const auto& parameter : parameters) {
    int& head = heads[tower_of(parameter)];
    head = std::max(head, depth_of(parameter).value_or(0) + 1);
  }
  for (const auto& tower : heads) {
    for (int depth = 0; depth < tower.second; ++depth) {
      const auto in_layer = [&](const auto& parameter) {
        return depth_of(parameter) == depth && tower_of(parameter) == tower.first;
      };
      optimizer.set_lr_scale(parameters.filter(in_layer), std::pow(decay, tower.second - depth));
    }
  }
}

/// Sets each parameter's share of the rate.
inline void set_rate_shares(rt::optim::Optimizer& optimizer, const rt::ParameterList& parameters,
                            const Rates& rates, const Options& options) {
  set_layer_decay(optimizer, parameters, rates.layer_decay);
  if (rates.head_lr == rates.lr) return;
  const rt::ParameterList head = output_layer(parameters, options);
  rt::require(!head.empty(), "--head-lr", "this task's model has no classifier");
  optimizer.set_lr_scale(head, rates.head_lr / rates.lr);
}

/// The loop sets its rate before each step.
inline std::unique_ptr<rt::optim::Optimizer> make_optimizer(const rt::ParameterList& parameters,
                                                            const Options& options) {
  rt::require(std::ranges::any_of(parameters, &rt::AnyParameter::requires_grad), "--freeze",
              "every parameter is frozen, so there is nothing to train");
  std::unique_ptr<rt::optim::Optimizer> optimizer;
  if (options.optimizer == "sgd") {
    optimizer = std::make_unique<rt::optim::SGD>(
        parameters, rt::optim::SGDOptions{.momentum = options.momentum,
                                          .weight_decay = options.weight_decay.value_or(0)});
  } else {
    optimizer = std::make_unique<rt::optim::AdamW>(
        parameters, rt::optim::AdamWOptions{.weight_decay = options.weight_decay.value_or(0.01)});
  }
  const auto is_bias_or_norm = [](const auto& parameter) { return parameter.shape().rank() < 2; };
  optimizer->set_weight_decay(parameters.filter(is_bias_or_norm), 0);
  return optimizer;
}

}  // namespace trainer
