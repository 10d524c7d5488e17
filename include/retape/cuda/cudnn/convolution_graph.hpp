// A convolution's pass as a graph of cudnn-frontend. Describing it takes neither a GPU nor a
// handle.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "retape/cuda/cudnn/graphs.hpp"
#include "retape/cuda/cudnn/plans.hpp"
#include "retape/cuda/library_convolution.hpp"

namespace retape::detail::gpu::cudnn {

namespace conv_uid {
enum : std::int64_t { first = 1, second, result };
}  // namespace conv_uid

/// cuDNN names the axes [count, channels, height, width], whatever their order in memory. It tells
/// the groups from the weight's channels.
inline Layout channels_last(std::int64_t id, fe::DataType_t type, const Shape& axes) {
  const Index row = axes[3] * axes[1];
  return {id, type, {axes[0], axes[1], axes[2], axes[3]}, {axes[2] * row, 1, row, axes[1]}};
}

inline std::unique_ptr<Graph> convolution_graph(const ConvProblem& problem) {
  using fe::DataType_t;
  const ConvGeometry& g = problem.geometry;
  DataType_t type = DataType_t::FLOAT;
  if (problem.element == ConvElement::bf16) type = DataType_t::BFLOAT16;
  if (problem.element == ConvElement::fp16) type = DataType_t::HALF;
  auto graph = std::make_unique<Graph>();
  graph->set_io_data_type(type)
      .set_intermediate_data_type(DataType_t::FLOAT)
      .set_compute_data_type(DataType_t::FLOAT);

  const Shape input{g.batch, g.in_channels, g.input.height, g.input.width};
  const Shape output{g.batch, g.out_channels, g.output.height, g.output.width};
  const auto first = [&](const Shape& axes) {
    return channels_last(conv_uid::first, type, axes).as_input(*graph);
  };
  const auto second = [&](const Shape& axes) {
    return channels_last(conv_uid::second, type, axes).as_input(*graph);
  };
  const auto with_window = [&](auto attributes) {
    attributes.set_padding({g.padding.height, g.padding.width})
        .set_stride({g.stride.height, g.stride.width})
        .set_dilation({g.dilation.height, g.dilation.width});
    return attributes;
  };
  if (problem.pass == ConvPass::output) {
    channels_last(conv_uid::result, type, output)
        .as_output(*graph->conv_fprop(first(input), second(g.weight_shape()),
                                      with_window(fe::graph::Conv_fprop_attributes())));
  } else if (problem.pass == ConvPass::input_grad) {
    channels_last(conv_uid::result, type, input)
        .as_output(*graph->conv_dgrad(first(output), second(g.weight_shape()),
                                      with_window(fe::graph::Conv_dgrad_attributes())));
  } else {
    const Layout result = channels_last(
        conv_uid::result, problem.narrow_weight_grad ? type : DataType_t::FLOAT, g.weight_shape());
    auto sums = graph->conv_wgrad(second(output), first(input),
                                  with_window(fe::graph::Conv_wgrad_attributes()));
    if (type != result.type) {  // only the fusion engines write fp32 from 16-bit operands
      sums->set_dim(result.dims).set_stride(result.strides);
      sums = graph->pointwise(
          sums, fe::graph::Pointwise_attributes().set_mode(fe::PointwiseMode_t::IDENTITY));
    }
    result.as_output(*sums);
  }
  return graph;
}

/// A replay must give the same bits, and either of the passes over images may be an op's forward.
inline std::vector<fe::NumericalNote_t> barred_notes(const ConvProblem& problem) {
  using enum fe::NumericalNote_t;
  std::vector notes{REDUCED_PRECISION_REDUCTION};
  if (problem.deterministic || problem.pass != ConvPass::weight_grad)
    notes.push_back(NONDETERMINISTIC);
  if (!problem.tf32) notes.push_back(DOWN_CONVERT_INPUTS);
  if (!problem.tf32 && problem.element == ConvElement::fp32) notes.push_back(TENSOR_CORE);
  return notes;
}

}  // namespace retape::detail::gpu::cudnn
