// A critic with a gradient penalty (Gulrajani et al., 2017) learns the distance between two clouds
// of points, on any number of ranks and under a memory budget: mpirun -n 2 gradient_penalty
#include <cmath>
#include <iostream>
#include <vector>

#include <retape/higher_order.hpp>
#include <retape/mpi.hpp>

namespace rt = retape;
using namespace rt::literals;
using Tensor = rt::Tensor<float>;

struct Critic {
  std::vector<rt::nn::Linear<float>> hidden;
  rt::nn::Linear<float> score{64, 1};

  Critic() {
    for (int layer = 0; layer < 6; ++layer) hidden.emplace_back(layer == 0 ? 2 : 64, 64);
  }

  void visit(auto& member) {
    member("hidden", hidden);
    member("score", score);
  }

  Tensor operator()(const Tensor& points) const {
    Tensor x = hidden[0](points);
    for (std::size_t k = 1; k < hidden.size(); ++k) x = x + hidden[k](rt::gelu(x));
    return score(x);
  }
};

int main() {
  const rt::dist::World world = rt::dist::mpi_world();
  Critic critic;
  rt::optim::AdamW optimizer(rt::nn::parameters(critic), {.lr = 1e-3});
  rt::dist::DataParallel parallel(world, rt::nn::parameters(critic));
  const rt::MemoryBudget budget(1536_KiB);  // a step would take twice that

  // The clouds are 3 apart. With a penalty of weight 30, the best critic has the slope 1 + 3 / 60.
  constexpr double shift = 3, weight = 30, best = shift * (1 + shift / (2 * weight));
  constexpr int steps = 300, averaged = 50;
  rt::Generator own(1, world.rank());
  double estimate = 0;
  for (int step = 0; step < steps; ++step) {
    const Tensor fake = rt::randn<float>({256, 2}, &own);
    const Tensor real = fake + rt::tensor<float>({2}, {shift, 0.0});
    const Tensor between = rt::lerp(fake, real, rt::rand<float>({256, 1}, &own)).requires_grad_();

    // This gradient is the rank's own, and is on the tape. Only the final ones are reduced.
    const Tensor slopes = rt::grad(rt::sum(critic(between)), {between}, {.create_graph = true})[0];
    const Tensor penalty = rt::mean(rt::square(rt::l2_norm(slopes, {1}) - 1));
    const Tensor distance = rt::mean(critic(real)) - rt::mean(critic(fake));
    parallel.backward(weight * penalty - distance);
    optimizer.step();
    optimizer.zero_grad();
    if (step >= steps - averaged) estimate += distance.item() / averaged;
  }

  estimate = rt::dist::all_reduce(world, estimate) / world.size();
  if (world.rank() == 0) {
    std::cout << budget.report() << "distance " << estimate << ", at best " << best << '\n';
  }
  return std::abs(estimate - best) < 0.1 ? 0 : 1;
}
