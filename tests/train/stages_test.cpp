// Programs that call `fit` and `evaluate` more than once, hooks that fail, and who sets the rate.
#include <doctest/doctest.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <vector>

#include <retape/io/save_history.hpp>

#include "train/regression.hpp"

namespace stages_test {
namespace {

using namespace retape;
using namespace retape::testing;

struct NormedLine {
  nn::BatchNorm<double> norm{1};
  Line line{0.2};

  void visit(auto& member) {
    member("norm", norm);
    member("line", line);
  }
};

NormedLine seeded_model() {
  manual_seed(0);
  return {};
}

/// Unlike `Regression::fit`, these calls share one model.
struct Stages : Regression {
  NormedLine model = seeded_model();
  optim::SGD optimizer{nn::parameters(model), {.lr = 0.1}};
  int calls_until_failure = -1;

  auto loss() {
    return [this](const Points& points) -> Tensor<double> {
      const Tensor<double> normed = model.norm(model.line.errors(points));
      require(--calls_until_failure != 0, "loss", "no luck");
      return mean(square(normed - 1));
    };
  }
  train::Result stage() { return train::fit(model, optimizer, data, loss(), options, hooks); }
  train::Result evaluate() { return train::evaluate(model, data, loss(), options, hooks); }
  Index tracked() const { return model.norm.num_batches_tracked.item(); }
};

Index saved_step(const train::Options& options) {
  return io::SaveHistory(options.output + "/checkpoints").latest().value().step();
}

TEST_CASE_FIXTURE(Stages, "nothing loads over a trained model but a new hook") {
  int loads = 0;
  hooks.load = [&] { ++loads; };
  evaluate();
  CHECK(loads == 1);
  options.resume = "latest";
  CHECK_THROWS_WITH(evaluate(), doctest::Contains("takes the model as it is"));
  const double trained = stage().metrics.at("val_loss");
  CHECK_THROWS_WITH(evaluate(), doctest::Contains("would replace the weights"));
  CHECK(train::evaluate(model, data, loss(), options).metrics.at("val_loss") == trained);
  options.output += "/stage-2";
  CHECK_THROWS_WITH(stage(), doctest::Contains("would replace the weights"));
  CHECK(loads == 2);
  hooks.load = [&] { loads = 0; };
  evaluate();
  CHECK(loads == 0);
}

TEST_CASE_FIXTURE(Stages, "a second fit in one folder must continue the first") {
  stage();
  CHECK_THROWS_WITH(stage(), doctest::Contains("a folder of its own"));
  options.resume = "latest";
  CHECK_THROWS_WITH(stage(), doctest::Contains("no step left to take"));
  options.epochs = 3;
  data.train = point_set(22, 3);
  CHECK_THROWS_WITH(stage(), doctest::Contains("on other samples"));
  data.train = point_set(22);
  CHECK(stage().steps == 18);
  CHECK(logged("loss").size() == 18);

  options.output = folder / "second";
  data.train = point_set(22, 3);
  CHECK(stage().steps == 18);
  Stages restarted;
  restarted.options = options;
  restarted.options.epochs = 4;
  CHECK_THROWS_WITH(restarted.stage(), doctest::Contains("of a later stage"));
}

TEST_CASE("a later stage resumes its save only if the stage before it has not changed") {
  const ScratchFolder folder;
  const auto steps_taken = [&](Index first_epochs, bool reaches_second = true) {
    Stages run;
    Index steps = 0;
    run.hooks.after_step = [&](Index) { ++steps; };
    run.options.resume = "latest";
    run.options.output = folder / "run";
    run.options.epochs = first_epochs;
    run.stage();
    if (!reaches_second) return steps;
    run.options.output += "/stage-2";
    run.options.epochs = 1;
    run.stage();
    return steps;
  };
  CHECK(steps_taken(1) == 12);
  CHECK(steps_taken(1) == 0);
  CHECK(steps_taken(2) == 12);
  CHECK(steps_taken(3, false) == 6);
  CHECK(steps_taken(3) == 6);
  CHECK(steps_taken(3) == 0);
}

TEST_CASE("a mode that a hook chose survives a resume") {
  const ScratchFolder folder;
  for (const Index epochs : {1, 2}) {
    Stages run;
    run.options.output = folder / "run";
    run.options.resume = "latest";
    run.options.epochs = epochs;
    run.hooks.load = [&] { nn::eval(run.model.norm); };
    CHECK(run.stage().steps == 6 * epochs);
    CHECK(run.tracked() == 0);
  }
}

TEST_CASE_FIXTURE(Stages, "a failed export gives the modes back, and can be tried again") {
  int exports = 0;
  hooks.export_model = [&](const auto&) { require(++exports > 1, "export", "no luck"); };
  options.resume = "latest";
  CHECK_THROWS_WITH(stage(), doctest::Contains("no luck"));
  CHECK(model.norm.training);
  CHECK(stage().steps == 12);
  CHECK(exports == 2);
}

TEST_CASE_FIXTURE(Regression, "merged adapters still count as training that a load would undo") {
  nn::Linear<double> layer(1, 1);
  optim::SGD adapters(nn::add_lora(layer, {.rank = 1, .targets = {"*"}}), {.lr = 0.1});
  const auto loss = [&](const Points&) { return sum(layer(ones<double>({1, 1}))); };
  hooks.load = [&] { layer.weight.copy_(ones<double>({1, 1})); };
  train::fit(layer, adapters, data, loss, options, hooks);
  nn::merge_lora(layer);
  CHECK_THROWS_WITH(train::evaluate(layer, data, loss, options, hooks),
                    doctest::Contains("would replace the weights"));
}

TEST_CASE_FIXTURE(Stages,
                  "no stage starts after a signal, until the stopped one has been resumed") {
  hooks.after_step = [](Index step) {
    if (step == 2) std::raise(SIGTERM);
  };
  CHECK(stage().stopped);
  hooks = {};
  options.output = folder / "second";
  CHECK(stage().stopped);
  CHECK_FALSE(std::filesystem::exists(options.output));
  options.output = folder / "run";
  options.resume = "latest";
  CHECK(stage().steps == 12);
  options.output = folder / "second";
  CHECK(stage().steps == 12);
}

TEST_CASE_FIXTURE(Stages, "a part in evaluation mode stays so, through evaluations and stages") {
  options.output = "";
  options.no_output = true;
  hooks.after_step = [&](Index) { CHECK(model.line.dropout.training); };
  nn::eval(model.norm);
  evaluate();
  stage();
  stage();
  CHECK(tracked() == 0);
  nn::train(model);
  stage();
  stage();
  CHECK(tracked() == 24);
  hooks.after_step = [&](Index step) {
    if (step == 2) nn::eval(model.norm);
  };
  stage();
  CHECK(tracked() == 26);
}

TEST_CASE_FIXTURE(Stages, "a run gives the modes back, and refuses a model that only evaluates") {
  options.output = "";
  options.no_output = true;
  hooks.after_step = [&](Index) { nn::eval(model); };  // as a hook that predicts would
  stage();
  evaluate();
  CHECK(tracked() == 12);
  CHECK((model.norm.training && model.line.dropout.training));

  hooks.after_step = {};
  nn::eval(model);
  evaluate();
  CHECK_THROWS_WITH(stage(), doctest::Contains("nn::train(model)"));
  options.allow_eval_mode = true;
  stage();
  CHECK(tracked() == 12);
  CHECK_FALSE(model.norm.training);
}

TEST_CASE("a save after a failure has the buffers of the last whole step") {
  const auto outcome = [](Stages& run) {
    run.options.accum_steps = 2;
    run.options.resume = "latest";
    run.stage();
    return std::vector{run.model.norm.running_mean.item(), run.model.norm.running_var.item(),
                       run.model.line.weights()[0]};
  };
  Stages whole;
  const std::vector<double> expected = outcome(whole);
  Stages broken;
  broken.calls_until_failure = 4;
  CHECK_THROWS_WITH(outcome(broken), doctest::Contains("no luck"));
  Stages resumed;
  resumed.options.output = broken.options.output;
  CHECK(outcome(resumed) == expected);
  CHECK(resumed.tracked() == whole.tracked());
}

TEST_CASE_FIXTURE(Regression, "a hook that throws costs no step") {
  dropout = 0.3;
  fit();
  const std::vector<double> whole = weights;
  const std::vector<double> losses = logged("loss");
  options.output = folder / "broken";
  options.resume = "latest";
  const auto check_saves_at = [&](Index step) {
    check_refused("no luck");
    CHECK(saved_step(options) == step);
    hooks = {};
  };
  hooks.after_step = [](Index step) { require(step != 2, "hook", "no luck"); };
  check_saves_at(2);
  hooks.lr = [](Index step, Index) { return step == 4 ? throw Error("no luck") : 0.1; };
  check_saves_at(4);
  hooks.measures = [](const train::Totals&) -> train::Scalars { throw Error("no luck"); };
  check_saves_at(6);
  options.save_every = 8;
  hooks.write_notes = [calls = 0](nlohmann::json&) mutable {
    require(++calls < 2, "hook", "no luck");
  };
  check_saves_at(8);
  hooks.on_resume = [&](const io::SavedState& saved, bool) { dropout = saved.notes().at("own"); };
  check_refused("since write_notes failed");
  hooks = {};
  fit();
  CHECK(weights == whole);
  CHECK(logged("loss") == losses);
}

TEST_CASE_FIXTURE(Regression, "a resumed run compares the values that its defaults stand for") {
  options.resume = "latest";
  options.settings["--scale"] = train::not_given;
  options.default_settings["--scale"] = "1";
  fit();
  options.default_settings["--scale"] = "5";
  check_refused("had --scale 1, where this run has 5");
  options.settings["--scale"] = "1.0";
  CHECK(fit().steps == 12);
  options.resume = "lastest";
  check_refused("there is no folder lastest; give 'latest'");
}

TEST_CASE_FIXTURE(Regression, "no hook hides an option for the rate") {
  options.max_steps = 2;
  hooks.choose_rates = [](Index, const io::SavedState*) {
    return train::Rates{.lr = 0.5, .warmup = 2};
  };
  options.lr = 0.25;
  fit();
  CHECK(logged("lr") == std::vector{0.125, 0.25});
  hooks = {.lr = [](Index, Index) { return 0.1; }};
  check_refused(".lr: it would have no effect");
  options.lr.reset();
  options.warmup = 1;
  check_refused(".warmup: it would have no effect");
}

TEST_CASE_FIXTURE(Stages, "drop_last leaves out a last batch that BatchNorm could not take") {
  data.train = point_set(13);
  options.shuffle = false;
  options.drop_last = true;
  CHECK(stage().steps == 6);
  CHECK(logged("val_loss").size() == 2);
}

}  // namespace
}  // namespace stages_test
