// A run's folder, its saves and its hooks.
#include <doctest/doctest.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <vector>

#include <retape/io/save_history.hpp>

#include "train/regression.hpp"

namespace resume_test {
namespace {

using namespace retape;
using namespace retape::testing;

TEST_CASE_FIXTURE(Regression, "a signal saves and stops, and the resumed run is the unbroken one") {
  dropout = 0.3;
  options.schedule = optim::Decay::cosine;
  options.resume = "latest";
  fit();
  const std::vector<double> whole = weights;
  const std::vector<double> losses = logged("loss");

  int loads = 0;
  Index seen = 0;  // a state of the program's own
  hooks.load = [&] { ++loads; };
  hooks.after_step = [&](Index step) {
    seen += step;
    if (step == 4 || step == 6) std::raise(SIGTERM);  // step 6 ends an epoch
  };
  hooks.write_notes = [&](nlohmann::json& notes) { notes["seen"] = seen; };
  hooks.on_resume = [&](const io::SavedState& saved, bool) { seen = saved.notes().at("seen"); };
  options.output = folder / "broken";
  const auto before = std::signal(SIGTERM, SIG_IGN);
  for (const Index end : {4, 6, 12}) {
    seen = 0;
    const train::Result result = fit();
    CHECK(result.steps == end);
    CHECK(result.stopped == (end < 12));
  }
  CHECK((std::signal(SIGTERM, before) == SIG_IGN));
  CHECK(weights == whole);
  CHECK(logged("loss") == losses);
  CHECK(logged("val_loss").size() == 2);
  CHECK(loads == 1);
  CHECK(seen == 12 * 13 / 2);
}

TEST_CASE_FIXTURE(Regression,
                  "a finished run does not resume with other options, settings or data") {
  options.resume = "latest";
  options.settings["width"] = "1";
  fit();
  CHECK(fit().steps == 12);
  const train::Options same = options;

  options.lr = 0.2;
  check_refused("had .lr 0.1, where this run has 0.2");
  options = same;
  options.settings["width"] = "2";
  check_refused("had width 1, where this run has 2");
  options = same;
  data.train = point_set(22, 3);
  check_refused("was trained on other samples");
  data.train = point_set(22);
  data.objective = "another";
  check_refused("but this run for another");
  data.objective = "";

  data.val = point_set(7, 3);
  CHECK(fit().metrics.contains("val_loss"));
  hooks.write_notes = [](nlohmann::json& notes) { notes["plan"] = 1; };
  check_refused("the loop keeps the note");
}

TEST_CASE_FIXTURE(Regression, "a second run keeps the first one's saves, model and results") {
  std::string mark = "first";
  hooks.export_model = [&](const std::filesystem::path& path) {
    write_file(path / "weights", mark);
  };
  hooks.results["result.txt"] = [&](const train::Totals&) { return mark; };
  fit();
  mark = "second";
  hooks.after_step = [&](Index) {
    Regression rival;
    rival.options.output = options.output;
    rival.check_refused("another run is writing to");
  };
  options.max_steps = 1;
  fit();
  for (const std::string name : {"model/weights", "result.txt"}) {
    CHECK(read_file(folder / ("run/" + name)) == "second");
    CHECK(read_file(folder / ("run/earlier-1/" + name)) == "first");
  }
  CHECK(io::SavedState(folder / "run/earlier-1/checkpoints/step-00000012").step() == 12);
}

TEST_CASE_FIXTURE(Regression, "a batch that fails costs no step") {
  options.shuffle = false;
  data.train.checksum = 0;
  data.train.batch = [](train::Samples samples, Index) {
    require(samples.front() != 12, "sample 12", "it is damaged");
    return points_of(samples);
  };
  check_refused("sample 12: it is damaged");
  CHECK(io::SaveHistory(folder / "run/checkpoints").latest()->step() == 3);
}

TEST_CASE_FIXTURE(Regression, "without an output, each run gets a new folder under runs/") {
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::current_path(folder / "");
  options.output = "";
  options.name = "line";
  const std::filesystem::path first = fit().output;
  const std::filesystem::path second = fit().output;
  std::filesystem::current_path(before);
  CHECK(first.string().starts_with("runs/line-"));
  CHECK(first != second);
  CHECK(std::filesystem::exists(folder / (first.string() + "/checkpoints/step-00000012")));
}

}  // namespace
}  // namespace resume_test
