#include <doctest/doctest.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "retape/io/safetensors/writer.hpp"
#include "retape/io/save_history.hpp"
#include "retape/retape.hpp"
#include "support/files.hpp"

namespace retape::state_test {

using doctest::Contains;
using testing::read_file;
using testing::write_file;

/// A bf16 weight of 1.0 with a constant gradient.
struct Run {
  Parameter<bf16> weight = ones<bf16>({1});
  optim::AdamW optimizer{{weight}, {.lr = 1e-4, .weight_decay = 0}};
  optim::GradScaler scaler{{.init_scale = 2, .growth_interval = 30}};
  Generator generator{5};

  io::TrainingState state() {
    return {.parameters = {},
            .optimizers = {&optimizer},
            .scaler = &scaler,
            .generators = {&generator}};
  }

  void steps(int count) {
    for (int k = 0; k < count; ++k) {
      optimizer.zero_grad();
      scaler.scale(sum(weight)).backward();
      scaler.step(optimizer);
      scaler.update();
      generator.draw();
      default_generator().draw();
    }
  }
};

struct Saves {
  testing::ScratchFolder folder;
  std::vector<std::string> warnings;
  io::SaveHistory history{folder / "saves",
                          dist::local_world(),
                          {.warn = [this](const std::string& text) { warnings.push_back(text); }}};
  Run run;

  std::string file(int step) const {
    return folder / ("saves/step-0000000" + std::to_string(step) + "/state.safetensors");
  }

  std::string listing(const std::string& name) const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder / name)) {
      names.insert(entry.path().filename().string() + ' ');
    }
    return std::accumulate(names.begin(), names.end(), std::string());
  }
};

TEST_CASE_FIXTURE(Saves, "a state that could not be read back is not saved") {
  CHECK_THROWS_WITH(io::save_state(folder / "late", run.state(), (Index{1} << 62) + 1),
                    Contains("above 2^62"));
  CHECK_THROWS_WITH(io::save_state(folder / "late", run.state(), 1, std::vector<int>(1U << 22U)),
                    Contains("more than 4194304 values"));
  CHECK(!std::filesystem::exists(folder / "late"));
}

TEST_CASE_FIXTURE(Saves, "a bf16 weight resumed at step 50 of 100 has a master of about 0.99") {
  manual_seed(3);
  run.steps(50);
  io::save_state(folder / "half", run.state(), 50, {{"epoch", 4}});
  run.steps(50);
  io::save_state(folder / "unbroken", run.state(), 100);

  manual_seed(9);
  Run resumed;
  resumed.steps(2);  // whatever it had is replaced
  const io::SavedState saved(folder / "half");
  CHECK(saved.step() == 50);
  CHECK(saved.notes()["epoch"] == 4);
  saved.restore(resumed.state());
  CHECK_FALSE(resumed.weight.has_grad());
  resumed.steps(50);
  io::save_state(folder / "resumed", resumed.state(), 100);

  const io::Safetensors file(folder / "resumed/state.safetensors");
  CHECK(file.read<float>("parameter/").item() == doctest::Approx(0.99).epsilon(1e-5));
  CHECK(resumed.scaler.get_scale() == 16);
  CHECK(resumed.generator.draws() == 100);
  CHECK(default_generator().seed() == 3);
  CHECK(read_file(file.path()) == read_file(folder / "unbroken/state.safetensors"));
}

TEST_CASE_FIXTURE(Saves, "a weight that is unfrozen only after restore keeps its master") {
  run.steps(15);
  io::save_state(folder / "half", run.state(), 15);
  run.steps(15);
  io::save_state(folder / "unbroken", run.state(), 30);

  Run resumed;
  resumed.weight.requires_grad_(false);
  io::SavedState(folder / "half").restore(resumed.state());
  resumed.weight.requires_grad_(true);
  resumed.steps(15);
  io::save_state(folder / "resumed", resumed.state(), 30);
  CHECK(read_file(folder / "resumed/state.safetensors") ==
        read_file(folder / "unbroken/state.safetensors"));
}

TEST_CASE_FIXTURE(Saves, "a restored scaler grows, though its interval has become shorter") {
  run.steps(20);
  history.save(run.state(), 20);
  run.scaler = optim::GradScaler({.growth_interval = 5});
  history.latest()->restore(run.state());
  run.steps(1);
  CHECK(run.scaler.get_scale() == 4);
}

TEST_CASE_FIXTURE(Saves, "a state must name the DataParallel of its parameters") {
  history.save(run.state(), 1);
  const dist::DataParallel parallel(dist::local_world(), {run.weight});
  CHECK_THROWS_WITH(history.latest()->restore(run.state()), Contains("give that as `parallel`"));
}

