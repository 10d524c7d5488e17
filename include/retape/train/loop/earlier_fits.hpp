// What this program has trained so far, so that a later `fit` or `evaluate` cannot undo that work
// or take its saves for its own.
#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <system_error>
#include <typeindex>
#include <utility>
#include <vector>

#include "retape/train/loop/context.hpp"
#include "retape/train/loop/model_id.hpp"

namespace retape::detail::training {

class EarlierFits {
 public:
  /// Compares the run that is about to start with the earlier ones.
  EarlierFits(const Members& model, const Context& context)
      : context_(context),
        own_(std::make_shared<Fit>(Fit{ModelId(model), resolved(context.options.output),
                                       context.options.resume, context.hooks.load.target_type(),
                                       context.options.from_command_line})) {
    const std::scoped_lock lock(mutex);
    std::erase_if(fits,
                  [](const auto& fit) { return !fit->from_command_line && fit->model.is_gone(); });
    for (const auto& fit : fits) {
      const bool same_model = fit->model.matches(model);
      trained_ |= same_model;
      loaded_ |= same_model && fit->load == own_->load;
      moved_on_ |= same_model && fit->stepped && !fit->resume.empty();
      // One --output, one --resume and one signal apply to all the models of a command.
      if (!same_model && !(fit->from_command_line && own_->from_command_line)) continue;
      stopped_ = fit->stopped;
      const bool same_source = !own_->resume.empty() && fit->resume == own_->resume;
      if (fit->output == own_->output && (!own_->output.empty() || same_source)) {
        same_place_ = true;
        completed_here_ = fit->completed;
      } else if (same_model) {
        previous_stage_steps_ = fit->steps;
      }
    }
  }

  /// A new command line starts a new program.
  static void forget_all() {
    const std::scoped_lock lock(mutex);
    fits.clear();
  }

  /// Two hooks of one type may load different weights, so such a hook is refused and not skipped.
  void refuse_second_load() const {
    require(!loaded_, "the hook load",
            "it would replace the weights that an earlier fit has trained; clear it for a later "
            "stage or evaluation, or build a new model to start afresh");
  }

  /// Whether a `fit` has trained this model.
  bool trained() const { return trained_; }
  /// Whether a `fit` has used this run's folder, or without one the save that this run resumes.
  bool same_place() const { return same_place_; }
  /// Whether that `fit` reached its end. If it did not, its last evaluation or export is missing.
  bool completed_here() const { return completed_here_; }

  /// The step at which the stage before this one ended, or 0 if there is none. A save records it,
  /// because the program may be killed after that stage has trained further.
  Index previous_stage_steps() const { return previous_stage_steps_; }

  /// Whether an earlier stage had steps left to take, and took them. The saves in this stage's
  /// folder then come from older weights, and resuming one would discard those steps.
  bool has_outdated_saves() const { return moved_on_ && !same_place_ && own_->resume == "latest"; }

  /// After a signal, only a program that handles the stop itself may go on, by resuming that run.
  bool must_stay_stopped() const {
    return stopped_ && (own_->from_command_line || !same_place_ || own_->resume.empty());
  }

  [[noreturn]] void refuse_same_place(const char* reason) const {
    const bool has_output = !own_->output.empty();
    fail(context_.name(has_output ? "--output" : "--resume"),
         "an earlier fit of this program has used ",
         has_output ? context_.options.output : own_->resume, ", and this one ", reason,
         "; give each stage a folder of its own, such as options.output + \"/stage-2\"");
  }

  /// Call it whenever the model has reached a step, by training or by resuming.
  void note_reached(Index step) {
    add_this_fit();
    const std::scoped_lock lock(mutex);
    own_->steps = step;
  }

  void note_step(Index step) {
    note_reached(step);
    const std::scoped_lock lock(mutex);
    own_->stepped = true;
  }

  /// Takes the model anew, since loading or resuming has changed its frozen parameters.
  void note_start(const Members& model) { own_->model = ModelId(model); }

  void note_completion() {
    const std::scoped_lock lock(mutex);
    own_->completed = true;
  }

  void note_signal() {
    add_this_fit();
    const std::scoped_lock lock(mutex);
    own_->stopped = true;
  }

 private:
  struct Fit {
    ModelId model;
    std::filesystem::path output;
    std::string resume;
    std::type_index load;  ///< each lambda has a type of its own, which its copies share
    bool from_command_line;
    Index steps = 0;
    bool stepped = false;
    bool stopped = false;
    bool completed = false;
  };

  void add_this_fit() {
    if (std::exchange(added_, true)) return;
    const std::scoped_lock lock(mutex);
    fits.push_back(own_);
  }

  static std::filesystem::path resolved(const std::string& folder) {
    if (folder.empty()) return {};
    std::error_code error;
    const auto path = std::filesystem::weakly_canonical(std::filesystem::absolute(folder), error);
    return (error ? std::filesystem::path(folder) : path) / "";
  }

  static inline std::mutex mutex;
  static inline std::vector<std::shared_ptr<Fit>> fits;

  const Context& context_;
  std::shared_ptr<Fit> own_;
  bool trained_ = false;
  bool loaded_ = false;  // such a fit had this run's `load` hook
  bool moved_on_ = false;
  bool same_place_ = false;
  bool completed_here_ = false;
  Index previous_stage_steps_ = 0;
  bool stopped_ = false;
  bool added_ = false;
};

}  // namespace retape::detail::training
