// Fused ops against their composed twins. The sizes cross the CPU kernels' boundaries: 16 lanes,
// strips of 64, chunks of 512, blocks of 64, 128 and 4096 rows, and the point where threads start.
#include <doctest/doctest.h>

#include <cmath>
#include <optional>
#include <vector>

#include <retape/retape.hpp>

#include "ops/twin.hpp"

namespace op_tests {
namespace {

using Tensor = rt::Tensor<double>;
using Doubles = Tensors<double>;
using rt::Index;
using rt::Shape;

const std::vector<Shape> matrices{{1, 3}, {3, 16}, {65, 17}, {130, 531}, {8300, 5}, {9, 4200}};

Tensor composed_log_softmax(const Tensor& x, Index dim) {
  return x - rt::log(rt::sum(rt::exp(x), dim, true));
}

/// With no product kernel.
Tensor composed_matmul(const Tensor& a, const Tensor& b) {
  return rt::sum(a.unsqueeze(-1) * b.unsqueeze(-3), -2);
}

TEST_CASE_TEMPLATE("linear equals a sum of products", T, float, double) {
  for (const Shape& size :
       {Shape{1, 1, 1}, {35, 67, 33}, {2100, 5, 9}, {3, 530, 70}, {5, 3, 530}}) {
    check_twins<T>(
        {{2, size[0], size[1]}, {size[2], size[1]}, {size[2]}},
        [](const Tensors<T>& x) { return rt::linear(x[0], x[1], x[2]); },
        [](const Doubles& x) { return composed_matmul(x[0], x[1].transpose(0, 1)) + x[2]; });
  }
}

TEST_CASE_TEMPLATE("a batched matmul equals a sum of products", T, float, double) {
  check_twins<T>(
      {{4, 1, 33, 50}, {5, 41, 50}},
      [](const Tensors<T>& x) { return rt::matmul(x[0], x[1].transpose(1, 2)); },
      [](const Doubles& x) { return composed_matmul(x[0], x[1].transpose(1, 2)); });
}

TEST_CASE_TEMPLATE("products add to a gradient that a residual shares", T, float, double) {
  const auto block = [](const auto& x, const auto& product) {
    const auto a = (x[0] * 0.5).eval();
    const auto h = (a + product(a, x[1])).eval();
    return (h + product(h, h) + product(h.transpose(-1, -2), x[1])).eval();
  };
  for (const Shape& shape : {Shape{30, 30}, {3, 30, 30}}) {
    check_twins<T>(
        {shape, shape},
        [&](const Tensors<T>& x) {
          return block(
              x, [](const rt::Tensor<T>& a, const rt::Tensor<T>& b) { return rt::matmul(a, b); });
        },
        [&](const Doubles& x) { return block(x, composed_matmul); });
  }
}

TEST_CASE("kl_div by the batch is the mean divergence of the rows, from either kind of target") {
  const auto input = rt::log(rt::full<double>({3, 2}, 0.5)).eval();
  const auto target = rt::tensor<double>({3, 2}, std::vector{1.0, 0.0, 0.5, 0.5, 0.0, 1.0});
  const doctest::Approx expected(2 * std::log(2.0) / 3);
  CHECK(rt::kl_div(input, target, {.reduction = rt::Reduction::batchmean}).item() == expected);
  CHECK(rt::kl_div(input, rt::log(target), {rt::Reduction::batchmean, true}).item() == expected);
  const auto divergence = [](const Doubles& x) {
    return rt::kl_div(x[0], x[1], {rt::Reduction::batchmean, true});
  };
  CHECK(rt::gradcheck(divergence, {rt::randn<double>({3, 2}).requires_grad_(),
                                   rt::randn<double>({3, 2}).requires_grad_()}));
}

TEST_CASE("a product of no depth is its bias, and adds nothing to a gradient") {
  const auto bias = rt::tensor<float>({2}, std::vector{1.0F, 2.0F});
  CHECK(rt::linear(rt::zeros<float>({2, 0}), rt::zeros<float>({2, 0}), bias).to_vector() ==
        std::vector{1.0F, 2.0F, 1.0F, 2.0F});
  const auto x = rt::ones<float>({1, 2}).requires_grad_();
  const rt::Tensor<float> h = x * 3;
  const auto nothing = rt::sum(rt::matmul(h, rt::zeros<float>({2, 0})));
  (nothing + rt::sum(h)).backward();
  CHECK(x.grad().to_vector() == std::vector{3.0F, 3.0F});
}

TEST_CASE_TEMPLATE("layer_norm and rms_norm equal their formulas", T, float, double) {
  const auto unit = [](const Tensor& x, double eps) -> Tensor {
    return x * rt::rsqrt(rt::mean(x * x, 1, true) + eps);
  };
  for (const Shape& shape : matrices) {
    const Shape row{shape[1]};
    check_twins<T>(
        {shape, row, row},
        [&](const Tensors<T>& x) { return rt::layer_norm(x[0], row, x[1], x[2], 1e-3); },
        [&](const Doubles& x) { return unit(x[0] - rt::mean(x[0], 1, true), 1e-3) * x[1] + x[2]; });
    check_twins<T>(
        {shape, row}, [&](const Tensors<T>& x) { return rt::rms_norm(x[0], row, x[1], 1e-3); },
        [&](const Doubles& x) { return unit(x[0], 1e-3) * x[1]; });
  }
}

TEST_CASE_TEMPLATE("a norm with a residual equals the norm of the sum", T, float, double) {
  for (const Shape& shape : matrices) {
    const Shape row{shape[1]};
    check_twins<T>(
        {shape, shape, row, row},
        [&](const Tensors<T>& x) {
          const auto [output, sum] = rt::add_layer_norm(x[0], x[1], row, x[2], x[3], 1e-3);
          return rt::concat({output, sum});
        },
        [&](const Doubles& x) {
          const Tensor sum = x[0] + x[1];
          return rt::concat({rt::layer_norm(sum, row, x[2], x[3], 1e-3), sum});
        });
    check_twins<T>(
        {shape, shape, row},
        [&](const Tensors<T>& x) { return rt::add_rms_norm(x[0], x[1], row, x[2], 1e-3).output; },
        [&](const Doubles& x) { return rt::rms_norm(x[0] + x[1], row, x[2], 1e-3); });
  }
}

TEST_CASE_TEMPLATE("softmax and log_softmax equal their formulas", T, float, double) {
  for (const Shape& shape : matrices) {
    for (const Index dim : {0, 1}) {
      CAPTURE(dim);
      check_twins<T>(
          {shape}, [=](const Tensors<T>& x) { return rt::softmax(x[0], dim); },
          [=](const Doubles& x) { return rt::exp(composed_log_softmax(x[0], dim)); }, 1e-2);
      check_twins<T>(
          {shape}, [=](const Tensors<T>& x) { return rt::log_softmax(x[0], dim); },
          [=](const Doubles& x) { return composed_log_softmax(x[0], dim); }, 1);
    }
  }
}

struct LossCase {
  bool weighted;
  Index ignore_index;
  double smoothing;
  rt::Reduction reduction;
};

Tensor composed_cross_entropy(const Tensor& logits, const rt::Tensor<Index>& labels,
                              const Tensor& weight, const LossCase& c) {
  const Index classes = logits.size(1);
  const Tensor counted = rt::cast<double>(labels != c.ignore_index);
  const Tensor hot = rt::cast<double>(labels.unsqueeze(1) == rt::arange(classes));
  const Tensor target = hot * (1 - c.smoothing) + c.smoothing / static_cast<double>(classes);
  Tensor losses = -rt::sum(target * weight * composed_log_softmax(logits, 1), 1) * counted;
  if (c.reduction == rt::Reduction::none) return losses;
  if (c.reduction == rt::Reduction::sum) return rt::sum(losses);
  return rt::sum(losses) / rt::sum(rt::sum(hot * weight, 1) * counted);
}

TEST_CASE_TEMPLATE("cross_entropy equals its formula", T, float, double) {
  using enum rt::Reduction;
  for (const Shape& shape : matrices) {
    for (const LossCase& c : {LossCase{false, -100, 0, mean},
                              {false, -100, 0.1, sum},
                              {true, 2, 0, mean},
                              {true, -100, 0.3, mean},
                              {true, 2, 1, none}}) {
      INFO("weighted ", c.weighted, ", ignoring ", c.ignore_index, ", smoothing ", c.smoothing);
      const rt::Tensor<Index> labels = rt::masked_fill(op_table::indices({shape[0]}, shape[1]),
                                                       op_table::mask({shape[0]}), c.ignore_index);
      const auto weight = c.weighted ? op_table::numbers<T>({shape[1]}, 0, op_table::positive)
                                     : rt::ones<T>({shape[1]});
      const rt::CrossEntropyOptions<T> options{c.weighted ? weight : rt::Tensor<T>(),
                                               c.ignore_index, c.reduction, c.smoothing};
      check_twins<T>(
          {shape}, [&](const Tensors<T>& x) { return rt::cross_entropy(x[0], labels, options); },
          [&](const Doubles& x) {
            return composed_cross_entropy(x[0], labels, rt::cast<double>(weight), c);
          },
          1e-6);
    }
  }
}

TEST_CASE_TEMPLATE("with every label ignored, the loss and its gradient are 0", T, float, double) {
  const auto labels = rt::full<Index>({2}, -100);
  const auto logits = rt::tensor<T>({2, 2}, Values{1, 2, std::nan(""), HUGE_VAL});
  for (const auto& weight : {rt::Tensor<T>(), rt::ones<T>({2})}) {
    const auto loss = [&](const Tensors<T>& x) {
      return rt::cross_entropy(x[0], labels, {.weight = weight, .label_smoothing = 0.1});
    };
    check_close(run<T>(loss, {logits}), {{}, {0}, {{0, 0, 0, 0}}}, 0);
  }
}

TEST_CASE_TEMPLATE("embedding equals a product with one-hot rows", T, float, double) {
  for (const Index width : {1, 64, 199}) {
    for (const std::optional<Index> padding : {std::optional<Index>(), std::optional<Index>(4)}) {
      const auto ids = op_table::indices({3, 211}, 37);
      const auto frozen = (rt::arange(37) == padding.value_or(-1)).unsqueeze(1);
      check_twins<T>(
          {{37, width}}, [&](const Tensors<T>& x) { return rt::embedding(ids, x[0], padding); },
          [&](const Doubles& x) {
            return rt::matmul(rt::one_hot<double>(ids, 37), rt::where(frozen, x[0].detach(), x[0]));
          });
    }
  }
}

TEST_CASE_TEMPLATE("gather and scatter_add equal sums over one-hot rows", T, float, double) {
  const auto index = op_table::indices({3, 90, 131}, 5);
  const Tensor hot = rt::one_hot<double>(index, 5).permute({0, 3, 1, 2});
  check_twins<T>(
      {{3, 5, 131}}, [&](const Tensors<T>& x) { return rt::gather(x[0], 1, index); },
      [&](const Doubles& x) { return rt::sum(hot * x[0].unsqueeze(2), 1); });
  check_twins<T>(
      {{3, 5, 131}, index.shape()},
      [&](const Tensors<T>& x) { return rt::scatter_add(x[0], 1, index, x[1]); },
      [&](const Doubles& x) { return x[0] + rt::sum(hot * x[1].unsqueeze(1), 2); });
}

// The twins above rely on these two, so they are checked against plain loops.
TEST_CASE("long sums and broadcast chains equal plain loops") {
  const ScopedThreads threads(3);
  for (const Shape& shape : matrices) {
    INFO(shape);
    const Index rows = shape[0];
    const Index columns = shape[1];
    const Doubles x = normal_inputs<double>({{columns, rows}, {columns}});
    const Values a = x[0].to_vector();
    const Values b = x[1].to_vector();
    Values by_row(rows);
    Values by_column(columns);
    for (Index i = 0; i < rows * columns; ++i) {
      by_row[i % rows] += a[i] * b[i / rows] + 1;
      by_column[i / rows] += a[i] * b[i / rows] + 1;
    }
    const Tensor terms = x[0].transpose(0, 1) * x[1] + 1;
    CHECK(error(values_of(rt::sum(terms, 1)), by_row) <= 1e-12);
    CHECK(error(values_of(rt::sum(terms, 0)), by_column) <= 1e-12);
  }
}

TEST_CASE_TEMPLATE("dropout keeps 1 - p of the elements, scaled up", T, float, double) {
  constexpr Index count = 100'003;
  const auto x = rt::ones<T>({count}).requires_grad_();
  for (const double p : {0.1, 0.5, 0.9}) {
    CAPTURE(p);
    const auto dropped = [&](int thread_count) {
      const ScopedThreads threads(thread_count);
      rt::manual_seed(3);
      return rt::dropout(x, p);
    };
    const auto y = dropped(3);
    const auto kept = y != 0;
    const auto rate = [](const rt::Tensor<bool>& events) {
      return rt::mean(rt::cast<double>(events)).item();
    };
    const double four_sigma = 4 * 0.5 / std::sqrt(count);
    CHECK(std::abs(rate(kept) - (1 - p)) < four_sigma);
    for (const Index lag : {1, 4, 512}) {  // within a Philox block, across blocks, across chunks
      CHECK(std::abs(rate(kept & rt::roll(kept, lag, 0)) - (1 - p) * (1 - p)) < 2 * four_sigma);
    }
    CHECK(rt::all((y == 1 / (1 - p)) == kept).item());
    CHECK(dropped(1).to_vector() == y.to_vector());
    CHECK(rt::dropout(x, p).to_vector() != y.to_vector());
    CHECK(rt::grad(rt::sum(y), {x})[0].to_vector() == y.to_vector());
  }
}

TEST_CASE("dropout that drops nothing takes no draw, and p = 1 drops everything") {
  const auto x = rt::ones<float>({3});
  const rt::Generator before = rt::default_generator();
  CHECK(values_of(rt::dropout(x, 0.5, false)) == Values{1, 1, 1});
  CHECK(values_of(rt::dropout(x, 0)) == Values{1, 1, 1});
  CHECK(values_of(rt::drop_path(x, 0.5, false)) == Values{1, 1, 1});
  rt::Generator own(5);
  CHECK(values_of(rt::dropout(x, 1, true, &own)) == Values{0, 0, 0});
  CHECK(values_of(rt::drop_path(x, 1, true, &own)) == Values{0, 0, 0});
  CHECK(own.draws() == 2);
  CHECK(rt::default_generator() == before);
}

TEST_CASE_TEMPLATE("drop_path equals one dropout decision per sample", T, float, double) {
  check_twins<T>(
      {{1100, 3, 11}}, [](const Tensors<T>& x) { return rt::drop_path(x[0], 0.25); },
      [](const Doubles& x) { return x[0] * rt::dropout(rt::ones<double>({1100, 1, 1}), 0.25); });
}

}  // namespace
}  // namespace op_tests
