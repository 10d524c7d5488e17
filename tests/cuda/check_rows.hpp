#pragma once

#include <span>
#include <string>
#include <vector>

#include <retape/cuda.hpp>

#include "cuda/cpu_oracle.hpp"
#include "support/layouts.hpp"

namespace cuda_tests {

template <class T>
using GpuRows = std::vector<op_table::Row<T, rt::Cuda>>;

/// Each case in the first `layouts` layouts, of which the fourth is not aligned.
template <class T>
void check_rows(const GpuRows<T>& rows, std::size_t layouts) {
  for (const auto& row : rows) {
    for (const op_table::Shapes& shapes : row.cases) {
      for (const auto& layout : std::span(op_table::layouts<T, rt::Cuda>).first(layouts)) {
        INFO(row.name, " on", op_tests::describe(shapes), ", ", std::string(layout.name));
        op_tests::Tensors<T, rt::Cuda> inputs;
        for (const rt::Shape& shape : shapes) {
          inputs.push_back(layout.of(layout.base(shape, inputs.size(), row.domain), shape));
        }
        check_against_cpu(row, inputs);
        // The emulator is slow, and the layout matters only to the engine's own copies.
        if (&layout == op_table::layouts<T, rt::Cuda>.data()) {
          op_tests::check_forecast(row.function, op_tests::tracked(inputs));
        }
      }
    }
  }
}

}  // namespace cuda_tests
