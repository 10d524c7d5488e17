// The input is a save's header, a zero byte and the data without the checksum. In the header, the
// record is JSON and not a string, so that mutations reach its values.
#include <retape/data/json.hpp>
#include <retape/io/save_history.hpp>
#include <retape/retape.hpp>

#include "fuzz/target.hpp"
#include "limits/stored_files.hpp"

namespace {

namespace rt = retape;
using nlohmann::json;

struct Training {
  rt::Parameter<rt::bf16> weight = rt::ones<rt::bf16>({2});
  rt::Parameter<rt::bf16> unused = rt::ones<rt::bf16>({1, 3});
  rt::ParameterList parameters{{weight, "weight"}, {unused, "unused"}};
  rt::optim::AdamW optimizer{parameters};
  rt::optim::GradScaler scaler;
  rt::dist::DataParallel parallel{
      rt::dist::local_world(), parameters, {.warn = [](const std::string&) {}}};
  rt::Generator generator{5};

  rt::io::TrainingState state() {
    return {parameters, {&optimizer}, &scaler, &parallel, {&generator}};
  }

  void step() {
    optimizer.zero_grad();
    parallel.backward(scaler.scale(sum(weight)));
    scaler.step(optimizer);
    scaler.update();
    generator.draw();
  }
};

std::string with_record_as_string(std::string_view text) {
  if (rt::detail::measure_json(text).depth > rt::detail::max_json_depth) return std::string(text);
  json header = json::parse(text, nullptr, false);
  if (!header.contains("__metadata__") || !header["__metadata__"].contains("state")) {
    return std::string(text);
  }
  json& record = header["__metadata__"]["state"];
  if (!record.is_string()) record = record.dump();
  return header.dump();
}

}  // namespace

std::vector<std::string> fuzz::seeds() {
  std::vector<std::string> all;
  Training training;
  for (rt::Index step = 0; step < 2; ++step) {
    const std::filesystem::path folder = scratch_path(std::to_string(step));
    rt::io::save_state(folder, training.state(), step, {{"epoch", 1}});
    const auto [header, data] = rt::testing::read_save(folder);
    all.push_back(header.dump() + '\0' + data);
    training.step();
  }
  return all;
}

void fuzz::run(std::string_view input) {
  const auto [header, data] = split(input);
  const std::filesystem::path file = scratch_file(
      "state.safetensors", rt::testing::sealed_bytes(with_record_as_string(header), data));
  const rt::io::SavedState saved(file.parent_path());
  expect(saved.step() >= 0 && saved.step() < INT64_MAX, "a step that has a next one");

  rt::default_generator() = rt::Generator();
  Training training;
  const double lr = training.optimizer.lr();
  try {
    saved.restore(training.state());
  } catch (const rt::Error&) {
    expect(training.optimizer.lr() == lr && training.generator == rt::Generator(5),
           "a refusal that changes nothing");
    throw;
  }
  training.step();
}
