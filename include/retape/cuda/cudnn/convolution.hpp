// Convolutions through cuDNN.
#pragma once

#include "retape/cuda/cudnn/convolution_graph.hpp"
#include "retape/cuda/cudnn/library.hpp"

namespace retape::detail::gpu::cudnn {

inline bool convolve(const ConvProblem& problem, const void* first, const void* second,
                     void* result) {
  const auto make = [&](cudnnHandle_t handle) {
    return make_plan(convolution_graph(problem), handle, barred_notes(problem));
  };
  return launch(problem, make,
                {{conv_uid::first, const_cast<void*>(first)},
                 {conv_uid::second, const_cast<void*>(second)},
                 {conv_uid::result, result}});
}

}  // namespace retape::detail::gpu::cudnn
