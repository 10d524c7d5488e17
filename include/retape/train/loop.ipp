// The training loop that the trainers share. One process is the case of one rank.
#include "../../../examples/common/loop.hpp"

#include <cmath>
#include <filesystem>
#include <functional>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <retape/frontend.hpp>

#include "retape/train/batches.hpp"
#include "retape/train/evaluation.hpp"
#include "retape/train/memory.hpp"
#include "retape/train/metrics.hpp"
#include "../../../examples/common/model_folder.hpp"
#include "../../../examples/common/optimization.hpp"
#include "retape/train/plan.hpp"
#include "retape/train/progress.hpp"
#include "retape/train/run_folder.hpp"
#include "retape/train/saves.hpp"
#include "retape/train/stop_signal.hpp"
#include "retape/train/stopwatch.hpp"
#include "retape/train/summary.hpp"
#include "../../../examples/common/task.hpp"
#include "retape/train/trace_file.hpp"

namespace trainer {
namespace {

/// Empty if the run keeps nothing.
std::filesystem::path training_output(const Options& options, const rt::dist::World& world) {
  std::string folder = options.output;
  if (world.rank() == 0 && folder.empty() && !options.no_output) {
    folder = new_run_folder(options.program);
  }
  const std::string first = rt::dist::all_gather(world, folder).front();
  return first.empty() || options.output.empty() ? first : options.output;
}

std::unique_ptr<RunFolder> take_folder(const std::filesystem::path& path, const Options& options,
                                       const rt::dist::World& world) {
  if (path.empty() || world.rank() != 0) return nullptr;
  return std::make_unique<RunFolder>(path, options);
}

class Training {
 public:
  Training(Task& task, const Data& data, Start start, const Options& options,
           const rt::dist::World& world)
      : task_(task),
        data_(data),
        options_(options),
        world_(world),
        plan_(world, data, start, options),
        parameters_(task.parameters()),
        parallel_(world, parameters_,
                  {.static_graph = options.static_graph, .bucket_bytes = options.bucket_bytes}),
        optimizer_(make_optimizer(parameters_, options)),
        scaler_({.enabled = options.precision == "fp16"}),
        trace_(options.trace, world),
        memory_(options, world),
        output_(training_output(options, world)),
        folder_(take_folder(output_, options, world)),
        saves_(output_.empty() ? output_ : output_ / RunFolder::saves, data, options, world),
        step_(saves_.resume(state(), plan_)),
        progress_(step_, plan_.total_steps()) {
    set_rate_shares(*optimizer_, parameters_, plan_.rates(), options);
  }

  void run() {
    catch_stop_signals();
    if (folder_ && step_ < plan_.total_steps()) require_room();
    rt::dist::barrier(world_);
    std::cout << "output      " << (output_.empty() ? "none" : output_.string()) << '\n';
    print_plan(plan_, options_);

    const Index first = step_;
    Batches batches(data_, Split::train, plan_.sampler, first, plan_.total_steps(), options_);
    if (first > 0) {
      // The earlier run may have stopped between its save and what follows it.
      begin_writing();
      const bool evaluated = on_any_rank(files_.kept_an_evaluation());
      if (!after_step(!evaluated || !saves_.has_same_validation(), 0)) return stop();
    }
    while (step_ < plan_.total_steps()) {
      if (on_any_rank(stop_requested())) return stop();
      const StepMetrics metrics = take_step(batches);
      begin_writing();
      saving_on_failure([&] {
        report(metrics, step_ == first + 1);
        saves_.prune();
      });
      if (!after_step(true, metrics.seconds)) return stop();
    }
    saves_.prune();
  }

 private:
  /// Saves and exports hold four bytes for each weight that trains, and a save its moments too.
  void require_room() const {
    const Index trained = parameters_.filter(&rt::AnyParameter::requires_grad).numel();
    const Index frozen_bytes =
        (parameters_.numel() - trained) * (options_.precision == "fp32" ? 4 : 2);
    const Index moments = options_.optimizer == "adamw" ? 2 : options_.momentum > 0 ? 1 : 0;
    folder_->require_room(frozen_bytes + 4 * trained * (1 + moments), 4 * parameters_.numel());
  }

