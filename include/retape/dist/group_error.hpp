// The exception that all ranks throw together.
#pragma once

#include <string>

#include "retape/core/error.hpp"

namespace retape::detail {
class Group;
}  // namespace retape::detail

namespace retape::dist {

/// An Error that every rank throws at once, with the same message. It abandons the steps that are
/// under way, and the gathers whose backward has not run.
class GroupError : public Error {
  friend detail::Group;
  explicit GroupError(const std::string& message) : Error(message) {}
};

}  // namespace retape::dist
