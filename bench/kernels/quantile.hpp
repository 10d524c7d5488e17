#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace bench {

inline double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values.at(static_cast<std::size_t>(share * static_cast<double>(values.size())));
}

}  // namespace bench
