// An element-wise function of your own: one functor, which fuses like the built-in ones.
#include <cmath>
#include <iostream>

#include <retape/cpu.hpp>
#include <retape/ops.hpp>

namespace rt = retape;

struct Softsign {
  static constexpr std::string_view name = "softsign";

  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return x / (1 + std::abs(x));
  }

  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return 1 / ((1 + std::abs(x)) * (1 + std::abs(x)));
  }
};

int main() {
  const auto x = rt::tensor<double>({3}, {-1, 0.5, 3}).requires_grad_();
  const auto function = [](const auto& in) { return rt::elementwise(Softsign{}, in[0] * 2) + 1; };

  rt::sum(function(std::vector{x})).backward();  // one loop forward, one backward
  std::cout << x.grad() << '\n';
  rt::gradcheck(function, {x});  // throws if a derivative is wrong
  return 0;
}
