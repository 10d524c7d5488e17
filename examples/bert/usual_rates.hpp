// train_bert's rates for a run without --lr. docs/trainers.md names their sources.
#pragma once

#include <string>

#include "../common/options.hpp"

namespace trainer {

/// Adam moves every weight by about the rate, so a wide layer's output changes more in one step. A
/// model that `knows_task`, as an embedding model or a trained classifier does, forgets at a high
/// rate.
inline UsualRates usual_bert_rates(const std::string& task, Index hidden_size, bool knows_task) {
  UsualRates rates{.random = hidden_size < 768 ? 3e-4 : 1e-4,
                   .pretrained = hidden_size > 768 ? 2e-5 : 5e-5,
                   .adapters = 5e-4,
                   .schedule = "linear"};
  if (hidden_size < 768 && !knows_task) {
    rates.pretrained = 2e-4;
    rates.adapters = 2e-3;
  }
  if (task == "siamese" || task == "contrastive") rates.pretrained = 2e-5;
  return rates;
}

}  // namespace trainer
