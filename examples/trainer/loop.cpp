// The training loop that the trainers share. One process is the case of one rank.
#include "loop.hpp"

#include <cmath>
#include <functional>
#include <iostream>
#include <memory>
#include <optional>
#include <string>

#include <retape/frontend.hpp>

#include "batches.hpp"
#include "evaluation.hpp"
#include "memory.hpp"
#include "metrics.hpp"
#include "model_folder.hpp"
#include "optimization.hpp"
#include "plan.hpp"
#include "progress.hpp"
#include "saves.hpp"
#include "stop_signal.hpp"
#include "stopwatch.hpp"
#include "summary.hpp"
#include "task.hpp"
#include "trace_file.hpp"

namespace trainer {
namespace {

class Training {
 public:
  /// It changes no file under --output, so a mistake in the flags costs nothing of an earlier run.
  Training(Task& task, const Data& data, const Options& options, const rt::dist::World& world)
      : task_(task),
        data_(data),
        options_(options),
        world_(world),
        plan_(world, data, options),
        parameters_(task.parameters()),
        parallel_(world, parameters_,
                  {.static_graph = options.static_graph, .bucket_bytes = options.bucket_bytes}),
        optimizer_(make_optimizer(parameters_, options)),
        scaler_({.enabled = options.precision == "fp16"}),
        trace_(options.trace, world),
        memory_(options, world),
        saves_(data, options, world),
        step_(saves_.resume(state(), plan_)),
        progress_(step_, plan_.total_steps()) {}

  void run() {
    catch_stop_signals();
    rt::dist::barrier(world_);
    files_.emplace(world_.rank() == 0 ? options_.output : "", saves_.own_step());
    saves_.set_other_runs_aside();
    print_plan(plan_, options_);

    const Index first = step_;
    Batches batches(data_, Split::train, plan_.sampler, first, plan_.total_steps(), options_);
    // The earlier run may have stopped between its save and what follows it.
    if (first > 0 && !after_step(!on_any_rank(files_->kept_an_evaluation()))) return stop();
    while (step_ < plan_.total_steps()) {
      if (on_any_rank(stop_requested())) return stop();
      const StepMetrics metrics = take_step(batches);
      report(metrics, step_ == first + 1);
      saves_.prune();
      if (!after_step(true)) return stop();
    }
    saves_.prune();
  }

 private:
  rt::io::TrainingState state() {
    return {.parameters = parameters_,
            .optimizers = {optimizer_.get()},
            .scaler = &scaler_,
            .parallel = &parallel_};
  }

  bool on_any_rank(bool condition) const {
    return rt::dist::all_reduce(world_, static_cast<int>(condition)) > 0;
  }

  StepMetrics take_step(Batches& batches) {
    const rt::TraceSpan span("step");
    const Stopwatch stopwatch;
    const rt::dist::StepSamples samples = plan_.sampler.step(step_);
    optimizer_->zero_grad();
    task_.reset_peak_memory();

    double loading_seconds = 0;
    saving_on_failure([&] { loading_seconds = compute_gradients(samples, batches); });
    scaler_.unscale_(*optimizer_);
    const rt::optim::GradNorm pending_norm =
        options_.clip_grad_norm > 0
            ? rt::optim::clip_grad_norm(parameters_, options_.clip_grad_norm)
            : rt::optim::grad_norm(parameters_);
    optimizer_->set_lr(plan_.lr(step_++));
    scaler_.step(*optimizer_);
    scaler_.update();
    task_.after_step();

    // Numbers are read only now, so that a GPU has the whole step queued before the host waits.
    const Sums sums = task_.take_sums();
    const double loss = rt::dist::all_reduce(world_, sums.loss);
    require_finite(loss, "loss");
    const double norm = pending_norm;
    // In fp16 an overflow is routine: the scaler skips the step and lowers the scale.
    if (options_.precision != "fp16") require_finite(norm, "gradient norm");

    return {.step = step_,
            .samples = samples.total,
            .loss = loss / rt::dist::all_reduce(world_, sums.items),
            .lr = optimizer_->lr(),
            .grad_norm = norm,
            .seconds = stopwatch.seconds(),
            .loading_seconds = loading_seconds,
            .peak_activation_bytes = task_.memory().peak_activation_bytes};
  }

