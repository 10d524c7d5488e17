// The training loop. One process is the case of one rank. On a GPU, a step's numbers are read only
// once the next step is queued, so that the GPU always has work. No save is made before they are.
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "retape/optim/grad_scaler.hpp"
#include "retape/optim/gradients.hpp"
#include "retape/train/fit.hpp"
#include "retape/train/loop/evaluation.hpp"
#include "retape/train/loop/modes.hpp"
#include "retape/train/loop/queued_step.hpp"
#include "retape/train/loop/saves.hpp"
#include "retape/train/output/progress.hpp"
#include "retape/train/output/trace_file.hpp"

namespace retape::detail::training {

class Training {
 public:
  /// Takes the run's folder, and resumes a save or loads the starting weights. It writes nothing.
  Training(const Task& task, optim::Optimizer& optimizer, const AnyData& data,
           const Context& context, EarlierFits& earlier)
      : task_(task),
        earlier_(earlier),
        modes_(task),
        optimizer_(optimizer),
        data_(data),
        context_(context),
        options_(context.options),
        world_(context.world),
        plan_(data.train, optimizer.lr(), context),
        parameters_(task.parameters + optimizer.parameters()),
        parallel_(world_, parameters_,
                  {.static_graph = options_.static_graph,
                   .bucket_bytes = options_.bucket_size,
                   .shard = options_.shard}),
        scales_loss_(std::ranges::any_of(parameters_, is_fp16)),
        scaler_({.enabled = scales_loss_}),
        trace_(context),
        budget_(context),
        output_(choose_output()),
        folder_(RunFolder::take(output_, context)),
        best_(context),
        saves_(output_.empty() ? output_ : output_ / RunFolder::saves, data, plan_, context,
               earlier, modes_, best_),
        step_(resume_or_load()),
        progress_(step_, plan_.total_steps(), context.out()) {
    saves_.notes(plan_, step_);  // a hook that cannot write its notes fails now, not at a save
  }

  train::Result run() {
    modes_.set_training(true);  // the hook `load` may have chosen modes
    require(!modes_.holds_all() || options_.allow_eval_mode, "fit",
            "the whole model is in evaluation mode, so it would train without dropout or batch "
            "statistics; call nn::train(model) first, or set allow_eval_mode if that is meant");
    signals_.emplace(options_.from_command_line);
    if (folder_ && step_ < plan_.total_steps()) require_room();
    dist::barrier(world_);
    context_.out() << "output      " << (output_.empty() ? "none" : output_.string()) << '\n';
    print_plan(plan_, optimizer_, context_);
    if (modes_.held() > 0) {
      context_.out() << "modes       " << counted(modes_.held(), "module")
                     << " kept in evaluation mode\n";
    }

    if (best_.is_wanted()) context_.out() << "best        by " << best_.rule() << '\n';
    if (best_.key_is_in_doubt()) {  // a run must not be lost to a misspelt key
      const auto values = try_evaluation(task_, modes_, data_.val, step_, context_, &*signals_);
      if (values) best_.require_key(*values);
    }

    earlier_.note_start(task_.members());
    if (step_ > 0) earlier_.note_reached(step_);
    const bool finished = take_steps();
    if (on_any_rank(signals_->received())) earlier_.note_signal();
    if (finished) {
      earlier_.note_completion();
    } else {
      stop();
    }
    return {.steps = step_, .stopped = !finished, .output = output_, .metrics = last_evaluation_};
  }

 private:
  static const ArrayType& type_of(const AnyParameter& parameter) {
    return state_of(parameter).type();
  }

  static bool is_fp16(const AnyParameter& parameter) {
    return type_of(parameter).element == element_name<fp16>();
  }

  /// Returns an empty path if the run keeps nothing.
  std::filesystem::path choose_output() const {
    std::string folder = options_.output;
    if (context_.is_first_rank() && folder.empty() && !options_.no_output) {
      folder = RunFolder::create_new(context_);
    }
    const std::string first = dist::all_gather(world_, folder).front();
    return first.empty() || options_.output.empty() ? first : options_.output;
  }

  /// Returns the number of steps done.
  Index resume_or_load() {
    if (earlier_.has_outdated_saves()) {
      context_.out()
          << "resumed     nothing: an earlier stage has just trained, so this one starts afresh\n";
    } else if (const std::optional<Index> step = saves_.resume(state(), plan_)) {
      return *step;
    }
    if (context_.hooks.load) {
      earlier_.refuse_second_load();
      dist::fail_together(world_, context_.hooks.load);
      parallel_.broadcast_parameters();
      parallel_.broadcast_buffers();
    }
    plan_.choose_rates(nullptr);
    return 0;
  }

