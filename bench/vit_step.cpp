// retape's side of compare_vit.py: `vit_step PRESET BATCH THREADS FILE`. It writes its initial
// weights and its batch to FILE, prints its first loss, and then answers each input line
// "CHECKPOINTING STEPS" with the median seconds per step and the peak activation bytes.
#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include <retape/retape.hpp>

namespace rt = retape;

namespace {

void append(std::ofstream& file, const rt::Tensor<float>& tensor) {
  file.write(reinterpret_cast<const char*>(tensor.data()),
             static_cast<std::streamsize>(tensor.numel() * sizeof(float)));
}

void serve(const std::string& preset, rt::Index batch, const std::string& path) {
  const rt::models::VitConfig config = rt::models::vit_preset(preset);
  rt::models::VitForImageClassification<float> model(config);
  rt::optim::AdamW optimizer(rt::nn::parameters(model), {.lr = 1e-4});
  const auto images =
      rt::randn<float>({batch, config.num_channels, config.image_size, config.image_size});
  const auto labels = rt::randint(0, config.num_labels, {batch});

  std::ofstream file(path, std::ios::binary);
  for (const rt::AnyParameter& parameter : optimizer.parameters())
    append(file, parameter.as<float>());
  append(file, images);
  append(file, rt::cast<float>(labels));
  file.close();
  rt::require(file.good(), path, "cannot be written");
  std::cout.precision(9);
  std::cout << rt::cross_entropy(model(images), labels).item() << '\n' << std::flush;

  for (std::size_t steps = 0; std::cin >> model.vit.config.gradient_checkpointing >> steps;) {
    rt::reset_peak_memory_stats();
    std::vector<double> seconds(steps);
    for (double& elapsed : seconds) {
      const auto start = std::chrono::steady_clock::now();
      rt::cross_entropy(model(images), labels).backward();
      optimizer.step();
      optimizer.zero_grad();
      elapsed = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    std::ranges::sort(seconds);
    std::cout << seconds.at(steps / 2) << ' ' << rt::memory_stats().peak_activation_bytes << '\n'
              << std::flush;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  rt::require(argc == 5, "usage", "vit_step PRESET BATCH THREADS FILE");
  rt::set_num_threads(std::stoi(argv[3]));
  serve(argv[1], std::stoll(argv[2]), argv[4]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
