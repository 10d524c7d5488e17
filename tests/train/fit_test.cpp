// The numbers of a run, against a loop that is written out by hand.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "train/regression.hpp"

namespace fit_test {
namespace {

using namespace retape;
using namespace retape::testing;

Points points_between(Index first, Index end) {
  std::vector<Index> samples(end - first);
  std::iota(samples.begin(), samples.end(), first);
  return points_of(samples);
}

/// SGD with momentum on the mean squared error, with the gradient in closed form.
struct ByHand {
  ByHand() {
    manual_seed(0);
    weights = Line().weights();
  }

  std::vector<double> errors(const Points& points) const {
    std::vector<double> all;
    for (std::size_t k = 0; k < points.x.size(); ++k) {
      all.push_back(weights[0] * points.x[k] + weights[1] - points.y[k]);
    }
    return all;
  }

  /// Returns the loss.
  double step(const Points& points, double lr, double clip) {
    const std::vector<double> e = errors(points);
    const auto count = static_cast<double>(e.size());
    const std::array gradient{
        2 * std::inner_product(e.begin(), e.end(), points.x.begin(), 0.0) / count,
        2 * std::accumulate(e.begin(), e.end(), 0.0) / count};
    const double norm = std::hypot(gradient[0], gradient[1]);
    const double share = clip > 0 ? std::min(1.0, clip / (norm + 1e-6)) : 1;
    for (const std::size_t k : {0, 1}) {
      momentum[k] = 0.5 * momentum[k] + share * gradient[k];
      weights[k] -= lr * momentum[k];
    }
    return std::inner_product(e.begin(), e.end(), e.begin(), 0.0) / count;
  }

