// retape's side of compare_budget.py: `budget_step MODEL MODE FOLDER`, where MODE is plain,
// checkpointed or a budget in bytes. It writes its initial weights and its batch into FOLDER, and
// then serves the requests that step_server.py describes.
#include <algorithm>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <retape/retape.hpp>

#include "figures.hpp"
#include "stopwatch.hpp"

namespace rt = retape;

namespace {

using bench::Figures;
using Values = rt::Tensor<float>;
using Indices = rt::Tensor<rt::Index>;

constexpr rt::Index batch_size = 16;

struct Workload {
  rt::ParameterList parameters;
  std::vector<Values> batch;  ///< as floats, for the peer
  std::function<void(bool)> set_training;
  std::function<Values(rt::Index samples)> loss;
};

Workload vit(rt::Index layers, bool checkpointing) {
  rt::models::VitConfig config = rt::models::vit_preset("vit-tiny");
  config.num_hidden_layers = layers;
  config.gradient_checkpointing = checkpointing;
  const auto model = std::make_shared<rt::models::VitForImageClassification<float>>(config);
  const Values images = rt::randn<float>(
      {batch_size, config.num_channels, config.image_size.height, config.image_size.width});
  const Indices labels = rt::randint(0, config.num_labels, {batch_size});
  return {rt::nn::parameters(*model),
          {images, rt::cast<float>(labels)},
          [](bool) {},
          [=](rt::Index samples) {
            return rt::cross_entropy((*model)(images.narrow(0, 0, samples)),
                                     labels.narrow(0, 0, samples));
          }};
}

/// torch_bert.py has its twin.
struct TokenClassifier {
  rt::models::Bert<float> encoder;
  rt::nn::Linear<float> head;

  void visit(auto& member) {
    member("bert", encoder);
    member("head", head);
  }
};

Workload bert(bool checkpointing) {
  constexpr rt::Index length = 128;
  const rt::models::BertConfig config{
      .hidden_size = 384, .intermediate_size = 1536, .gradient_checkpointing = checkpointing};
  const auto model = std::make_shared<TokenClassifier>(
      rt::models::Bert<float>(config, false), rt::nn::Linear<float>(config.hidden_size, 2));
  const Indices ids = rt::randint(1, config.vocab_size, {batch_size, length});
  const Indices labels = rt::randint(0, 2, {batch_size, length});
  return {rt::nn::parameters(*model),
          {rt::cast<float>(ids), rt::cast<float>(labels)},
          [=](bool training) { rt::nn::train(*model, training); },
          [=](rt::Index samples) {
            const Values logits = model->head(model->encoder({ids.narrow(0, 0, samples)}));
            return rt::cross_entropy(logits.flatten(0, 1), labels.narrow(0, 0, samples).flatten());
          }};
}

Workload workload_named(const std::string& name, bool checkpointing) {
  rt::manual_seed(0);
  if (name == "bert-12") return bert(checkpointing);
  rt::require(name == "vit-tiny" || name == "vit-tiny-24", "budget_step", "there is no model ",
              name);
  return vit(name == "vit-tiny" ? 12 : 24, checkpointing);
}

void write_start(const Workload& workload, const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  const auto append = [&](const Values& tensor) {
    file.write(reinterpret_cast<const char*>(tensor.data()),
               static_cast<std::streamsize>(tensor.numel() * sizeof(float)));
  };
  for (const rt::AnyParameter& parameter : workload.parameters) append(parameter.as<float>());
  std::ranges::for_each(workload.batch, append);
  file.close();
  rt::require(file.good(), path, "cannot be written");
}

/// VmRSS or VmHWM.
double resident_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != field + ':') continue;
  double kibibytes = 0;
  status >> kibibytes;
  return 1024 * kibibytes;
}

class Training {
 public:
  /// Idle is after a step of one sample: the optimizer's state exists, but no gradient.
  Training(Workload workload, std::optional<std::size_t> budget)
      : workload_(std::move(workload)), optimizer_(workload_.parameters, {.lr = 1e-4}) {
    workload_.set_training(false);
    first_loss_ = step(1).at("loss");
    workload_.set_training(true);
    rt::empty_cache();
    idle_bytes_ = resident_bytes("VmRSS");
    std::ofstream("/proc/self/clear_refs") << 5;  // resets VmHWM
    if (budget) budget_.emplace(*budget);
  }

  Figures step(rt::Index samples = batch_size) {
    rt::reset_peak_memory_stats();
    const std::size_t allocations = rt::memory_stats().system_allocations;
    float value = 0;
    const double seconds = bench::seconds_of([&] {
      const Values loss = workload_.loss(samples);
      value = loss.item();
      loss.backward();
      optimizer_.step();
      optimizer_.zero_grad();
    });
    const rt::MemoryStats memory = rt::memory_stats();
    return {{"seconds", seconds},
            {"loss", value},
            {"first_loss", first_loss_},
            {"peak_bytes", static_cast<double>(memory.peak_activation_bytes)},
            {"system_allocations", static_cast<double>(memory.system_allocations - allocations)},
            {"resident_bytes", resident_bytes("VmHWM") - idle_bytes_}};
  }

  Figures traced_step() {
    const rt::Trace trace;
    Figures figures = step();
    figures["planning"] = 0;
    for (const rt::TraceEvent& event : trace.events()) {
      if (event.category == "schedule") figures["planning"] += event.seconds;
      if (event.category == "recompute") figures["recomputing"] += event.seconds;
    }
    return figures;
  }

 private:
  Workload workload_;
  rt::optim::AdamW optimizer_;
  std::optional<rt::MemoryBudget> budget_;
  double first_loss_ = 0;
  double idle_bytes_ = 0;
};

}  // namespace

int main(int argc, char** argv) try {
  rt::require(argc == 4, "usage", "budget_step MODEL MODE FOLDER");
  const std::string mode = argv[2];
  Workload workload = workload_named(argv[1], mode == "checkpointed");
  write_start(workload, std::string(argv[3]) + "/start0.f32");
  workload.batch.clear();
  const bool budgeted = mode != "plain" && mode != "checkpointed";
  Training training(std::move(workload),
                    budgeted ? std::optional<std::size_t>(std::stoull(mode)) : std::nullopt);

  std::cout << "ready\n" << std::flush;
  std::string request;
  for (std::size_t steps = 0; std::cin >> request >> steps;) {
    std::vector<std::string> reply(steps);
    for (std::string& step : reply) {
      step = '[' + bench::json_of(request == "traced" ? training.traced_step() : training.step()) +
             ']';
    }
    std::cout << bench::json_of(reply) << '\n' << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
