// retape's side of the comparisons: `train_step MODEL BATCH LAYERS LENGTH MODE FOLDER`, where MODE
// is plain, checkpointed or a budget in bytes. It writes its initial weights and its batch into
// FOLDER, and then serves the requests that step_server.py describes.
#include <sys/resource.h>

#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "../support/figures.hpp"
#include "../support/machine.hpp"
#include "../support/stopwatch.hpp"
#include "server.hpp"

namespace rt = retape;

namespace {

using bench::Figures;
using bench::Values;
using bench::Workload;

double page_faults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_minflt);
}

class Training {
 public:
  Training(Workload workload, std::optional<std::size_t> budget)
      : workload_(std::move(workload)), optimizer_(workload_.parameters, {.lr = 0}) {
    if (budget) budget_.emplace(*budget);
  }

  /// The loss and its gradient's norm without dropout. It starts the training and its peak of
  /// resident memory: steps before it have a rate of 0.
  Figures check() {
    const rt::detail::OutsideBudget unplanned;
    workload_.set_training(false);
    Figures figures;
    {
      const Values loss = workload_.loss();
      loss.backward();
      figures = {{"loss", loss.item()}, {"grad_norm", rt::optim::grad_norm(workload_.parameters)}};
    }
    optimizer_.zero_grad();
    optimizer_.set_lr(1e-4);
    workload_.set_training(true);
    rt::empty_cache();
    std::ofstream("/proc/self/clear_refs") << 5;  // resets VmHWM
    return figures;
  }

  Figures step() {
    rt::reset_peak_memory_stats();
    const std::size_t allocations = rt::memory_stats().system_allocations;
    const double faults = page_faults();
    float value = 0;
    const double seconds = bench::seconds_of([&] {
      const Values loss = workload_.loss();
      value = loss.item();
      loss.backward();
      optimizer_.step();
      optimizer_.zero_grad();
    });
    const rt::MemoryStats memory = rt::memory_stats();
    return {{"seconds", seconds},
            {"loss", value},
            {"page_faults", page_faults() - faults},
            {"peak_bytes", static_cast<double>(memory.peak_activation_bytes)},
            {"system_allocations", static_cast<double>(memory.system_allocations - allocations)},
            {"resident_bytes", bench::peak_resident_bytes()}};
  }

  /// Adds the seconds of planning, and of each op as "op NAME".
  Figures traced_step() {
    const rt::Trace trace;
    Figures figures = step();
    figures["planning"] = 0;
    for (const rt::TraceEvent& event : trace.events()) {
      figures[event.category == "schedule" ? "planning" : "op " + std::string(event.name)] +=
          event.seconds;
    }
    return figures;
  }

 private:
  Workload workload_;
  rt::optim::AdamW optimizer_;
  std::optional<rt::MemoryBudget> budget_;
};

void serve(Training& training) {
  const std::map<std::string, std::function<Figures()>> requests{
      {"check", [&] { return training.check(); }},
      {"step", [&] { return training.step(); }},
      {"traced", [&] { return training.traced_step(); }},
      {"peak", [] { return Figures{{"flops", bench::fma_peak(10'000'000)}}; }}};
  bench::serve(requests);
}

}  // namespace

int main(int argc, char** argv) try {
  rt::require(argc == 7, "usage", "train_step MODEL BATCH LAYERS LENGTH MODE FOLDER");
  const std::string mode = argv[5];
  Workload workload = bench::workload_of({argv[1], std::stoll(argv[2]), std::stoll(argv[3]),
                                          std::stoll(argv[4]), mode == "checkpointed"});
  bench::write_start(workload, std::string(argv[6]) + "/start0.f32");
  workload.batch.clear();
  const bool budgeted = mode != "plain" && mode != "checkpointed";
  Training training(std::move(workload),
                    budgeted ? std::optional<std::size_t>(std::stoull(mode)) : std::nullopt);
  serve(training);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
