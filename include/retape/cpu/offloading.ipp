#pragma once

#include "retape/cpu/disk_tier.hpp"
#include "retape/cpu/offloading.hpp"

namespace retape::detail::cpu {

RETAPE_INLINE std::shared_ptr<Tier> Offloading::make_tier(const std::string& spill_dir) {
  return std::make_shared<DiskTier>(spill_dir);
}

}  // namespace retape::detail::cpu