  /// Saves and exports hold at least four bytes for each weight that trains.
  void require_room() const {
    std::size_t save_bytes = optimizer_.state_bytes();
    std::size_t export_bytes = 0;
    for (const AnyParameter& parameter : parameters_) {
      const ArrayType& type = type_of(parameter);
      const auto count = static_cast<std::size_t>(parameter.numel());
      if (parameter.requires_grad() || context_.hooks.base == nullptr) {
        save_bytes += count * (parameter.requires_grad() ? type.widened() : type).element_bytes;
      }
      if (context_.hooks.export_model) export_bytes += count * type.widened().element_bytes;
    }
    folder_->require_room(save_bytes * (best_.is_wanted() ? 2 : 1), export_bytes);
  }

  /// Returns false if a signal asked the run to stop.
  bool take_steps() {
    first_step_ = step_;
    Batches batches(data_.train, plan_.sampler, step_, plan_.total_steps(),
                    plan_.batches_per_step(), options_.workers);
    if (step_ > 0) {
      if (saves_.has_lost_best(step_)) replace_lost_best();
      // The earlier run may have stopped between its save and what follows it.
      begin_writing();
      saves_.adopt_best(step_);
      const bool evaluated = on_any_rank(files_.kept_an_evaluation());
      if (!after_step(evaluated && saves_.has_same_validation())) return false;
    }
    while (step_ < plan_.total_steps() && !best_.is_out_of_patience()) {
      if (on_any_rank(signals_->received())) {
        finish_steps();
        return false;
      }
      const std::exception_ptr failed_hook = queue_step(batches);
      // The reports of memory are of a run's first two steps, with nothing after them.
      finish_steps(task_.queues_work() && step_ > first_step_ + 2 ? 1 : 0);
      if (failed_hook) save_and_throw(failed_hook);
      if (!after_step(false)) return false;
    }
    if (best_.is_wanted()) end_with_best();
    saves_.prune();
    return true;
  }

  /// The loop calls it only once there is a step to write, so that a run that cannot take one moves
  /// nothing of an earlier run.
  void begin_writing() {
    if (std::exchange(writing_, true)) return;
    const std::optional<std::filesystem::path> other_saves = saves_.set_other_runs_aside();
    dist::fail_together(world_, [&] {
      if (!folder_) return;
      folder_->set_earlier_run_aside(other_saves, saves_.own_step().has_value());
      files_.open(*folder_, saves_.own_step());
    });
  }

  io::TrainingState state() {
    return {.parameters = parameters_,
            .optimizers = {&optimizer_},
            .scaler = &scaler_,
            .parallel = &parallel_,
            .base = context_.hooks.base};
  }

  bool on_any_rank(bool condition) const {
    return dist::all_reduce(world_, static_cast<int>(condition)) > 0;
  }

  /// Returns an error of the hook `after_step`, since the step may be worth saving.
  std::exception_ptr queue_step(Batches& batches) {
    const TraceSpan span("step");
    const Stopwatch stopwatch;
    const dist::StepSamples samples = plan_.sampler.step(step_);
    for (const AnyParameter& parameter : parameters_) parameter.zero_grad();
    task_.reset_peak_memory();

    auto metrics = std::make_unique<MetricsCollector>(train::Split::train);
    double loading_seconds = 0;
    double lr = 0;
    saving_on_failure([&] {
      loading_seconds = compute_gradients(samples, batches, *metrics);
      lr = plan_.lr(step_);
    });
    scaler_.unscale_(optimizer_);
    const double limit = plan_.rates().clip_grad_norm;
    optim::GradNorm norm = limit > 0 ? optim::clip_grad_norm(optimizer_.parameters(), limit)
                                     : optim::grad_norm(optimizer_.parameters());
    optimizer_.set_lr(lr);
    ++step_;
    earlier_.note_step(step_);
    scaler_.step(optimizer_);
    scaler_.update();
    std::exception_ptr failed_hook;
    if (context_.hooks.after_step) {
      failed_hook = failure_of([&] { context_.hooks.after_step(step_); });
    }
    const StepMetrics known{.step = step_,
                            .samples = samples.total,
                            .lr = optimizer_.lr(),
                            .loading_seconds = loading_seconds,
                            .peak_activation_bytes = task_.memory().peak_activation_bytes};
    queued_.push_back({known, std::move(metrics), std::move(norm), stopwatch});
    return failed_hook;
  }

