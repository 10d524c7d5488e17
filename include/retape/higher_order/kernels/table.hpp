// All that recorded backward passes need of a device, besides the ops' own kernels. The rest of
// higher_order/ knows no element type and no device. It computes in the wide type.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "retape/higher_order/kernels/cells.hpp"
#include "retape/higher_order/kernels/interpreter.hpp"
#include "retape/ops/matmul.hpp"
#include "retape/ops/softmax.hpp"

namespace retape::detail::higher {

/// The arrays that are written are contiguous, and so are those that are read, unless it says so.
class Kernels {
 public:
  Kernels() = default;
  Kernels(const Kernels&) = delete;
  Kernels& operator=(const Kernels&) = delete;
  virtual ~Kernels() = default;

  /// The tables that `install` has added.
  static std::vector<const Kernels*>& all() {
    static std::vector<const Kernels*> tables;
    return tables;
  }

  static const Kernels& of(const ArrayType& type) {
    for (const Kernels* table : all()) {
      if (table->type() == type.widened()) return *table;
    }
    fail("create_graph", "for tensors of ", type,
         ", include <retape/higher_order.hpp> in a file that is compiled for that device");
  }

  virtual const ArrayType& type() const = 0;

  /// These three are recorded ops, and take any strides.
  virtual Variable matmul(const Variable& a, const Variable& b) const = 0;
  virtual Variable softmax(const Variable& x, bool logarithm) const = 0;
  virtual Variable expand(const Variable& x, const Shape& shape) const = 0;

  /// These three take any strides.
  virtual void interpret(const Program& program, std::vector<Array> inputs,
                         std::span<const Array> outputs) const = 0;
  virtual Array sum_to(const Array& x, const Shape& shape) const = 0;
  virtual Array from_bools(const Array& mask) const = 0;

  virtual void dropout(const DropoutMask& mask, const Array& x, const Array& out) const = 0;
  virtual void take_winners(const PoolWindows& windows, Index planes, const Array& x,
                            const Array& winners, const Array& out) const = 0;
  virtual Array hidden_keys(const ScoreTile& tile, CausalMask causal,
                            const Array& padded) const = 0;
  virtual Array dropout_factors(const ScoreTile& tile, const ScoreDropout& all) const = 0;
  virtual Array label_factors(const Shape& logits, const Array& labels, const Array& class_weights,
                              Index ignore_index, double smoothing) const = 0;
};

template <Floating C, DeviceTag Device>
class KernelsOf final : public Kernels {
 public:
  const ArrayType& type() const override { return array_type<C, Device>; }

  Variable matmul(const Variable& a, const Variable& b) const override {
    return variable_of(detail::matmul<C, Device>(typed(a), typed(b)));
  }

  Variable softmax(const Variable& x, bool logarithm) const override {
    return variable_of(logarithm ? retape::log_softmax(typed(x)) : retape::softmax(typed(x)));
  }

  Variable expand(const Variable& x, const Shape& shape) const override {
    return detail::expand<C, Device>(x, shape);
  }

  void interpret(const Program& program, std::vector<Array> inputs,
                 std::span<const Array> outputs) const override {
    higher::interpret<C, Device>(program, std::move(inputs), outputs);
  }

  Array sum_to(const Array& x, const Shape& shape) const override {
    return detail::sum_to<C, Device>(x, shape);
  }

  Array from_bools(const Array& mask) const override {
    Array numbers = Array::allocate(type(), mask.shape());
    Backend<Device>::copy(mask.strided<const bool>(), numbers.strided<C>());
    return numbers;
  }

  void dropout(const DropoutMask& mask, const Array& x, const Array& out) const override {
    Backend<Device>::dropout(mask, x.shape().numel(), x.data<const C>(), out.data<C>());
  }

  void take_winners(const PoolWindows& windows, Index planes, const Array& x, const Array& winners,
                    const Array& out) const override {
    const AxisSplit grid{planes * windows.down.outputs, windows.across.outputs, windows.depth};
    const TakeWinners<C> task{windows, x.data<const C>(), winners.data<const std::int32_t>(),
                              out.data<C>()};
    Backend<Device>::each_cell("max_pool2d", grid, task);
  }

  Array hidden_keys(const ScoreTile& tile, CausalMask causal, const Array& padded) const override {
    Array out = scores(tile);
    const WriteHiddenKeys<C> task{tile, causal, padded.data<const bool>(), out.data<C>()};
    Backend<Device>::each_cell("attention", tile.grid(), task);
    return out;
  }

  Array dropout_factors(const ScoreTile& tile, const ScoreDropout& all) const override {
    Array out = scores(tile);
    const WriteDropoutFactors<C> task{tile, all, out.data<C>()};
    Backend<Device>::each_cell("attention", tile.grid(), task);
    return out;
  }

  Array label_factors(const Shape& logits, const Array& labels, const Array& class_weights,
                      Index ignore_index, double smoothing) const override {
    Array out = Array::allocate(type(), logits);
    const Rows rows = Rows::of(logits);
    const AxisSplit grid{rows.count, 1, rows.width};
    const CrossEntropyArguments<C> loss{
        rows,         nullptr,  labels.data<const Index>(), class_weights.data<const C>(),
        ignore_index, smoothing};
    const WriteLabelFactors<C> task{loss, out.data<C>()};
    Backend<Device>::each_cell("cross_entropy", grid, task);
    return out;
  }

 private:
  static Tensor<C, Device> typed(const Variable& x) { return Access::wrap<C, Device>(x); }

  Array scores(const ScoreTile& tile) const {
    return Array::allocate(type(), Shape(tile.batches, tile.heads, tile.rows, tile.keys));
  }
};

}  // namespace retape::detail::higher
