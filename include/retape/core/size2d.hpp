// The size of a kernel, a stride or an image.
#pragma once

#include <compare>
#include <ostream>

#include "retape/core/shape.hpp"

namespace retape {

/// A height and a width. One number means a square.
struct Size2d {
  Index height;
  Index width;

  constexpr Size2d(Index side) : height(side), width(side) {}
  constexpr Size2d(Index rows, Index columns) : height(rows), width(columns) {}

  auto operator<=>(const Size2d&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Size2d& size) {
    return out << size.height << 'x' << size.width;
  }
};

}  // namespace retape
