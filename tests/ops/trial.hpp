// Runs a check on every row of the op table in double, for each of its shapes and each layout.
#pragma once

#include <doctest/doctest.h>

#include <string>
#include <vector>

#include <retape/retape.hpp>

#include "ops/outcome.hpp"
#include "support/layouts.hpp"
#include "support/op_table.hpp"

namespace op_tests::trials {

using Tensor = rt::Tensor<double>;
using Inputs = Tensors<double>;
using Row = op_table::Row<double>;
using op_table::Shapes;

inline const std::vector<Row>& rows() {
  static const auto all = op_table::all_rows<double>();
  return all;
}

using Layout = op_table::Layout<double>;
inline constexpr const auto& layouts = op_table::layouts<double>;

/// One row on one set of shapes in one layout. The leaves are the tensors behind the views, so
/// that a nudge moves every copy of an expanded element and breaks no tie.
struct Trial {
  const Row& row;
  const Shapes& shapes;
  const Layout& layout;

  unsigned everything() const { return (1U << shapes.size()) - 1; }

  /// Input k needs a gradient if bit k of `tracked` is set.
  Inputs leaves(unsigned tracked) const {
    Inputs result;
    for (std::size_t k = 0; k < shapes.size(); ++k) {
      result.push_back(
          layout.base(shapes[k], k, row.domain).requires_grad_((tracked >> k & 1U) != 0));
    }
    return result;
  }

  Inputs views(Inputs bases) const {
    for (std::size_t k = 0; k < shapes.size(); ++k) bases[k] = layout.of(bases[k], shapes[k]);
    return bases;
  }

  Tensor operator()(const Inputs& bases) const { return row.function(views(bases)); }
};

inline void for_each_trial(void (*check)(const Trial&)) {
  for (const Row& row : rows()) {
    for (const Shapes& shapes : row.cases) {
      for (const Layout& layout : layouts) {
        INFO(row.name, " on", describe(shapes), ", ", std::string(layout.name));
        CHECK_NOTHROW(check({row, shapes, layout}));
      }
    }
  }
}

/// A copy that counts how often it is computed.
struct CountedCopy {
  static constexpr std::string_view name = "counted_copy";
  int* runs;

  rt::Shape shape(rt::InputShapes in) const { return in[0]; }
  rt::Reads reads(rt::Wanted /*wanted*/) const { return {}; }
  void forward(const rt::Forward<double>& pass) const {
    ++*runs;
    pass.set_output(0, pass.input(0));
  }
  void differentiable_backward(const rt::DifferentiableBackward<double>& pass) const {
    pass.add_input_grad(0, pass.output_grad());
  }
};

}  // namespace op_tests::trials
