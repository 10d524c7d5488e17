// retape's side of compare_gpu.py. It writes its weights, its batch and its logits into a folder,
// and then serves these requests of step_server.py:
//   check N     N steps without dropout, and the loss of each
//   queued N    N steps between two synchronisations, reported as one step of their mean time
//   attention   the paths that attention took since the last such request
#pragma once

#include <fstream>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "../support/figures.hpp"
#include "../support/stopwatch.hpp"
#include "types.hpp"

namespace bench {

template <class Task>
class GpuTraining {
 public:
  explicit GpuTraining(Task task)
      : task_(std::move(task)), optimizer_(rt::nn::parameters(task_.model), {.lr = 1e-4}) {}

  void write_start(const std::string& path) {
    std::ofstream file(path, std::ios::binary);
    const auto append = [&](const auto& tensor) {
      const auto values = tensor.to_vector();
      std::vector<float> numbers;
      numbers.reserve(values.size());
      for (const auto value : values) numbers.push_back(static_cast<float>(value));
      file.write(reinterpret_cast<const char*>(numbers.data()),
                 static_cast<std::streamsize>(numbers.size() * sizeof(float)));
    };
    for (const rt::AnyParameter& parameter : optimizer_.parameters()) {
      auto weight = parameter.as<bf16, Cuda>();
      weight.copy_(weight.detach());  // the fp32 master loses the bits that the file would lack
      append(weight);
    }
    task_.visit_batch(append);
    rt::nn::eval(task_.model);
    append(task_.logits());
    file.close();
    rt::require(file.good(), path, "cannot be written");
  }

  Figures check() {
    rt::nn::eval(task_.model);
    return {{"loss", step().item()}};
  }

  Figures queued(int steps) {
    rt::nn::train(task_.model);
    rt::reset_peak_memory_stats<Cuda>();
    rt::cuda::synchronize();
    Loss loss;
    const double seconds = seconds_of([&] {
      for (int k = 0; k < steps; ++k) loss = step();
      rt::cuda::synchronize();
    });
    // An upper bound: the gradients are still growing when the activations peak.
    const rt::MemoryStats memory = rt::memory_stats<Cuda>();
    const std::size_t peak = memory.peak_activation_bytes + memory.parameter_bytes +
                             memory.optimizer_bytes + gradient_bytes_;
    return {{"seconds", seconds / steps},
            {"loss", loss.item()},
            {"peak_bytes", static_cast<double>(peak)}};
  }

  Loss step() {
    const Loss loss = task_.loss(task_.logits());
    loss.backward();
    gradient_bytes_ = rt::memory_stats<Cuda>().gradient_bytes;
    optimizer_.step();
    optimizer_.zero_grad();
    return loss.detach();
  }

 private:
  Task task_;
  rt::optim::AdamW optimizer_;
  std::size_t gradient_bytes_ = 0;
};

template <class Task>
void serve_steps(Task task, const std::string& folder) {
  GpuTraining<Task> training(std::move(task));
  training.write_start(folder + "/start0.f32");
  std::cout << "ready\n" << std::flush;

  std::string mode;
  for (int steps = 0; std::cin >> mode >> steps;) {
    std::vector<std::string> reply;
    const auto add_step = [&](const Figures& figures) {
      reply.push_back('[' + json_of(figures) + ']');
    };
    if (mode == "check") {
      for (int k = 0; k < steps; ++k) add_step(training.check());
    } else if (mode == "queued") {
      rt::require(steps > 0, "gpu_bench", "it cannot time ", steps, " steps");
      add_step(training.queued(steps));
    } else {
      rt::require(mode == "attention", "gpu_bench", "there is no mode ", mode);
      reply.push_back('"' + rt::cuda::take_attention_paths() + '"');
    }
    std::cout << json_of(reply) << '\n' << std::flush;
  }
}

}  // namespace bench
