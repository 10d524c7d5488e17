// Linear regression on any number of ranks: mpirun -n 2 data_parallel
#include <iostream>
#include <vector>

#include <retape/mpi.hpp>

namespace rt = retape;

int main() {
  const rt::dist::World world = rt::dist::mpi_world();

  // Every rank starts from seed 0, so all make the same data.
  const auto inputs = rt::randn<float>({1001, 8});
  const auto targets = rt::matmul(inputs, rt::randn<float>({8, 1}));

  rt::nn::Linear<float> model(8, 1);
  rt::optim::SGD optimizer(rt::nn::parameters(model), {.lr = 0.1});
  rt::dist::DataParallel parallel(world, rt::nn::parameters(model));
  rt::dist::Sampler sampler(world, 1001, {.batch_size = 50});

  double mean_loss = 0;
  for (rt::Index step = 0; step < 100; ++step) {
    const std::vector<rt::Index> samples = sampler.step(step).batches.front();
    const auto rows = rt::tensor<rt::Index>({samples.size()}, samples);
    const auto loss = rt::checkpoint([&] {
      return rt::mse_loss(model(rt::index_select(inputs, 0, rows)),
                          rt::index_select(targets, 0, rows));
    });

    // An epoch's last batches are short, or even empty. The weights make up for that.
    const auto weight = static_cast<double>(samples.size());
    const double total_weight = parallel.backward(loss, weight);
    optimizer.step();
    optimizer.zero_grad();
    mean_loss = rt::dist::all_reduce(world, weight > 0 ? loss.item() * weight : 0) / total_weight;
  }
  if (world.rank() == 0) std::cout << parallel.schedule() << "loss " << mean_loss << '\n';
  return mean_loss < 1e-6 ? 0 : 1;
}