  /// Reads, checks and reports the queued steps, but for the `newest`. A step that has failed
  /// throws with no save, since the weights or the optimizer's state are past it.
  void finish_steps(std::size_t newest = 0) {
    while (queued_.size() > newest) {
      // In fp16 an overflow is routine: the scaler skips the step and lowers the scale.
      const StepMetrics metrics = queued_.front().read(context_, scales_loss_);
      queued_.pop_front();
      if (!queued_.empty()) queued_.front().stopwatch = {};  // the device starts on it only now
      step_seconds_ = metrics.seconds;
      begin_writing();
      saving_on_failure([&] {
        report(metrics);
        saves_.prune();
      });
    }
  }

  void save(bool timed = false) {
    finish_steps();
    saves_.save(state(), plan_, step_, timed);
  }

  /// Every item has the same weight, however the batches fall. Returns the seconds spent waiting
  /// for them.
  double compute_gradients(const dist::StepSamples& samples, Batches& batches,
                           MetricsCollector& metrics) {
    const double usual_items = static_cast<double>(samples.total) * data_.train.items_per_sample;
    double waited = 0;
    refusal_waits = false;  // as it is to be after this step
    const ScopedValue waiting_for_backward(refusal_waits, true);
    modes_.set_training(true);
    for (std::size_t left = samples.batches.size(); left > 0; --left) {
      const Stopwatch waiting;
      const AnyBatch batch = batches.next();
      waited += waiting.seconds();
      task_.train(batch,
                  {.weight = static_cast<double>(batch.items) / usual_items,
                   .loss_scale = scaler_.get_scale(),
                   .last = left == 1},
                  parallel_, metrics);
    }
    return waited;
  }

  /// Runs `work` on every rank. If it throws on one, all of them return the error.
  std::exception_ptr failure_of(const std::function<void()>& work) const {
    try {
      dist::fail_together(world_, work);
    } catch (const dist::GroupError&) {
      return std::current_exception();
    }
    return nullptr;
  }

  /// Runs work that changes no weight, and saves if it fails: a corrupt sample or a failed write
  /// must not cost the steps since the last save. The save has the generator and the buffers as
  /// they were before the work.
  void saving_on_failure(const std::function<void()>& work) {
    const Generator generator = default_generator();
    const NamedBuffers& buffers = Access::buffers(parameters_);
    std::vector<std::pair<Array, Array>> values;  // an update copies what these share
    values.reserve(buffers.size());
    for (const auto& [name, buffer] : buffers) values.emplace_back(buffer->value(), buffer->master);
    const std::exception_ptr failure = failure_of(work);
    if (!failure) return;
    default_generator() = generator;
    for (std::size_t k = 0; k < buffers.size(); ++k) {
      buffers[k].second->value() = values[k].first;
      buffers[k].second->master = values[k].second;
    }
    save_and_throw(failure);
  }

  [[noreturn]] void save_and_throw(const std::exception_ptr& failure) {
    finish_steps();  // an earlier step's failure comes first
    try {
      save();
    } catch (const dist::GroupError&) {
      std::rethrow_exception(failure);  // the first failure is the news
    }
    std::rethrow_exception(failure);
  }

  /// Later steps and evaluations may take other routes than the first step, so each new line shows.
  void print_routes() {
    std::istringstream lines(task_.take_routes());
    for (std::string line; std::getline(lines, line);) {
      if (routes_.insert(line).second) context_.out() << line << '\n';
    }
  }

  void report(const StepMetrics& metrics) {
    const bool last = metrics.step == plan_.total_steps();
    files_.write(metrics);
    trace_.end_step(last);
    if (metrics.step == first_step_ + 1) {
      print_routes();
      if (!budget_.print_plan()) print_memory(task_.memory(), context_);
      if (options_.print_schedule) context_.out() << '\n' << parallel_.schedule() << '\n';
    }
    budget_.end_step(last);
    progress_.update(metrics);
  }

  /// Saves, exports and evaluates where each is due. Returns false if a signal cut the evaluation
  /// short. `is_logged` says that the run which this one resumes has logged this step's evaluation.
  bool after_step(bool is_logged) {
    const bool last = step_ >= plan_.total_steps();
    if (last || (options_.save_every && step_ % *options_.save_every == 0)) {
      save();
    } else if (on_any_rank(saves_.timer_is_due(step_seconds_))) {
      save(true);
    }
    if (!plan_.evaluates_after(step_)) return true;
    finish_steps();
    progress_.end_line();
    print_routes();
    if (last && !best_.is_wanted()) export_model();
    // The save may have been made before the evaluation, which is then repeated to be judged.
    const bool is_done = is_logged && (!best_.is_wanted() || best_.has_judged(step_));
    return is_done || data_.val.size == 0 || evaluate(!is_logged);
  }

