#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "retape/tensor/checkpoint.hpp"

namespace retape {

RETAPE_INLINE KeepPolicy keep_ops(std::vector<std::string> names) {
  return [names = std::move(names)](const OpInfo& op) {
    return std::ranges::find(names, op.name) != names.end();
  };
}

RETAPE_INLINE KeepPolicy keep_products() { return keep_ops({"linear", "matmul"}); }

}  // namespace retape