TEST_CASE_FIXTURE(Saves, "a save that cannot be opened is an error, not damage") {
  history.save(run.state(), 1);
  history.save(run.state(), 2);
  std::filesystem::remove(file(2));
  std::filesystem::create_symlink(file(2), file(2));  // unlike rights, a loop stops root too
  CHECK_THROWS_WITH(history.latest(), Contains("symbolic links"));
}

TEST_CASE_FIXTURE(Saves, "a save that does not fit names every difference and changes nothing") {
  Parameter<float> a = ones<float>({2}), b = ones<float>({3}), c = ones<float>({1});
  io::save_state(folder / "x", {.parameters = {{a, "a"}, {b, "b"}, {c, "c"}}}, 1);
  Parameter<float> new_a = zeros<float>({2}), new_b = zeros<float>({4}), d = zeros<float>({1});
  const io::SavedState saved(folder / "x");
  CHECK_THROWS_WITH(saved.restore({.parameters = {{new_a, "a"}, {new_b, "b"}, {d, "d"}}}),
                    Contains("does not fit this run: parameter/b has shape [3], not [4]; it lacks "
                             "parameter/d; this run lacks parameter/c"));
  CHECK(new_a.to_vector() == std::vector{0.0F, 0.0F});

  history.save(run.state(), 1);
  optim::SGD sgd({run.weight});
  CHECK_THROWS_WITH(history.latest()->restore({.parameters = {}, .optimizers = {&sgd}}),
                    Contains("its optimizer is AdamW with 2 moments, not SGD with 0 moments; it "
                             "has 2 generators, not 1"));
}

TEST_CASE_FIXTURE(Saves, "any changed bit or lost byte is damage, and latest passes over it") {
  CHECK_FALSE(history.latest());
  run.steps(1);
  history.save(run.state(), 1);
  history.save(run.state(), 2);
  const std::string whole = read_file(file(2));
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] = static_cast<char>(changed[at] ^ 1 << at % 8);
    for (const std::string& bytes : {changed, whole.substr(0, at)}) {
      write_file(file(2), bytes);
      CHECK(history.latest()->step() == 1);
    }
  }
  std::filesystem::remove(file(2));
  CHECK(history.latest()->step() == 1);
  CHECK(warnings.size() == 2 * whole.size() + 1);
  CHECK(warnings.back().find(file(2)) != std::string::npos);
  history.save(run.state(), 2);
  CHECK(history.latest()->step() == 2);
}

TEST_CASE_FIXTURE(Saves, "a save of a newer format is refused, not passed over") {
  history.save(run.state(), 1);
  history.save(run.state(), 2);
  detail::SafetensorsWriter().write(file(2),
                                    {{"format", "retape-training-state"}, {"version", "3"}}, true);
  CHECK_THROWS_WITH(history.latest(), Contains("has version 3, but this retape reads up to 2"));
}

TEST_CASE_FIXTURE(Saves, "a write that fails at any byte leaves the earlier saves whole") {
  run.steps(1);
  history.save(run.state(), 1);
  const std::string good = read_file(file(1));
  rlimit usual{};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  for (rlim_t room = 0; room < good.size(); room += 37) {
    for (const int step : {1, 2}) {
      std::string message;
      const rlimit tight{room, usual.rlim_max};
      setrlimit(RLIMIT_FSIZE, &tight);
      try {
        history.save(run.state(), step);
      } catch (const Error& error) {
        message = error.what();
      }
      setrlimit(RLIMIT_FSIZE, &usual);
      CHECK(message.ends_with("state.safetensors: File too large"));
      CHECK(read_file(file(1)) == good);
      CHECK(listing("saves") == "step-00000001 ");
      CHECK(listing("saves/step-00000001") == "state.safetensors ");
    }
  }
  std::signal(SIGXFSZ, handler);
}

TEST_CASE_FIXTURE(Saves, "old saves go only on request, and later ones are set aside whole") {
  for (const int step : {1, 2, 3, 9}) history.save(run.state(), step);
  std::filesystem::create_directories(folder / "saves/.step-00000007.partial");
  write_file(folder / "saves/step-notes.txt", "the user's");
  history.save(run.state(), 4);
  history.prune(4, 2);
  CHECK(listing("saves") == "step-00000003 step-00000004 step-00000009 step-notes.txt ");

  CHECK(history.set_aside_after(4) == folder / "saves/earlier-1");
  CHECK(history.set_aside_after(3) == folder / "saves/earlier-2");
  CHECK_FALSE(history.set_aside_after(3));
  CHECK(history.latest()->step() == 3);
  CHECK(io::SavedState(folder / "saves/earlier-1/step-00000009").step() == 9);
}

}  // namespace retape::state_test
