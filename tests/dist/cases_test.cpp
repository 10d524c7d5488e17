// Ways to divide a step among ranks and micro-batches, each of which must equal the plain run.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include <retape/mpi.hpp>

#include "dist/spy.hpp"
#include "dist/stand_ins.hpp"

namespace cases_test {

namespace rt = retape;
using namespace rt::testing;
using rt::Index;
using Value = rt::Tensor<double>;

constexpr Rows whole_batch{0, batch_size};

struct LayerDrop {
  using Element = double;
  Encoder<> encoder{4};

  void visit(auto& member) { member("encoder", encoder); }

  /// In step 0, no rank uses block 3.
  Value loss(const Pass& pass, int rank) const {
    Value x = pass.patches();
    for (int k = 0; k < 4; ++k) {
      if (k == (pass.step + rank) % 3 || (k == 3 && pass.step == 0)) continue;
      x = pass.segment([&] { return encoder.blocks[k](x); });
    }
    return rt::mean(rt::square(x));
  }
};

TEST_CASE("ranks that skip other layers in each step add zeros for them") {
  Twins<LayerDrop> twins;
  const rt::dist::World& world = twins.world;
  for (int step = 0; step < 3; ++step) {
    for (int rank = 0; rank < world.size(); ++rank) {
      (twins.plain.loss({step, {2L * rank, 2}}, rank) / world.size()).backward();
    }
    twins.parallel.backward(twins.model.loss({step, {2L * world.rank(), 2}, world}, world.rank()));
    CHECK(twins.model.encoder.blocks[3].mlp_norm.weight.has_grad() == (step > 0));
    twins.check_and_step();
  }
}

TEST_CASE("static_graph with accumulation from the first step reduces once per step") {
  const SpiedWorld spied;
  Twins<Roberta> twins(true, spied.world);
  for (int step = 0; step < 3; ++step) {
    twins.plain.loss({step}).backward();
    const Rows first = whole_batch.share(twins.world).share(0, 2);
    const Rows second = whole_batch.share(twins.world).share(1, 2);
    spied.spy.sums.clear();
    twins.parallel.accumulate(twins.model.loss({step, first, twins.world}), first.weight());
    CHECK(spied.spy.sums.empty());
    twins.parallel.backward(twins.model.loss({step, second, twins.world}), second.weight());
    CHECK(spied.spy.sums.size() == twins.parallel.schedule().buckets.size());
    twins.check_and_step();
  }
}

TEST_CASE("a layer that is unfrozen after the first step is reduced from then on") {
  for (const bool static_graph : {false, true}) {
    Twins<LockedClip> twins(static_graph);
    for (int step = 0; step < 3; ++step) {
      backward_on_both(twins, step);
      CHECK(twins.model.stem.weight.has_grad() == (step > 0));
      twins.check_and_step();
      rt::nn::unfreeze(twins.model.stem);
      rt::nn::unfreeze(twins.plain.stem);
    }
  }
}

/// Rank 0 has three batches of two rows, and the others five. Without one, a rank runs an empty
/// one.
template <class Model>
void check_uneven_epochs() {
  Twins<Model> twins;
  const rt::dist::World& world = twins.world;
  int step = 0;
  for (;; ++step) {
    const auto count_on = [&](int rank) { return step < (rank == 0 ? 3 : 5) ? 2 : 0; };
    Rows all{0, 0};
    Rows own{0, count_on(world.rank())};
    for (int rank = 0; rank < world.size(); ++rank) {
      if (rank == world.rank()) own.first = all.count;
      all.count += count_on(rank);
    }
    if (twins.parallel.backward(twins.model.loss({step, own, world}), own.weight()) == 0) break;
    twins.plain.loss({step, all}).backward();
    twins.check_and_step();
  }
  CHECK(step == (world.size() == 1 ? 3 : 5));
  CHECK_FALSE(twins.model.words.weight.has_grad());
}

TEST_CASE("ranks with three and five batches finish with the same weights") {
  check_uneven_epochs<Roberta>();
}

TEST_CASE("so they do with a gathering loss") { check_uneven_epochs<LockedClip>(); }

TEST_CASE("ranks may differ in their numbers of micro-batches while a gather is open") {
  Twins<LockedClip> twins;
  const rt::dist::World& world = twins.world;
  const Rows rows = whole_batch.share(world);
  const Value idle_gather = rt::dist::all_gather(world, twins.model.logit_scale.reshape({1}));
  for (int step = 0; step < 3; ++step) {
    // Rank r has r more micro-batches, of weight 1 and with no gather, after the gathering one.
    const double extras = world.size() * (world.size() - 1) / 2.0;
    const Value plain_extras = rt::square(twins.plain.logit_scale) * extras;
    ((twins.plain.loss({step}) * batch_size + plain_extras) / (batch_size + extras)).backward();

    Value loss = twins.model.loss({step, rows, world});
    double weight = rows.weight();
    for (int extra = 0; extra < world.rank(); ++extra) {
      twins.parallel.accumulate(loss, std::exchange(weight, 1));
      loss = rt::square(twins.model.logit_scale);
    }
    CHECK(twins.parallel.backward(loss, weight) == batch_size + extras);
    twins.check_and_step();
  }
}

struct Tagger {
  using Element = double;
  Encoder<> encoder;

