// eval_every, best_by and patience.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>

#include "retape/io/save_history.hpp"
#include "support/captured_errors.hpp"
#include "train/regression.hpp"

namespace best_test {

namespace rt = retape;
using rt::Index;
using rt::testing::Regression;
using Values = std::vector<double>;

/// A run of 12 steps with an evaluation after every second one. Its measure "score" is scripted.
struct Scripted : Regression {
  Scripted() {
    dropout = 0.25;
    options.eval_every = 2;
    options.best_by = "val_score";
    hooks.on_resume = [this](const rt::io::SavedState& saved, bool) { step = saved.step(); };
    hooks.after_step = [this](Index done) {
      step = done;
      if (done == fails_after) throw std::runtime_error("a fault");
    };
    hooks.measures = [this](const rt::train::Totals&) {
      if (step == fails_to_evaluate) throw std::runtime_error("a fault");
      return rt::train::Scalars{{"score", scores.at(step / 2)}, {"undefined", NAN}};
    };
    hooks.write_notes = [](nlohmann::json& notes) { notes["own"] = 1; };
    hooks.results["step.txt"] = [this](const rt::train::Totals&) { return std::to_string(step); };
    hooks.export_model = [this](const std::filesystem::path& to) {
      ++exports;
      rt::testing::write_file(to / "config.json", "{}");
    };
  }

  /// Leaves a save of step 7, in a run whose best step is 4.
  void fail_after_best() {
    scores.back() = 0;
    fails_after = 7;
    check_refused("a fault");
    fails_after = -1;
  }

  Values saved_steps() const {
    Values steps;
    for (const auto& entry : std::filesystem::directory_iterator(options.output + "/checkpoints")) {
      const std::string name = entry.path().filename().string();
      if (name.starts_with("step-")) steps.push_back(std::stod(name.substr(5)));
    }
    std::ranges::sort(steps);
    return steps;
  }

