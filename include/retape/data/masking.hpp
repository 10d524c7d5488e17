// The inputs and targets of a masked language model, drawn anew for each sample and epoch.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"
#include "retape/data/sample_random.hpp"

namespace retape::data {

struct MaskingOptions {
  double probability = 0.15;  ///< of choosing a token for prediction
  double mask_share = 0.8;    ///< the share of chosen tokens that become the mask token
  double random_share = 0.1;  ///< the share that become a random token; the rest stay
};

/// One sequence after masking.
struct MaskedTokens {
  std::vector<Index> ids;        ///< the model's input
  std::vector<Index> positions;  ///< of the chosen tokens, ascending; there may be none
  std::vector<Index> targets;    ///< the original id at each of those positions
};

/// Masks one sequence at a time, as transformers' DataCollatorForLanguageModeling does.
class TokenMasker {
 public:
  /// `is_special` has one entry per id of the vocabulary. Special tokens, and the mask token, are
  /// neither chosen nor drawn as random replacements.
  TokenMasker(Index mask_id, std::vector<bool> is_special, const MaskingOptions& options = {});

  MaskedTokens operator()(std::span<const Index> ids, SampleRandom& random) const;

 private:
  static constexpr std::string_view op = "TokenMasker";

  void check_id(Index id, std::string_view what) const;

  Index mask_id_;
  std::vector<bool> is_special_;
  MaskingOptions options_;
  std::vector<Index> ordinary_ids_;
};

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/masking.ipp"
#endif
