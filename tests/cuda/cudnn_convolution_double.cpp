// Stands in for cuDNN's convolutions in emulated programs, and holds callers to
// library_convolution.hpp. It has no plan for groups, and none for the fp32 gradient of a 16-bit
// stem, so that the fallbacks run too.
#include <emulator.hpp>

#include <cstdint>
#include <vector>

#include <retape/core/allocation_hooks.hpp>
#include <retape/core/dtype.hpp>
#include <retape/cuda/library_convolution.hpp>
#include <retape/cuda/runtime.hpp>

namespace {

namespace rt = retape;
using rt::Index;
using rt::detail::ConvGeometry;
using rt::detail::ConvPass;
using namespace rt::detail::gpu;

/// Calls `meet` with the first channels' places in the input, the output and the weight.
void for_each_tap(const ConvGeometry& g, const auto& meet) {
  for (Index pixel = 0; pixel < g.batch * g.output.height * g.output.width; ++pixel) {
    const Index line = pixel / g.output.width;
    for (Index tap = 0; tap < g.kernel.height * g.kernel.width; ++tap) {
      const Index y = line % g.output.height * g.stride.height - g.padding.height +
                      tap / g.kernel.width * g.dilation.height;
      const Index x = pixel % g.output.width * g.stride.width - g.padding.width +
                      tap % g.kernel.width * g.dilation.width;
      if (y < 0 || y >= g.input.height || x < 0 || x >= g.input.width) continue;
      meet(((line / g.output.height * g.input.height + y) * g.input.width + x) * g.in_channels,
           pixel * g.out_channels, tap * g.in_channels);
    }
  }
}

template <class T>
void compute(const ConvProblem& problem, const void* first, const void* second, void* result) {
  const ConvGeometry& g = problem.geometry;
  const auto read = [](const void* data, const rt::Shape& shape) {
    std::vector<double> values(shape.numel());
    for (Index k = 0; k < std::ssize(values); ++k)
      values[k] = static_cast<float>(static_cast<const T*>(data)[k]);
    return values;
  };
  const std::vector<double> a = read(first, g.first_shape(problem.pass));
  const std::vector<double> b = read(second, g.second_shape(problem.pass));
  std::vector<double> sums(g.result_shape(problem.pass).numel());
  const Index filter = g.kernel.height * g.kernel.width * g.in_channels;
  for_each_tap(g, [&](Index input, Index output, Index weight) {
    for (Index pair = 0; pair < g.out_channels * g.in_channels; ++pair) {
      const Index i = input + pair % g.in_channels;
      const Index o = output + pair / g.in_channels;
      const Index w = pair / g.in_channels * filter + weight + pair % g.in_channels;
      if (problem.pass == ConvPass::output) sums[o] += a[i] * b[w];
      if (problem.pass == ConvPass::input_grad) sums[i] += a[o] * b[w];
      if (problem.pass == ConvPass::weight_grad) sums[w] += a[i] * b[o];
    }
  });
  for (Index k = 0; k < std::ssize(sums); ++k) {
    if (problem.pass == ConvPass::weight_grad && !problem.narrow_weight_grad) {
      static_cast<float*>(result)[k] = static_cast<float>(sums[k]);
    } else {
      static_cast<T*>(result)[k] = T(static_cast<float>(sums[k]));
    }
  }
}

bool convolve(const ConvProblem& problem, const void* first, const void* second, void* result) {
  if (problem.geometry.groups > 1) return false;
  if (problem.pass == ConvPass::weight_grad && problem.element != ConvElement::fp32 &&
      problem.geometry.in_channels == 3 && !problem.narrow_weight_grad) {
    return false;
  }
  if (rt::detail::rehearsing()) return true;
  for (const void* array : {first, second, static_cast<const void*>(result)}) {
    rt::require(reinterpret_cast<std::uintptr_t>(array) % 16 == 0, "cuDNN",
                "an array is not aligned");
  }
  return emulator::enqueue_library_call(rt::cuda::stream(), false, [=] {
           if (problem.element == ConvElement::fp32) compute<float>(problem, first, second, result);
           if (problem.element == ConvElement::bf16)
             compute<rt::bf16>(problem, first, second, result);
           if (problem.element == ConvElement::fp16)
             compute<rt::fp16>(problem, first, second, result);
         }) == cudaSuccess;
}

[[maybe_unused]] const auto convolution_registered = library_convolution = &convolve;

}  // namespace
