// The exception that retape throws, and the helpers that compose its messages.
#pragma once

#include <initializer_list>
#include <ostream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "retape/core/macros.hpp"

namespace retape {

/// What retape throws. The message starts with the name of the op or function that refused.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

/// A reference to anything that a stream can print. Through it, all messages share one function.
class Printable {
 public:
  template <class T>
  Printable(const T& value) : value_(static_cast<const void*>(&value)), print_(&print<T>) {}
  Printable(const char* text) : value_(text), print_(&print_text) {}

  void print_to(std::ostream& out) const { print_(out, value_); }

 private:
  template <class T>
  static void print(std::ostream& out, const void* value) {
    out << *static_cast<const T*>(value);
  }
  static void print_text(std::ostream& out, const void* text);

  const void* value_;
  void (*print_)(std::ostream&, const void*);
};

std::string join_all(std::initializer_list<Printable> parts);

[[noreturn, gnu::cold]] void fail_with(std::string_view op, std::initializer_list<Printable> parts);

/// Throws for a handle, such as a "Tensor", that was default-constructed or moved from.
[[noreturn, gnu::cold]] void refuse_undefined(const char* type);

/// A manipulator such as std::hex is held by a pointer.
template <class T>
using Held = std::conditional_t<std::is_function_v<T>, T*, const T&>;

template <class... Parts>
std::string join(const Parts&... parts) {
  return join_all({Held<Parts>(parts)...});
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view op, const Parts&... parts) {
  fail_with(op, {Held<Parts>(parts)...});
}

void print_warning(const std::string& message);

}  // namespace detail

/// Throws an Error that reads "op: parts..." unless the condition holds, in every kind of build.
template <class... Parts>
void require(bool condition, std::string_view op, const Parts&... parts) {
  if (!condition) [[unlikely]] {
    detail::fail(op, parts...);
  }
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/core/error.ipp"
#endif
