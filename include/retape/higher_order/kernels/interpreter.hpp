// Runs a Program's instructions on either device. One kernel thus serves every formula and every
// order of derivative. The CPU runs each instruction on a block of elements, in vectors.
#pragma once

#include <algorithm>
#include <concepts>
#include <span>
#include <vector>

#include "retape/core/array.hpp"
#include "retape/core/for_each_index.hpp"
#include "retape/core/math.hpp"
#include "retape/core/scratch.hpp"
#include "retape/higher_order/symbols/program.hpp"

namespace retape::detail::higher {

template <Floating C>
struct BoundInstruction {
  Primitive primitive;
  int result, a, b, c;
  C constant;
  /// Element i of an input is at `i / width * row_stride + i % width * stride`.
  C* data;
  Index width, row_stride, stride;
};

/// Each task computes `block` elements.
template <Floating C, int block>
struct Interpreter {
  static constexpr int local_registers = 64;

  const BoundInstruction<C>* instructions;
  int instruction_count;
  Index first, end;
  C* spilled;  ///< each task's registers, for a program that has more than `local_registers`
  int register_count;

  RETAPE_HOST_DEVICE void operator()(Index task) const {
    alignas(64) C local[local_registers * block];  // NOLINT(*-avoid-c-arrays)
    C* const registers = spilled != nullptr ? spilled + task * register_count * block : local;
    const Index start = first + task * block;
    const int count = end - start < block ? static_cast<int>(end - start) : block;
    for (int k = 0; k < instruction_count; ++k) {
      const BoundInstruction<C>& next = instructions[k];
      C* const result = registers + next.result * block;
      if (next.primitive == Primitive::input) {
        load(next, start, count, result);
      } else if (next.primitive == Primitive::output) {
        copy(registers + next.a * block, count, next.data + start);
      } else {
        compute(next, registers + next.a * block, registers + next.b * block,
                registers + next.c * block, result);
      }
    }
  }

 private:
  RETAPE_HOST_DEVICE static void copy(const C* __restrict from, int count, C* __restrict to) {
    if (count == block) {
      for (int i = 0; i < block; ++i) to[i] = from[i];
    } else {
      for (int i = 0; i < count; ++i) to[i] = from[i];
    }
  }

  RETAPE_HOST_DEVICE static void load(const BoundInstruction<C>& input, Index start, int count,
                                      C* __restrict to) {
    Index row = start < input.width ? 0 : start / input.width;
    Index column = start - row * input.width;
    for (int done = 0; done < count; ++row, column = 0) {
      const C* const from = input.data + row * input.row_stride + column * input.stride;
      const Index left = input.width - column;
      const int run = left < count - done ? static_cast<int>(left) : count - done;
      if (input.stride == 1) {
        copy(from, run, to + done);
      } else if (input.stride == 0 && run == block) {
        const C value = *from;
        for (int i = 0; i < block; ++i) to[i] = value;
      } else {
        for (int i = 0; i < run; ++i) to[done + i] = from[i * input.stride];
      }
      done += run;
    }
    for (int i = count; i < block; ++i) to[i] = to[0];
  }

  [[gnu::flatten]] RETAPE_HOST_DEVICE static void compute(const BoundInstruction<C>& instruction,
                                                          const C* a, const C* b, const C* c,
                                                          C* __restrict y) {
    const C constant = instruction.constant;
#define RETAPE_CASE(name, ...)                          \
  case Primitive::name:                                 \
    for (int i = 0; i < block; ++i) y[i] = __VA_ARGS__; \
    return;
#define RETAPE_UNARY_CASE(name) RETAPE_CASE(name, math::name(a[i]))
    switch (instruction.primitive) {
      RETAPE_CASE(constant, constant)
      RETAPE_CASE(add, a[i] + b[i])
      RETAPE_CASE(subtract, a[i] - b[i])
      RETAPE_CASE(multiply, a[i] * b[i])
      RETAPE_CASE(gate, pick(b[i] == 0, C{0}, a[i] * b[i]))
      RETAPE_CASE(divide, a[i] / b[i])
      RETAPE_CASE(negate, -a[i])
      RETAPE_CASE(pow, math::pow(a[i], b[i]))
      RETAPE_CASE(less, pick(a[i] < b[i], C{1}, C{0}))
      RETAPE_CASE(less_equal, pick(a[i] <= b[i], C{1}, C{0}))
      RETAPE_CASE(equal, pick(a[i] == b[i], C{1}, C{0}))
      RETAPE_CASE(select, pick(a[i] != 0, b[i], c[i]))
      RETAPE_UNARY_PRIMITIVES(RETAPE_UNARY_CASE)
      default:
        return;
    }
#undef RETAPE_CASE
#undef RETAPE_UNARY_CASE
  }
};

/// The inputs have the outputs' shape and the type C, and any strides. The outputs are contiguous.
template <Floating C, DeviceTag Device>
void interpret(const Program& program, std::vector<Array> inputs, std::span<const Array> outputs) {
  constexpr int block = std::same_as<Device, Cpu> ? 128 : 1;
  using Kernel = Interpreter<C, block>;
  const Index total = outputs.front().shape().numel();
  if (total == 0) return;

  std::vector<BoundInstruction<C>> bound;
  bound.reserve(program.instructions().size());
  for (const auto& [term, result] : program.instructions()) {
    BoundInstruction<C>& next = bound.emplace_back();
    next.primitive = term.primitive;
    next.result = result;
    next.a = std::max(term.a, 0);
    next.b = std::max(term.b, 0);
    next.c = std::max(term.c, 0);
    next.constant = static_cast<C>(std::same_as<C, float> ? term.in_float : term.in_double);
    if (term.primitive == Primitive::output) next.data = outputs[term.number].template data<C>();
    if (term.primitive != Primitive::input) continue;
    Array& input = inputs[term.number];
    if (input.layout.collapsed().shape.rank() > 2) input = input.contiguous();
    const Layout layout = input.layout.collapsed();
    next.data = input.data<C>();
    next.width = layout.shape[-1];
    next.row_stride = layout.strides[0];
    next.stride = layout.strides[-1];
  }
  const Index length = std::ssize(bound);
  const Scratch<BoundInstruction<C>, Device> on_device(length);
  Backend<Device>::upload(bound.data(), on_device.data(), bound.size() * sizeof(bound[0]));

  const int registers = program.register_count();
  const bool spills = registers > Kernel::local_registers;
  const Index piece = spills ? std::min<Index>(round_up(total, block), 1 << 14) : total;
  const Scratch<C, Device> spilled(spills ? piece * registers : 0);
  for (Index first = 0; first < total; first += piece) {
    const Index end = std::min(first + piece, total);
    for_each_index<Device>(program.name(), ceil_div(end - first, block), block * length / 2,
                           Kernel{on_device.data(), static_cast<int>(length), first, end,
                                  spills ? spilled.data() : nullptr, registers});
  }
}

}  // namespace retape::detail::higher