  std::vector<double> weights;
  std::array<double, 2> momentum{};
};

TEST_CASE_FIXTURE(Regression, "every item has one weight, however a step is split into batches") {
  std::minstd_rand random(1);
  options.shuffle = false;
  for (int round = 0; round < 8; ++round) {
    options.batch_size = 1 + static_cast<Index>(random() % 6);
    options.accum_steps = 1 + static_cast<Index>(random() % 4);
    options.workers = static_cast<Index>(random() % 3);
    options.warmup = static_cast<Index>(random() % 3);
    options.clip_grad_norm = round % 2;
    options.memory_budget = round % 3 == 0 ? std::optional<std::size_t>(1U << 20U) : std::nullopt;
    CAPTURE(round);
    const train::Result result = fit();
    const std::vector<double> losses = logged("loss");

    ByHand expected;
    Index step = 0;
    const Index per_step = options.batch_size * options.accum_steps;
    for (int epoch = 0; epoch < 2; ++epoch) {
      for (Index first = 0; first < 22; first += per_step, ++step) {
        const double lr = step < options.warmup ? 0.1 * static_cast<double>(step + 1) /
                                                      static_cast<double>(options.warmup)
                                                : 0.1;
        const Points points = points_between(first, std::min<Index>(first + per_step, 22));
        CHECK(losses.at(step) ==
              doctest::Approx(expected.step(points, lr, options.clip_grad_norm)).epsilon(1e-9));
      }
    }
    CHECK(result.steps == step);
    CHECK(weights[0] == doctest::Approx(expected.weights[0]).epsilon(1e-9));
  }
}

TEST_CASE_FIXTURE(Regression,
                  "named metrics are means over elements, and the rest keep their order") {
  report = [](const Tensor<double>& errors, train::Metrics& metrics) {
    metrics.mean("squared", square(errors));
    metrics.mean("batch_mean", mean(square(errors)));
    metrics.mean("number", mean(square(errors)).item());
    metrics.count("low", errors < 0);
    metrics.gather("errors", errors);
    metrics.record("sizes", errors.numel());
  };
  std::vector<double> errors;
  hooks.measures = [&](const train::Totals& totals) {
    errors = totals.gathered<double>("errors");
    CHECK(totals.items() == 13);
    CHECK(totals.records("sizes").dump() == "[7,6]");
    CHECK_THROWS_WITH(totals.count("high"), doctest::Contains("no batch has counted 'high'"));
    CHECK_THROWS_WITH(totals.gathered<float>("errors"), doctest::Contains("with elements of"));
    return train::Scalars{{"low", totals.count("low")}};
  };
  hooks.results["count.txt"] = [](const train::Totals& totals) {
    return std::to_string(totals.gathered<double>("errors").size());
  };
  options.accum_steps = 2;
  const train::Result result = fit();

  ByHand trained;
  trained.weights = weights;
  const std::vector<double> expected = trained.errors(points_between(0, 7));
  REQUIRE(errors.size() == expected.size());
  for (std::size_t k = 0; k < errors.size(); ++k) CHECK(errors[k] == doctest::Approx(expected[k]));
  CHECK(result.metrics.at("val_low") ==
        std::ranges::count_if(expected, [](double e) { return e < 0; }));
  CHECK(read_file(folder / "run/count.txt") == "13");
  for (const std::string name : {"squared", "batch_mean", "number"}) {
    CHECK(logged(name).at(1) == doctest::Approx(logged("loss").at(1)));
    CHECK(result.metrics.at("val_" + name) == doctest::Approx(result.metrics.at("val_loss")));
  }

  report = [](const Tensor<double>&, train::Metrics& metrics) { metrics.mean("lr", 1); };
  check_refused("already has the key 'lr'");
}

TEST_CASE("a summed loss and a batch that cannot be copied work, and evaluate changes nothing") {
  struct Owned {
    std::unique_ptr<Points> points;
  };
  train::Data<Owned> data{.val = {.size = 7, .batch = [](train::Samples samples, Index) {
                                    return Owned{std::make_unique<Points>(points_of(samples))};
                                  }}};
  manual_seed(0);
  Line model(0.5);
  const auto loss = [&](const Owned& batch) {
    return train::SummedLoss(sum(square(model.errors(*batch.points))));
  };
  const train::Options options{.batch_size = 3, .no_output = true, .quiet = true};
  const train::Result result = train::evaluate(model, data, loss, options);
  ByHand expected;
  CHECK(model.weights() == expected.weights);
  CHECK(result.metrics.at("val_loss") ==
        doctest::Approx(expected.step(points_between(0, 7), 0, 0) * 13 / 7));

  optim::SGD optimizer(nn::parameters(model));
  data.train = data.val;
  data.val = {};
  CHECK_THROWS_WITH(train::fit(model, optimizer, data, loss, options),
                    doctest::Contains("set its checksum"));
  data.train.checksum = 1;
  CHECK(train::fit(model, optimizer, data, loss, options).steps == 3);
}

TEST_CASE_FIXTURE(Regression, "a schedule of the program's own sets each step's rate") {
  hooks.lr = [](Index step, Index total) { return static_cast<double>(total - step) / 128; };
  options.epochs.reset();
  options.max_steps = 3;
  fit();
  CHECK(logged("lr") == std::vector{3.0 / 128, 2.0 / 128, 1.0 / 128});
}

TEST_CASE_FIXTURE(Regression, "bad options and data are refused by the names of their fields") {
  const train::Options good = options;
  options.batch_size = 0;
  check_refused(".batch_size: it must be 1 or more");
  options = good;
  options.lr = NAN;
  check_refused(".lr: it must be 0 or more");
  options = good;
  options.no_output = true;
  check_refused(".no_output: it cannot go with .output");
  options = good;
  options.lr = 1e200;
  check_refused("lower .lr");
  options = good;

  hooks.results["../elsewhere"] = nullptr;
  check_refused("must be a plain file name");
  hooks = {};
  data.val.size = 0;
  check_refused("data.val: it has a function to make batches, but its size is 0");
  data.val = {};
  data.train.batch = [](train::Samples samples, Index) {
    return points_of(samples, rand<double>({}).item());
  };
  check_refused("two batches of the same samples differ");
}

}  // namespace
}  // namespace fit_test