  Values scores{9, 1, 3, NAN, 3, 2, 5};  ///< the first is for the trial before step 1
  Index step = 0;
  Index fails_after = -1;
  Index fails_to_evaluate = -1;
  int exports = 0;
};

Values weights_after(Index steps) {
  Regression plain;
  plain.dropout = 0.25;
  plain.options.max_steps = steps;
  plain.fit();
  return plain.weights;
}

TEST_CASE("eval_every adds evaluations, and changes no weight") {
  Regression run;
  run.dropout = 0.25;
  run.options.eval_every = 4;
  run.fit();
  CHECK(run.logged("val_loss").size() == 4);  // after the steps 4, 6, 8 and 12
  CHECK(run.weights == weights_after(12));
}

TEST_CASE("a run ends with the model of its best evaluation, and keeps that save and the last") {
  Scripted run;
  run.scores.back() = 0;
  run.options.keep_saves = 1;
  const rt::train::Result result = run.fit();
  CHECK(result.steps == 12);
  CHECK(result.metrics.at("val_score") == 3);
  CHECK(run.weights == weights_after(4));
  CHECK(run.saved_steps() == Values{4, 12});
  CHECK(rt::testing::read_file(run.options.output + "/step.txt") == "4");
  CHECK(run.exports == 1);
  CHECK(run.logged("val_samples").size() == 6);

  Scripted lowest;
  lowest.options.best_by = "min:score";
  lowest.fit();
  CHECK(lowest.weights == weights_after(2));
}

TEST_CASE("patience ends a run, and more of it lets the run go on") {
  Scripted run;
  run.options.patience = 3;
  run.options.resume = "latest";
  for (int again = 0; again < 2; ++again) {
    const rt::train::Result result = run.fit();
    CHECK(result.steps == 10);
    CHECK_FALSE(result.stopped);
    CHECK(run.weights == weights_after(4));
    CHECK(run.logged("val_samples").size() == 5);
  }
  run.options.patience = 4;
  CHECK(run.fit().metrics.at("val_score") == 5);
  CHECK(run.weights == weights_after(12));

  Regression diverging;
  diverging.data.val = rt::testing::point_set(7, -20);
  diverging.options.eval_every = 1;
  diverging.options.patience = 2;
  const rt::train::Result result = diverging.fit();
  CHECK(result.steps < 12);
  CHECK(result.metrics.at("val_loss") == std::ranges::min(diverging.logged("val_loss")));
}

TEST_CASE("a run that patience has ended refuses changes, since no step would follow") {
  for (const bool saves_before_evaluating : {false, true}) {
    Scripted run;
    run.options.patience = 3;
    run.options.resume = "latest";
    if (saves_before_evaluating) run.options.save_every = 2;
    run.fit();
    run.options.seed = 5;
    run.check_refused("has no step left");
    run.check_refused("patience to go on");
  }
}

TEST_CASE("the validation set is known by its samples, and an earlier set's best save stays") {
  for (const bool same_samples : {true, false}) {
    Scripted run;
    run.scores.back() = 0;
    run.options.resume = "latest";
    run.data.val.source = "val.csv";
    run.fails_after = 7;
    run.check_refused("a fault");
    run.fails_after = -1;
    if (!same_samples) run.data.val = rt::testing::point_set(run.data.val.size, -20);
    run.data.val.source = same_samples ? "./val.csv" : "val.csv";
    run.fit();
    CHECK(run.weights == weights_after(same_samples ? 4 : 8));
    CHECK(run.saved_steps().front() == 4);
  }
}

TEST_CASE("a run that fails anywhere resumes to the same best model and the same stop") {
  for (Index at = 1; at <= 10; ++at) {
    for (const bool in_evaluation : {false, true}) {
      if (in_evaluation && at % 2 == 1) continue;
      CAPTURE(at);
      CAPTURE(in_evaluation);
      Scripted run;
      run.options.patience = 3;
      run.options.resume = "latest";
      if (at % 3 == 0) run.options.save_every = 2;
      if (at % 3 != 1) run.options.keep_saves = 1;
      (in_evaluation ? run.fails_to_evaluate : run.fails_after) = at;
      run.check_refused("a fault");
      run.fails_after = run.fails_to_evaluate = -1;
      CHECK(run.fit().steps == 10);
      CHECK(run.weights == weights_after(4));
      CHECK(run.logged("val_samples").size() == 5);
    }
  }
}

TEST_CASE("whatever its scores, faults and moves, a run ends with its first best model") {
  for (unsigned seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const auto below = [&](unsigned limit) { return static_cast<Index>(random() % limit); };
    Scripted run;
    for (double& score : run.scores) score = static_cast<double>(below(5));
    if (below(2) == 0) run.options.patience = 1 + below(3);
    if (below(2) == 0) run.options.save_every = 1 + below(4);
    run.options.keep_saves = below(3);
    run.options.resume = "latest";

    Index best = 2;
    Index end = 2;
    while (end < 12 && (end - best) / 2 < run.options.patience.value_or(12)) {
      end += 2;
      if (run.scores.at(end / 2) > run.scores.at(best / 2)) best = end;
    }

    std::string left_behind;
    for (Index at = 1 + below(4); at <= end; at += 1 + below(4)) {
      (at % 2 == 0 && below(2) == 0 ? run.fails_to_evaluate : run.fails_after) = at;
      run.check_refused("a fault");
      run.fails_after = run.fails_to_evaluate = -1;
      std::filesystem::remove_all(std::exchange(left_behind, ""));
      run.options.resume = "latest";
      if (below(2) == 0) continue;
      run.options.resume = left_behind = run.options.output;
      run.options.output = run.folder / ("after" + std::to_string(at));
    }
    const rt::testing::CapturedErrors warnings;
    for (int again = 0; again < 2; ++again) {
      CHECK(run.fit().steps == end);
      CHECK(run.weights == weights_after(best));
      CHECK(std::filesystem::exists(run.options.output + "/step.txt"));
      std::filesystem::remove_all(std::exchange(left_behind, ""));
      run.options.resume = "latest";
    }
    CHECK(warnings.text().empty());
  }
}

TEST_CASE("a run that resumes in another folder finds the best save, or says that it is gone") {
  Scripted run;
  run.fail_after_best();
  const std::string first = run.options.output;
  run.options.resume = first;
  run.options.output = run.folder / "second";
  run.fit();
  CHECK(run.weights == weights_after(4));

  std::filesystem::remove_all(first + "/checkpoints/step-00000004");
  run.options.output = run.folder / "third";
  const rt::testing::CapturedErrors warnings;
  run.fit();
  CHECK(warnings.text().find("step-00000004 is gone") != std::string::npos);
  CHECK(run.weights == weights_after(8));
}

TEST_CASE("a run that has resumed in another folder no longer needs the first") {
  for (const Index resumed : {4, 7}) {
    CAPTURE(resumed);
    Scripted run;
    run.fail_after_best();
    const std::string first = run.options.output;
    run.options.resume = rt::io::SaveHistory(first + "/checkpoints").path_of(resumed);
    run.options.output = run.folder / "second";
    run.fit();
    CHECK(run.saved_steps() == Values{4, 12});
    CHECK(std::filesystem::exists(run.options.output + "/step.txt"));

    Scripted other;
    other.options.output = first;
    other.options.seed = 5;
    other.options.save_every = 2;
    other.fit();
    REQUIRE(other.saved_steps().at(1) == 4);

    run.options.resume = "latest";
    run.fit();
    CHECK(run.weights == weights_after(4));
  }
}

TEST_CASE("results that stayed with the earlier run are made again by the best model") {
  Scripted run;
  run.scores.back() = 0;
  run.hooks.results["step.txt"] = [](const rt::train::Totals& totals) {
    return std::to_string(totals.loss());
  };
  run.options.save_every = 6;
  run.fit();
  const std::string best = rt::testing::read_file(run.options.output + "/step.txt");
  run.options.resume = run.options.output + "/checkpoints/step-00000006";
  run.fit();
  CHECK(rt::testing::read_file(run.options.output + "/step.txt") == best);
}

TEST_CASE("saves that are set aside keep their best save") {
  for (const Index resumed : {4, 6}) {
    CAPTURE(resumed);
    Scripted run;
    run.scores.back() = 0;
    run.options.save_every = 2;
    run.fit();
    const std::string saves = run.options.output + "/checkpoints";
    run.options.resume = rt::io::SaveHistory(saves).path_of(resumed);
    run.fit();
    run.options.resume = saves + "/earlier-1";
    run.options.output = run.folder / "second";
    run.fit();
    CHECK(run.weights == weights_after(4));
  }
}

TEST_CASE("a run's last step stays its best in a longer run that does not evaluate there") {
  Scripted run;
  run.options.resume = "latest";
  run.options.keep_saves = 1;
  run.options.max_steps = 5;
  run.scores = {9, 1, 2, 3, 3, 3, 3};
  run.hooks.measures = [&](const rt::train::Totals&) {
    return rt::train::Scalars{{"score", run.step == 5 ? 8 : run.scores.at(run.step / 2)}};
  };
  run.fit();
  run.options.max_steps = 12;
  CHECK(run.fit().metrics.at("val_score") == 8);
  CHECK(run.weights == weights_after(5));
}

TEST_CASE("a run that is refused for its lost best save moves no file") {
  Scripted run;
  run.scores = {9, 3, 1, 1, 5, 1, 1};
  run.options.save_every = 6;
  run.fit();
  REQUIRE(run.saved_steps() == Values{6, 8, 12});
  run.options.resume = run.options.output + "/checkpoints/step-00000006";
  run.options.max_steps = 6;
  run.check_refused("step-00000002 had the best model and is gone");
  run.check_refused("give more .max_steps");
  CHECK(run.saved_steps() == Values{6, 8, 12});
  CHECK(run.logged("val_samples").size() == 6);
  CHECK(std::filesystem::exists(run.options.output + "/model/config.json"));
}

TEST_CASE("a finished run never exports a worse model in place of its best") {
  for (const int variant : {0, 1, 2, 3}) {
    CAPTURE(variant);
    Scripted run;
    run.scores.back() = 0;
    run.options.resume = "latest";
    run.options.keep_saves = 1;
    if (variant % 2 == 1) run.options.patience = 3;
    if (variant >= 2) run.options.save_every = 2;
    run.fit();
    const Values saves = run.saved_steps();

    const auto val = std::exchange(run.data.val, rt::testing::point_set(run.data.val.size, -20));
    run.check_refused("its best model was chosen on other validation samples");
    CHECK(run.saved_steps() == saves);
    run.data.val = val;
    if (!run.options.patience) {
      run.options.best_by = "val_loss";
      run.check_refused("its best model was chosen by the highest val_score");
      run.options.best_by = "val_score";
    }

    std::filesystem::remove_all(run.options.output + "/checkpoints/step-00000004");
    run.check_refused("step-00000004 had the best model and is gone");
    CHECK(run.exports == 1);
    CHECK(std::filesystem::exists(run.options.output + "/model/config.json"));
  }
}

TEST_CASE("the resumed step is a candidate in place of a best save that is gone or damaged") {
  for (const bool is_cut_short : {false, true}) {
    Scripted run;
    run.scores = {9, 1, 8, 2, 7, 3, 4};
    run.options.resume = "latest";
    run.options.max_steps = 8;
    run.fit();
    const std::string best = run.options.output + "/checkpoints/step-00000004";
    if (is_cut_short) {
      std::filesystem::resize_file(best + "/state.safetensors", 100);
    } else {
      std::filesystem::remove_all(best);
    }
    run.options.max_steps = 12;
    const rt::testing::CapturedErrors warnings;
    CHECK(run.fit().metrics.at("val_score") == 7);
    CHECK(warnings.text().find("chosen from step 8 on") != std::string::npos);
    CHECK(run.logged("val_samples").size() == 6);
  }
}

TEST_CASE("a run whose last step is its best resumes without the best save before it") {
  Scripted run;
  run.options.resume = "latest";
  run.options.keep_saves = 1;
  run.fit();
  REQUIRE(run.saved_steps() == Values{12});
  const rt::testing::CapturedErrors warnings;
  CHECK(run.fit().metrics.at("val_score") == 5);
  CHECK(warnings.text().empty());
}

TEST_CASE("a save from before its step became the best needs no earlier best save") {
  Scripted run;
  run.scores.back() = 0;
  run.options.save_every = 4;
  run.fit();
  REQUIRE(run.saved_steps() == Values{4, 8, 12});
  run.options.resume = run.options.output + "/checkpoints/step-00000004";
  run.options.max_steps = 4;
  const rt::testing::CapturedErrors warnings;
  CHECK(run.fit().metrics.at("val_score") == 3);
  CHECK(run.weights == weights_after(4));
  CHECK(warnings.text().empty());
}

TEST_CASE("options for evaluations that cannot work are refused before the first step") {
  Scripted run;
  run.options.best_by = "val_f1";
  run.check_refused("an evaluation has no val_f1; its keys are val_loss, val_score, val_undefined");
  run.data.val = {};
  run.check_refused(".eval_every: it needs a validation set");
  run.options.output.clear();
  run.options.no_output = true;
  run.check_refused(".best_by: the best model is kept in the run's folder");
  CHECK(run.step == 0);
}

}  // namespace best_test
