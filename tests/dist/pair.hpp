#pragma once

#include <doctest/doctest.h>

#include <retape/mpi.hpp>

namespace retape::testing {

/// Two parameters and a buffer, which are 1, 5 and 9 on rank 0.
struct Pair {
  dist::World world = dist::mpi_world();
  bool last = world.rank() == world.size() - 1;
  Parameter<double> a{full<double>({1}, 1 + world.rank())};
  Parameter<double> b{full<double>({1}, 5 + world.rank())};
  Buffer<double> count{full<double>({1}, 9 + world.rank())};

  void visit(auto& member) {
    member("a", a);
    member("b", b);
    member("count", count);
  }

  ParameterList all() { return nn::parameters(*this); }
  Tensor<double> both() const { return a * b; }
  Tensor<double> only_a() const { return a * a; }

  void check_next_step_is_right(dist::DataParallel& parallel) {
    nn::zero_grad(all());
    parallel.backward(both() * (world.rank() + 1));
    CHECK(a.grad().item() == doctest::Approx(5 * (world.size() + 1) / 2.0).epsilon(1e-12));
  }
};

}  // namespace retape::testing
