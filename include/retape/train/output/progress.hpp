// A progress bar on a terminal; elsewhere, a plain line every ten seconds.
#pragma once

#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <ostream>
#include <string>

#include "retape/dist/launch.hpp"
#include "retape/train/output/metrics_files.hpp"
#include "retape/train/output/number_text.hpp"
#include "retape/train/output/stopwatch.hpp"

namespace retape::detail::training {

class Progress {
 public:
  Progress(Index steps_done, Index total_steps, std::ostream& out)
      : out_(out), first_(steps_done), total_steps_(total_steps) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { end_line(); }

  void update(const StepMetrics& step) {
    if (std::isnan(step.loss)) {
      ++idle_steps_;
    } else {
      loss_sum_ += step.loss * static_cast<double>(step.samples);
      recent_samples_ += step.samples;
    }
    samples_ += step.samples;
    seconds_ += step.seconds;
    const bool due = since_shown_.seconds() >= (on_terminal_ ? 0.25 : 10);
    if (due || step.step == first_ + 1 || step.step == total_steps_) show(step.step);
  }

  /// Leaves the bar standing, so that other output can follow it.
  void end_line() {
    if (line_open_) out_ << '\n' << std::flush;
    line_open_ = false;
  }

 private:
  /// The loss shown is the mean since the last time.
  void show(Index step) {
    const double done = static_cast<double>(step) / static_cast<double>(total_steps_);
    const double left =
        seconds_ / static_cast<double>(step - first_) * static_cast<double>(total_steps_ - step);
    std::string status = "step " + std::to_string(step) + '/' + std::to_string(total_steps_) +
                         "  loss " + fixed(loss_sum_ / static_cast<double>(recent_samples_), 4) +
                         "  " + fixed(static_cast<double>(samples_) / seconds_, 0) +
                         " samples/s  " + clock_time(left) + " left";
    if (idle_steps_ > 0)
      status += "  steps with nothing to predict: " + std::to_string(idle_steps_);
    if (on_terminal_) {
      std::string bar(bar_width, '.');
      const auto filled = static_cast<std::size_t>(done * bar_width);
      bar.replace(0, filled, filled, '#');
      // A line that wraps cannot be redrawn. The escape code erases what is left of the last one.
      out_ << '\r' << ('[' + bar + "] " + status).substr(0, columns() - 1) << "\033[K";
      line_open_ = true;
    } else {
      out_ << status << '\n';
    }
    out_.flush();
    loss_sum_ = 0;
    recent_samples_ = 0;
    since_shown_ = {};
  }

  static std::size_t columns() {
    winsize size{};
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  }

  static constexpr std::size_t bar_width = 20;
  std::ostream& out_;
  Index first_;
  Index total_steps_;
  // mpirun gives its ranks a terminal even when its own output goes to a file.
  bool on_terminal_ = isatty(STDOUT_FILENO) != 0 && !dist::launched();
  bool line_open_ = false;
  Stopwatch since_shown_;
  double loss_sum_ = 0;
  Index recent_samples_ = 0;
  Index samples_ = 0;
  Index idle_steps_ = 0;
  double seconds_ = 0;
};

}  // namespace retape::detail::training
