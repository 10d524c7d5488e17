// Recomputation on small chains, beside the optimum that an exhaustive search finds.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <numeric>
#include <optional>
#include <queue>
#include <random>
#include <set>
#include <string_view>
#include <tuple>
#include <vector>

#include <retape/retape.hpp>

namespace rt = retape;

namespace budget_chain_test {

/// Link i reads value i, in both passes, and makes value i + 1. Value 0 is a parameter.
struct Chain {
  std::vector<std::size_t> bytes;
  std::vector<double> costs;

  int links() const { return static_cast<int>(costs.size()); }
};

Chain random_chain(std::mt19937& random) {
  Chain chain{{0}, {}};
  const auto links = 5 + random() % 6;
  const bool uniform = random() % 4 == 0;
  for (std::size_t link = 0; link < links; ++link) {
    chain.bytes.push_back(link + 1 == links ? 4 : uniform ? 64 : 16 * (1 + random() % 8));
    chain.costs.push_back(uniform ? 1 : static_cast<double>(1 + random() % 10));
  }
  return chain;
}

/// The least cost of all runs of links, in forward and after it, less that of one forward pass.
/// Dijkstra's search over the backward steps done and the set of values in memory.
std::optional<double> least_recomputation(const Chain& chain, std::size_t budget) {
  const int links = chain.links();
  const auto bytes_of = [&](unsigned values) {
    std::size_t total = 0;
    for (int v = 1; v <= links; ++v) total += (values >> v & 1U) != 0 ? chain.bytes[v] : 0;
    return total;
  };
  // `next` is the link whose backward comes next, or `links` until the loss exists.
  using State = std::tuple<double, int, unsigned>;
  std::priority_queue<State, std::vector<State>, std::greater<>> queue;
  std::set<std::pair<int, unsigned>> seen;
  queue.emplace(0, links, 1U);
  while (!queue.empty()) {
    const auto [cost, next, values] = queue.top();
    queue.pop();
    if (next < 0) return cost - std::reduce(chain.costs.begin(), chain.costs.end());
    if (!seen.emplace(next, values).second) continue;
    // The loss and its seed stay to the end. The seed is the last link's gradient.
    const std::size_t gradient = next >= links - 1 ? 0 : chain.bytes[next + 1];
    const std::size_t used = bytes_of(values) + (next == links ? 0 : 8) + gradient;
    if (next == links && (values >> links & 1U) != 0 && used + 4 <= budget) {
      queue.emplace(cost, links - 1, values & ~(1U << links));
    }
    if (next < links && (values >> next & 1U) != 0 && used + chain.bytes[next] <= budget) {
      queue.emplace(cost, next - 1, values & (((1U << next) - 1) | 1U));
    }
    for (int link = 0; link < next; ++link) {
      const unsigned made = 1U << (link + 1);
      if ((values & made) != 0) {
        queue.emplace(cost, next, values & ~made);
      } else if ((values >> link & 1U) != 0 && used + chain.bytes[link + 1] <= budget) {
        queue.emplace(cost + chain.costs[link], next, values | made);
      }
    }
  }
  return std::nullopt;
}

struct Link {
  static constexpr std::string_view name = "link";
  rt::Index size;
  double price;
  double* bill;

  rt::Shape shape(rt::InputShapes /*in*/) const { return {size}; }
  double cost(rt::InputShapes /*in*/) const { return 1e7 * price; }
  rt::Reads reads(rt::Wanted /*wanted*/) const { return rt::Reads{}.input(0); }

  void forward(const rt::Forward<float>& pass) const {
    *bill += price;
    std::fill_n(pass.output(), size, pass.input(0).data()[0] + 1);
  }

  void backward(const rt::Backward<float>& pass) const {
    std::fill_n(pass.input_grad(0), pass.input_shape(0).numel(), pass.input(0).data()[0]);
  }
};

double recomputation_in_a_step(const Chain& chain, const rt::Parameter<float>& start) {
  double bill = 0;
  rt::Tensor<float> x = start;
  for (int link = 0; link < chain.links(); ++link) {
    const auto size = static_cast<rt::Index>(chain.bytes[link + 1] / sizeof(float));
    x = rt::apply_op(Link{size, chain.costs[link], &bill}, x);
  }
  x.backward();
  return bill - std::reduce(chain.costs.begin(), chain.costs.end());
}

TEST_CASE("on small chains, recomputation costs at most 10% more than the optimum, on average") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const rt::Parameter<float> start = rt::zeros<float>({1});
  const std::size_t idle = rt::memory_stats().activation_bytes;
  std::vector<double> first;
  std::vector<double> repeated;
  int impossible = 0;
  while (repeated.size() < 300) {
    const Chain chain = random_chain(random);
    const std::size_t all = std::reduce(chain.bytes.begin(), chain.bytes.end());
    const std::size_t bytes = all * (35 + random() % 75) / 100;
    const std::optional<double> optimum = least_recomputation(chain, bytes);
    const rt::MemoryBudget budget(idle + bytes);
    if (!optimum) {
      REQUIRE_THROWS_AS(recomputation_in_a_step(chain, start), rt::Error);
      ++impossible;
      continue;
    }
    const std::array costs{recomputation_in_a_step(chain, start),
                           recomputation_in_a_step(chain, start)};
    REQUIRE(costs[1] >= *optimum);
    REQUIRE(costs[1] <= costs[0]);
    if (*optimum == 0) {
      REQUIRE(costs[0] == 0);
      continue;
    }
    first.push_back(costs[0] / *optimum);
    repeated.push_back(costs[1] / *optimum);
  }

  const auto mean = [](const std::vector<double>& ratios) {
    return std::reduce(ratios.begin(), ratios.end()) / static_cast<double>(ratios.size());
  };
  MESSAGE("against the optimum: the first step ", mean(first), " on average and ",
          std::ranges::max(first), " at worst; a repeated step ", mean(repeated), " and ",
          std::ranges::max(repeated));
  CHECK(mean(first) <= 1.1);
  CHECK(mean(repeated) <= 1.1);
  CHECK(impossible > 0);
}

}  // namespace budget_chain_test