  /// Every item has the same weight, however the batches fall. Returns the seconds spent waiting
  /// for them.
  double compute_gradients(const rt::dist::StepSamples& samples, Batches& batches) {
    const double usual_items = static_cast<double>(samples.total) * data_.items_per_sample();
    double waited = 0;
    for (std::size_t left = samples.batches.size(); left > 0; --left) {
      const Stopwatch waiting;
      const Batch batch = batches.next();
      waited += waiting.seconds();
      task_.train(batch,
                  {.weight = static_cast<double>(batch.items) / usual_items,
                   .loss_scale = scaler_.get_scale(),
                   .last = left == 1},
                  parallel_);
    }
    return waited;
  }

  /// For work that changes no weight: a corrupt sample must not cost the steps since the last save.
  void saving_on_failure(const std::function<void()>& work) {
    const rt::Generator generator = rt::default_generator();
    try {
      rt::dist::fail_together(world_, work);
    } catch (const rt::dist::GroupError& cause) {
      rt::default_generator() = generator;
      try {
        saves_.save(state(), plan_, step_);
      } catch (const rt::dist::GroupError&) {
        throw cause;  // NOLINT(*-throw-by-value-catch-by-reference): the first one is the news
      }
      throw;
    }
  }

  void require_finite(double value, const char* what) const {
    rt::require(std::isfinite(value), "training", "the ", what, " of step ", step_, " is ", value,
                "; lower --lr, or find the op with --detect-anomaly");
  }

  void report(const StepMetrics& metrics, bool first) {
    files_->write(metrics);
    trace_.end_step(step_ == plan_.total_steps());
    if (first) print_attention(options_);
    if (first) print_memory(task_.memory());
    if (first && options_.print_schedule) std::cout << '\n' << parallel_.schedule() << '\n';
    memory_.end_step(step_ == plan_.total_steps());
    progress_.update(metrics);
  }

  /// Saves, exports and evaluates where each is due. False if a signal cut the evaluation short.
  bool after_step(bool may_evaluate) {
    const bool last = step_ >= plan_.total_steps();
    if (last || (options_.save_every && step_ % *options_.save_every == 0)) {
      saves_.save(state(), plan_, step_);
    }
    if (!plan_.ends_epoch(step_)) return true;
    progress_.end_line();
    if (last && !options_.output.empty()) {
      rt::dist::fail_together(world_, [&] {
        if (world_.rank() == 0) export_model(task_, data_, options_);
      });
    }
    if (!may_evaluate || data_.size(Split::val) == 0) return true;
    parallel_.broadcast_buffers();
    std::optional<Sums> sums;
    saving_on_failure([&] { sums = validation_sums(task_, data_, options_, world_); });
    if (!sums) return false;
    const ValMetrics metrics = validation_metrics(*sums, data_, step_);
    saving_on_failure([&] {
      if (world_.rank() == 0) write_results(*sums, data_, options_);
    });
    report_validation(metrics, *files_);
    return true;
  }

  void stop() {
    progress_.end_line();
    rt::require(!options_.output.empty(), "stopped", "by a signal after step ", step_,
                "; nothing is saved without --output");
    saves_.save(state(), plan_, step_);
    trace_.end_step(true);
    std::cout << "stopped     by a signal after step " << step_ << "; go on with --resume latest\n";
  }

  Task& task_;
  const Data& data_;
  const Options& options_;
  rt::dist::World world_;
  Plan plan_;
  rt::ParameterList parameters_;
  rt::dist::DataParallel parallel_;
  std::unique_ptr<rt::optim::Optimizer> optimizer_;
  rt::optim::GradScaler scaler_;
  TraceFile trace_;
  Memory memory_;
  Saves saves_;
  Index step_;
  Progress progress_;
  std::optional<MetricsFiles> files_;
};

}  // namespace

void fit(Task& task, const Data& data, const Options& options, const rt::dist::World& world) {
  choose_trainable(task, load_weights(task, options), options);
  print_setup(task, data, options, world);
  if (data.size(Split::train) > 0) return Training(task, data, options, world).run();

  const Memory memory(options, world);
  const Sums sums = validation_sums(task, data, options, world).value();
  const ValMetrics metrics = validation_metrics(sums, data, 0);
  auto files = MetricsFiles::of_evaluation(world.rank() == 0 ? options.output : "");
  if (world.rank() == 0) write_results(sums, data, options);
  report_validation(metrics, files);
  print_attention(options);
}

}  // namespace trainer
