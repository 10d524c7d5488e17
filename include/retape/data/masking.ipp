#pragma once

#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/data/masking.hpp"

namespace retape::data {

RETAPE_INLINE TokenMasker::TokenMasker(Index mask_id, std::vector<bool> is_special,
                                       const MaskingOptions& options)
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

RETAPE_INLINE MaskedTokens TokenMasker::operator()(std::span<const Index> ids,
                                                   SampleRandom& random) const {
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

RETAPE_INLINE void TokenMasker::check_id(Index id, std::string_view what) const {
  require(id >= 0 && id < std::ssize(is_special_), op, what, id, " is outside the vocabulary of ",
          is_special_.size(), " tokens");
}

}  // namespace retape::data
