// How well the two halves of a validation set's pairs find each other.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <retape/cpu.hpp>
#include <retape/ops.hpp>

#include "data.hpp"

namespace trainer {

/// One half of all pairs, such as their images. Equal ones are one item.
class RetrievalSide {
 public:
  /// `embeddings` has a row for each pair, and `keys[pair][field]` tells the items apart.
  RetrievalSide(const std::vector<float>& embeddings, const nlohmann::json& keys, int field)
      : width_(embeddings.size() / keys.size()) {
    std::map<nlohmann::json, std::size_t> numbers;
    for (std::size_t pair = 0; pair < keys.size(); ++pair) {
      const auto [found, is_new] = numbers.emplace(keys[pair][field], numbers.size());
      item_of_pair_.push_back(found->second);
      if (is_new) {
        const auto row = std::span(embeddings).subspan(pair * width_, width_);
        rows_.insert(rows_.end(), row.begin(), row.end());
        pairs_of_item_.emplace_back();
      }
      pairs_of_item_[found->second].push_back(pair);
    }
  }

  struct Search {
    double loss = 0;           ///< the mean cross-entropy of a pair among all pairs
    std::vector<Index> ranks;  ///< of each item's best partner, from 0; a tie counts against it
  };

  Search search_in(const RetrievalSide& other) const {
    constexpr std::size_t block = 256;
    const auto candidates = rt::tensor<float>({other.items(), width_}, other.rows_);
    Search result;
    for (std::size_t first = 0; first < items(); first += block) {
      const std::size_t count = std::min(block, items() - first);
      const auto rows = std::span(rows_).subspan(first * width_, count * width_);
      const auto scores =
          rt::linear(rt::tensor<float>({count, width_}, rows), candidates).to_vector();
      for (std::size_t k = 0; k < count; ++k) {
        score(first + k, std::span(scores).subspan(k * other.items(), other.items()), other,
              result);
      }
    }
    result.loss /= static_cast<double>(item_of_pair_.size());
    return result;
  }

 private:
  std::size_t items() const { return pairs_of_item_.size(); }

  void score(std::size_t item, std::span<const float> scores, const RetrievalSide& other,
             Search& result) const {
    const float highest = std::ranges::max(scores);
    double total = 0;
    for (std::size_t k = 0; k < scores.size(); ++k) {
      total += static_cast<double>(other.pairs_of_item_[k].size()) * std::exp(scores[k] - highest);
    }
    std::set<std::size_t> partners;
    float best = -INFINITY;
    for (const std::size_t pair : pairs_of_item_[item]) {
      const std::size_t partner = *partners.insert(other.item_of_pair_[pair]).first;
      best = std::max(best, scores[partner]);
      result.loss += std::log(total) + highest - scores[partner];
    }
    result.ranks.push_back(
        std::ranges::count_if(scores, [&](float s) { return s >= best; }) -
        std::ranges::count_if(partners, [&](auto k) { return scores[k] >= best; }));
  }

  std::size_t width_;
  std::vector<float> rows_;
  std::vector<std::size_t> item_of_pair_;
  std::vector<std::vector<std::size_t>> pairs_of_item_;
};

/// Takes the loss and the recalls from each pair's scaled "first" embedding, its "second" one and
/// its "keys". The recalls' names start with `forward` and `backward`.
inline Scalars retrieval_measures(const Totals& totals, const std::string& forward,
                                  const std::string& backward) {
  const nlohmann::json keys = totals.records("keys");
  const RetrievalSide first(totals.gathered("first"), keys, 0);
  const RetrievalSide second(totals.gathered("second"), keys, 1);
  Scalars measures{{"loss", 0}};
  const auto add = [&](const std::string& name, const RetrievalSide::Search& search) {
    measures[0].second += search.loss / 2;
    for (const Index k : {1, 5, 10}) {
      const auto found = std::ranges::count_if(search.ranks, [&](Index rank) { return rank < k; });
      measures.emplace_back(name + std::to_string(k),
                            static_cast<double>(found) / static_cast<double>(search.ranks.size()));
    }
  };
  add(forward, first.search_in(second));
  add(backward, second.search_in(first));
  return measures;
}

}  // namespace trainer
