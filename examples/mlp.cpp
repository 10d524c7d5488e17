// A checkpointed MLP learns which of four quadrants a point lies in.
#include <iostream>

#include <retape/cpu.hpp>
#include <retape/nn.hpp>
#include <retape/optim.hpp>

namespace rt = retape;

struct Mlp {
  rt::nn::Linear<float> up{2, 64}, down{64, 4};

  void visit(auto& member) {
    member("up", up);
    member("down", down);
  }

  rt::Tensor<float> operator()(const rt::Tensor<float>& x) const { return down(rt::gelu(up(x))); }
};

int main() {
  rt::manual_seed(0);
  Mlp model;
  rt::optim::AdamW optimizer(rt::nn::parameters(model), {.lr = 1e-2});

  float last_loss = 0;
  for (int step = 1; step <= 300; ++step) {
    const auto points = rt::randn<float>({128, 2});
    const auto positive = rt::cast<rt::Index>(points > 0);
    const auto labels = positive.select(1, 0) * 2 + positive.select(1, 1);

    const auto logits = rt::checkpoint([&] { return model(points); });
    const auto loss = rt::cross_entropy(logits, labels);
    loss.backward();
    optimizer.step();
    optimizer.zero_grad();

    last_loss = loss.item();
    if (step % 100 == 0) std::cout << "step " << step << ": loss " << last_loss << '\n';
  }
  return last_loss < 0.1F ? 0 : 1;
}
