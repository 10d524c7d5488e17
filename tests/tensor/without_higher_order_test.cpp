// No file of this program includes retape/higher_order.hpp.
#include <doctest/doctest.h>

#include <retape/retape.hpp>

namespace without_higher_order_test {

namespace rt = retape;

TEST_CASE("create_graph names the header that it needs, and frees nothing") {
  const auto x = rt::full<float>({}, 3).requires_grad_();
  const rt::Tensor y = x * x;
  const doctest::Contains header("#include <retape/higher_order.hpp>");
  CHECK_THROWS_WITH_AS(y.backward({.create_graph = true}), header, rt::Error);
  CHECK_THROWS_WITH_AS(rt::grad(y, {x}, {.create_graph = true}), header, rt::Error);
  y.backward();
  CHECK(x.grad().item() == 6);
  CHECK_FALSE(x.grad().requires_grad());
}

}  // namespace without_higher_order_test
