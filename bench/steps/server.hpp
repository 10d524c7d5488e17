// What the programs share that time a workload for a script, as step_server.py describes.
#pragma once

#include <algorithm>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "../support/figures.hpp"
#include "workloads.hpp"

namespace bench {

/// Writes the weights and the batch, for the peer to start from.
inline void write_start(const Workload& workload, const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  const auto append = [&](const Values& tensor) {
    file.write(reinterpret_cast<const char*>(tensor.data()),
               static_cast<std::streamsize>(tensor.numel() * sizeof(float)));
  };
  for (const rt::AnyParameter& parameter : workload.parameters) append(parameter.as<float>());
  std::ranges::for_each(workload.batch, append);
  file.close();
  rt::require(file.good(), path, "cannot be written");
}

inline double peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  double kibibytes = 0;
  status >> kibibytes;
  return 1024 * kibibytes;
}

inline void serve(const std::map<std::string, std::function<Figures()>>& requests) {
  std::cout << "ready\n" << std::flush;
  std::string request;
  for (std::size_t steps = 0; std::cin >> request >> steps;) {
    rt::require(requests.contains(request), "serve", "there is no request ", request);
    std::vector<std::string> reply(steps);
    for (std::string& step : reply) step = '[' + json_of(requests.at(request)()) + ']';
    std::cout << json_of(reply) << '\n' << std::flush;
  }
}

}  // namespace bench
