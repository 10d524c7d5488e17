// metrics.jsonl, with one JSON object per optimizer step and per evaluation, and the same numbers
// for TensorBoard.
#pragma once

#include <nlohmann/json.hpp>

#include <cerrno>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <system_error>

#include "retape/io/tensorboard.hpp"
#include "retape/train/output/run_folder.hpp"

namespace retape::detail::training {

struct StepMetrics {
  Index step;
  Index samples;
  double loss = 0;  ///< NaN if the step had nothing to predict
  double lr;
  /// The norm before clipping. It is not finite if fp16 overflowed and the step was skipped.
  double grad_norm = 0;
  double seconds = 0;
  double loading_seconds;
  std::size_t peak_activation_bytes;
  train::Scalars means{};  ///< the program's own
};

struct ValMetrics {
  Index step;
  Index samples;
  double loss;
  train::Scalars measures;

  /// The loss and the measures under their keys in the files.
  train::Scalars keyed() const {
    train::Scalars all{{"val_loss", loss}};
    for (const auto& [name, value] : measures) all.emplace_back("val_" + name, value);
    return all;
  }
};

/// The files get nothing until `open` or `open_to_add` has been called.
class MetricsFiles {
 public:
  /// Keeps what the files say of the steps up to `kept`, and of evaluations without training.
  void open(const RunFolder& folder, std::optional<Index> kept) {
    open_lines(folder, kept);
    events_.emplace(folder.path() / RunFolder::events,
                    io::TensorBoardOptions{.purge_step = kept ? *kept + 1 : 0});
  }

  /// Keeps all that the files say, for an evaluation in the folder of a training run.
  void open_to_add(const RunFolder& folder) {
    open_lines(folder, std::numeric_limits<Index>::max());
    events_.emplace(folder.path() / RunFolder::events / "evaluation");
  }

  /// Whether the last line that was kept is an evaluation.
  bool kept_an_evaluation() const { return evaluated_; }

  void write(const StepMetrics& metrics) {
    for (const auto& mean : metrics.means) {
      require(!mean.first.starts_with("val_"), "Metrics", "'", mean.first,
              "' starts with val_, which an evaluation adds by itself; leave it out");
    }
    write_record({{"step", metrics.step},
                  {"loss", metrics.loss},
                  {"lr", metrics.lr},
                  {"grad_norm", metrics.grad_norm},
                  {"step_seconds", metrics.seconds},
                  {"loading_seconds", metrics.loading_seconds},
                  {"peak_activation_bytes", metrics.peak_activation_bytes}},
                 metrics.means);
  }

  void write(const ValMetrics& metrics) {
    write_record({{"step", metrics.step}, {"val_samples", metrics.samples}}, metrics.keyed());
  }

 private:
  void open_lines(const RunFolder& folder, std::optional<Index> kept) {
    path_ = folder.path() / RunFolder::metrics;
    file_.open(path_, std::ios::app);
    check();
    if (!std::filesystem::is_regular_file(path_)) return;
    if (kept) return drop_steps_after(*kept);
    std::filesystem::resize_file(path_, 0);
  }

  /// A killed run may have left later steps, and half a line.
  void drop_steps_after(Index last) {
    std::ifstream earlier(path_);
    std::size_t bytes = 0;
    bool past = false;
    std::string kept_later;
    for (std::string line; std::getline(earlier, line);) {
      const auto record = nlohmann::json::parse(line, nullptr, false);
      const bool has_step = record.contains("step") && record["step"].is_number();
      const Index step = has_step ? record["step"].get<Index>() : 0;
      const bool dropped = step > last || (earlier.eof() && record.is_discarded());
      past |= dropped || earlier.eof();
      if (dropped) continue;
      if (step != 0) evaluated_ = step == last && record.contains("val_loss");
      if (past) kept_later += line + '\n';
      if (!past) bytes += line.size() + 1;
    }
    std::filesystem::resize_file(path_, bytes);
    file_ << kept_later << std::flush;
    check();
  }

  void write_record(nlohmann::ordered_json record, const train::Scalars& more) {
    for (const auto& [key, value] : more) {
      require(!record.contains(key), "Metrics", "metrics.jsonl already has the key '", key,
              "'; choose another name");
      record[key] = value;
    }
    if (!events_) return;
    for (const auto& [name, value] : record.items()) {
      if (name == "step" || !std::isfinite(value.get<double>())) continue;
      events_->add_scalar(name, value.get<double>(), record["step"].get<Index>());
    }
    file_ << record << '\n' << std::flush;  // a run that is killed keeps its lines
    check();
    events_->flush();
  }

  void check() const {
    if (file_) return;
    throw Error("cannot write " + path_ + ": " + std::generic_category().message(errno));
  }

  std::string path_;
  std::ofstream file_;
  std::optional<io::TensorBoardWriter> events_;
  bool evaluated_ = false;
};

}  // namespace retape::detail::training
