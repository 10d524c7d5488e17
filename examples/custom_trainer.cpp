// A model, an optimizer and data of your own, trained by retape's loop. docs/training.md explains.
//   mpirun -n 2 custom_trainer --output run --resume latest
#include <array>
#include <cmath>
#include <vector>

#include <retape/cli.hpp>
#include <retape/data/sample_random.hpp>
#include <retape/retape.hpp>

namespace rt = retape;

namespace {

struct Classifier {
  rt::nn::Linear<float> input{2, 256}, first{256, 256}, second{256, 256}, output{256, 3};
  rt::nn::Dropout dropout{0.1};

  void visit(auto& member) {
    member("input", input);
    member("first", first);
    member("second", second);
    member("output", output);
    member("dropout", dropout);
  }

  rt::Tensor<float> operator()(const rt::Tensor<float>& points) const {
    rt::Tensor<float> x = dropout(rt::gelu(input(points)));
    x = rt::gelu(first(x));
    x = rt::gelu(second(x));
    return output(x);
  }
};

// Lion (Chen et al., 2023) moves each weight by the sign of its smoothed gradient.
struct Lion {
  static constexpr const char* name = "Lion";
  double lr = 1e-4;

  std::array<rt::optim::State, 1> state() const { return {{{"momentum"}}}; }

  void update_element(float& weight, float gradient, float& momentum, rt::optim::Step) const {
    const float direction = 0.9F * momentum + 0.1F * gradient;
    if (direction != 0) weight -= std::copysign(static_cast<float>(lr), direction);
    momentum = 0.99F * momentum + 0.01F * gradient;
  }
};

struct Batch {
  rt::Tensor<float> points;
  rt::Tensor<rt::Index> labels;
};

// Points on three spirals. A sample depends only on its number, so every rank can make any of them.
rt::train::Dataset<Batch> spirals(rt::Index size, unsigned seed) {
  const auto make_batch = [seed](rt::train::Samples samples, rt::Index /*epoch*/) {
    std::vector<double> points;
    std::vector<rt::Index> labels;
    for (const rt::Index sample : samples) {
      rt::data::SampleRandom random(seed, 0, sample);
      const double radius = random.uniform(0.3, 3);
      labels.push_back(random.below(3));
      const double angle = 2 * radius + 2.1 * labels.back() + random.uniform(-0.8, 0.8);
      points.insert(points.end(), {radius * std::cos(angle), radius * std::sin(angle)});
    }
    return Batch{rt::tensor<float>({samples.size(), 2}, points),
                 rt::tensor<rt::Index>({samples.size()}, labels)};
  };
  return {.size = size, .batch = make_batch};
}

void train(const rt::train::Options& options) {
  Classifier model;
  rt::optim::RuleOptimizer<Lion> optimizer(rt::nn::parameters(model), {.lr = 3e-4});
  const rt::train::Data<Batch> data{.train = spirals(32768, 1), .val = spirals(1000, 2)};
  const auto loss = [&](const Batch& batch, rt::train::Metrics& metrics) {
    const rt::Tensor<float> logits = model(batch.points);
    metrics.mean("accuracy", rt::argmax(logits, -1) == batch.labels);
    return rt::cross_entropy(logits, batch.labels);
  };
  rt::train::fit(model, optimizer, data, loss, options);
}

}  // namespace

int main(int argc, char** argv) {
  const rt::train::Options defaults{.epochs = 10,
                                    .batch_size = 128,
                                    .schedule = rt::optim::Decay::cosine,
                                    .save_every = 100,
                                    .keep_saves = 3,
                                    .memory_budget = 768 * 1024};
  return rt::cli::run(argc, argv, defaults, train);
}
