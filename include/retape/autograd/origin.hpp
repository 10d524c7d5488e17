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

  std::string description() const {
    if (!parameter || parameter->empty()) return "outside any named module";
    const std::size_t dot = parameter->rfind('.');
    if (dot == std::string::npos)
      return join(own ? "at" : "after", " parameter '", *parameter, "'");
    return join(own ? "in" : "after", " module '", parameter->substr(0, dot), "'");
  }
};

inline Origin& current_origin() {
  thread_local Origin origin;
  return origin;
}

}  // namespace retape::detail
