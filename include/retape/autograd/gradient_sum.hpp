#pragma once

#include <utility>

#include "retape/core/array.hpp"

namespace retape::detail {

/// The running total of one tensor's gradient. Undefined means "no gradient", which is not zero.
class GradientSum {
 public:
  GradientSum() = default;
  GradientSum(const ArrayType& type, MemoryKind kind) : type_(&type), kind_(kind) {}

  bool defined() const { return total_.defined(); }
  const Array& total() const { return total_; }
  const ArrayType& type() const { return *type_; }
  MemoryKind kind() const { return kind_; }
  Array take() { return std::exchange(total_, {}); }

  /// Reuses the memory of either side where nobody else sees it; the bits are the same either way.
  void add(Array term) {
    const bool same_type = *term.type == *type_;
    if (!defined()) {
      total_ = same_type ? std::move(term) : term.copied(*type_, kind_);
      if (kind_ == MemoryKind::gradient) total_.make_exclusive(kind_);
      return;
    }
    if (same_type && !total_.is_exclusive() && term.is_exclusive()) std::swap(total_, term);
    total_.make_exclusive(kind_);
    term.add_to(total_);
  }

  /// The total, contiguous and safe to change in place. It starts as zeros.
  const Array& writable(const Shape& shape) {
    if (!defined()) total_ = Array::zeros(*type_, shape, kind_);
    total_.make_exclusive(kind_);
    return total_;
  }

 private:
  Array total_;
  const ArrayType* type_ = nullptr;
  MemoryKind kind_ = MemoryKind::activation;
};

}  // namespace retape::detail
