#pragma once

#include <string>

#include "retape/autograd/tape/origin.hpp"

namespace retape::detail {

RETAPE_INLINE std::string Origin::module() const {
  const std::size_t dot = parameter ? parameter->rfind('.') : std::string::npos;
  return dot == std::string::npos ? std::string() : parameter->substr(0, dot);
}

RETAPE_INLINE std::string Origin::description() const {
  if (!parameter || parameter->empty()) return "outside any named module";
  if (module().empty()) return join(own ? "at" : "after", " parameter '", *parameter, "'");
  return join(own ? "in" : "after", " module '", module(), "'");
}

RETAPE_INLINE Origin Origin::enclosing() const {
  const std::string inner = module();
  if (inner.find('.') == std::string::npos) return {};
  return {std::make_shared<const std::string>(inner), own};
}

RETAPE_INLINE Origin& current_origin() {
  thread_local Origin origin;
  return origin;
}

}  // namespace retape::detail
