// error: retape: a rule needs `void update_element(
#include <retape/optim.hpp>

struct Decaying {
  static constexpr std::string_view name = "Decaying";
  double lr = 1;
  double prepair(retape::optim::Step step) const { return lr / static_cast<double>(step.number); }
  void update_element(float& weight, float gradient, double rate) const {
    weight -= static_cast<float>(rate) * gradient;
  }
};

void step(const retape::ParameterList& list) {
  retape::optim::RuleOptimizer<Decaying>(list).step();
}
