// Fits one number on a GPU. Without one, it exits with the status of a skipped test.
#include <retape/cuda.hpp>

namespace rt = retape;

int main() {
  if (!rt::cuda::is_available()) return 77;
  const rt::Parameter<float, rt::Cuda> x = rt::zeros<float, rt::Cuda>({});
  rt::optim::SGD optimizer({x}, {.lr = 0.25});
  for (int step = 0; step < 20; ++step) {
    rt::square(x - 3).backward();
    optimizer.step();
    optimizer.zero_grad();
  }
  return std::abs(x.item() - 3) < 1e-3 ? 0 : 1;
}
