#include <doctest/doctest.h>

#include <cmath>
#include <cstddef>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include <retape/budget.hpp>
#include <retape/dist/process/cores.hpp>
#include <retape/mpi.hpp>

#include "dist/spy.hpp"

namespace collectives_test {

namespace rt = retape;
namespace dist = rt::dist;
using doctest::Contains;
using Doubles = std::vector<double>;

TEST_CASE("numbers and texts reach every rank") {
  const dist::World world = dist::mpi_world();
  const int rank = world.rank();
  const int size = world.size();
  CHECK(dist::all_reduce(world, rank + 1) == size * (size + 1) / 2);
  CHECK(dist::all_reduce(world, 0.5 - rank, dist::ReduceOp::min) == 1.5 - size);
  CHECK(dist::all_reduce(world, (rt::Index{1} << 60) + rank, dist::ReduceOp::max) ==
        (rt::Index{1} << 60) + size - 1);

  // The lengths lie on both sides of what fits into a header.
  const auto text = [](int r) { return std::string(r * 700, static_cast<char>('a' + r)); };
  const std::vector<std::string> texts = dist::all_gather(world, text(rank));
  const std::vector<int> squares = dist::all_gather(world, rank * rank);
  REQUIRE(std::ssize(texts) == size);
  for (int r = 0; r < size; ++r) {
    CHECK(texts[r] == text(r));
    CHECK(squares[r] == r * r);
  }
}

TEST_CASE("tensors are reduced and broadcast, whole or in pieces") {
  for (const std::size_t max_count : {1'000'000, 4}) {
    CAPTURE(max_count);
    const dist::World world = rt::testing::SpiedWorld(max_count).world;
    const double size = world.size();
    const rt::Tensor<double> base = rt::tensor<double>({2, 3}, Doubles{1, 2, 3, 4, 5, 6});
    const rt::Tensor<double> own = base * (world.rank() + 1);
    const Doubles before = own.to_vector();

    CHECK(dist::all_reduce(world, own.transpose(0, 1)).to_vector() ==
          (base.transpose(0, 1) * (size * (size + 1) / 2)).eval().to_vector());
    CHECK(dist::all_reduce(world, own, dist::ReduceOp::min).to_vector() == base.to_vector());
    CHECK(dist::broadcast(world, own, world.size() - 1).to_vector() ==
          (base * size).eval().to_vector());
    CHECK(own.to_vector() == before);
    CHECK(dist::all_reduce(world, rt::zeros<double>({0, 3})).shape() == rt::Shape{0, 3});
  }
}

TEST_CASE("a rank under a memory limit sums a few pieces at a time, beside ranks with none") {
  const dist::World world = dist::mpi_world();
  const rt::Tensor<double> base = rt::arange<double>(2'000'003);
  std::optional<rt::MemoryLimit> limit;
  if (world.rank() == 0) limit.emplace(std::size_t{1} << 40U);
  CHECK(rt::all(dist::all_reduce(world, base * (1 << world.rank())) ==
                base * ((1 << world.size()) - 1))
            .item());
  CHECK(dist::all_reduce(world, 1) == world.size());
}

// MPI chooses its algorithm by the count, and divides the elements among the ranks.
TEST_CASE("a sum is right for every small count and for an odd large one") {
  const dist::World world = dist::mpi_world();
  for (const rt::Index count : {1, 2, 3, 4, 5, 6, 7, 8, 9, 100'003}) {
    CAPTURE(count);
    const rt::Tensor<double> base = rt::arange<double>(count) + 1;
    CHECK(rt::all(dist::all_reduce(world, base * (1 << world.rank())) ==
                  base * ((1 << world.size()) - 1))
              .item());
  }
}

TEST_CASE("a NaN on any rank survives min and max") {
  const dist::World world = dist::mpi_world();
  for (int rank = 0; rank < world.size(); ++rank) {
    const double own = world.rank() == rank ? NAN : 1.0;
    for (const dist::ReduceOp op : {dist::ReduceOp::min, dist::ReduceOp::max}) {
      CHECK(std::isnan(dist::all_reduce(world, own, op)));
      const Doubles both =
          dist::all_reduce(world, rt::tensor<double>({2}, Doubles{own, 2}), op).to_vector();
      CHECK(std::isnan(both[0]));
      CHECK(both[1] == 2);
    }
  }
}

TEST_CASE("all_gather joins uneven rows, and sums their gradients over the ranks") {
  for (const std::size_t max_count : {1'000'000, 3}) {
    CAPTURE(max_count);
    const dist::World world = rt::testing::SpiedWorld(max_count).world;
    const int size = world.size();
    const auto rows_of = [](int rank) { return (3 + 2 * rank) % 5; };  // 3, 0, 2
    rt::Tensor<double> own = rt::full<double>({rows_of(world.rank()), 2}, world.rank());
    own.requires_grad_();

    const rt::Tensor<double> all = dist::all_gather(world, own);
    Doubles expected;
    std::size_t first = 0;
    for (int rank = 0; rank < size; ++rank) {
      if (rank == world.rank()) first = expected.size();
      expected.insert(expected.end(), 2 * rows_of(rank), rank);
    }
    CHECK(all.to_vector() == expected);

    std::iota(expected.begin(), expected.end(), 0);
    all.backward(rt::tensor<double>(all.shape(), expected) * (world.rank() + 1));
    const Doubles gradient = own.grad().to_vector();
    CHECK(std::ssize(gradient) == own.numel());
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      CHECK(gradient[i] == expected[first + i] * size * (size + 1) / 2);
    }
  }
}

TEST_CASE("a collective with no backward refuses a tensor that needs a gradient") {
  const dist::World world = dist::mpi_world();
  rt::Tensor<double> x = rt::ones<double>({2});
  x.requires_grad_(world.rank() == world.size() - 1);
  CHECK_THROWS_WITH_AS(dist::all_reduce(world, x), Contains("has no backward"), rt::Error);
  CHECK_THROWS_WITH_AS(dist::broadcast(world, x), Contains("has no backward"), rt::Error);
  CHECK_THROWS_WITH_AS(dist::broadcast(world, x, world.size()), Contains("root"), rt::Error);
}

TEST_CASE("ranks at different calls all throw, and can go on") {
  const dist::World world = dist::mpi_world();
  if (world.size() > 1) {
    const bool odd = world.rank() == 1;
    CHECK_THROWS_WITH_AS(odd ? dist::barrier(world) : void(dist::all_reduce(world, 1.0)),
                         Contains("rank 1 is at barrier, but rank 0 is at all_reduce (sum)"),
                         dist::GroupError);
    CHECK_THROWS_WITH_AS(dist::all_reduce(world, rt::zeros<double>({odd ? 3 : 2})),
                         Contains("rank 1 is at all_reduce (sum) of double on cpu [3]"),
                         dist::GroupError);
    CHECK_THROWS_WITH_AS(dist::all_gather(world, rt::zeros<double>({1, odd ? 3 : 2})),
                         Contains("with rows of shape [3]"), dist::GroupError);
  }
  CHECK(dist::all_reduce(world, 1) == world.size());
}

TEST_CASE("fail_together gives every rank the exception of one") {
  const dist::World world = dist::mpi_world();
  const int last = world.size() - 1;
  const std::string message = last > 0 ? "rank " + std::to_string(last) + ": no disk" : "no disk";
  for (const bool others_communicate : {false, true}) {
    const auto work = [&] {
      if (world.rank() == last) throw std::runtime_error("no disk");
      if (others_communicate) dist::barrier(world);
    };
    CHECK_THROWS_WITH_AS(dist::fail_together(world, work), message.c_str(), dist::GroupError);
  }
  CHECK(dist::fail_together(world, [&] { return world.rank(); }) == world.rank());
}

TEST_CASE("the local world is one rank with no MPI") {
  const dist::World world = dist::local_world();
  CHECK(world.rank() == 0);
  CHECK(world.size() == 1);
  rt::Parameter<double> w(rt::ones<double>({2}));
  dist::DataParallel parallel(world, {w});
  parallel.accumulate(rt::sum(dist::all_gather(world, w * 2)), 1);
  CHECK(parallel.backward(rt::sum(w * 6), 3) == 4);
  CHECK(w.grad().to_vector() == Doubles{5, 5});
}

TEST_CASE("a core counts in equal parts for the ranks that may use it") {
  using rt::detail::Cores;
  const auto threads = [](const std::vector<Cores>& ranks) {
    return rt::detail::fair_thread_count(ranks.front(), ranks);
  };
  const Cores six{0, 1, 2, 3, 4, 5};
  CHECK(threads({six}) == 6);
  CHECK(threads({six, six, six}) == 2);
  CHECK(threads({six, six, six, six}) == 1);
  CHECK(threads({{0, 1, 2}, {3, 4, 5}}) == 3);
  CHECK(threads({{0, 1, 2, 3}, {2, 3}, {4, 5}}) == 3);
  CHECK(threads({{0}, {0}, {0}}) == 1);
}

}  // namespace collectives_test
