#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "retape/core/distributions.hpp"
#include "retape/models/common/generation.hpp"

namespace retape::detail {

/// `uniform` lies in [0, 1). The temperature, top_k and top_p apply in that order, as in
/// transformers.
inline Index sampled_token(std::span<const float> logits, const models::GenerateOptions& options,
                           double uniform) {
  const double peak = std::ranges::max(logits);
  std::vector<std::pair<double, Index>> choices;  // a weight and its token
  choices.reserve(logits.size());
  for (const float logit : logits) {
    choices.emplace_back(std::exp((logit - peak) / options.temperature), std::ssize(choices));
    require(!std::isnan(choices.back().first), "generate", "the model gave a logit of ", logit);
  }
  const auto likelier = [](const auto& a, const auto& b) {
    return a.first != b.first ? a.first > b.first : a.second < b.second;
  };
  if (options.top_k > 0 && options.top_k < std::ssize(choices)) {
    std::ranges::partial_sort(choices, choices.begin() + options.top_k, likelier);
    choices.resize(options.top_k);
  } else if (options.top_p < 1) {
    std::ranges::sort(choices, likelier);
  }
  double total = 0;
  for (auto& [weight, token] : choices) weight = total += weight;
  const auto weight_so_far = &std::pair<double, Index>::first;
  const auto last = std::ranges::lower_bound(choices, options.top_p * total, {}, weight_so_far);
  return std::ranges::upper_bound(choices.begin(), last, uniform * last->first, {}, weight_so_far)
      ->second;
}

RETAPE_INLINE Continuations::Continuations(std::vector<Index> prompt_lengths, Index max_positions,
                                           std::vector<Index> end_tokens,
                                           const models::GenerateOptions& options)
    : rows(prompt_lengths.size()),
      lengths_(std::move(prompt_lengths)),
      end_tokens_(options.eos_token_id ? std::vector{*options.eos_token_id}
                                       : std::move(end_tokens)),
      options_(options),
      max_positions_(max_positions) {
  constexpr std::string_view op = "generate";
  require(options.temperature >= 0 && std::isfinite(options.temperature), op,
          "the temperature must be 0 or more, but it is ", options.temperature);
  require(options.top_k >= 0 && options.top_p > 0 && options.top_p <= 1, op, "top_k is ",
          options.top_k, " and top_p ", options.top_p,
          ", but they must be 0 or more, and in (0, 1]");
  require(options.temperature > 0 || (options.top_k == 0 && options.top_p == 1), op,
          "top_k and top_p are for sampling, which needs a temperature above 0");
  require(options.vocab_size.value_or(1) > 0, op, "vocab_size must be 1 or more");
  require(options.generators.empty() || options.generators.size() == rows.size(), op, "there are ",
          options.generators.size(), " generators for ", rows.size(), " rows");
  end_tokens_.insert(end_tokens_.end(), options.stop_token_ids.begin(),
                     options.stop_token_ids.end());
  for (const Index length : lengths_) {
    require(length > 0 && length <= max_positions, op, "a prompt has ", length,
            " tokens, but the model takes from 1 to ", max_positions);
    left_.push_back(std::clamp<Index>(options.max_new_tokens, 0, max_positions + 1 - length));
    longest_ = std::max(longest_, length);
  }
}

RETAPE_INLINE bool Continuations::finished() const {
  return std::ranges::all_of(left_, [](Index left) { return left == 0; });
}

RETAPE_INLINE Index Continuations::capacity() const {
  return finished() ? columns() : columns() + std::ranges::max(left_) - 1;
}

RETAPE_INLINE std::vector<int> Continuations::padding() const {
  if (std::ranges::count(lengths_, longest_) == std::ssize(lengths_)) return {};
  std::vector<int> padded;
  for (const Index length : lengths_) {
    padded.insert(padded.end(), longest_ - length, 1);
    padded.insert(padded.end(), capacity() - longest_ + length, 0);
  }
  return padded;
}

RETAPE_INLINE std::vector<Index> Continuations::positions(Index count) const {
  std::vector<Index> places;
  for (const Index length : lengths_) {
    // Padding, and a row that has ended, still need a position that the model has.
    for (Index back = count; back > 0; --back) {
      places.push_back(std::clamp<Index>(length + steps_ - back, 0, max_positions_ - 1));
    }
  }
  return places;
}

RETAPE_INLINE std::vector<Index> Continuations::sample(std::span<const float> logits) const {
  const std::size_t width = logits.size() / rows.size();
  std::vector<Index> tokens(rows.size());
  for (std::size_t row = 0; row < rows.size(); ++row) {
    if (left_[row] == 0) continue;
    Generator* own = options_.generators.empty() ? nullptr : &options_.generators[row];
    const PhiloxBlock words = philox(draw_from(own), 0);
    tokens[row] = sampled_token(logits.subspan(row * width, width), options_,
                                Uniform<double>{}(words.a, words.b));
  }
  return tokens;
}

RETAPE_INLINE void Continuations::require_finite(std::span<const float> largest) const {
  for (std::size_t row = 0; row < rows.size(); ++row) {
    require(left_[row] == 0 || std::isfinite(largest[row]), "generate",
            "the model gave a logit of ", largest[row]);
  }
}

RETAPE_INLINE void Continuations::take(const std::vector<Index>& tokens) {
  ++steps_;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    if (std::ranges::count(end_tokens_, tokens[row]) > 0) left_[row] = 0;
    if (left_[row] == 0) continue;
    rows[row].push_back(tokens[row]);
    --left_[row];
  }
}

}  // namespace retape::detail
