// The inputs and targets of a masked language model, drawn anew for each sample and epoch.
#pragma once

#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"
#include "retape/data/sample_random.hpp"

namespace retape::data {

struct MaskingOptions {
  double probability = 0.15;  ///< that a token is chosen for prediction
  double mask_share = 0.8;    ///< of the chosen tokens: these become the mask token
  double random_share = 0.1;  ///< these become a random token, and the rest stay as they are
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
  TokenMasker(Index mask_id, std::vector<bool> is_special, const MaskingOptions& options = {})
      : mask_id_(mask_id), is_special_(std::move(is_special)), options_(options) {
    require(options.probability >= 0 && options.probability <= 1, op,
            "the probability must be from 0 to 1, but it is ", options.probability);
    require(options.mask_share >= 0 && options.random_share >= 0 &&
                options.mask_share + options.random_share <= 1,
            op, "mask_share and random_share must be at least 0 and add up to at most 1, ",
            "but they are ", options.mask_share, " and ", options.random_share);
    check_id(mask_id, "the mask id ");
    is_special_[mask_id] = true;
    for (Index id = 0; id < std::ssize(is_special_); ++id) {
      if (!is_special_[id]) ordinary_ids_.push_back(id);
    }
    require(!ordinary_ids_.empty(), op, "every token of the vocabulary is special");
  }

  MaskedTokens operator()(std::span<const Index> ids, SampleRandom& random) const {
    MaskedTokens masked;
    masked.ids.assign(ids.begin(), ids.end());
    for (Index position = 0; position < std::ssize(ids); ++position) {
      Index& id = masked.ids[position];
      check_id(id, "the id ");
      if (is_special_[id] || random.uniform() >= options_.probability) continue;
      masked.positions.push_back(position);
      masked.targets.push_back(id);
      const double fate = random.uniform();
      if (fate < options_.mask_share) {
        id = mask_id_;
      } else if (fate < options_.mask_share + options_.random_share) {
        id = ordinary_ids_[random.below(std::ssize(ordinary_ids_))];
      }
    }
    return masked;
  }

 private:
  static constexpr std::string_view op = "TokenMasker";

  void check_id(Index id, std::string_view what) const {
    require(id >= 0 && id < std::ssize(is_special_), op, what, id, " is outside the vocabulary of ",
            is_special_.size(), " tokens");
  }

  Index mask_id_;
  std::vector<bool> is_special_;
  MaskingOptions options_;
  std::vector<Index> ordinary_ids_;
};

}  // namespace retape::data
