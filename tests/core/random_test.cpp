#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <barrier>
#include <cmath>
#include <cstdint>
#include <limits>
#include <map>
#include <numbers>
#include <set>
#include <thread>
#include <vector>

#include <retape/retape.hpp>

namespace rt = retape;

namespace {

/// Pearson's test that `kinds` outcomes are equally likely, with room for five deviations.
template <class Outcome>
bool evenly_spread(const std::vector<Outcome>& outcomes, std::size_t kinds) {
  std::map<Outcome, double> counts;
  for (const Outcome& outcome : outcomes) ++counts[outcome];
  const double expected = static_cast<double>(outcomes.size()) / static_cast<double>(kinds);
  double chi_squared = 0;
  for (const auto& [outcome, count] : counts) {
    chi_squared += std::pow(count - expected, 2) / expected;
  }
  const auto freedom = static_cast<double>(kinds - 1);
  return counts.size() == kinds && chi_squared < freedom + 5 * std::sqrt(2 * freedom);
}

/// Which of 8 x 8 cells each pair of neighbours in [0, 1) falls into.
template <class T>
std::vector<int> cells_of_pairs(const std::vector<T>& values) {
  std::vector<int> cells;
  for (std::size_t i = 0; i + 1 < values.size(); i += 2) {
    cells.push_back(8 * static_cast<int>(8 * values[i]) + static_cast<int>(8 * values[i + 1]));
  }
  return cells;
}

std::vector<double> noise(rt::Generator* generator = nullptr) {
  return rt::rand<double>({8}, generator).to_vector();
}

}  // namespace

