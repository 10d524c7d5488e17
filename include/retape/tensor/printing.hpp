// Prints tensors to a stream.
#pragma once

#include <ostream>
#include <string>

#include "retape/tensor/tensor.hpp"

namespace retape {

namespace detail {

template <Element T, DeviceTag Device>
void print_elements(std::ostream& out, const Tensor<T, Device>& x, bool abridge, int indent) {
  if (x.dim() == 0) {
    if constexpr (std::same_as<T, bool>) {
      out << (x.item() ? "true" : "false");
    } else {
      out << +convert<Wide<T>>(x.item());
    }
    return;
  }
  constexpr Index edge = 3;
  const std::string separator = x.dim() == 1 ? ", " : ",\n" + std::string(indent + 1, ' ');
  out << '[';
  for (Index i = 0; i < x.size(0); ++i) {
    if (i > 0) out << separator;
    if (abridge && i == edge && x.size(0) > 2 * edge) {
      out << "..." << separator;
      i = x.size(0) - edge;
    }
    print_elements(out, x[i], abridge, indent + 1);
  }
  out << ']';
}

}  // namespace detail

/// Prints the type, the shape and the elements; beyond 1000 of them, the first and last of each
/// axis.
template <TensorLike X>
std::ostream& operator<<(std::ostream& out, const X& x) {
  if (!TensorOf<X>(x).defined()) return out << "Tensor(undefined)";
  out << "Tensor<" << detail::element_name<ElementOf<X>>() << ", " << DeviceOf<X>::name << ">"
      << x.shape() << (x.dim() > 1 && x.numel() > 0 ? '\n' : ' ');
  if (x.numel() == 0) return out << "[]";
  detail::print_elements(out, x.detach(), x.numel() > 1000, 0);
  return out;
}

}  // namespace retape
