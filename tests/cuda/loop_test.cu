// train::fit on GPUs, on any number of ranks. It reads each step's numbers a step late.
#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <atomic>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <retape/cuda.hpp>
#include <retape/train.hpp>

#include "cuda/ranks.hpp"
#include "support/files.hpp"

namespace nccl_tests {
namespace {

/// Ten steps of a classifier, in which sample k is in step 1 + k / ranks.
struct Loop : Ranks {
  struct Batch {
    rt::Pinned<float, rt::Cuda> inputs;
    rt::Index sample;
  };

  rt::testing::ScratchFolder own_folder;
  std::string output = dist::all_gather(world, std::string(own_folder / "run")).front();
  rt::train::Options options{.batch_size = 1,
                             .shuffle = false,
                             .clip_grad_norm = 1,
                             .output = output,
                             .world = world,
                             .quiet = true};
  rt::train::Hooks hooks;
  /// Each fault is on the last rank, in the step with that number.
  rt::Index infinite_input = 0, bad_label = 0, bad_sample = 0;
  std::function<void(rt::Index step)> before_forward, after_forward;

  void fit() {
    const auto strikes = [&](rt::Index step, rt::Index sample) {
      return sample == step * size - 1;
    };
    const auto batch = [&](rt::train::Samples samples, rt::Index /*epoch*/) {
      rt::require(!strikes(bad_sample, samples[0]), "sample", "it is corrupt");
      const float value =
          strikes(infinite_input, samples[0]) ? INFINITY : std::sin(samples[0] + 1.0F);
      return Batch{{{1, 4}, std::vector<float>(4, value)}, samples[0]};
    };
    rt::manual_seed(0);
    rt::nn::Linear<float, rt::Cuda> model(4, 3);
    rt::optim::AdamW optimizer(rt::nn::parameters(model));
    const auto loss = [&](const Batch& one, rt::train::Metrics& metrics) {
      if (before_forward) before_forward(1 + one.sample / size);
      const auto logits = model(one.inputs.upload());
      metrics.mean("logit", logits);
      const rt::Index label = strikes(bad_label, one.sample) ? 9 : one.sample % 3;
      auto result = rt::cross_entropy(logits, rt::tensor<rt::Index, rt::Cuda>({1}, {label}));
      if (after_forward) after_forward(1 + one.sample / size);
      return result;
    };
    const rt::train::Data<Batch> data{.train = {.size = 10 * size, .batch = batch, .checksum = 1}};
    rt::train::fit(model, optimizer, data, loss, options, hooks);
  }

  std::vector<double> logged(const std::string& key) const {
    std::vector<double> values;
    dist::barrier(world);
    std::ifstream lines(output + "/metrics.jsonl");
    for (std::string line; std::getline(lines, line);) {
      values.push_back(nlohmann::json::parse(line).at(key).get<double>());
    }
    dist::barrier(world);
    return values;
  }

  bool has_saved(int step) const {
    dist::barrier(world);
    const bool found =
        std::filesystem::exists(output + "/checkpoints/step-0000000" + std::to_string(step));
    dist::barrier(world);
    return found;
  }
};

TEST_CASE_FIXTURE(Loop, "numbers that are read late are those that are read at once") {
  fit();
  const std::vector<std::string> keys{"step", "loss", "grad_norm", "logit"};
  std::vector<std::vector<double>> late;
  for (const std::string& key : keys) late.push_back(logged(key));
  CHECK(late[0] == std::vector<double>{1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
  options.save_every = 1;
  fit();
  for (std::size_t k = 0; k < keys.size(); ++k) CHECK(logged(keys[k]) == late[k]);
}

TEST_CASE_FIXTURE(Loop, "a step that fails is found before any later save") {
  std::string message;
  SUBCASE("a loss that is not finite") {
    infinite_input = 5;
    message = "the loss of step 5 is";
  }
  SUBCASE("a bad label") {
    bad_label = 5;
    message = "cross_entropy: index 9";
  }
  // The next save is due at that step or the one after it, or a corrupt sample asks for one.
  for (const int next_save : {5, 6, 0}) {
    CAPTURE(next_save);
    options.save_every = next_save > 0 ? next_save : 100;
    bad_sample = next_save > 0 ? 0 : 6;
    CHECK_THROWS_WITH_AS(fit(), doctest::Contains(message.c_str()), rt::Error);
    CHECK(logged("step").size() == 4);
    CHECK(!has_saved(5));
    CHECK(!has_saved(6));
  }
}

TEST_CASE_FIXTURE(Loop,
                  "a corrupt sample or a failing hook costs no step, and no line of metrics") {
  SUBCASE("a sample") { bad_sample = 7; }
  SUBCASE("a hook") {
    hooks.after_step = [](rt::Index step) { rt::require(step != 6, "hook", "it is corrupt"); };
  }
  CHECK_THROWS_WITH_AS(fit(), doctest::Contains("it is corrupt"), rt::Error);
  CHECK(logged("step").size() == 6);
  CHECK(has_saved(6));
}

#ifdef RETAPE_EMULATED
TEST_CASE_FIXTURE(Loop, "the host waits for no kernel of a step until it has queued the next") {
  // A gate before each step's first kernel opens only when the next step is queued: all of it on
  // one rank, and its forward pass on several. A gate that the host waits for gives up.
  struct Gates {
    std::atomic<rt::Index> open_to = 0;
    std::atomic<int> passed = 0;
    std::atomic<int> given_up = 0;
  };
  const auto gates = std::make_shared<Gates>();
  before_forward = [&](rt::Index step) {
    if (step <= 2 || step == 10) return;  // the first two and the last are read at once
    const auto end = std::chrono::steady_clock::now() + 20s;
    REQUIRE(emulator::enqueue(compute, [gates, step, end] {
              if (gates->open_to >= step) return ++gates->passed > 0;
              return std::chrono::steady_clock::now() > end && ++gates->given_up > 0;
            }) == cudaSuccess);
  };
  (size > 1 ? after_forward : hooks.after_step) = [&](rt::Index step) {
    gates->open_to = step - 1;
  };
  fit();
  CHECK(gates->passed == 7);
  CHECK(gates->given_up == 0);
}
#endif

}  // namespace
}  // namespace nccl_tests
