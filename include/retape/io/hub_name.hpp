// Tells a model's name on the Hugging Face hub from a path. This needs no more than retape::io.
#pragma once

#include <string_view>

#include "retape/core/macros.hpp"

namespace retape::io {

/// Whether `text` is org/name by the hub's rules, which ./run/model and /models/bert are not.
bool is_hub_name(std::string_view text);

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/io/hub_name.ipp"
#endif
