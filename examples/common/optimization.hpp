// From the flags to what is trained, by which optimizer, at which rates.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <string>

#include <retape/cpu.hpp>
#include <retape/dist/collectives.hpp>
#include <retape/nn/module.hpp>
#include <retape/optim.hpp>

#include "model_folder.hpp"
#include "options.hpp"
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

/// With LoRA, only the adapters, the head and what --model did not supply (`random`) train.
inline void choose_trainable(AnyTask& task, const rt::ParameterList& random,
                             const Options& options) {
  if (options.has_adapters()) {
    const rt::ParameterList all = task.parameters();
    const rt::ParameterList trained =
        (random + all.matching(options.head) + all.matching("*.lora_[AB].weight"))
            .filter(&rt::AnyParameter::requires_grad);
    rt::nn::freeze(without(all, trained));
  }
  if (options.lora_rank > 0) {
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
inline Start start_of(AnyTask& task, const rt::ParameterList& random, const Options& options,
                      const std::function<double()>& head_input_norm) {
  Start start{Start::Kind::adapters};
  if (!options.has_adapters()) {
    if (!model_has_weights(options)) return {Start::Kind::random};
    const rt::ParameterList head = random + task.parameters().matching(options.head);
    const rt::ParameterList trained = task.parameters().filter(&rt::AnyParameter::requires_grad);
    const bool alone = (head + trained).size() == head.size();
    start.kind = alone ? Start::Kind::head_alone : Start::Kind::pretrained;
  }
  if (options.lr || output_layer(random, options).empty()) return start;
  // Ranks on different machines may round differently, but must agree on the rate.
  start.head_input_norm = rt::dist::all_gather(*options.world, head_input_norm()).front();
  return start;
}

/// The head learns at the full rate, a tower's last block at `decay` times that, and so on down.
inline void set_layer_decay(rt::optim::Optimizer& optimizer, const rt::ParameterList& parameters,
                            double decay) {
  for (const rt::AnyParameter& parameter : parameters) {
    optimizer.set_lr_scale({parameter}, std::pow(decay, parameter.depth()));
  }
}

/// Sets each parameter's share of the rate.
inline void set_rate_shares(rt::optim::Optimizer& optimizer, AnyTask& task, const Rates& rates,
                            const Options& options) {
  const rt::ParameterList parameters = task.parameters();
  set_layer_decay(optimizer, parameters, rates.layer_decay);
  if (rates.head_lr == rates.lr) return;
  const rt::ParameterList head = output_layer(parameters, options);
  rt::require(!head.empty(), "--head-lr", "this task's model has no classifier");
  optimizer.set_lr_scale(head, rates.head_lr / rates.lr);
}

/// The rate is left at its default, since the loop sets it before each step.
inline std::unique_ptr<rt::optim::Optimizer> make_optimizer(AnyTask& task, const Options& options) {
  const rt::ParameterList parameters = task.parameters();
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
  if (options.optimizer == "muon") {
    // Embeddings and heads stay with AdamW, and Muon's updates are scaled to suit the same rates.
    const auto is_hidden_matrix = [](const rt::AnyParameter& parameter) {
      return parameter.is_linear_weight() && parameter.depth() > 0;
    };
    optimizer->set_rule(
        parameters.filter(is_hidden_matrix),
        rt::optim::MuonOptions{.lr = optimizer->lr(),
                               .weight_decay = options.weight_decay.value_or(0.01),
                               .adjust_lr_fn = rt::optim::AdjustLr::match_rms_adamw});
  }
  const auto is_bias_or_norm = [](const auto& parameter) { return parameter.shape().rank() < 2; };
  optimizer->set_weight_decay(parameters.filter(is_bias_or_norm), 0);
  return optimizer;
}

}  // namespace trainer
