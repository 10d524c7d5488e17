// error: retape: `derivative` must return a std::array with one entry per argument
#include <retape/retape.hpp>

struct Product {
  static constexpr std::string_view name = "product";
  float value(float a, float b) const { return a * b; }
  float derivative(float /*a*/, float b) const { return b; }
};

retape::Tensor<float> square(const retape::Tensor<float>& x) {
  return retape::elementwise(Product{}, x, x);
}
