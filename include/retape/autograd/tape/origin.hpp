// An op's place in the model, for error messages and reports. Modules are plain structs with no
// call hook, so the place is inferred from the last named parameter that the thread read.
#pragma once

#include <memory>
#include <string>

#include "retape/core/error.hpp"

namespace retape::detail {

struct Origin {
  std::shared_ptr<const std::string> parameter;
  bool own = false;  ///< no other op has run since the parameter was read

  /// The parameter's path without its last part; empty if there is none.
  std::string module() const;

  std::string description() const;

  /// The origin whose module is the one around this one's.
  Origin enclosing() const;
};

Origin& current_origin();

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/autograd/tape/origin.ipp"
#endif
