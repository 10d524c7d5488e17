// Takes the values of a trained head into the units of a regression's labels.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <vector>

#include "batches.hpp"
#include "correlation.hpp"

namespace trainer {

struct Line {
  double slope = 1;
  double intercept = 0;
};

/// A reranker's logits are far from labels of 0 and 1, and its encoder would unlearn its ranking to
/// shrink them. Returns a line for `values` that are further from their `targets` than the labels'
/// mean is.
inline std::optional<Line> line_to_labels(const std::vector<float>& values,
                                          const std::vector<float>& targets,
                                          const LabelScale& labels) {
  double error = 0;
  double error_of_mean = 0;
  for (std::size_t k = 0; k < values.size(); ++k) {
    error += std::pow(values[k] - targets[k], 2);
    error_of_mean += std::pow(labels.mean - targets[k], 2);
  }
  if (!(error > error_of_mean)) return std::nullopt;
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  if (std::ranges::min(values) == std::ranges::max(values)) return Line{1, labels.mean - mean};
  double squares = 0;
  for (const double difference : centred(values)) squares += difference * difference;
  // This is least squares where the correlation is clear. A weak one may be the work of one wrong
  // label, and must neither turn the head round nor flatten it.
  const double found = pearson(values, targets);
  const double correlation = found < -0.5 ? found : std::max(0.25, found);
  const double slope = correlation * labels.deviation / std::sqrt(squares / count);
  return Line{slope, labels.mean - slope * mean};
}

}  // namespace trainer
