// retape's side of compare_ddp.py and compare_sharding.py: `vit_step PRESET BATCH THREADS FOLDER`,
// alone or under mpirun. Each rank writes its initial weights and its batch into FOLDER, and then
// serves the requests that step_server.py describes.
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <retape/mpi.hpp>

#include "../support/figures.hpp"
#include "../support/stopwatch.hpp"
#include "../support/sum_over_ranks.hpp"
#include "traced_communicator.hpp"

namespace rt = retape;

namespace {

using bench::Figures;
using bench::json_of;

struct Batch {
  rt::Tensor<float> images;
  rt::Tensor<rt::Index> labels;
};

Batch batch_of_rank(const rt::models::VitConfig& config, rt::Index size, int rank) {
  rt::manual_seed(1 + rank);
  return {rt::randn<float>(
              {size, config.num_channels, config.image_size.height, config.image_size.width}),
          rt::randint(0, config.num_labels, {size})};
}

/// Every instance starts from the same weights.
class Training {
 public:
  Training(const rt::models::VitConfig& config, Batch batch)
      : model_(seeded_model(config)),
        optimizer_(rt::nn::parameters(model_), {.lr = 1e-4}),
        batch_(std::move(batch)) {}

  void write_start(const std::string& path) const {
    std::ofstream file(path, std::ios::binary);
    const auto append = [&](const rt::Tensor<float>& tensor) {
      file.write(reinterpret_cast<const char*>(tensor.data()),
                 static_cast<std::streamsize>(tensor.numel() * sizeof(float)));
    };
    for (const rt::AnyParameter& parameter : optimizer_.parameters()) append(parameter.as<float>());
    append(batch_.images);
    append(rt::cast<float>(batch_.labels));
    file.close();
    rt::require(file.good(), path, "cannot be written");
  }

  void join(const rt::dist::World& world, rt::dist::Shard shard = rt::dist::Shard::none) {
    parallel_.emplace(world, rt::nn::parameters(model_),
                      rt::dist::DataParallelOptions{.shard = shard});
  }

  const rt::Schedule& schedule() const { return parallel_.value().schedule(); }

  Figures step() {
    float value = 0;
    const double seconds = bench::seconds_of([&] {
      const auto loss = rt::cross_entropy(model_(batch_.images), batch_.labels);
      value = loss.item();
      if (parallel_) {
        parallel_->backward(loss);
      } else {
        loss.backward();
      }
      optimizer_.step();
      optimizer_.zero_grad();
    });
    return {{"seconds", seconds}, {"loss", value}};
  }

 private:
  using Model = rt::models::VitForImageClassification<float>;

  static Model seeded_model(const rt::models::VitConfig& config) {
    rt::manual_seed(0);
    return Model(config);
  }

  Model model_;
  rt::optim::AdamW optimizer_;
  Batch batch_;
  std::optional<rt::dist::DataParallel> parallel_;
};

Figures traced_step(Training& training) {
  const rt::Trace trace;
  Figures figures = training.step();
  for (const rt::TraceEvent& event : trace.events()) {
    if (event.category == "schedule") figures["schedule"] += event.seconds;
    if (event.name == "header") figures["header"] += event.seconds;
    if (event.name == "wait for buckets") figures["wait"] += event.seconds;
    if (event.name == bench::TracedCommunicator::event) figures["polls"] += event.seconds;
  }
  return figures;
}

/// The all-reduces of a step, one after another, with no computation beside them.
Figures buckets_alone(const rt::dist::World& world, const rt::Schedule& schedule) {
  std::vector<std::vector<float>> buckets;
  double bytes = 0;
  for (const rt::Schedule::Bucket& bucket : schedule.buckets) {
    buckets.emplace_back(bucket.bytes / sizeof(float), 1.0F);
    bytes += static_cast<double>(bucket.bytes);
  }
  rt::dist::barrier(world);
  const double seconds = bench::seconds_of([&] {
    for (std::vector<float>& bucket : buckets) bench::sum_over_ranks(world.communicator(), bucket);
  });
  return {{"seconds", seconds}, {"buckets", static_cast<double>(buckets.size())}, {"bytes", bytes}};
}

void serve(const rt::dist::World& world, const rt::models::VitConfig& config, rt::Index batch_size,
           const std::string& folder) {
  const Batch batch = batch_of_rank(config, batch_size, world.rank());
  // Each mode has a model, so that plain steps neither use buckets nor make the replicas drift
  // apart.
  Training plain(config, batch);
  Training replica(config, batch);
  replica.join(rt::dist::World(std::make_unique<bench::TracedCommunicator>(world.communicator())));
  Training sharded_state(config, batch);
  sharded_state.join(world, rt::dist::Shard::optimizer);
  Training sharded_gradients(config, batch);
  sharded_gradients.join(world, rt::dist::Shard::gradients);
  plain.write_start(folder + "/start" + std::to_string(world.rank()) + ".f32");
  const std::map<std::string, std::function<Figures()>> modes{
      {"plain", [&] { return plain.step(); }},
      {"parallel", [&] { return replica.step(); }},
      {"optimizer", [&] { return sharded_state.step(); }},
      {"gradients", [&] { return sharded_gradients.step(); }},
      {"traced", [&] { return traced_step(replica); }},
      {"buckets", [&] { return buckets_alone(world, replica.schedule()); }}};

  rt::dist::barrier(world);
  if (world.rank() == 0) std::cout << "ready\n" << std::flush;
  std::string mode;
  for (std::size_t steps = 0; std::cin >> mode >> steps;) {
    rt::require(modes.contains(mode), "vit_step", "there is no mode ", mode);
    std::vector<std::string> reply(steps);
    for (std::string& step : reply) {
      rt::dist::barrier(world);
      step = json_of(rt::dist::all_gather(world, json_of(modes.at(mode)())));
    }
    if (world.rank() == 0) std::cout << json_of(reply) << '\n' << std::flush;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  rt::require(argc == 5, "usage", "vit_step PRESET BATCH THREADS FOLDER");
  const rt::dist::World world =
      rt::dist::launched() ? rt::dist::mpi_world() : rt::dist::local_world();
  rt::set_num_threads(std::stoi(argv[3]));
  serve(world, rt::models::vit_preset(argv[1]), std::stoll(argv[2]), argv[4]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
