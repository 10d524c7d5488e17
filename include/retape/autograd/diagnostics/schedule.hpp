// A printable record of the steps that a backward pass ran. Each `detail::Step` of the pass writes
// its own row.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/bytes.hpp"

namespace retape {

/// A backward pass as it was planned before it began, and then run. It prints as a table.
struct Schedule {
  enum class Action : std::uint8_t {
    compute,      ///< an op's backward
    recompute,    ///< an op's forward, again
    communicate,  ///< the start of a bucket's collective, or the backward of a collective
    wait,         ///< for a bucket's collective
    prefetch,     ///< starts to fetch a block from the slower tier
    offload,      ///< starts to store one there
  };

  struct Step {
    Action action;
    std::string op;
    std::string module;                   ///< empty if unknown
    std::optional<std::size_t> bucket{};  ///< a position in `buckets`
    std::size_t bytes = 0;                ///< of a prefetch or an offload
  };

  struct Bucket {
    std::vector<std::string> parameters;
    std::size_t bytes = 0;
    std::size_t launch = 0;  ///< a position in `steps`
  };

  std::vector<Step> steps;
  std::vector<Bucket> buckets;
};

namespace detail {

/// Gives "1 parameter" or "2 parameters".
std::string counted(std::size_t count, std::string_view noun);

}  // namespace detail

/// Prints consecutive steps of one kind as one row, and a bucket with a line for each of its
/// parameters.
std::ostream& operator<<(std::ostream& out, const Schedule& schedule);

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/autograd/diagnostics/schedule.ipp"
#endif
