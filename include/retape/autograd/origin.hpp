// Modules are plain structs with no call hook, so an op's place in the model is inferred from the
// last named parameter that its thread read.
#pragma once

#include <memory>
#include <string>

#include "retape/core/error.hpp"

namespace retape::detail {

struct Origin {
  std::shared_ptr<const std::string> parameter;
  bool own = false;  ///< no other op has run since the parameter was read

  /// The parameter's path without its last part; empty if there is none.
  std::string module() const {
    const std::size_t dot = parameter ? parameter->rfind('.') : std::string::npos;
    return dot == std::string::npos ? std::string() : parameter->substr(0, dot);
  }

  std::string description() const {
    if (!parameter || parameter->empty()) return "outside any named module";
    if (module().empty()) return join(own ? "at" : "after", " parameter '", *parameter, "'");
    return join(own ? "in" : "after", " module '", module(), "'");
  }
};

inline Origin& current_origin() {
  thread_local Origin origin;
  return origin;
}

}  // namespace retape::detail
