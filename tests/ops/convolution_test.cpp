// Convolutions at sizes that the op table's do not reach.
#include <doctest/doctest.h>

#include <random>
#include <vector>

#include <retape/retape.hpp>

#include "ops/outcome.hpp"

namespace op_tests {
namespace {

/// A sum over the kernel's taps and the groups, of shifted images times matrices.
rt::Tensor<double> composed_convolution(const Tensors<double>& in,
                                        const rt::Conv2dOptions& options) {
  const auto [stride, padding, dilation, groups, channels_last] = options;
  const rt::Tensor<double> x =
      rt::pad(in[0], {0, 0, padding.width, padding.width, padding.height, padding.height});
  const auto [outputs, inputs, rows, columns] =
      std::array{in[1].size(0) / groups, in[1].size(1), in[1].size(2), in[1].size(3)};
  rt::Tensor<double> total = in[2];
  for (rt::Index tap = 0; tap < rows * columns; ++tap) {
    const rt::Index top = tap / columns * dilation.height;
    const rt::Index left = tap % columns * dilation.width;
    const auto shifted =
        x.slice(1, top, top + x.size(1) - (rows - 1) * dilation.height, stride.height)
            .slice(2, left, left + x.size(2) - (columns - 1) * dilation.width, stride.width);
    std::vector<rt::Tensor<double>> parts;
    for (rt::Index g = 0; g < groups; ++g) {
      parts.push_back(rt::linear(shifted.narrow(3, g * inputs, inputs),
                                 in[1].flatten(2).select(2, tap).narrow(0, g * outputs, outputs)));
    }
    total = total + rt::concat(parts, 3);
  }
  return total;
}

template <class T>
Tensors<T> convolution_inputs(const op_table::Shapes& shapes) {
  Tensors<T> inputs;
  for (const rt::Shape& shape : shapes)
    inputs.push_back(op_table::numbers<T>(shape, inputs.size(), {-0.5, 0.5}));
  return inputs;
}

void check_convolution(const op_table::Shapes& shapes, const rt::Conv2dOptions& options) {
  INFO(describe(shapes), ", stride ", options.stride, ", padding ", options.padding, ", dilation ",
       options.dilation);
  const auto fused = [&](const auto& in) { return rt::conv2d(in[0], in[1], in[2], options); };
  const Outcome expected =
      run([&](const Tensors<double>& in) { return composed_convolution(in, options); },
          convolution_inputs<double>(shapes));
  check_close(run(fused, convolution_inputs<double>(shapes)), expected, 1e-11);
  check_close(run(fused, convolution_inputs<float>(shapes)), expected, 2e-4);
}

TEST_CASE("random convolutions equal their composed twins, with and without the library") {
  std::minstd_rand random(1);
  const auto draw = [&](rt::Index low, rt::Index high) {
    return low + static_cast<rt::Index>(random()) % (high - low + 1);
  };
  for (int trial = 0; trial < 60; ++trial) {
    const rt::Conv2dOptions options{{draw(1, 3), draw(1, 2)},
                                    {draw(0, 3), draw(0, 2)},
                                    {draw(1, 2), draw(1, 2)},
                                    trial % 3 == 0 ? draw(2, 9) : 1,
                                    true};
    const rt::Index inputs = draw(1, trial % 2 == 0 ? 3 : 20);
    const rt::Index outputs = options.groups * draw(1, trial % 2 == 0 ? 2 : 20);
    check_convolution({{draw(1, 3), draw(7, 12), draw(7, 12), options.groups * inputs},
                       {outputs, inputs, draw(1, 4), draw(1, 3)},
                       {outputs}},
                      options);
  }
}

TEST_CASE("a convolution whose patches come in pieces equals its composed twin") {
  const rt::Conv2dOptions options{.padding = 1, .channels_last = true};
  check_convolution({{1, 70, 64, 64}, {2, 64, 3, 3}, {2}}, options);
  check_convolution({{5, 30, 32, 64}, {2, 64, 3, 3}, {2}}, options);
}

TEST_CASE("image ops name what does not fit") {
  using doctest::Contains;
  const auto x = rt::zeros<double>({1, 4, 5, 5});
  const auto w = rt::zeros<double>({2, 4, 3, 3});
  const rt::Tensor<double> none;
  CHECK_THROWS_WITH(rt::conv2d(x, w, none, {.groups = 2}),
                    Contains("does not fit a weight of [2, 4, 3, 3]"));
  CHECK_THROWS_WITH(rt::conv2d(x, w, none, {.dilation = 3}),
                    Contains("images of 5x5 are too small"));
  CHECK_THROWS_WITH(rt::conv2d(x, w, none, {.stride = 0}), Contains("the stride"));
  CHECK_THROWS_WITH(rt::conv2d(x, w, x),
                    Contains("one element for each of the result's 2 channels"));
  CHECK_THROWS_WITH(rt::conv_transpose2d(x, w), Contains("[in, out / groups"));
  CHECK_THROWS_WITH(rt::max_pool2d(x, 2, {.padding = 2}), Contains("at most half of the kernel"));
  CHECK_THROWS_WITH(rt::avg_pool2d(x, 6), Contains("too small for a kernel of 6x6"));
  CHECK_THROWS_WITH(rt::interpolate(x[0], 3), Contains("interpolate: "));
}

}  // namespace
}  // namespace op_tests