  void visit(auto& member) { member("encoder", encoder); }

  Value loss(const Pass& pass, const rt::Tensor<Index>& labels) const {
    return rt::cross_entropy(encoder(pass.patches(24), pass).flatten(0, 1),
                             pass.rows.of(labels).flatten());
  }
};

// On one rank this is 1x4, and on two 2x2.
TEST_CASE("micro-batches with 1, 7, 0 and 24 labelled tokens give the summed loss over 32") {
  const std::array<Index, 4> labelled{1, 7, 0, 24};
  const auto is_labelled = rt::arange<Index>(24) < rt::tensor<Index>({4, 1}, labelled);
  Twins<Tagger> twins;
  for (int step = 0; step < 3; ++step) {
    const rt::Tensor<Index> labels =
        rt::masked_fill(shared_randint(width, {4, 24}, step), !is_labelled, -100);
    twins.plain.loss({step, {0, 4}}, labels).backward();
    const Rows own = Rows{0, 4}.share(twins.world);
    for (Index row = own.first; row < own.first + own.count; ++row) {
      const Value loss = twins.model.loss({step, {row, 1}, twins.world}, labels);
      const auto tokens = static_cast<double>(labelled.at(row));
      if (row + 1 < own.first + own.count) {
        twins.parallel.accumulate(loss, tokens);
      } else {
        CHECK(twins.parallel.backward(loss, tokens) == 32);
      }
    }
    twins.check_and_step();
  }
}

TEST_CASE("AdamW passes over an unused weight, and decays one with a zero gradient") {
  const rt::dist::World world = rt::dist::mpi_world();
  const rt::Parameter<double> rare(rt::ones<double>({}));
  const rt::Parameter<double> flat(rt::ones<double>({}));
  const rt::Parameter<double> plain(rt::ones<double>({}));
  const rt::optim::AdamWOptions options{.lr = 0.1, .weight_decay = 0.5};
  rt::optim::AdamW optimizer({rare, flat}, options);
  rt::optim::AdamW plain_optimizer({plain}, options);
  rt::dist::DataParallel parallel(world, {rare, flat});

  // Plain never sees the middle step, so equal results show that moments and step count stayed.
  for (int step = 0; step < 3; ++step) {
    Value loss = flat * 0;
    if (step != 1) {
      loss += rare * rare * (step + 1);
      (plain * plain * (step + 1)).backward();
      plain_optimizer.step();
    }
    parallel.backward(loss);
    CHECK(rare.has_grad() == (step != 1));
    optimizer.step();
    CHECK(std::abs(rare.item() - plain.item()) < 1e-12);
    CHECK(std::abs(flat.item() - std::pow(0.95, step + 1)) < 1e-12);
    rt::nn::zero_grad(rt::ParameterList{rare, flat, plain});
  }
}

TEST_CASE("clipping counts a tied weight once, after unscaling") {
  Twins<Roberta> twins;
  rt::optim::GradScaler scaler({.init_scale = 1024});
  const Rows rows = whole_batch.share(twins.world);
  for (int step = 0; step < 3; ++step) {
    twins.plain.loss({step}).backward();
    double squares = 0;
    for (const rt::AnyParameter& parameter : twins.plain_parameters) {
      CHECK(parameter.name() != "decoder.weight");
      for (const double element : twins.gradient_of(parameter)) squares += element * element;
    }
    const double norm = std::sqrt(squares);
    rt::nn::zero_grad(twins.plain);
    (twins.plain.loss({step}) * (0.5 / (norm + 1e-6))).backward();

    twins.parallel.backward(scaler.scale(twins.model.loss({step, rows, twins.world})),
                            rows.weight());
    scaler.unscale_(twins.optimizer);
    CHECK(norm > 0.5);
    CHECK(std::abs(rt::clip_grad_norm(twins.parameters, 0.5) / norm - 1) < 1e-12);
    twins.check_and_step();
    scaler.update();
  }
}

TEST_CASE("eight pairs give one batch's gradients, however ranks and chunks divide them") {
  Twins<LockedClip> twins;
  const rt::dist::World& world = twins.world;
  Rows rows = whole_batch.share(world);
  Index chunks = 1;
  SUBCASE("evenly") { chunks = 1; }
  SUBCASE("in two checkpointed chunks per rank") { chunks = 2; }
  SUBCASE("as six and two") {
    if (world.size() > 1) {
      rows = world.rank() == 0 ? Rows{0, 6} : Rows{6, 2}.share(world.rank() - 1, world.size() - 1);
    }
  }
  for (int step = 0; step < 3; ++step) {
    twins.plain.loss({step}).backward();
    twins.parallel.backward(twins.model.loss({step, rows, world}, chunks), rows.weight());
    twins.check_and_step();
  }
}

}  // namespace cases_test
