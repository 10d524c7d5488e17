// Checks the worked example in docs/architecture.md against the engine.
#include <doctest/doctest.h>

#include <fstream>
#include <string>
#include <vector>

#include <retape/retape.hpp>

#include "support/bits.hpp"

namespace worked_example_test {

namespace rt = retape;

TEST_CASE("the worked example drops, and then runs, what the manual says") {
  const rt::Tensor<float> x = rt::randn<float>({4, 4});
  const rt::Parameter<float> w1(x);
  const rt::Parameter<float> w2(x);
  const rt::testing::ActivationMeter meter;
  const rt::Tensor<float> y = rt::checkpoint([&] {
    const auto a = rt::matmul(x, w1);
    const auto b = rt::softmax(a, 1);
    return rt::matmul(b, w2);
  });

  const rt::detail::Value& b = *rt::detail::variable_of(y).value->producer->inputs[0].value;
  const rt::detail::Value& a = *b.producer->inputs[0].value;
  CHECK((a.holds == 0 && a.claims == 1 && !a.kept));
  CHECK((b.holds == 2 && b.claims == 0 && !b.kept && b.dropped_by));
  CHECK(meter.bytes() == sizeof(float) * 4 * 4);  // only y

  const rt::Trace trace;
  y.backward(x);
  std::vector<std::string> ran;
  for (const rt::TraceEvent& event : trace.events()) {
    ran.push_back(rt::detail::join(event.category, ' ', event.name));
  }

  std::ifstream page(RETAPE_SOURCE_DIR "/docs/architecture.md");
  std::vector<std::string> listed;
  for (std::string line; std::getline(page, line);) {
    // A row of the table of steps reads: | 0 | recompute `matmul` ...
    const std::string number = rt::detail::join("| ", listed.size(), " | ");
    if (!line.starts_with(number)) continue;
    std::string step = line.substr(number.size(), line.find("` ") - number.size());
    std::erase(step, '`');
    listed.push_back(step);
  }
  CHECK(ran == listed);
  CHECK((a.claims == 0 && b.holds == 0 && !b.kept));
}

}  // namespace worked_example_test
