// Where the CPU's backend offloads to.
#pragma once

#include <memory>
#include <string>

#include "retape/core/macros.hpp"
#include "retape/core/tier.hpp"

namespace retape::detail::cpu {

struct Offloading {
  static std::shared_ptr<Tier> make_tier(const std::string& spill_dir);
};

}  // namespace retape::detail::cpu

#ifndef RETAPE_COMPILED
#include "retape/cpu/offloading.ipp"
#endif