  /// A best save is deleted once there is a better one, and the resumed save may be that one, from
  /// before its evaluation. A refusal here comes before any file has moved.
  void replace_lost_best() {
    if (plan_.evaluates_after(step_) && !best_.has_judged(step_)) {
      parallel_.broadcast_buffers();
      const auto values = try_evaluation(task_, modes_, data_.val, step_, context_, nullptr);
      best_.judge(step_, of_first_rank(values.value(), world_));
    }
    if (best_.step() != step_) saves_.forget_lost_best(step_, plan_);
  }

  /// The last step is saved first, so that the run can go on from it.
  void end_with_best() {
    save();
    if (step_ < plan_.total_steps()) {
      context_.out() << "patience    ran out after step " << step_ << '\n';
    }
    if (best_.step() > 0) {
      if (best_.step() != step_) saves_.restore_best(state());
      if (on_any_rank(folder_ && folder_->lacks_results())) remake_results();
      last_evaluation_ = best_.values();
      context_.out() << "best        step " << best_.step() << ", with " << best_.rule() << ", "
                     << fixed(best_.value(), 4) << '\n';
    } else if (context_.is_first_rank()) {
      print_warning(join("no evaluation gave a number for ", best_.rule(),
                         ", so the model is the last step's"));
    }
    export_model();
  }

  /// The best evaluation's files stay with the earlier run, if this one resumed an earlier save or
  /// came from another folder.
  void remake_results() {
    modes_.set_training(false);
    const train::Totals totals = validate(task_, data_.val, context_, nullptr).value();
    dist::fail_together(world_, [&] {
      if (folder_) folder_->write_results(folder_->results_of(totals));
    });
  }

  bool evaluate(bool logs) {
    parallel_.broadcast_buffers();
    modes_.set_training(false);
    std::optional<train::Totals> totals;
    saving_on_failure([&] { totals = validate(task_, data_.val, context_, &*signals_); });
    if (!totals) return false;
    ValMetrics metrics{};
    saving_on_failure(
        [&] { metrics = validation_metrics(*totals, data_.val.size, step_, context_.hooks); });
    last_evaluation_ = by_key(metrics);
    if (best_.is_wanted() && !best_.has_judged(step_)) {
      const BestEvaluation::Values agreed = of_first_rank(last_evaluation_, world_);
      saving_on_failure([&] { best_.judge(step_, agreed); });
    }
    const bool is_best = best_.step() == step_;
    saving_on_failure([&] {
      if (folder_ && (is_best || best_.step() == 0))
        folder_->write_results(folder_->results_of(*totals));
      if (logs) files_.write(metrics);
      print_validation(metrics, context_);
      print_routes();
    });
    if (is_best) save(step_ < plan_.total_steps());
    return true;
  }

  void export_model() {
    modes_.set_training(false);
    dist::fail_together(world_, [&] {
      for (const auto& [name, write] :
           {std::pair{RunFolder::adapter, &context_.hooks.export_adapter},
            std::pair{RunFolder::model, &context_.hooks.export_model}}) {
        if (!folder_ || !*write) continue;
        folder_->export_folder(name, *write);
        context_.out() << "exported    " << (output_ / name).string() << '\n';
      }
    });
  }

  void stop() {
    progress_.end_line();
    require(!output_.empty(), "stopped", "by a signal after step ", step_,
            "; nothing is saved with ", context_.name("--no-output"));
    save();
    trace_.end_step(true);
    std::ostream& out = context_.out();
    out << "stopped     by a signal ";
    if (step_ == 0) {
      out << "before the first step\n";
      return;
    }
    out << "after step " << step_ << "; go on with ";
    if (options_.output.empty()) out << context_.name("--output") << ' ' << output_.string() << ' ';
    out << context_.name("--resume") << " latest\n";
  }

  const Task& task_;
  EarlierFits& earlier_;
  Modes modes_;
  optim::Optimizer& optimizer_;
  const AnyData& data_;
  const Context& context_;
  const train::Options& options_;
  dist::World world_;
  Plan plan_;
  ParameterList parameters_;
  dist::DataParallel parallel_;
  bool scales_loss_;
  optim::GradScaler scaler_;
  TraceFile trace_;
  BudgetScope budget_;
  std::filesystem::path output_;
  std::unique_ptr<RunFolder> folder_;
  BestEvaluation best_;
  Saves saves_;
  Index step_;
  Index first_step_ = 0;  ///< the steps that were done before this call
  std::deque<QueuedStep> queued_;
  double step_seconds_ = 0;  ///< of the last step that was read
  Progress progress_;
  MetricsFiles files_;
  std::optional<StopSignals> signals_;
  std::map<std::string, double> last_evaluation_;
  std::set<std::string> routes_;  ///< those that have been printed
  bool writing_ = false;
};

}  // namespace retape::detail::training