  /// It waits until there is a step to write, so that a run that cannot take one moves nothing.
  void begin_writing() {
    if (std::exchange(writing_, true)) return;
    const std::optional<std::filesystem::path> other_saves = saves_.set_other_runs_aside();
    rt::dist::fail_together(world_, [&] {
      if (!folder_) return;
      folder_->set_earlier_run_aside(other_saves, saves_.own_step().has_value());
      files_.open(*folder_, saves_.own_step());
    });
  }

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
        plan_.rates().clip_grad_norm > 0
            ? rt::optim::clip_grad_norm(parameters_, plan_.rates().clip_grad_norm)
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

  /// For work that changes no weight: a corrupt sample or a failed write must not cost the steps
  /// since the last save.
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
    files_.write(metrics);
    trace_.end_step(step_ == plan_.total_steps());
    if (first) print_attention(options_);
    if (first) print_memory(task_.memory());
    if (first && options_.print_schedule) std::cout << '\n' << parallel_.schedule() << '\n';
    memory_.end_step(step_ == plan_.total_steps());
    progress_.update(metrics);
  }

  /// Saves, exports and evaluates where each is due. False if a signal cut the evaluation short.
  bool after_step(bool may_evaluate, double step_seconds) {
    const bool last = step_ >= plan_.total_steps();
    if (last || (options_.save_every && step_ % *options_.save_every == 0)) {
      saves_.save(state(), plan_, step_);
    } else if (on_any_rank(saves_.timer_is_due(step_seconds))) {
      saves_.save(state(), plan_, step_, true);
    }
    if (!plan_.ends_epoch(step_)) return true;
    progress_.end_line();
    if (last) export_model();
    if (!may_evaluate || data_.size(Split::val) == 0) return true;
    parallel_.broadcast_buffers();
    std::optional<Sums> sums;
    saving_on_failure([&] { sums = validation_sums(task_, data_, options_, world_); });
    if (!sums) return false;
    saving_on_failure([&] {
      const ValMetrics metrics = validation_metrics(*sums, data_, step_);
      if (folder_) folder_->write_results(data_.results(*sums));
      report_validation(metrics, files_);
    });
    return true;
  }

  void export_model() {
    rt::dist::fail_together(world_, [&] {
      if (!folder_) return;
      folder_->export_model([&](const auto& folder) { write_model(task_, data_, folder); });
      std::cout << "exported    " << (output_ / RunFolder::model).string() << '\n';
    });
  }

  void stop() {
    progress_.end_line();
    rt::require(!output_.empty(), "stopped", "by a signal after step ", step_,
                "; nothing is saved with --no-output");
    saves_.save(state(), plan_, step_);
    trace_.end_step(true);
    std::cout << "stopped     by a signal ";
    if (step_ == 0) {
      std::cout << "before the first step\n";
      return;
    }
    std::cout << "after step " << step_ << "; go on with "
              << (options_.output.empty() ? "--output " + output_.string() + ' ' : "")
              << "--resume latest\n";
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
  std::filesystem::path output_;
  std::unique_ptr<RunFolder> folder_;
  Saves saves_;
  Index step_;
  Progress progress_;
  MetricsFiles files_;
  bool writing_ = false;
};

void evaluate(Task& task, const Data& data, const Options& options, const rt::dist::World& world) {
  const std::unique_ptr<RunFolder> folder = take_folder(options.output, options, world);
  const Memory memory(options, world);
  const Sums sums = validation_sums(task, data, options, world).value();
  const ValMetrics metrics = validation_metrics(sums, data, 0);
  MetricsFiles files;
  if (folder) {
    const Files results = data.results(sums);
    if (folder->has_training_run()) {
      if (!results.empty()) folder->set_results_aside();
      files.open_to_add(*folder);
    } else {
      folder->set_earlier_run_aside(std::nullopt, false);
      files.open(*folder, std::nullopt);
    }
    folder->write_results(results);
  }
  report_validation(metrics, files);
  print_attention(options);
}

}  // namespace

std::optional<std::string> resumed_flag(const std::string& name, const Options& options,
                                        const rt::dist::World& world) {
  // Resuming itself warns of a damaged save.
  const auto saved = save_to_resume(options, world, {.warn = nullptr});
  if (!saved || !saved->notes().contains("flags")) return std::nullopt;
  return saved->notes()["flags"].value(name, std::string(not_given));
}

void fit(Task& task, const Data& data, const Options& options, const rt::dist::World& world) {
  const rt::ParameterList random = load_weights(task, data, options);
  choose_trainable(task, random, options);
  print_setup(task, data, options, world);
  if (data.size(Split::train) == 0) return evaluate(task, data, options, world);
  const Start start = start_of(task, data, random, options, world);
  Training(task, data, start, options, world).run();
}

}  // namespace trainer
