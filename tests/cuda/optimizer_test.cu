// Users' optimizer rules and Muon on a GPU.
#include <doctest/doctest.h>

#include <retape/cuda.hpp>

#include "cuda/cpu_oracle.hpp"

#ifdef RETAPE_EMULATED
#include <emulator.hpp>
#endif

namespace cuda_tests {
namespace {

TEST_CASE("rules of both kinds and Muon give what they give on the CPU") {
  const auto actual = follow_rules<rt::Cuda>();
  const auto expected = follow_rules_on_cpu();
  CHECK(user_rules::relative_error(actual[0], expected[0]) < 1e-5);
  CHECK(user_rules::relative_error(actual[1], expected[1]) < 1e-5);
  CHECK(user_rules::relative_error(actual[2], expected[2]) < 0x1p-7);
}

TEST_CASE("a file without the GPU's backend steps a list of mixed types and devices") {
  const rt::Parameter<float, rt::Cuda> single(rt::ones<float, rt::Cuda>({}));
  const rt::Parameter<double, rt::Cuda> precise(rt::ones<double, rt::Cuda>({}));
  single.backward();
  precise.backward();
  CHECK(step_beside_a_host_parameter({single, precise}) == doctest::Approx(0.75));
  CHECK(single.item() == doctest::Approx(0.75));
  CHECK(precise.item() == doctest::Approx(0.75));
}

TEST_CASE("one launch updates weights of all narrow types, and ranges give the whole's bits") {
  const auto start = user_rules::pattern<rt::bf16, rt::Cuda>(0, {8253});
  const rt::Parameter<rt::bf16, rt::Cuda> whole(start), shared(start);
  const rt::Parameter<float, rt::Cuda> wide(rt::cast<float>(start));
  const rt::Parameter<rt::fp16, rt::Cuda> half(rt::cast<rt::fp16>(wide.detach()));
  using Optimizer = rt::optim::RuleOptimizer<user_rules::Adagrad>;
  const user_rules::Adagrad rule{.lr = 0.1, .initial_accumulator_value = 0.5};
  Optimizer all({whole, wide, half}, rule), front({shared}, rule), back({shared}, rule);
  front.set_range(shared, 0, 48);
  back.set_range(shared, 48, 8253);
  whole.backward(start);
  shared.backward(start);
  wide.backward(wide.detach());
  half.backward(half.detach());
  for (Optimizer* optimizer : {&all, &front, &back}) optimizer->step();
#ifdef RETAPE_EMULATED
  emulator::reset_counters();
#endif
  for (Optimizer* optimizer : {&all, &front, &back}) optimizer->step();
#ifdef RETAPE_EMULATED
  CHECK(emulator::counters().kernel_launches == 3);
#endif
  const auto values = [](const auto& x) { return rt::cast<float>(x).to_vector(); };
  CHECK((values(whole) != values(start)));
  CHECK((values(shared) == values(whole)));
  CHECK((values(whole) == values(rt::cast<rt::bf16>(wide.detach()))));
  CHECK((values(half) == values(rt::cast<rt::fp16>(wide.detach()))));
}

TEST_CASE("a rule that is written with ops moves no weight after a bad index") {
  const rt::Parameter<float, rt::Cuda> table(user_rules::pattern<float, rt::Cuda>(0, {4, 8}));
  const auto before = table.to_vector();
  rt::optim::Muon optimizer({table});
  const auto step = [&](rt::optim::Optimizer& rule, const auto& weight, rt::Index id) {
    rule.zero_grad();
    rt::sum(rt::embedding(rt::tensor<rt::Index, rt::Cuda>({2}, {id, 3}), weight)).backward();
    rule.step();
  };
  step(optimizer, table, 9);
  CHECK_THROWS_WITH_AS(rt::cuda::synchronize(), doctest::Contains("index 9 is out of range"),
                       rt::Error);
  CHECK(table.to_vector() == before);

  // Its momentum has not moved either, so the next step is like a first one.
  const rt::Parameter<float, rt::Cuda> twin(table.detach());
  rt::optim::Muon fresh({twin});
  step(optimizer, table, 1);
  step(fresh, twin, 1);
  CHECK(table.to_vector() != before);
  CHECK(table.to_vector() == twin.to_vector());
}

}  // namespace
}  // namespace cuda_tests
