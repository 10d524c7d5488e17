// Ops whose float sums can be long, against sums in double on the host. The terms have one
// sign and are nearly equal, which is the worst case for a sum that adds them one by one.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include <retape/frontend.hpp>

namespace retape::testing {

template <DeviceTag Device>
class LongSums {
 public:
  explicit LongSums(Index count) : count_(count) {
    Generator generator(3);
    values_ = (100 + rand<float, Device>({count}, &generator)).to_vector();
  }

  void check_norms() const {
    const double mean = total([](double x) { return x; }) / count_;
    const double variance = total([&](double x) { return (x - mean) * (x - mean); });
    const double scale = 1 / std::sqrt(variance / count_ + 1e-5);
    const auto unit = [&](double x) { return (x - mean) * scale; };
    const auto x = input();
    const auto y = layer_norm(x, {count_});
    CHECK(worst_error(y, unit) < 1e-4);

    // This gradient is a linear function of x, so all that comes back is what eps leaves of it.
    y.backward((x.detach() - 99).eval());
    const auto remainder = [&](double v) { return unit(v) * 1e-5 * scale * scale; };
    CHECK(worst_error(x.grad(), remainder) < 1e-3);

    const double squares = total([](double v) { return v * v; }) / count_;
    CHECK(worst_error(rms_norm(x, {count_}), [&](double v) { return v / std::sqrt(squares); }) <
          2e-6);
  }

  void check_softmax() const {
    const double exponentials = total([](double x) { return std::exp(x - 100); });
    const auto probability = [&](double x) { return std::exp(x - 100) / exponentials; };
    const auto x = input();
    CHECK(worst_error(softmax(x) * count_, [&](double v) { return probability(v) * count_; }) <
          5e-6);

    log_softmax(x).backward(full<float, Device>({count_}, 0.1));
    CHECK(worst_error(x.grad(), [&](double v) { return 0.1 - probability(v) * 0.1 * count_; }) <
          2e-6);

    const auto loss =
        cross_entropy(x.unsqueeze(0), zeros<Index, Device>({1}), {.label_smoothing = 1});
    check_close(loss, std::log(exponentials) - total([](double v) { return v - 100; }) / count_);
  }

  /// Every term goes to one place.
  void check_indexing() const {
    const double sum = total([](double x) { return x; });
    const auto terms = input().detach();
    const auto index = ones<Index, Device>({count_});
    check_close(scatter_add(zeros<float, Device>({3}), 0, index, terms)[1], sum);

    const auto line = zeros<float, Device>({3}).requires_grad_();
    gather(line, 0, index).backward(terms);
    check_close(line.grad()[1], sum);

    // Row 0 occurs once, and row 2 is padding.
    const auto place = arange<Index, Device>(count_);
    const auto ids = where(place == 0, 0, where(place == 1, 2, index)).eval();
    const auto table = zeros<float, Device>({3, 2}).requires_grad_();
    embedding(ids, table, 2).backward(stack({terms, (2 * terms).eval()}, 1));
    check_close(table.grad()[0][0], values_[0]);
    check_close(table.grad()[1][1], 2 * (sum - values_[0] - values_[1]));
    CHECK(table.grad()[2][0].item() == 0);
  }

  void check_reductions() const {
    const double sum = total([](double x) { return x; });
    const auto terms = input().detach();
    check_close(mean(terms), sum / count_);
    check_close(cumsum(terms, 0)[count_ - 1], sum);
    check_close(adaptive_avg_pool2d(terms.reshape({1, 1, 1, count_}), 1), sum / count_);

    const auto pixel = ones<float, Device>({1, 1, 1, 1}).requires_grad_();
    const Index side = std::min<Index>(count_, 32'768);  // the longest that it takes
    interpolate(pixel, {1, side}).backward(full<float, Device>({1, 1, 1, side}, 0.1));
    check_close(pixel.grad(), 0.1 * side);

    const auto bias = zeros<float, Device>({1}).requires_grad_();
    (ones<float, Device>({count_}) + bias).eval().backward(terms);
    check_close(bias.grad(), sum);
  }

 private:
  Tensor<float, Device> input() const {
    return tensor<float, Device>({count_}, values_).requires_grad_();
  }

  double total(const auto& term) const {
    double sum = 0;
    for (const float value : values_) sum += term(value);
    return sum;
  }

  /// It is NaN if any result is.
  double worst_error(const Tensor<float, Device>& result, const auto& expected) const {
    const std::vector<float> actual = result.to_vector();
    double worst = 0;
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const auto error = static_cast<double>(std::abs(actual[i] - expected(values_[i])));
      if (std::isnan(error)) return error;
      worst = std::max(worst, error);
    }
    return worst;
  }

  static void check_close(const Tensor<float, Device>& result, double expected) {
    CHECK(result.item() == doctest::Approx(static_cast<double>(expected)).epsilon(2e-6));
  }

  Index count_;
  std::vector<float> values_;
};

}  // namespace retape::testing
