// Times image ops, forward and backward, at the sizes of ViTDet-Base's pyramid on 512 x 512 pixels.
// compare_image_ops.py asks for them by name, and has their twins.
#include <exception>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include <retape/retape.hpp>

#include "../support/figures.hpp"
#include "../support/stopwatch.hpp"

namespace {

namespace rt = retape;
using Values = rt::Tensor<float>;

struct Case {
  rt::Shape input;  ///< channels last
  rt::Shape weight;
  std::function<Values(const Values& x, const Values& weight)> op;
};

const std::map<std::string, Case>& cases() {
  const auto conv = [](rt::Index stride, rt::Index padding, rt::Index groups) {
    return [=](const Values& x, const Values& w) {
      return rt::conv2d(x, w, Values(), {stride, padding, 1, groups, true});
    };
  };
  const auto transposed = [](const Values& x, const Values& w) {
    return rt::conv_transpose2d(x, w, Values(), {.stride = 2, .channels_last = true});
  };
  const auto pooled = [](const Values& x, const Values& /*w*/) {
    return rt::max_pool2d(x, 2, {.channels_last = true});
  };
  const auto averaged = [](const Values& x, const Values& /*w*/) {
    return rt::avg_pool2d(x, 2, {.channels_last = true});
  };
  const auto doubled = [](const Values& x, const Values& /*w*/) {
    return rt::interpolate(x, 128, {.mode = rt::Interpolation::bilinear, .channels_last = true});
  };
  static const std::map<std::string, Case> all{
      {"conv3x3", {{2, 64, 64, 256}, {256, 256, 3, 3}, conv(1, 1, 1)}},
      {"conv3x3_stride2", {{2, 64, 64, 256}, {256, 256, 3, 3}, conv(2, 1, 1)}},
      {"conv1x1", {{2, 64, 64, 384}, {256, 384, 1, 1}, conv(1, 0, 1)}},
      {"depthwise", {{2, 64, 64, 256}, {256, 1, 3, 3}, conv(1, 1, 256)}},
      {"transposed", {{2, 32, 32, 768}, {768, 384, 2, 2}, transposed}},
      {"max_pool", {{2, 64, 64, 768}, {1}, pooled}},
      {"avg_pool", {{2, 64, 64, 768}, {1}, averaged}},
      {"bilinear", {{2, 64, 64, 256}, {1}, doubled}}};
  return all;
}

/// Numbers from -0.5 to 0.5 that PyTorch can make too.
Values pattern(const rt::Shape& shape) {
  std::vector<float> values(shape.numel());
  for (std::size_t k = 0; k < values.size(); ++k)
    values[k] = static_cast<float>(k * 37 % 101) / 100 - 0.5F;
  return rt::tensor<float>(shape, values);
}

std::vector<std::string> run(const Case& chosen, std::size_t steps) {
  const Values x = pattern(chosen.input);
  const Values weight = pattern(chosen.weight);
  const Values gradient = pattern(chosen.op(x, weight).shape());
  std::vector<std::string> reply(steps);
  for (std::string& step : reply) {
    const Values images = x.detach().requires_grad_();
    const Values filters = weight.detach().requires_grad_();
    const double seconds =
        bench::seconds_of([&] { chosen.op(images, filters).backward(gradient); });
    const double norm =
        rt::l2_norm((filters.has_grad() ? filters : images).grad().flatten(), 0).item();
    step = '[' + bench::json_of(bench::Figures{{"seconds", seconds}, {"norm", norm}}) + ']';
  }
  return reply;
}

}  // namespace

int main() try {
  rt::set_num_threads(2);
  std::cout << "ready\n" << std::flush;
  std::string name;
  for (std::size_t steps = 0; std::cin >> name >> steps;) {
    std::cout << bench::json_of(run(cases().at(name), steps)) << '\n' << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
