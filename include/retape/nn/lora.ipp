#pragma once

#include <algorithm>
#include <cmath>

#include "retape/nn/lora.hpp"
#include "retape/nn/lora_site.hpp"

namespace retape::detail {

RETAPE_INLINE ParameterList add_adapters(const Members& members, const nn::LoraOptions& options) {
  constexpr std::string_view op = "add_lora";
  require(options.rank > 0 && options.rank <= max_lora_rank, op, "the rank must lie in [1, ",
          max_lora_rank, "], but it is ", options.rank);
  const auto rank = static_cast<double>(options.rank);
  const double alpha = options.alpha.value_or(rank);
  require(alpha > 0 && std::isfinite(alpha), op, "alpha must be positive, but it is ", alpha);
  require(!options.targets.empty(), op, "there are no targets");

  std::vector<LoraSite> sites = lora_sites(members);
  for (const std::string& glob : options.targets) {
    require(std::ranges::any_of(sites, [&](const LoraSite& site) { return site.matches(glob); }),
            op, "'", glob, "' matches no Linear; ",
            sites.empty() ? "there is none" : join("the first is '", sites[0].path(), "'"),
            glob.find('*') == std::string::npos
                ? join("; a pattern is for a whole path, as '*.", glob, "' is")
                : "");
  }
  std::erase_if(sites, [&](const LoraSite& site) {
    return std::ranges::none_of(options.targets,
                                [&](const std::string& glob) { return site.matches(glob); });
  });
  for (const LoraSite& site : sites) {
    require(!site.adapted(), op, "'", site.path(), "' has an adapter already; merge it first");
    site.require_untied(op);
  }
  ParameterList adapters;
  for (const LoraSite& site : sites) {
    if (!site.adapted()) site.adapt(options.rank, alpha / rank, adapters);
  }
  return adapters;
}

RETAPE_INLINE void merge_adapters(const Members& members) {
  for (const LoraSite& site : sites_to_merge(members, "merge_lora")) {
    if (site.adapted()) site.merge();  // a shared layer may have been merged under another path
  }
}

RETAPE_INLINE MergedAdapters merged_adapters(const Members& members, std::string_view op) {
  MergedAdapters result;
  for (const LoraSite& site : sites_to_merge(members, op)) {
    result.adapters.insert({site.a(), site.b()});
    result.weights.emplace(&site.weight(), [site] { return site.merged(); });
  }
  return result;
}

}  // namespace retape::detail
