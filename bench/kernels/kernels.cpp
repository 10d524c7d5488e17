// Each family of CPU kernels beside its roofline. Google Benchmark's flags apply.
#include <retape/retape.hpp>

#include "roofline.hpp"

namespace rt = retape;

namespace {

using bench::beside_roofline;
using bench::timed_by_turns;
using benchmark::State;
using rt::Index;
using Values = rt::Tensor<float>;

Values trained(const rt::Shape& shape) { return rt::rand<float>(shape).requires_grad_(); }

void forward_and_backward(const Values& output, const Values& output_grad,
                          const std::vector<Values>& inputs) {
  output.backward(output_grad);
  for (const Values& input : inputs) input.zero_grad();
}

/// A linear layer's three products differ in which operand is stored transposed.
void product(State& state, bool transposed_a, bool transposed_b) {
  const Index rows = state.range(0);
  const Index columns = state.range(1);
  const Index depth = state.range(2);
  const auto matrix = [](Index height, Index width, bool transposed) -> Values {
    if (transposed) return rt::rand<float>({width, height}).transpose(0, 1);
    return rt::rand<float>({height, width});
  };
  const Values a = matrix(rows, depth, transposed_a);
  const Values b = matrix(depth, columns, transposed_b);
  beside_roofline(
      state,
      {2.0 * static_cast<double>(rows * columns * depth), a.numel() + b.numel(), rows * columns},
      [&] { return rt::matmul(a, b); });
}

void product_sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->Args({2176, 128, 64})->Args({3152, 192, 192})->Args({2048, 1536, 384});
  benchmark->Args({307, 30522, 384})->Args({1024, 1024, 1024})->Args({1, 4096, 1024});
  timed_by_turns(benchmark);
}

void gradient_sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->Args({128, 64, 2176})->Args({192, 192, 3152})->Args({1536, 384, 2048});
  timed_by_turns(benchmark->Args({1024, 1024, 1024}));
}

BENCHMARK_CAPTURE(product, forward, false, true)->Apply(product_sizes);
BENCHMARK_CAPTURE(product, input_grad, false, false)->Apply(product_sizes);
BENCHMARK_CAPTURE(product, weight_grad, true, false)->Apply(gradient_sizes);

/// One row times a weight [columns, depth] of 16 bits, as in generation.
template <class T>
void one_row(State& state) {
  const auto x = rt::rand<T>({1, state.range(1)});
  const auto weight = rt::rand<T>({state.range(0), state.range(1)});
  beside_roofline(state, {0, weight.numel() / 2, state.range(0)},
                  [&] { return rt::linear(x, weight); });
}
BENCHMARK(one_row<rt::bf16>)->Args({16384, 4096})->Apply(timed_by_turns);
BENCHMARK(one_row<rt::fp16>)->Args({16384, 4096})->Apply(timed_by_turns);

/// Batch, heads, length and width. Its roofline has seven products: backward repeats the scores.
void attention(State& state, double dropout) {
  const auto heads = [&] {
    return trained({state.range(0), state.range(2), state.range(1), state.range(3)});
  };
  const std::vector inputs{heads(), heads(), heads()};
  const Values output_grad = heads().detach().transpose(1, 2);
  const Index size = output_grad.numel();
  beside_roofline(
      state, {14.0 * static_cast<double>(size * state.range(2)), 8 * size, 4 * size}, [&] {
        forward_and_backward(
            rt::scaled_dot_product_attention(inputs[0].transpose(1, 2), inputs[1].transpose(1, 2),
                                             inputs[2].transpose(1, 2), {.dropout_p = dropout}),
            output_grad, inputs);
      });
}
BENCHMARK_CAPTURE(attention, plain, 0)
    ->Args({128, 4, 17, 16})
    ->Args({16, 3, 197, 64})
    ->Args({1, 4, 2048, 64})
    ->Apply(timed_by_turns);
BENCHMARK_CAPTURE(attention, dropout, 0.1)->Args({16, 12, 128, 32})->Apply(timed_by_turns);

/// 32 sequences of 10 to 30 tokens, with that many heads of that width.
void packed_attention(State& state) {
  std::vector<Index> lengths(32);
  double scores = 0;
  for (Index k = 0; k < std::ssize(lengths); ++k) {
    lengths[k] = 10 + 13 * k % 21;
    scores += static_cast<double>(lengths[k] * lengths[k]);
  }
  const auto offsets = rt::SequenceOffsets::from_lengths(lengths);
  const rt::Shape shape{offsets.tokens(), state.range(0), state.range(1)};
  const std::vector inputs{trained(shape), trained(shape), trained(shape)};
  const Values output_grad = rt::rand<float>(shape);
  const double flops = 14 * scores * static_cast<double>(shape[1] * shape[2]);
  beside_roofline(state, {flops, 8 * shape.numel(), 4 * shape.numel()}, [&] {
    forward_and_backward(rt::varlen_attention(inputs[0], inputs[1], inputs[2], offsets),
                         output_grad, inputs);
  });
}
BENCHMARK(packed_attention)->Args({12, 32})->Args({12, 64})->Apply(timed_by_turns);

