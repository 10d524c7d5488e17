// Exact comparisons of tensors, and of the memory that they take.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <retape/retape.hpp>

namespace retape::testing {

/// A shape and its elements' bit patterns: unlike `==`, it tells 0 from -0 and equates NaNs.
using Bits = std::vector<std::uint64_t>;

/// Empty for an undefined tensor.
template <FloatingTensor X>
Bits bits(const X& x) {
  const TensorOf<X> value = x;
  if (!value.defined()) return {};
  Bits result(value.shape().begin(), value.shape().end());
  for (const ElementOf<X> element : value.to_vector()) {
    const auto wide = static_cast<Wide<ElementOf<X>>>(element);
    result.push_back(std::bit_cast<std::uint64_t>(static_cast<double>(wide)));
  }
  return result;
}

/// Empty for "no gradient".
template <FloatingTensor X>
Bits gradient_bits(const X& x) {
  return x.has_grad() ? bits(x.grad()) : Bits{};
}

/// Counts activation bytes from its construction on.
class ActivationMeter {
 public:
  ActivationMeter() { reset_peak_memory_stats(); }

  std::size_t bytes() const { return memory_stats().activation_bytes - start_; }
  std::size_t peak() const { return memory_stats().peak_activation_bytes - start_; }

 private:
  std::size_t start_ = memory_stats().activation_bytes;
};

}  // namespace retape::testing
