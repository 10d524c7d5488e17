// train_bert's rates for a run without --lr. docs/trainers.md names their sources.
#pragma once

#include <string>

#include "../trainer/options.hpp"

namespace trainer {

/// Adam moves every weight by about the rate, so a wide layer's output changes more in one step.
inline UsualRates usual_bert_rates(const std::string& task, Index hidden_size) {
  UsualRates rates{.random = 1e-4,
                   .pretrained = hidden_size > 768 ? 2e-5 : 5e-5,
                   .adapters = 5e-4,
                   .schedule = "linear"};
  if (hidden_size < 768) {
    rates.random = 3e-4;
    rates.pretrained = 2e-4;
    rates.adapters = 2e-3;
  }
  // An embedding model already does this task, and a high rate makes it forget.
  if (task == "siamese") {
    rates.pretrained = 2e-5;
    rates.adapters = 5e-4;
  }
  return rates;
}

}  // namespace trainer
