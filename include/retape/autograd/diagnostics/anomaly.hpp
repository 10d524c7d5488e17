// Finds the op that first yields a NaN.
#pragma once

#include <string_view>

#include "retape/autograd/grad_mode.hpp"
#include "retape/autograd/tape/origin.hpp"
#include "retape/core/array.hpp"

namespace retape {

namespace detail {

inline thread_local bool detecting_anomalies = false;

inline bool has_nan(const Array& array) {
  return array.defined() && array.type->floating && array.type->has_nan(array.contiguous());
}

[[noreturn]] inline void report_nan(std::string_view op, const Origin& origin,
                                    std::string_view pass, bool inherited) {
  fail("DetectAnomaly", "op '", op, "' ", origin.description(), inherited ? " was given" : " made",
       " a NaN in the ", pass, " pass");
}

}  // namespace detail

/// While in scope, the first op of the calling thread that yields a NaN throws an Error that names
/// the op, its module and the pass. Modules get their names from `nn::parameters`.
class [[nodiscard]] DetectAnomaly {
 public:
  explicit DetectAnomaly(bool enabled = true) : mode_(detail::detecting_anomalies, enabled) {}

 private:
  detail::ScopedValue<bool> mode_;
};

}  // namespace retape
