// Counts the calls that NVIDIA's libraries declined, so that users can see why a run is slow.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "retape/core/allocation_hooks.hpp"
#include "retape/core/error.hpp"

namespace retape {

namespace detail::gpu {

class Fallbacks {
 public:
  static Fallbacks& instance() {
    static auto* const fallbacks = new Fallbacks;
    return *fallbacks;
  }

  /// `what` is a literal.
  void count(std::string_view what) {
    if (rehearsing()) return;
    const std::scoped_lock lock(mutex_);
    ++counts_[what];
  }

  std::string take() {
    const std::scoped_lock lock(mutex_);
    std::string text;
    for (const auto& [what, count] : std::exchange(counts_, {})) {
      text += join(text.empty() ? "" : "; ", what, ": ", count);
    }
    return text;
  }

 private:
  std::mutex mutex_;
  std::map<std::string_view, long> counts_;
};

}  // namespace detail::gpu

namespace cuda {
/// Counts the products and convolutions that have taken a slower or less precise route since the
/// last call, as in "products without cuBLASLt: 2". The text is empty if there were none.
inline std::string take_fallbacks() { return detail::gpu::Fallbacks::instance().take(); }
}  // namespace cuda

}  // namespace retape
