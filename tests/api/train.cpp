#include <nlohmann/json.hpp>

#include <filesystem>
#include <map>
#include <string>

#include <retape/cli.hpp>
#include <retape/cli/flags.hpp>
#include <retape/retape.hpp>
#include <retape/train.hpp>

#include "pins.hpp"

namespace api::training {

namespace train = rt::train;

struct Batch {
  Tensor x;
  Ids labels;
};

train::Options options(const rt::dist::World& world) {
  return {.epochs = 1,
          .max_steps = 1,
          .batch_size = 1,
          .accum_steps = 1,
          .seed = 1,
          .shuffle = true,
          .drop_last = true,
          .lr = 0.1,
          .warmup = 1,
          .schedule = rt::optim::Decay::cosine,
          .clip_grad_norm = 1,
          .allow_eval_mode = true,
          .eval_every = 1,
          .best_by = "val_loss",
          .patience = 1,
          .output = "run",
          .no_output = false,
          .save_every = 1,
          .save_minutes = 1,
          .keep_saves = 1,
          .resume = "latest",
          .memory_budget = 1,
          .memory_report = "a.svg",
          .trace = "a.json",
          .detect_anomaly = true,
          .threads = 1,
          .workers = 1,
          .tf32 = false,
          .deterministic = true,
          .world = world,
          .static_graph = true,
          .bucket_size = 1,
          .print_schedule = true,
          .timeout = 1,
          .quiet = true,
          .name = "a",
          .settings = {{"a", std::string(train::not_given)}},
          .default_settings = {{"a", "1"}},
          .inputs = {"a.csv"}};
}

train::Data<Batch> data(const Indices& labels) {
  const train::Dataset<Batch> set{
      .size = 1,
      .batch = [](train::Samples, Index) { return Batch(); },
      .items = [](const Batch& batch) { return batch.x.numel(); },
      .items_per_sample = 1,
      .needs_empty_batches = true,
      .shuffles_itself = true,
      .checksum = train::checksum_of(labels, train::checksum_of(labels)),
      .source = "a.csv",
      .name = "--data"};
  return {.train = set, .val = set, .objective = "a", .description = "b\n"};
}

train::Hooks hooks() {
  const auto measures = [](const train::Totals& totals) {
    are<double>(totals.items(), totals.loss(), totals.count("a"));
    are<std::vector<float>>(totals.gathered("a"));
    are<Indices>(totals.gathered<Index>("a"));
    are<nlohmann::json>(totals.records("a"));
    return totals.means();
  };
  const auto rates = [](Index, const rt::io::SavedState*) {
    return train::Rates{.lr = 1,
                        .warmup = 1,
                        .schedule = rt::optim::Decay::linear,
                        .clip_grad_norm = 1,
                        .description = "a"};
  };
  return {.load = [] {},
          .export_model = [](const std::filesystem::path&) {},
          .after_step = [](Index) {},
          .measures = measures,
          .results = {{"a.txt", [](const train::Totals&) { return std::string(); }}},
          .lr = [](Index, Index) { return 0.1; },
          .choose_rates = rates,
          .write_notes = [](nlohmann::json&) {},
          .on_resume = [](const rt::io::SavedState&, bool) {}};
}

void runs(rt::nn::Linear<float>& model, rt::optim::Optimizer& optimizer,
          const train::Data<Batch>& data, const train::Options& options) {
  const auto loss = [&](const Batch& batch) { return rt::mean(model(batch.x)); };
  const auto reporting = [&](const Batch& batch, train::Metrics& metrics) {
    are<bool>(metrics.split() == train::Split::train, metrics.split() == train::Split::val);
    metrics.mean("a", batch.labels == 0);
    metrics.mean("a", 0.5);
    metrics.count("a", batch.labels);
    metrics.gather("a", batch.x * 2);
    metrics.record("a", {{"key", 1}});
    return train::SummedLoss(rt::sum(model(batch.x)) * 2);
  };
  static_assert(train::LossFunction<decltype(loss), Batch>);
  const train::Result result = train::fit(model, optimizer, data, loss);
  are<train::Result>(
      train::fit(model, optimizer, data, reporting, {.epochs = 3, .output = "run"}, hooks()),
      train::evaluate(model, data, loss),
      train::evaluate(model, data, reporting, options, hooks()));
  are<std::string>(optimizer.name());
  are<std::size_t>(optimizer.state_bytes());
  are<Index>(result.steps);
  are<bool>(result.stopped);
  are<std::filesystem::path>(result.output);
  are<std::map<std::string, double>>(result.metrics);
  const rt::dist::World world = train::start(options);
  are<rt::dist::World>(train::start<rt::Cpu>(options));
  are<std::map<std::string, std::string>>(*train::resumed_settings(options, world));
}

void prediction(rt::nn::Linear<float>& model, const train::Dataset<int>& set) {
  const auto lines = [](const int& batch) { return std::vector<nlohmann::json>{batch}; };
  are<std::filesystem::path>(train::predict(model, set, lines),
                             train::predict<rt::Cpu>(model, set, lines, {}));
  are<train::Hooks>(
      train::Hooks{.export_adapter = [](const std::filesystem::path&) {}, .base = nullptr});
}

void command_line(int argc, char** argv, train::Options& options, std::size_t& size) {
  namespace groups = rt::cli::groups;
  are<int>(rt::cli::run(argc, argv, {.epochs = 3}, [](const train::Options&) {}));
  rt::cli::Program program(options, "Trains.");
  program.flags()
      .add_option("--size", size)
      ->transform(rt::cli::byte_size())
      ->check(rt::cli::whole_number(1) | rt::cli::number("0", [](double x) { return x == 0; }));
  are<const char*>(groups::steps, groups::optimizer, groups::samples, groups::program,
                   groups::files, groups::prediction, groups::saving, groups::execution,
                   groups::parallel);
  are<int>(program.run(argc, argv, [] {}), program.run<rt::Cpu>(argc, argv, [] {}),
           program.run(argc, argv, [] {}, &train::start<rt::Cpu>));
}

}  // namespace api::training
