// retape's side of compare_hvp.py: `hvp_step MODEL BATCH LAYERS LENGTH MODE FOLDER`, where MODE is
// plain or checkpointed. It writes its weights and its batch into FOLDER, and then serves the
// requests that step_server.py describes. Dropout is off until the request "train".
#include <cmath>
#include <functional>
#include <iostream>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <retape/higher_order.hpp>

#include "../support/stopwatch.hpp"
#include "server.hpp"

namespace rt = retape;

namespace {

using bench::Figures;
using Vector = std::vector<bench::Values>;

/// Times `work`, and gives the norm of its result.
Figures measure(const std::function<Vector()>& work) {
  rt::reset_peak_memory_stats();
  Vector result;
  const double seconds = bench::seconds_of([&] { result = work(); });
  Figures figures{{"seconds", seconds},
                  {"peak_bytes", static_cast<double>(rt::memory_stats().peak_activation_bytes)},
                  {"resident_bytes", bench::peak_resident_bytes()}};
  double squares = 0;
  for (const bench::Values& part : result) {
    for (const double x : std::span(part.data(), part.numel())) squares += x * x;
  }
  figures["norm"] = std::sqrt(squares);
  return figures;
}

void serve(const bench::Workload& workload) {
  const rt::ParameterList& parameters = workload.parameters;
  Vector vector;  // the weights themselves, which the peer has too
  for (const rt::AnyParameter& parameter : parameters)
    vector.emplace_back(parameter.as<float>().detach() * 1);
  std::optional<rt::HessianProduct<float>> recorded;
  const auto hvp = [&] {
    return measure([&] { return rt::hvp(workload.loss(), parameters, vector); });
  };
  workload.set_training(false);
  bench::serve({
      {"train",
       [&] {
         workload.set_training(true);
         recorded.reset();
         return Figures{{"seconds", 0}};
       }},
      {"gradient", [&] { return measure([&] { return rt::grad(workload.loss(), parameters); }); }},
      {"hvp", hvp},
      {"repeated",
       [&] {
         if (!recorded) recorded.emplace(workload.loss(), parameters);
         return measure([&] { return (*recorded)(vector); });
       }},
      {"traced",
       [&] {
         const rt::Trace trace;
         Figures figures = hvp();
         for (const rt::TraceEvent& event : trace.events())
           figures[std::string(event.category) + " " + std::string(event.name)] += event.seconds;
         return figures;
       }},
  });
}

}  // namespace

int main(int argc, char** argv) try {
  rt::require(argc == 7, "usage", "hvp_step MODEL BATCH LAYERS LENGTH MODE FOLDER");
  const bench::Workload workload =
      bench::workload_of({argv[1], std::stoll(argv[2]), std::stoll(argv[3]), std::stoll(argv[4]),
                          std::string(argv[5]) == "checkpointed"});
  bench::write_start(workload, std::string(argv[6]) + "/start0.f32");
  serve(workload);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
