#pragma once

#include "retape/ops/dropout.hpp"

namespace retape::nn {

/// `dropout` while training, and else nothing.
struct Dropout {
  double p = 0.5;
  bool training = true;

  void visit(auto& member) { member("p", p); }

  template <FloatingTensor X>
  TensorOf<X> operator()(const X& x) const {
    return dropout(x, p, training);
  }
};

/// `drop_path` while training, and else nothing.
struct DropPath {
  double p = 0;
  bool training = true;

  void visit(auto& member) { member("p", p); }

  template <FloatingTensor X>
  TensorOf<X> operator()(const X& x) const {
    return drop_path(x, p, training);
  }
};

}  // namespace retape::nn
