// What a run prints besides its progress.
#pragma once

#include <algorithm>
#include <cctype>
#include <cmath>
#include <ostream>
#include <string>

#include "retape/optim/optimizer.hpp"
#include "retape/train/loop/plan.hpp"
#include "retape/train/output/metrics_files.hpp"
#include "retape/train/output/number_text.hpp"

namespace retape::detail::training {

inline void print_setup(const Task& task, const AnyData& data, const Context& context) {
  const Index trainable = task.parameters.filter(&AnyParameter::requires_grad).numel();
  context.out() << "parameters  " << trainable << " trainable, "
                << task.parameters.numel() - trainable << " frozen\n"
                << "samples     " << data.train.size << " for training, " << data.val.size
                << " for validation\n"
                << data.description << "device      " << task.describe_device(context.world.size())
                << '\n';
}

inline std::string describe_rates(const train::Rates& rates, const Context& context) {
  if (!rates.description.empty()) return rates.description;
  const std::string course =
      context.hooks.lr
          ? "by the program's own schedule,"
          : join(context.name("--lr"), ' ', rates.lr, ' ', context.name("--warmup"), ' ',
                 rates.warmup, ' ', context.name("--schedule"), ' ', schedule_name(rates.schedule));
  return join(course, ' ', context.name("--clip-grad-norm"), ' ', rates.clip_grad_norm);
}

inline void print_plan(const Plan& plan, const optim::Optimizer& optimizer,
                       const Context& context) {
  std::string name(optimizer.name());
  std::ranges::transform(name, name.begin(),
                         [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  context.out() << "steps       " << plan.total_steps() << " of " << name << ", "
                << plan.sampler.steps_per_epoch() << " per epoch, up to "
                << plan.sampler.samples_per_step() << " samples each\n"
                << "rate        " << describe_rates(plan.rates(), context) << '\n'
                << std::flush;
}

/// The figures are measured, so call it after a step, while the gradients exist.
inline void print_memory(const MemoryStats& memory, const Context& context) {
  context.out() << "memory      parameters " << mebibytes(memory.parameter_bytes) << ", gradients "
                << mebibytes(memory.gradient_bytes) << ", optimizer "
                << mebibytes(memory.optimizer_bytes) << ", activations "
                << mebibytes(memory.peak_activation_bytes) << '\n';
}

inline void print_validation(const ValMetrics& metrics, const Context& context) {
  std::ostream& out = context.out();
  out << "validation  step " << metrics.step << "  loss " << fixed(metrics.loss, 4);
  for (const auto& [name, value] : metrics.measures) {
    const bool share = name == "accuracy" && !std::isnan(value);
    out << "  " << name << ' ' << (share ? fixed(100 * value, 2) + '%' : fixed(value, 4));
  }
  out << " of " << metrics.samples << '\n' << std::flush;
}

}  // namespace retape::detail::training
