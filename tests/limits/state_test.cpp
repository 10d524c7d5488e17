#include <doctest/doctest.h>

#include <string>

#include <retape/io/state/save_state.hpp>
#include <retape/io/state/saved_state.hpp>
#include <retape/retape.hpp>

#include "limits/stored_files.hpp"
#include "support/memory_cap.hpp"

namespace state_limits_test {

namespace rt = retape;
using namespace rt::testing;
using nlohmann::json;

struct Saved {
  ScratchFolder folder;
  rt::Parameter<float> weight = rt::ones<float>({1});
  rt::optim::AdamW optimizer{{rt::AnyParameter(weight, "w")}};
  rt::optim::GradScaler scaler;
  rt::io::TrainingState state{.parameters = {}, .optimizers = {&optimizer}, .scaler = &scaler};

  Saved() {
    step();
    rt::io::save_state(folder / "sound", state, 1);
  }

  void step() {
    optimizer.zero_grad();
    scaler.scale(sum(weight)).backward();
    scaler.step(optimizer);
    scaler.update();
  }

  /// With `value` at the JSON pointer `place` of its record, and a checksum that matches.
  rt::io::SavedState changed(const std::string& place, const std::string& value) const {
    auto [header, data] = read_save(folder / "sound");
    json& record = header["__metadata__"]["state"];
    record.at(json::json_pointer(place)) = json::parse(value);
    record = record.dump();
    write_file(folder / "state.safetensors", sealed_bytes(header.dump(), data));
    return rt::io::SavedState(folder / "");
  }
};

constexpr const char* counts[] = {"/step", "/optimizers/0/steps/parameter~1w",
                                  "/scaler/calm_steps"};

TEST_CASE_FIXTURE(Saved, "state: a count that is not whole, or could overflow, is refused") {
  for (const char* place : counts) {
    for (const std::string value : {"-1", "0.5", "1e+300", "true", "4611686018427387905",
                                    "9223372036854775807", "18446744073709551615"}) {
      check_capped_refusal([&] { changed(place, value).restore(state); },
                           " is " + value + ", not a whole number from 0 to 4611686018427387904");
    }
  }
}

TEST_CASE_FIXTURE(Saved, "state: training goes on from the largest counts") {
  CHECK(changed("/step", "4611686018427387904").step() == rt::Index{1} << 62);
  for (const char* place : counts) {
    changed(place, "4611686018427387904").restore(state);
    const float before = weight.to_vector()[0];
    step();
    CHECK(weight.to_vector()[0] < before);
  }
}

TEST_CASE_FIXTURE(Saved, "state: a generator has any three whole numbers of 64 bits") {
  for (const std::string value : {"-1", "0.5", "1e+300"}) {
    check_capped_refusal([&] { changed("/generators/0/0/2", value).restore(state); },
                         "seed, stream or draws is " + value + ", not a whole number");
  }
  check_capped_refusal([&] { changed("/generators/0", "1").restore(state); }, "is malformed");
  changed("/generators/0/0/0", "18446744073709551615").restore(state);
  CHECK(rt::default_generator().seed() == UINT64_MAX);
  rt::manual_seed(0);
}

}  // namespace state_limits_test
