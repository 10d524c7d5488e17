#include <doctest/doctest.h>

#include <limits>

#include <retape/retape.hpp>

namespace average_test {

using namespace retape;

template <Floating T>
struct Tied {
  explicit Tied(double value, Index width = 1)
      : first(full<T>({width}, value)),
        mean(full<float>({1}, 2 * value)),
        count(full<Index>({}, static_cast<Index>(value))) {
    second.tie(first);
  }

  void visit(auto& member) {
    member("first", first);
    member("mean", mean);
    member("absent", absent);
    member("second", second);
    member("count", count);
  }

  Parameter<T> first, absent, second;
  Buffer<float> mean;
  Buffer<Index> count;
};

TEST_CASE("an average moves tied weights once, moves statistics and copies counters") {
  Tied<float> average(4);
  Tied<float> model(8);
  nn::freeze(average);
  nn::lerp_(average, model, 0.25);
  CHECK(average.second.item() == 5);
  CHECK(average.mean.item() == 10);
  CHECK(average.count.item() == 8);
  CHECK(model.first.item() == 8);
}

TEST_CASE("a float average follows a 16-bit model's master") {
  Tied<float> average(0);
  Tied<bf16> model(1);
  model.first.add_(ones<float>({1}), 0x1p-12);
  nn::lerp_(average, model, 0.5);
  CHECK(average.first.item() == 0.5F + 0x1p-13F);
}

TEST_CASE("an average keeps a mask's infinities") {
  const auto masked = full<float>({1}, -std::numeric_limits<float>::infinity());
  Buffer<float> average = masked;
  Buffer<float> model = masked;
  nn::lerp_(average, model, 0.25);
  CHECK(average.item() == masked.item());
}

TEST_CASE("an average of another model is refused, and stays as it was") {
  Tied<float> average(4, 2);
  Tied<float> model(8);
  CHECK_THROWS_WITH_AS(nn::lerp_(average, model, 0.5), doctest::Contains("'first', [2]"), Error);
  CHECK(average.mean.item() == 8);
}

}  // namespace average_test
