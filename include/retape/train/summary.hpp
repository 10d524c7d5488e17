// What a run prints besides its progress.
#pragma once

#include <cmath>
#include <iostream>
#include <string>

#include <retape/cpu/threads.hpp>
#include <retape/frontend.hpp>

#include "../../../examples/common/gpu.hpp"
#include "retape/train/metrics.hpp"
#include "retape/train/plan.hpp"
#include "../../../examples/common/task.hpp"
#include "retape/train/text.hpp"

namespace trainer {

inline void print_setup(Task& task, const Data& data, const Options& options,
                        const rt::dist::World& world) {
  const std::string device = on_gpu(options) ? "cuda (" + gpu->name() + ")" : options.device;
  Index trainable = 0;
  Index frozen = 0;
  for (const auto& parameter : task.parameters()) {
    (parameter.requires_grad() ? trainable : frozen) += parameter.numel();
  }
  std::cout << "parameters  " << trainable << " trainable, " << frozen << " frozen\n"
            << "samples     " << data.size(Split::train) << " for training, "
            << data.size(Split::val) << " for validation\n"
            << data.description() << "device      " << device << ", ranks: " << world.size()
            << (on_gpu(options) ? "" : ", threads: " + std::to_string(rt::get_num_threads()))
            << '\n';
}

inline void print_plan(const Plan& plan, const Options& options) {
  std::cout << "steps       " << plan.total_steps() << " of " << options.optimizer << ", "
            << plan.sampler.steps_per_epoch() << " per epoch, up to "
            << plan.sampler.samples_per_step() << " samples each\n"
            << "rate        " << plan.rates_description() << '\n'
            << std::flush;
}

/// Call it after the model has run.
inline void print_attention(const Options& options) {
  if (on_gpu(options)) std::cout << "attention   " << gpu->attention_paths() << '\n';
}

/// Measured, not estimated: call it after a step, while the gradients exist.
inline void print_memory(const rt::MemoryStats& memory) {
  std::cout << "memory      parameters " << mebibytes(memory.parameter_bytes) << ", gradients "
            << mebibytes(memory.gradient_bytes) << ", optimizer "
            << mebibytes(memory.optimizer_bytes) << ", activations "
            << mebibytes(memory.peak_activation_bytes) << '\n';
}

inline void report_validation(const ValMetrics& metrics, MetricsFiles& files) {
  files.write(metrics);
  std::cout << "validation  step " << metrics.step << "  loss " << fixed(metrics.loss, 4);
  for (const auto& [name, value] : metrics.measures) {
    const bool share = name == "val_accuracy" && !std::isnan(value);
    std::cout << "  " << name.substr(name.find('_') + 1) << ' '
              << (share ? fixed(100 * value, 2) + '%' : fixed(value, 4));
  }
  std::cout << " of " << metrics.samples << '\n' << std::flush;
}

}  // namespace trainer
