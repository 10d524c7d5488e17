// The five models whose mix of checkpointing and data parallelism fails in PyTorch.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include <retape/mpi.hpp>

#include "dist/real_models.hpp"
#include "dist/spy.hpp"
#include "dist/stand_ins.hpp"

namespace founding_cases_test {

namespace rt = retape;
using namespace rt::testing;
using namespace rt::literals;
using Names = std::vector<std::string>;

bool with_and_without_static_graph() {
  bool static_graph = false;
  SUBCASE("without static_graph") { static_graph = false; }
  SUBCASE("with static_graph") { static_graph = true; }
  return static_graph;
}

Names with_gradients(const rt::ParameterList& parameters) {
  Names names;
  for (const rt::AnyParameter& parameter : parameters) {
    if (parameter.has_grad()) names.push_back(parameter.name());
  }
  std::ranges::sort(names);
  return names;
}

/// Three steps, in each of which all parameters but `idle` ones are reduced, once.
template <class Model>
void check_three_steps(Twins<Model>& twins, std::size_t idle) {
  for (int step = 0; step < 3; ++step) {
    CAPTURE(step);
    backward_on_both(twins, step);
    const rt::Schedule& schedule = twins.parallel.schedule();
    CHECK(std::ranges::count(schedule.steps, rt::Schedule::Action::recompute,
                             &rt::Schedule::Step::action) > 0);
    Names reduced;
    for (const rt::Schedule::Bucket& bucket : schedule.buckets) {
      reduced.insert(reduced.end(), bucket.parameters.begin(), bucket.parameters.end());
    }
    std::ranges::sort(reduced);
    CHECK(reduced == with_gradients(twins.parameters));
    CHECK(reduced.size() == twins.parameters.size() - idle);
    twins.check_and_step();
  }
}

template <class Model>
void check_reported_once(const Twins<Model>& twins, const std::string& layer) {
  const std::string report = "2 trainable parameters got no gradient on any rank so far: " + layer +
                             ".weight, " + layer + ".bias";
  CHECK(twins.warnings == (twins.world.rank() == 0 ? Names{report} : Names{}));
}

std::size_t frozen(const rt::ParameterList& parameters) {
  return parameters.filter([](const auto& parameter) { return !parameter.requires_grad(); }).size();
}

TEST_CASE("locked CLIP: every unlocked block gets the gradient of the whole batch") {
  Twins<LockedClip> twins(with_and_without_static_graph());
  CHECK(frozen(twins.parameters) == 2 + twins.parameters.matching("image.blocks.0.*").size());
  check_three_steps(twins, frozen(twins.parameters));
  CHECK(twins.model.logit_scale.item() != 1.5);
  CHECK(twins.warnings.empty());
}

TEST_CASE("BLIP-2: gradients pass a frozen decoder, and the unused layer is reported once") {
  Twins<Blip2<double>> twins(with_and_without_static_graph());
  const Bits before = bits(twins.model.text_layer.weight);
  check_three_steps(twins, frozen(twins.parameters) + 2);
  CHECK(bits(twins.model.text_layer.weight) == before);
  check_reported_once(twins, "text_layer");
}

TEST_CASE_TEMPLATE("BLIP-2 in fp16: one rank's overflow skips the step on all", Model,
                   Blip2<rt::fp16>, RealBlip2<rt::fp16>) {
  Twins<Model> twins(with_and_without_static_graph());
  const rt::ParameterList& parameters = twins.parameters;
  const rt::ParameterList& plain_parameters = twins.plain_parameters;
  const rt::dist::World& world = twins.world;
  const auto queries = parameters.matching("quer*")[0].as<rt::fp16>();
  rt::optim::GradScaler scaler({.init_scale = 1024});
  for (int step = 0; step < 4; ++step) {
    CAPTURE(step);
    const bool overflows = step == 1;
    const Bits before = bits(queries);
    const Rows rows = Rows{0, batch_size}.share(world);
    const double blow_up = overflows && world.rank() == world.size() - 1 ? 1e9 : 1;
    twins.parallel.backward(scaler.scale(twins.model.loss({step, rows, world}) * blow_up),
                            rows.weight() / batch_size);
    if (!overflows) {
      // fp16 rounds each share's gradients on their own, so plain takes the same shares.
      for (int rank = 0; rank < world.size(); ++rank) {
        const Rows share = Rows{0, batch_size}.share(rank, world.size());
        (scaler.scale(twins.plain.loss({step, share})) * (share.weight() / batch_size)).backward();
      }
      twins.check_gradients(1e-6);
    }
    CHECK(scaler.step(twins.optimizer) == !overflows);
    scaler.update();
    twins.check_replicas();
    CHECK((bits(queries) == before) == overflows);
    for (std::size_t k = 0; k < twins.parameters.size(); ++k) {
      const rt::Parameter<rt::fp16> parameter = parameters[k].as<rt::fp16>();
      CHECK(rt::all(rt::isfinite(parameter)).item());
      // A last bit of a master could round to another fp16 weight, which is no fault.
      plain_parameters[k].as<rt::fp16>().copy_(parameter.detach());
    }
    rt::nn::zero_grad(twins.parameters + twins.plain_parameters);
  }
  CHECK(scaler.get_scale() == 512);
  CHECK(twins.warnings.size() == (world.rank() == 0 ? 1 : 0));
}

TEST_CASE_TEMPLATE("siamese BERT: the calls' gradients add up, and are reduced once", Model,
                   Siamese<2>, Siamese<3>) {
  Twins<Model> twins(with_and_without_static_graph());
  check_three_steps(twins, 0);
  CHECK(twins.warnings.empty());
}

TEST_CASE("ViTDet: in-place ReLUs in a shared head equal the out-of-place ones") {
  Twins<VitDet> twins(with_and_without_static_graph());
  check_three_steps(twins, 0);
  CHECK(twins.warnings.empty());
}

TEST_CASE("ViTDet: the gradient of a 1x1 convolution is written straight into its bucket") {
  const SpiedWorld spied;
  const rt::Parameter<double> weight(rt::ones<double>({256, 256, 1, 1}));
  rt::dist::DataParallel parallel(spied.world, {weight},
                                  {.static_graph = with_and_without_static_graph()});
  const rt::Tensor<double> loss = rt::checkpoint(
      [&] { return rt::sum(rt::linear(rt::ones<double>({1, 256}), weight.flatten(1))); });
  const ActivationMeter meter;
  parallel.backward(loss);

  CHECK(meter.peak() < 32_KiB);  // a gradient on its way to the bucket would take 512 KiB
  REQUIRE(spied.spy.sums.size() == 1);
  CHECK(spied.spy.sums.front().region.data ==
        rt::detail::state_of(weight).gradient.total().address());
  CHECK(rt::amin(weight.grad()).item() == doctest::Approx(1).epsilon(1e-12));
}

TEST_CASE("RoBERTa: a tied matrix has one gradient and one update, and the pooler none") {
  Twins<Roberta> twins(with_and_without_static_graph());
  const Bits pooler = bits(twins.model.pooler.weight);
  check_three_steps(twins, 2);
  CHECK(bits(twins.model.pooler.weight) == pooler);
  check_reported_once(twins, "pooler");

  backward_on_both(twins, 3);
  const rt::Parameter<double>& table = twins.model.words.weight;
  const rt::Tensor<double> expected = (table - table.grad() * twins.optimizer.lr()).detach();
  twins.check_and_step();
  CHECK(rt::amax(rt::abs(twins.model.decoder.weight - expected)).item() < 1e-15);
}

/// The library's own classes: checkpointed per block, under a budget, or both.
template <class Model>
void check_real_model(const Names& idle_globs, std::size_t frozen_count = 0) {
  for (const int mode : {0, 1, 2}) {
    CAPTURE(mode);
    Twins<Model> twins(mode == 2);
    twins.model.checkpointed = mode != 1;
    rt::ParameterList idle;
    for (const std::string& glob : idle_globs) idle = idle + twins.parameters.matching(glob);
    CHECK(idle.empty() == idle_globs.empty());
    CHECK(frozen(twins.parameters) == frozen_count);
    for (int step = 0; step < 3; ++step) {
      CAPTURE(step);
      const Pass pass{step, Rows{0, batch_size}.share(twins.world), twins.world};
      const auto peak_of_pass = [&] {
        rt::nn::zero_grad(twins.parameters);
        const ActivationMeter meter;
        twins.parallel.backward(twins.model.loss(pass), twins.model.weight(pass));
        return meter.peak();
      };
      const std::size_t allowed = peak_of_pass() * (mode == 1 ? 70 : 90) / 100;
      if (mode > 0) {
        const rt::MemoryBudget budget(rt::memory_stats().activation_bytes + allowed);
        CHECK(peak_of_pass() <= allowed);
      }
      CHECK(std::ranges::count(twins.parallel.schedule().steps, rt::Schedule::Action::recompute,
                               &rt::Schedule::Step::action) > 0);
      twins.plain.loss({step}).backward();
      CHECK(with_gradients(idle).empty());
      CHECK(with_gradients(twins.parameters).size() ==
            twins.parameters.size() - idle.size() - frozen_count);
      twins.check_and_step();
    }
    CHECK(twins.warnings.size() == (twins.world.rank() == 0 && !idle.empty() ? 1 : 0));
  }
}

TEST_CASE("the founding cases hold for the real models, with checkpointing and with a budget") {
  SUBCASE("locked CLIP, with a local loss") { check_real_model<RealClip<true>>({}, 5 + 16); }
  SUBCASE("locked CLIP, with the whole loss") { check_real_model<RealClip<false>>({}, 5 + 16); }
  SUBCASE("BLIP-2") {
    check_real_model<RealBlip2<double>>({"*.layer.?.intermediate.*", "*.layer.?.output.*"},
                                        4 + 2 * 16);
  }
  SUBCASE("siamese BERT") { check_real_model<RealSiamese>({}); }
  SUBCASE("ViTDet") { check_real_model<RealVitDet>({}); }
  SUBCASE("RoBERTa") { check_real_model<RealRoberta>({"*pooler.*"}); }
}

}  // namespace founding_cases_test
