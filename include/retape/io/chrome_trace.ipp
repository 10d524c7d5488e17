#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>
#include <vector>

#include "retape/io/chrome_trace.hpp"

namespace retape {

namespace detail {

/// One rank's events as the items of a JSON array, each shifted by `offset` seconds.
inline std::string chrome_events(const Trace& trace, int rank, double offset) {
  std::string items;
  const auto add = [&](const nlohmann::json& item) {
    items += items.empty() ? "" : ",\n";
    items += item.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  const auto label = [&](const char* kind, std::size_t lane, const std::string& name) {
    add({{"ph", "M"}, {"name", kind}, {"pid", rank}, {"tid", lane}, {"args", {{"name", name}}}});
  };
  const auto microseconds = [&](double time) { return std::round((time + offset) * 1e9) / 1e3; };

  std::string process = join("rank ", rank);
  if (trace.dropped_events() > 0) process += join(" (", trace.dropped_events(), " events dropped)");
  label("process_name", 0, process);
  label("thread_name", 0, "main");

  // A viewer wants the events of one lane nested, so those that overlap get lanes of their own.
  std::vector<double> lane_ends;
  for (const TraceEvent& event : trace.events()) {
    const double end = event.start + event.seconds;
    std::size_t lane = 0;
    if (event.concurrent) {
      const auto is_free = [&](double lane_end) { return lane_end <= event.start; };
      lane = 1 + (std::ranges::find_if(lane_ends, is_free) - lane_ends.begin());
      if (lane > lane_ends.size()) {
        lane_ends.emplace_back();
        label("thread_name", lane, join("in flight ", lane));
      }
      lane_ends[lane - 1] = end;
    }
    nlohmann::json item{{"ph", "X"},
                        {"name", event.name},
                        {"cat", event.category},
                        {"pid", rank},
                        {"tid", lane},
                        {"ts", microseconds(event.start)},
                        {"dur", microseconds(end) - microseconds(event.start)}};
    if (!event.module.empty()) item["args"]["module"] = event.module;
    add(item);
  }
  return items;
}

}  // namespace detail

namespace io {

RETAPE_INLINE void write_chrome_trace(const std::filesystem::path& path, const Trace& trace,
                                      const dist::World& world) {
  // Machines' clocks differ, but all ranks leave a barrier at about the same time.
  dist::barrier(world);
  const double now = trace.now();
  const double offset = dist::all_reduce(world, now, dist::ReduceOp::max) - now;
  const std::vector<std::string> ranks =
      dist::all_gather(world, detail::chrome_events(trace, world.rank(), offset));

  dist::fail_together(world, [&] {
    if (world.rank() != 0) return;
    std::ofstream file(path);
    file << "{\"traceEvents\":[\n" << ranks.front();
    for (std::size_t rank = 1; rank < ranks.size(); ++rank) file << ",\n" << ranks[rank];
    file << "\n]}\n" << std::flush;
    require(file.good(), path.string(),
            "cannot write it: ", std::generic_category().message(errno));
  });
}

}  // namespace io
}  // namespace retape
