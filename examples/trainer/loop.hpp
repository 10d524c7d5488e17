// The training and evaluation loops that the trainers share.
#pragma once

#include <cmath>
#include <memory>
#include <span>
#include <vector>

#include <retape/retape.hpp>

#include "metrics.hpp"
#include "optimization.hpp"
#include "plan.hpp"
#include "progress.hpp"
#include "stopwatch.hpp"
#include "summary.hpp"
#include "task.hpp"

namespace trainer {

inline void evaluate(Task& task, const Options& options, Index step, MetricsFile& file) {
  const rt::NoGrad no_grad;
  const Index count = task.size(Split::val);
  const std::vector<Index> samples = rt::arange(count).to_vector();
  double loss = 0;
  double correct = 0;
  for (const auto batch : chunks(samples, options.batch_size)) {
    const BatchSums sums = task.forward(Split::val, batch);
    loss += sums.loss.item();
    correct += static_cast<double>(sums.correct);
  }
  rt::require(std::isfinite(loss), "validation", "the loss after step ", step, " is ", loss);
  const ValMetrics metrics{step, count, loss / count, correct / count};
  file.write(metrics);
  print_validation(metrics);
}

class Training {
 public:
  Training(Task& task, const Options& options)
      : task_(task),
        options_(options),
        plan_(task.size(Split::train), options),
        parameters_(task.parameters()),
        optimizer_(make_optimizer(parameters_, options)),
        schedule_(make_schedule(plan_.total_steps(), options)),
        scaler_({.enabled = options.precision == "fp16"}) {}

  void run(MetricsFile& file) {
    print_plan(plan_, options_);
    Progress progress(plan_.total_steps());
    for (Index epoch = 0; step_ < plan_.total_steps(); ++epoch) {
      const std::vector<Index> order = plan_.order(epoch);
      for (const auto samples : chunks(order, plan_.samples_per_step())) {
        const StepMetrics metrics = take_step(samples);
        file.write(metrics);
        if (step_ == 1) print_memory();
        progress.update(metrics);
        if (step_ == plan_.total_steps()) break;
      }
      progress.end_line();
      if (task_.size(Split::val) > 0) evaluate(task_, options_, step_, file);
    }
  }

 private:
  StepMetrics take_step(std::span<const Index> samples) {
    const Stopwatch stopwatch;
    optimizer_->zero_grad();
    optimizer_->set_lr(schedule_(step_++));
    rt::reset_peak_memory_stats();

    const double loss = accumulate_gradients(samples);
    require_finite(loss, "loss");
    scaler_.unscale_(*optimizer_);
    const double norm = options_.clip_grad_norm > 0
                            ? rt::optim::clip_grad_norm(parameters_, options_.clip_grad_norm)
                            : rt::optim::grad_norm(parameters_);
    // In fp16 an overflow is routine: the scaler skips the step and lowers the scale.
    if (options_.precision != "fp16") require_finite(norm, "gradient norm");
    scaler_.step(*optimizer_);
    scaler_.update();

    return {.step = step_,
            .samples = std::ssize(samples),
            .loss = loss,
            .lr = optimizer_->lr(),
            .grad_norm = norm,
            .seconds = stopwatch.seconds(),
            .peak_activation_bytes = rt::memory_stats().peak_activation_bytes};
  }

  /// Every sample has the same weight, however the batches fall. Returns the mean loss.
  double accumulate_gradients(std::span<const Index> samples) {
    const auto count = static_cast<double>(samples.size());
    double loss = 0;
    for (const auto batch : chunks(samples, options_.batch_size)) {
      const rt::Tensor<float> sum = task_.forward(Split::train, batch).loss;
      const rt::Tensor<float> share = sum / count;
      scaler_.scale(share).backward();
      loss += sum.item();
    }
    return loss / count;
  }

  void require_finite(double value, const char* what) const {
    rt::require(std::isfinite(value), "training", "the ", what, " of step ", step_, " is ", value,
                "; lower --lr, or find the op with --detect-anomaly");
  }

  Task& task_;
  Options options_;
  Plan plan_;
  rt::ParameterList parameters_;
  std::unique_ptr<rt::optim::Optimizer> optimizer_;
  rt::optim::LrSchedule schedule_;
  rt::optim::GradScaler scaler_;
  Index step_ = 0;
};

/// Trains, evaluating after each epoch and at the end. With no training set, only evaluates.
inline void fit(Task& task, const Options& options) {
  freeze_matching(task.parameters(), options);
  print_setup(task, options);
  if (task.size(Split::train) == 0) {
    MetricsFile file(options.output);
    return evaluate(task, options, 0, file);
  }
  // A mistake in the flags must not cost the metrics of an earlier run, so they are opened last.
  Training training(task, options);
  MetricsFile file(options.output);
  training.run(file);
}

}  // namespace trainer
