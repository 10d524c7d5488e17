// metrics.jsonl: one JSON object per optimizer step and per evaluation.
#pragma once

#include <nlohmann/json.hpp>

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

#include "options.hpp"

namespace trainer {

struct StepMetrics {
  Index step;
  Index samples;
  double loss;
  double lr;
  double grad_norm;  ///< before clipping; not finite if fp16 overflowed and the step was skipped
  double seconds;
  std::size_t peak_activation_bytes;
};

struct ValMetrics {
  Index step;
  Index samples;
  double loss;
  double accuracy;
};

class MetricsFile {
 public:
  /// With an empty `folder`, nothing is written.
  explicit MetricsFile(const std::filesystem::path& folder) : path_(folder / "metrics.jsonl") {
    if (folder.empty()) return;
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    rt::require(!error, "--output", "cannot create ", folder.string(), ": ", error.message());
    file_.open(path_);
    check();
  }

  void write(const StepMetrics& metrics) {
    write_line({{"step", metrics.step},
                {"loss", metrics.loss},
                {"lr", metrics.lr},
                {"grad_norm", metrics.grad_norm},
                {"step_seconds", metrics.seconds},
                {"peak_activation_bytes", metrics.peak_activation_bytes}});
  }

  void write(const ValMetrics& metrics) {
    write_line({{"step", metrics.step},
                {"val_samples", metrics.samples},
                {"val_loss", metrics.loss},
                {"val_accuracy", metrics.accuracy}});
  }

 private:
  void write_line(const nlohmann::ordered_json& record) {
    if (!file_.is_open()) return;
    file_ << record << '\n' << std::flush;  // a run that is killed keeps its lines
    check();
  }

  void check() const {
    if (file_) return;
    throw rt::Error("cannot write " + path_ + ": " + std::generic_category().message(errno));
  }

  std::string path_;
  std::ofstream file_;
};

}  // namespace trainer
