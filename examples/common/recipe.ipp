// The bodies of recipe.hpp.
#pragma once

#include <retape/io/save_history.hpp>

#include "adapters.hpp"
#include "model_folder.hpp"
#include "optimization.hpp"
#include "recipe.hpp"

namespace trainer {

inline void warn_of_untrained_predictions(const Options& options) {
  const std::filesystem::path run = options.output;
  if (options.predict.empty() || run.empty() || !options.is_first_rank() ||
      !std::filesystem::exists(run / "model") || lies_in(options.model, run) ||
      lies_in(options.adapter, run)) {
    return;
  }
  std::cerr << "warning: these predictions are by " << options.model
            << ", and not by the model that was trained in " << options.output
            << "; for that one, give --model " << (run / "model").string() << '\n';
}

RETAPE_INLINE Recipe::Recipe(AnyTask& task, const AnyData& data, const Options& options,
                             const std::function<double()>& head_input_norm)
    : task_(task), data_(data), options_(options) {
  const rt::ParameterList random = load_weights(task, data, options);
  const rt::ParameterList of_adapter = load_adapter(task, data, options);
  choose_trainable(task, random + of_adapter, options);
  if (data.size(Split::train) == 0) {
    warn_of_untrained_predictions(options);
    return;
  }
  task.before_training(task.loaded + of_adapter);
  start_ = start_of(task, without(random, of_adapter), options, head_input_norm);
  optimizer_ = make_optimizer(task, options);
  base_ = base_weights(task, without(task.loaded, of_adapter), options);
}

RETAPE_INLINE rt::train::Hooks Recipe::hooks() {
  rt::train::Hooks hooks{
      .export_model =
          [this](const auto& folder) {
            task_.as_exported([&] { write_model(task_, data_, folder); });
          },
      .after_step = [this](Index /*step*/) { task_.after_step(); },
      .measures = [this](const Totals& totals) { return data_.measures(totals); },
      .results = data_.results(),
      .choose_rates = std::bind_front(&Recipe::choose_rates, this),
      .write_notes =
          [this](nlohmann::json& notes) {
            record_->write(notes);
            task_.write_notes(notes);
            notes["plan"]["rates"] = rates_;
            notes["plan"]["default_lr"] = !options_.lr;
          },
      .on_resume =
          [this](const auto& saved, bool finished) {
            record_->resume(saved, finished);
            task_.read_notes(saved.notes());
          }};
  // No save can rely on a folder that the run's own export may replace.
  if (base_ && !lies_in(task_.source, options_.output)) hooks.base = &*base_;
  if (base_ && model_has_weights(options_)) {
    hooks.export_adapter = [this](const auto& folder) {
      task_.as_exported([&] { write_adapter(task_, data_, *base_, options_, folder); });
    };
  }
  // The folder may hold the run of another trainer, whose results must move aside with the rest.
  for (const char* name : {"captions.json", "detections.json", "boxes.svg", "predictions.jsonl",
                           "predictions-unfinished.jsonl"}) {
    hooks.results.try_emplace(name);
  }
  return hooks;
}

RETAPE_INLINE rt::train::Rates Recipe::choose_rates(Index total_steps,
                                                    const rt::io::SavedState* resumed) {
  record_.emplace(options_);  // by now the loop has compared the ranks' data and parameters
  if (resumed == nullptr) std::cout << task_.start_lines;
  rates_ = first_rates(start_, total_steps, options_);
  std::string source = options_.lr ? "" : join(", the default for ", start_.name());
  // A default depends on the release and on the run's length, so a run keeps those it began with.
  if (resumed != nullptr && !options_.lr && resumed->notes().at("plan").value("default_lr", true)) {
    rates_ = saved_rates(resumed->step(), resumed->notes()["plan"], optimizer_->lr(), options_);
    source = ", as in the saved run";
  }
  set_rate_shares(*optimizer_, task_, rates_, options_);
  return {rates_.lr, rates_.warmup, rates_.decay(), rates_.clip_grad_norm,
          rates_.text(options_) + source};
}

}  // namespace trainer