void norm(State& state, bool centered) {
  const Index width = state.range(1);
  const std::vector inputs{trained({state.range(0), width}), trained({width}), trained({width})};
  const Values output_grad = rt::rand<float>(inputs[0].shape());
  const Index size = output_grad.numel();
  beside_roofline(state, {0, 3 * size, 2 * size}, [&] {
    forward_and_backward(centered ? rt::layer_norm(inputs[0], {width}, inputs[1], inputs[2])
                                  : rt::rms_norm(inputs[0], {width}, inputs[1]),
                         output_grad, inputs);
  });
}
BENCHMARK_CAPTURE(norm, layer, true)->Args({3152, 192})->Args({8192, 1024})->Apply(timed_by_turns);
BENCHMARK_CAPTURE(norm, rms, false)->Args({8192, 1024})->Apply(timed_by_turns);

void cross_entropy(State& state) {
  const std::vector logits{trained({state.range(0), state.range(1)})};
  const auto labels = rt::randint(0, state.range(1), {state.range(0)});
  const Values one = rt::ones<float>({});
  beside_roofline(state, {0, 2 * logits[0].numel(), logits[0].numel()},
                  [&] { forward_and_backward(rt::cross_entropy(logits[0], labels), one, logits); });
}
BENCHMARK(cross_entropy)->Args({307, 30522})->Apply(timed_by_turns);

/// Both have the roofline of the fused one.
void expression(State& state, bool fused) {
  const Values a = rt::rand<float>({state.range(0)});
  const Values b = rt::rand<float>(a.shape());
  const Values c = rt::rand<float>(a.shape());
  beside_roofline(state, {0, 3 * a.numel(), a.numel()}, [&]() -> Values {
    if (fused) return rt::relu(a * b + c) * a;
    return rt::relu(((a * b).eval() + c).eval()).eval() * a;
  });
}
BENCHMARK_CAPTURE(expression, fused, true)->Arg(1 << 22)->Apply(timed_by_turns);
BENCHMARK_CAPTURE(expression, unfused, false)->Arg(1 << 22)->Apply(timed_by_turns);

void adamw(State& state) {
  const rt::Parameter<float> weight(rt::rand<float>({state.range(0)}));
  rt::optim::AdamW optimizer(rt::ParameterList{weight}, {.lr = 1e-4});
  rt::sum(weight * weight).backward();
  beside_roofline(state, {0, weight.numel(), 3 * weight.numel()}, [&] { optimizer.step(); });
}
BENCHMARK(adamw)->Arg(1 << 24)->Apply(timed_by_turns);

/// A chain of ops on one element, whose gradients need no kernel. The floor is the same chain under
/// NoGrad, so the overhead is all of recording, planning, sweeping and freeing.
void tape(State& state) {
  const Values start = trained({1});
  const auto chain = [&] {
    Values x = start;
    for (Index link = 0; link < state.range(0); ++link) x = x + 1;
    return x;
  };
  double taped = 0;
  std::vector<double> overheads;
  bench::beside_floor(
      state, [&] { return taped = bench::seconds_of([&] { chain().backward(); }); },
      [&] {
        const rt::NoGrad no_grad;
        const double untaped = bench::seconds_of(chain);
        overheads.push_back((taped - untaped) / static_cast<double>(state.range(0)));
        return untaped;
      });
  state.counters["overhead_ns_per_entry"] = 1e9 * bench::quantile(overheads, 0.5);
}
BENCHMARK(tape)->Arg(1000)->Arg(10'000)->Apply(timed_by_turns);

/// A checkpointed block's step. The floor is a plain step and one more forward pass, of which
/// replay may leave out the end.
void replay(State& state) {
  const Index width = state.range(2);
  rt::nn::TransformerBlock<float> block(width, 4, 4 * width);
  const Values x = rt::rand<float>({state.range(0), state.range(1), width});
  bench::beside_floor(
      state,
      [&] {
        return bench::seconds_of([&] { rt::checkpoint([&] { return block(x); }).backward(x); });
      },
      [&] {
        const double step = bench::seconds_of([&] { block(x).backward(x); });
        const rt::NoGrad no_grad;
        return step + bench::seconds_of([&] { return block(x); });
      });
}
BENCHMARK(replay)->Args({4, 17, 64})->Args({16, 197, 192})->Apply(timed_by_turns);

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::RunSpecifiedBenchmarks();
  return 0;
}
