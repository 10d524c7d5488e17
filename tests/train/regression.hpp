// A small problem for the tests of retape::train: a line through points with a varying weight.
#pragma once

#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <functional>
#include <sstream>
#include <string>
#include <vector>

#include <retape/cpu.hpp>
#include <retape/nn.hpp>
#include <retape/optim.hpp>
#include <retape/train.hpp>

#include "support/files.hpp"

namespace retape::testing {

/// Sample k has 1 + k % 3 points, and the points are the items of the loss.
struct Points {
  std::vector<double> x;
  std::vector<double> y;
};

inline Points points_of(train::Samples samples, double slope = 2) {
  Points points;
  for (const Index sample : samples) {
    for (Index k = 0; k <= sample % 3; ++k) {
      points.x.push_back(std::sin(static_cast<double>(3 * sample + k)));
      points.y.push_back(slope * points.x.back() + 1);
    }
  }
  return points;
}

inline train::Dataset<Points> point_set(Index size, double slope = 2) {
  return {.size = size,
          .batch = [slope](train::Samples samples, Index) { return points_of(samples, slope); },
          .items = [](const Points& points) { return std::ssize(points.x); }};
}

struct Line {
  explicit Line(double dropped = 0) : dropout(dropped) {}

  nn::Linear<double> layer{1, 1};
  nn::Dropout dropout;

  void visit(auto& member) {
    member("layer", layer);
    member("dropout", dropout);
  }

  Tensor<double> errors(const Points& points) const {
    const Shape shape{points.x.size(), 1};
    return layer(dropout(tensor<double>(shape, points.x))) - tensor<double>(shape, points.y);
  }

  std::vector<double> weights() const { return {layer.weight.item(), layer.bias.item()}; }
};

/// Each `fit` starts as a new process would, from the same seed.
struct Regression {
  ScratchFolder folder;
  train::Data<Points> data{.train = point_set(22), .val = point_set(7)};
  train::Options options{.epochs = 2, .batch_size = 4, .output = folder / "run", .quiet = true};
  train::Hooks hooks;
  double dropout = 0;
  std::function<void(const Tensor<double>& errors, train::Metrics&)> report;
  std::vector<double> weights;

  train::Result fit() {
    manual_seed(0);
    Line model(dropout);
    optim::SGD optimizer(nn::parameters(model), {.lr = 0.1, .momentum = 0.5});
    const auto loss = [&](const Points& points, train::Metrics& metrics) {
      const Tensor<double> errors = model.errors(points);
      if (report) report(errors, metrics);
      return mean(square(errors));
    };
    const train::Result result = train::fit(model, optimizer, data, loss, options, hooks);
    CHECK(optimizer.lr() == 0.1);
    CHECK(optimizer.state_bytes() == 2 * sizeof(double));
    weights = model.weights();
    return result;
  }

  void check_refused(const char* message) { CHECK_THROWS_WITH(fit(), doctest::Contains(message)); }

  /// The values of `key` in metrics.jsonl.
  std::vector<double> logged(const std::string& key) const {
    std::vector<double> values;
    std::istringstream lines(read_file(options.output + "/metrics.jsonl"));
    for (std::string line; std::getline(lines, line);) {
      const auto record = nlohmann::json::parse(line);
      if (record.contains(key)) values.push_back(record[key].get<double>());
    }
    return values;
  }
};

}  // namespace retape::testing
