// Records which of attention's paths ran, and why, so that users can see it.
#pragma once

#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "retape/core/error.hpp"

namespace retape {

namespace detail::gpu {

class AttentionPaths {
 public:
  static AttentionPaths& instance() {
    static auto* const paths = new AttentionPaths;
    return *paths;
  }

  /// `obstacle` is a literal, and empty for cuDNN's path.
  void note(std::string_view obstacle) {
    const std::scoped_lock lock(mutex_);
    obstacles_.insert(obstacle);
  }

  std::string take() {
    const std::scoped_lock lock(mutex_);
    std::string text;
    for (const std::string_view obstacle : obstacles_) {
      text += join(text.empty() ? "" : "; ",
                   obstacle.empty() ? "cuDNN" : join("tiled cuBLASLt (", obstacle, ")"));
    }
    obstacles_.clear();
    return text;
  }

 private:
  std::mutex mutex_;
  std::set<std::string_view> obstacles_;
};

}  // namespace detail::gpu

namespace cuda {
/// Describes the paths that attention took since the last call, such as "cuDNN" or "tiled
/// cuBLASLt (deterministic mode)". The text is empty if attention did not run.
inline std::string take_attention_paths() { return detail::gpu::AttentionPaths::instance().take(); }
}  // namespace cuda

}  // namespace retape
