#pragma once

#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>

namespace retape {

/// What retape throws. The message starts with the name of the op or function that refused.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

template <class... Parts>
std::string join(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view op, const Parts&... parts) {
  throw Error(join(op, ": ", parts...));
}

}  // namespace detail

/// Throws an Error that reads "op: parts..." unless the condition holds, in every kind of build.
template <class... Parts>
void require(bool condition, std::string_view op, const Parts&... parts) {
  if (!condition) [[unlikely]] {
    detail::fail(op, parts...);
  }
}

}  // namespace retape
