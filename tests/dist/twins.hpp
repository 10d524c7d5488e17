// One model twice: a replica under DataParallel, and the plain run that each rank repeats alone.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include <retape/dist/group/packet.hpp>
#include <retape/mpi.hpp>

#include "support/bits.hpp"

namespace retape::testing {

/// Consecutive rows of a batch.
struct Rows {
  Index first;
  Index count;

  /// One of `parts` shares, which differ by at most one row.
  Rows share(Index part, Index parts) const {
    const Index start = count * part / parts;
    return {first + start, count * (part + 1) / parts - start};
  }
  Rows share(const dist::World& world) const { return share(world.rank(), world.size()); }

  auto of(const auto& batch) const { return batch.narrow(0, first, count); }
  double weight() const { return static_cast<double>(count); }
};

/// The same on every rank.
template <Floating T = double>
Tensor<T> shared_randn(const Shape& shape, int seed) {
  Generator generator(static_cast<std::uint64_t>(seed));
  return randn<T>(shape, &generator);
}

inline Tensor<Index> shared_randint(Index limit, const Shape& shape, int seed) {
  Generator generator(static_cast<std::uint64_t>(seed));
  return randint(0, limit, shape, &generator);
}

inline void check_same_on_all_ranks(const dist::World& world, const Bits& own) {
  const std::string text = detail::pack(own);
  CHECK(std::ranges::count(dist::all_gather(world, text), text) == world.size());
}

/// `Model` has `Element`, the type of its parameters.
template <class Model>
struct Twins {
  using T = typename Model::Element;

  explicit Twins(bool static_graph = false, const dist::World& ranks = dist::mpi_world(),
                 dist::Shard shard = dist::Shard::none)
      : world(ranks),
        parallel(world, parameters,
                 {.static_graph = static_graph,
                  .bucket_bytes = 2_KiB,
                  .warn = [this](const std::string& message) { warnings.push_back(message); },
                  .shard = shard}) {}

  /// Raw gradients: none where plain has none, the same bits on all ranks, and otherwise within
  /// `tolerance` of plain's largest element.
  void check_gradients(double tolerance = 1e-12) const {
    double largest = 0;
    for (const AnyParameter& parameter : plain_parameters) {
      for (const double element : gradient_of(parameter)) {
        largest = std::max(largest, std::abs(element));
      }
    }
    CHECK(largest > 0);
    for (std::size_t k = 0; k < parameters.size(); ++k) {
      CAPTURE(parameters[k].name());
      check_same_on_all_ranks(world, gradient_bits(parameters[k].template as<T>()));
      CHECK(parameters[k].has_grad() == plain_parameters[k].has_grad());
      CHECK(std::ranges::equal(
          gradient_of(parameters[k]), gradient_of(plain_parameters[k]),
          [&](double a, double b) { return std::abs(a - b) <= tolerance * largest; }));
    }
  }

  void check_replicas() const {
    for (const AnyParameter& parameter : parameters) {
      CAPTURE(parameter.name());
      check_same_on_all_ranks(world, bits(parameter.as<T>()));
    }
  }

  void check_and_step(double max_norm = 0) {
    if (max_norm > 0) {
      const double norm = clip_grad_norm(plain_parameters, max_norm);
      CHECK(std::abs(clip_grad_norm(parameters, max_norm) - norm) <= 1e-12 * norm);
    }
    check_gradients();
    for (optim::SGD* each : {&optimizer, &plain_optimizer}) {
      each->step();
      each->zero_grad();
    }
    check_replicas();
  }

  static std::vector<double> gradient_of(const AnyParameter& parameter) {
    if (!parameter.has_grad()) return {};
    const auto elements = parameter.as<T>().grad().to_vector();
    return {elements.begin(), elements.end()};
  }

  static Model seeded(int seed) {
    manual_seed(static_cast<std::uint64_t>(seed));
    return Model();
  }

  dist::World world;
  Model plain = seeded(0);
  Model model = seeded(world.rank());
  ParameterList plain_parameters = nn::parameters(plain);
  ParameterList parameters = nn::parameters(model);
  optim::SGD plain_optimizer{plain_parameters, {.lr = 0.05}};
  optim::SGD optimizer{parameters, {.lr = 0.05}};
  std::vector<std::string> warnings;
  dist::DataParallel parallel;
};

}  // namespace retape::testing