TEST_CASE("Philox gives the known answers that Random123 publishes") {
  using Words = std::array<std::uint32_t, 4>;
  const auto philox = [](const Words& counter, std::uint32_t key0, std::uint32_t key1) {
    const auto pair = [](std::uint64_t low, std::uint64_t high) { return high << 32U | low; };
    const auto [a, b, c, d] =
        rt::detail::philox({.key = pair(key0, key1), .call = pair(counter[2], counter[3])},
                           pair(counter[0], counter[1]));
    return Words{a, b, c, d};
  };
  CHECK(philox({0, 0, 0, 0}, 0, 0) == Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(philox({~0U, ~0U, ~0U, ~0U}, ~0U, ~0U) ==
        Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0xa4093822, 0x299f31d0) ==
        Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

TEST_CASE_TEMPLATE("rand is uniform and never reaches 1", T, double, float, rt::bf16, rt::fp16) {
  rt::manual_seed(1);
  const std::vector<T> values = rt::rand<T>({100'000}).to_vector();
  CHECK(std::ranges::all_of(values, [](T value) { return value >= 0 && value < 1; }));
  CHECK(evenly_spread(cells_of_pairs(values), 64));
}

TEST_CASE("randn is normal, in its tails too") {
  rt::manual_seed(2);
  std::vector<double> values = rt::randn<double>({200'000}).to_vector();
  const auto outliers = std::ranges::count_if(values, [](double x) { return std::abs(x) > 3; });
  CHECK(std::abs(outliers - 540) < 100);
  for (double& x : values) x = std::erfc(-x / std::numbers::sqrt2) / 2;
  CHECK(evenly_spread(cells_of_pairs(values), 64));
}

TEST_CASE("randint is uniform over its range, however wide") {
  rt::manual_seed(3);
  const auto small = rt::randint<std::int8_t>(-3, 4, {20'000}).to_vector();
  CHECK(std::ranges::min(small) == -3);
  CHECK(std::ranges::max(small) == 3);
  CHECK(evenly_spread(small, 7));

  using Limits = std::numeric_limits<rt::Index>;
  auto wide = rt::randint(Limits::min(), Limits::max(), {20'000}).to_vector();
  for (rt::Index& value : wide) value >>= 60;
  CHECK(evenly_spread(wide, 16));
}

TEST_CASE("randperm gives every order equally often") {
  rt::manual_seed(4);
  std::vector<std::vector<rt::Index>> orders(4800);
  for (auto& order : orders) order = rt::randperm(4).to_vector();
  CHECK(evenly_spread(orders, 24));
  CHECK(std::ranges::is_permutation(rt::randperm(300).to_vector(), rt::arange(300).to_vector()));
  CHECK(rt::randperm(0).shape() == rt::Shape{0});
}

TEST_CASE("a seed, a stream and a number of draws decide the numbers") {
  rt::manual_seed(5);
  const auto first = noise();
  const auto second = noise();
  CHECK(first != second);

  rt::Generator again(5), skipping(5), other_seed(6), other_stream(5, 1);
  skipping.discard(1);
  CHECK(noise(&again) == first);
  CHECK(noise(&skipping) == second);
  CHECK(noise(&other_seed) != first);
  CHECK(noise(&other_stream) != first);
  CHECK(rt::default_generator().draws() == 2);
}

TEST_CASE("each call takes one draw, whatever its size") {
  rt::Generator generator;
  rt::rand<float>({10'000}, &generator);
  rt::randn<float>({0}, &generator);
  rt::randint(0, 9, {3}, &generator);
  rt::randperm(50, &generator);
  CHECK(generator.draws() == 4);
}

TEST_CASE("an element depends on its position, not on the size or the precision") {
  rt::Generator first(7), second(7);
  const auto longer = rt::randn<double>({70'001}, &first).to_vector();
  const auto shorter = rt::randn<float>({5'003}, &second).to_vector();
  CHECK(shorter == std::vector<float>(longer.begin(), longer.begin() + 5'003));
}

TEST_CASE("each thread has its own stream of the seed, and leaves the main thread's alone") {
  const auto in_new_threads = [](std::uint64_t seed) {
    rt::manual_seed(seed);
    std::vector<std::vector<double>> drawn(2);
    for (auto& numbers : drawn) std::thread([&] { numbers = noise(); }).join();
    CHECK(rt::default_generator() == rt::Generator(seed));
    drawn.push_back(noise());
    return drawn;
  };
  const auto first = in_new_threads(42);
  const auto second = in_new_threads(43);
  CHECK(in_new_threads(42) == first);
  std::set all(first.begin(), first.end());
  all.insert(second.begin(), second.end());
  CHECK(all.size() == 6);
}

TEST_CASE("a thread that seeds itself draws what the main thread would") {
  rt::manual_seed(8);
  rt::Generator expected(9);
  std::thread([&] {
    noise();
    rt::manual_seed(9);
    std::thread([] { CHECK(rt::default_generator().seed() == 8); }).join();
    std::thread([] { rt::manual_seed(10); }).join();
    CHECK(noise() == noise(&expected));
  }).join();
  CHECK(rt::default_generator() == rt::Generator(8));
}

TEST_CASE("a running thread follows the main thread's seed, unless it has set its generator") {
  rt::manual_seed(1);
  std::barrier turn(2);
  const auto let_main_seed = [&] {
    turn.arrive_and_wait();
    turn.arrive_and_wait();
  };
  std::thread worker([&] {
    noise();
    const rt::Generator before = rt::default_generator();
    std::thread([] { rt::manual_seed(7); }).join();
    CHECK(rt::default_generator() == before);
    let_main_seed();
    CHECK(rt::default_generator().seed() == 2);
    CHECK(rt::default_generator().draws() == 0);
    rt::default_generator() = rt::Generator();
    let_main_seed();
    CHECK(rt::default_generator() == rt::Generator());
  });
  for (const int seed : {2, 3}) {
    turn.arrive_and_wait();
    rt::manual_seed(seed);
    turn.arrive_and_wait();
  }
  worker.join();
}

TEST_CASE("bad ranges and sizes throw, and take no draw") {
  rt::manual_seed(9);
  CHECK_THROWS_WITH(rt::randint(3, 3, {1}), "randint: low 3 must be below high 3");
  CHECK_THROWS_WITH(rt::randint<std::uint8_t>(0, 257, {1}), "randint: [0, 257) does not fit uint8");
  CHECK_THROWS_WITH(rt::rand<float>({-1}), "rand: shape [-1] has a negative size");
  CHECK_THROWS_WITH(rt::randperm(-1), "randperm: shape [-1] has a negative size");
  CHECK(rt::default_generator().draws() == 0);
}
