// Other layouts of the same bytes. None of it depends on the element type.
#pragma once

#include "retape/autograd/tape/record.hpp"
#include "retape/tensor/window.hpp"

namespace retape::detail {

Variable copy(const Variable& x);

Variable contiguous(const Variable& x);

Variable reshape(const Variable& x, const Shape& shape);

/// `dims` as positions from the front, each named once.
Dims distinct_axes(const Shape& shape, const Dims& dims, std::string_view op);

Dims axes_in_order(int rank);

Variable permute(const Variable& x, const Dims& dims);

Variable transpose(const Variable& x, Index dim0, Index dim1);

Variable slice(const Variable& x, const Window& window);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/tensor/views.ipp"
#endif
