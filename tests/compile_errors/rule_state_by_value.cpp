// error: retape: a rule must take the weight and each state as `T&`
#include <retape/optim.hpp>

struct Forgetful {
  static constexpr std::string_view name = "Forgetful";
  float lr = 1;
  auto state() const { return std::array{retape::optim::State{"sum"}}; }
  void update_element(float& weight, float gradient, float sum, retape::optim::Step) const {
    sum += gradient;
    weight -= lr * sum;
  }
};

void step(const retape::ParameterList& list) {
  retape::optim::RuleOptimizer<Forgetful>(list).step();
}
