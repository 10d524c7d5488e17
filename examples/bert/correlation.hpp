// The correlations that measure --task siamese and regress.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

namespace trainer {

/// Ranks around a mean of 0. Equal values share the mean of theirs.
inline std::vector<double> centred_ranks(std::span<const float> values) {
  std::vector<float> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  std::vector<double> ranks;
  for (const float value : values) {
    const auto equal = std::ranges::equal_range(sorted, value);
    ranks.push_back(
        static_cast<double>((equal.begin() - sorted.begin()) - (sorted.end() - equal.end())) / 2);
  }
  return ranks;
}

inline std::vector<double> centred(std::span<const float> values) {
  const double mean =
      std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  std::vector<double> result;
  for (const float value : values) result.push_back(value - mean);
  return result;
}

inline double cosine(const std::vector<double>& a, const std::vector<double>& b) {
  const auto dot = [](const auto& x, const auto& y) {
    return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
  };
  return dot(a, b) / std::sqrt(dot(a, a) * dot(b, b));
}

/// Both are NaN if either side is constant.
inline double spearman(std::span<const float> first, std::span<const float> second) {
  return cosine(centred_ranks(first), centred_ranks(second));
}

inline double pearson(std::span<const float> first, std::span<const float> second) {
  return cosine(centred(first), centred(second));
}

}  // namespace trainer
