// Expands patterns of shard names, as WebDataset and OpenCLIP write them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "retape/core/macros.hpp"

namespace retape::data {

/// The names that a pattern such as "data/{a,b}-{000..127}.tar" stands for. "::" joins patterns.
std::vector<std::string> expand_braces(std::string_view pattern);

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/brace_pattern.ipp"
#endif
