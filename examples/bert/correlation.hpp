// The correlations that measure --task siamese and regress, and a fitted line.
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

struct Line {
  double slope = 1;
  double intercept = 0;
};

/// The line from `x` to `y` with the least squared error. It is level if all `x` are equal.
inline Line least_squares(const std::vector<double>& x, const std::vector<double>& y) {
  const double x_mean = std::reduce(x.begin(), x.end()) / static_cast<double>(x.size());
  const double y_mean = std::reduce(y.begin(), y.end()) / static_cast<double>(y.size());
  double products = 0;
  double squares = 0;
  for (std::size_t k = 0; k < x.size(); ++k) {
    products += (x[k] - x_mean) * (y[k] - y_mean);
    squares += (x[k] - x_mean) * (x[k] - x_mean);
  }
  const double slope = std::ranges::min(x) < std::ranges::max(x) ? products / squares : 0;
  return {slope, y_mean - slope * x_mean};
}

}  // namespace trainer
