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

#include <retape/io/tensorboard.hpp>

#include "data.hpp"
#include "output_lock.hpp"

namespace trainer {

struct StepMetrics {
  Index step;
  Index samples;
  double loss;  ///< NaN if the step had nothing to predict
  double lr;
  double grad_norm;  ///< before clipping; not finite if fp16 overflowed and the step was skipped
  double seconds;
  double loading_seconds;
  std::size_t peak_activation_bytes;
};

struct ValMetrics {
  Index step;
  Index samples;
  double loss;
  Scalars measures;
};

class MetricsFiles {
 public:
  /// Keeps what the files say of the steps up to `kept`. With an empty `folder`, writes nothing.
  MetricsFiles(const std::filesystem::path& folder, std::optional<Index> kept)
      : MetricsFiles(folder, kept, "tensorboard", kept ? *kept + 1 : 0) {}

  /// Beside a training run's saves, it adds to that run's metrics.
  static MetricsFiles of_evaluation(const std::filesystem::path& folder) {
    if (!std::filesystem::exists(folder / "checkpoints")) return {folder, std::nullopt};
    return {folder, std::numeric_limits<Index>::max(), "tensorboard/evaluation", 0};
  }

  /// Whether the last line that was kept is an evaluation.
  bool kept_an_evaluation() const { return evaluated_; }

  void write(const StepMetrics& metrics) {
    write_record({{"step", metrics.step},
                  {"loss", metrics.loss},
                  {"lr", metrics.lr},
                  {"grad_norm", metrics.grad_norm},
                  {"step_seconds", metrics.seconds},
                  {"loading_seconds", metrics.loading_seconds},
                  {"peak_activation_bytes", metrics.peak_activation_bytes}});
  }

  void write(const ValMetrics& metrics) {
    nlohmann::ordered_json record{
        {"step", metrics.step}, {"val_samples", metrics.samples}, {"val_loss", metrics.loss}};
    for (const auto& [name, value] : metrics.measures) record[name] = value;
    write_record(record);
  }

 private:
  MetricsFiles(const std::filesystem::path& folder, std::optional<Index> kept, const char* events,
               Index purge_step)
      : path_(folder / "metrics.jsonl") {
    if (folder.empty()) return;
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    rt::require(!error, "--output", "cannot create ", folder.string(), ": ", error.message());
    file_.open(path_, std::ios::app);
    check();
    if (std::filesystem::is_regular_file(path_)) {
      lock_.emplace(path_);
      std::filesystem::resize_file(path_, kept ? bytes_up_to(*kept) : 0);
    }
    events_.emplace(folder / events, rt::io::TensorBoardOptions{.purge_step = purge_step});
  }

  /// A killed run may have left later steps, and half a line.
  std::size_t bytes_up_to(Index step) {
    std::ifstream earlier(path_);
    std::size_t bytes = 0;
    for (std::string line; std::getline(earlier, line) && !earlier.eof();) {
      const auto record = nlohmann::json::parse(line, nullptr, false);
      if (!record.contains("step") || !record["step"].is_number() || record["step"] > step) break;
      if (record["step"] != 0) evaluated_ = record["step"] == step && record.contains("val_loss");
      bytes += line.size() + 1;
    }
    return bytes;
  }

  void write_record(const nlohmann::ordered_json& record) {
    if (!events_) return;
    for (const auto& [name, value] : record.items()) {
      if (name == "step" || !std::isfinite(value.get<double>())) continue;
      events_->add_scalar(name, value.get<double>(), record["step"].get<Index>());
    }
    events_->flush();
    file_ << record << '\n' << std::flush;  // a run that is killed keeps its lines
    check();
  }

  void check() const {
    if (file_) return;
    throw rt::Error("cannot write " + path_ + ": " + std::generic_category().message(errno));
  }

  std::string path_;
  std::optional<OutputLock> lock_;
  std::ofstream file_;
  std::optional<rt::io::TensorBoardWriter> events_;
  bool evaluated_ = false;
};

}  // namespace trainer
