// What a step sends and when, and how people see it.
#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include <retape/io/chrome_trace.hpp>
#include <retape/mpi.hpp>

#include "dist/spy.hpp"
#include "dist/stack.hpp"
#include "support/files.hpp"

namespace schedule_test {

namespace rt = retape;
namespace dist = rt::dist;
using namespace rt::literals;
using Names = std::vector<std::string>;

struct Job : rt::testing::SpiedWorld {
  rt::testing::Stack model;
  dist::DataParallel parallel{world, rt::nn::parameters(model), {.bucket_bytes = 1_KiB}};
};

TEST_CASE_FIXTURE(Job, "the very first step runs its schedule as written, buckets between ops") {
  const rt::Tensor<double> loss = model.loss();
  const rt::Trace trace;
  parallel.backward(loss);

  Names ran;
  auto sum = spy.sums.begin();
  for (std::size_t k = 0; k < trace.events().size(); ++k) {
    for (; sum != spy.sums.end() && sum->events_before == k; ++sum) ran.emplace_back("all_reduce");
    const rt::TraceEvent& event = trace.events()[k];
    if (event.category == "backward") ran.push_back(event.name);
    if (event.category == "recompute") ran.push_back(event.name + " again");
  }
  const rt::Schedule& schedule = parallel.schedule();
  Names planned;
  for (const rt::Schedule::Step& step : schedule.steps) {
    if (step.action == rt::Schedule::Action::wait) continue;
    planned.push_back(step.op + (step.action == rt::Schedule::Action::recompute ? " again" : ""));
  }
  CHECK(ran == planned);
  CHECK(std::ranges::count(planned, "linear again") == 8);

  CHECK(schedule.steps.size() == planned.size() + 4);
  CHECK(schedule.steps.back().action == rt::Schedule::Action::wait);

  REQUIRE(schedule.buckets.size() == 4);
  for (std::size_t b = 0; b < 4; ++b) {
    const rt::Schedule::Bucket& bucket = schedule.buckets[b];
    const std::string layer = "layers." + std::to_string(3 - b);
    CHECK(std::set(bucket.parameters.begin(), bucket.parameters.end()) ==
          std::set{layer + ".weight", layer + ".bias"});
    CHECK(bucket.bytes == spy.sums[b].region.count * sizeof(double));
    CHECK(schedule.steps[bucket.launch].bucket == b);
    CHECK(schedule.steps[bucket.launch - 1].module == layer);
  }
}

TEST_CASE_FIXTURE(Job, "accumulation sends nothing, and gradients stay in the same buckets") {
  for (int step = 0; step < 2; ++step) {
    parallel.accumulate(model.loss());
    CHECK(std::ssize(spy.sums) == 4 * step);
    parallel.backward(model.loss());
    CHECK(std::ssize(spy.sums) == 4 * (step + 1));
    rt::nn::zero_grad(rt::nn::parameters(model));
  }
  for (std::size_t b = 0; b < 4; ++b) CHECK(spy.sums[b].region.data == spy.sums[4 + b].region.data);
}

TEST_CASE("a schedule prints as a table") {
  using Action = rt::Schedule::Action;
  const rt::Schedule schedule{.steps = {{Action::compute, "sum", ""},
                                        {Action::recompute, "linear", "up"},
                                        {Action::compute, "gelu", ""},
                                        {Action::compute, "linear", "up"},
                                        {Action::communicate, "all_reduce", "", 0},
                                        {Action::prefetch, "prefetch", "down", {}, 1024},
                                        {Action::prefetch, "prefetch", "down", {}, 1024},
                                        {Action::wait, "wait", "", 0}},
                              .buckets = {{{"up.bias", "up.weight"}, 1536, 4}}};
  std::ostringstream text;
  text << schedule;
  CHECK(text.str() ==
        "step        action       what\n"
        "0           compute      sum\n"
        "1           recompute    linear (up)\n"
        "2-3         compute      2 ops, from gelu to linear (up)\n"
        "4           communicate  bucket 0: all-reduce of 1.5 KiB, 2 parameters\n"
        "                           up.bias\n"
        "                           up.weight\n"
        "5-6         prefetch     2.0 KiB in 2 blocks, of down\n"
        "7           wait         bucket 0\n");
}

TEST_CASE_FIXTURE(Job, "one trace file has every rank, with nested events in each lane") {
  const rt::testing::ScratchFolder folder;
  const rt::Trace trace;
  {
    const rt::TraceSpan span("\"step\" \\ \n\xff");
    parallel.backward(model.loss());
  }
  rt::io::write_chrome_trace(folder / "trace.json", trace, world);
  CHECK_THROWS_WITH(rt::io::write_chrome_trace(folder / "no/trace.json", trace, world),
                    doctest::Contains("no/trace.json: cannot write it: No such file"));
  const std::string text = rt::testing::read_file(folder / "trace.json");
  CHECK(text.empty() == (world.rank() != 0));
  if (text.empty()) return;

  const nlohmann::json file = nlohmann::json::parse(text);
  std::map<int, std::set<std::string>> categories;
  std::map<std::pair<int, int>, std::vector<std::pair<double, double>>> lanes;
  for (const nlohmann::json& event : file["traceEvents"]) {
    if (event["ph"] != "X") continue;
    categories[event["pid"]].insert(event["cat"].get<std::string>());
    const double start = event["ts"];
    lanes[{event["pid"], event["tid"]}].emplace_back(start, start + event["dur"].get<double>());
    if (event["cat"] == "user") CHECK(event["name"] == "\"step\" \\ \n\uFFFD");
  }
  for (int rank = 0; rank < world.size(); ++rank) {
    CHECK(categories[rank] == std::set<std::string>{"backward", "communication", "forward",
                                                    "recompute", "schedule", "user"});
  }
  int crossings = 0;
  for (const auto& [lane, spans] : lanes) {
    for (const auto& a : spans) {
      crossings += std::ranges::count_if(spans, [&](const auto& b) {
        return a.first < b.first && b.first + 1e-4 < a.second && a.second + 1e-4 < b.second;
      });
    }
  }
  CHECK(crossings == 0);
}

TEST_CASE("a trace counts the events past its limit") {
  const rt::Trace trace({.max_events = 2});
  for (int k = 0; k < 5; ++k) const rt::TraceSpan span("work");
  CHECK(trace.events().size() == 2);
  CHECK(trace.dropped_events() == 3);
}

}  // namespace schedule_test
