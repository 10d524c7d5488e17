// A seed stands for one program: ops, segments, and sweeps over several losses. The program is the
// same whether or not its segments are checkpointed, and under any budget, so all that it observes
// must be too.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include <retape/retape.hpp>

#include "support/bits.hpp"

namespace retape::testing {

struct GraphSettings {
  bool checkpointed = false;
  /// A long program on one thread that holds few handles, so that a budget has choices.
  bool deep = false;
  std::optional<std::size_t> budget{};
  /// Whether a budget can foresee what the program's own op allocates.
  bool rehearsable = true;
  /// Whether the program also registers and removes gradient hooks, and sets gradients.
  bool hooks = false;
  /// Whether some of its values are recorded gradients. The program must then include
  /// retape/higher_order.hpp.
  bool higher_order = false;
};

struct GraphOutcome {
  std::vector<Bits> observed;       ///< losses, gradients and random draws, in order
  std::vector<std::string> errors;  ///< of the sweeps that were refused
  bool finite = true;
  int sweeps = 0;                 ///< that were not refused
  int replays = 0;                ///< of the one op that counts them
  std::size_t forward_bytes = 0;  ///< activations alive between forward and backward
  std::size_t peak_bytes = 0;     ///< the allocator's own
  int mispredicted = 0;           ///< sweeps whose peak was not the one that the budget planned
  std::string refusal;            ///< of the budget, which ends the program
  bool refusal_changed_gradients = false;
  int recorded_passes = 0;
  int hook_calls = 0;
  bool hook_ran_twice = false;  ///< in one backward pass
};

template <Floating T>
class RandomGraph {
 public:
  static GraphOutcome run(std::uint32_t seed, const GraphSettings& settings) {
    manual_seed(seed);
    RandomGraph graph(seed, settings);
    reset_peak_memory_stats();
    try {
      if (settings.budget) graph.budget_.emplace(*settings.budget);
      graph.run();
    } catch (const Error& error) {
      if (!is_refusal(error)) throw;
      graph.outcome_.refusal = error.what();
    }
    graph.note_peak();
    return graph.outcome_;
  }

 private:
  using Value = Tensor<T>;
  static constexpr Index side = 4;  // every value is a square, so any two combine
  static constexpr int max_depth = 3;

  struct Abandoned {};

  /// (a + b, a * b), counting its forward calls.
  template <bool foreseeable>
  struct SumAndProduct {
    static constexpr std::string_view name = "sum_and_product";
    static constexpr bool rehearsable = foreseeable;
    int* calls;

    std::tuple<Output<T>, Output<T>> shape(InputShapes in) const { return {{in[0]}, {in[0]}}; }

    void forward(const Forward<T>& pass) const {
      ++*calls;
      pass.set_output(0, pass.input(0) + pass.input(1));
      pass.set_output(1, pass.input(0) * pass.input(1));
    }

    void backward(const Backward<T>& pass) const { give_gradients(pass); }
    void differentiable_backward(const DifferentiableBackward<T>& pass) const {
      give_gradients(pass);
    }

    static void give_gradients(const auto& pass) {
      for (const int input : {0, 1}) {
        const Value product = pass.output_grad(1) * pass.input(1 - input);
        pass.add_input_grad(input, product + pass.output_grad(0));
      }
    }
  };

  RandomGraph(std::uint32_t seed, const GraphSettings& settings)
      : choices_(seed), private_generator_(seed, 1), settings_(settings) {
    for (int i = 0; i < 4; ++i) {
      weights_.emplace_back(randn<T>({side, side}) * 0.5);
      weights_.back().requires_grad_(!one_in(3));
    }
    pool_ = {randn<T>({side, side}), randn<T>({side, side}).requires_grad_(!one_in(3))};
    watched_ = {pool_.back()};
  }

  static bool is_refusal(const Error& error) {
    return std::string_view(error.what()).starts_with("MemoryBudget");
  }

  void note_peak() {
    outcome_.peak_bytes = std::max(outcome_.peak_bytes, memory_stats().peak_activation_bytes);
    reset_peak_memory_stats();
  }

  void run() {
    const ActivationMeter meter;
    for (int count = 3 + below(settings_.deep ? 40 : 8); count > 0; --count) {
      step(0);
      while (settings_.deep && pool_.size() > 4) forget_one();
    }
    const std::vector<Value> losses{loss(), loss()};
    while (pool_.size() > 2 && !one_in(4)) forget_one();
    outcome_.forward_bytes = meter.bytes();

    for (int count = below(3); count > 0; --count) sweep(losses[below(2)], !one_in(3));
    sweep(losses[0] + losses[1], false);
  }

  int below(std::size_t limit) { return static_cast<int>(choices_() % limit); }
  bool one_in(std::size_t odds) { return below(odds) == 0; }
  const Parameter<T>& weight() { return weights_[below(weights_.size())]; }
  Value any_value() { return pool_[below(pool_.size())]; }
  Value recent_value() { return one_in(4) ? any_value() : pool_.back(); }
  void forget_one() { pool_.erase(pool_.begin() + below(pool_.size() - 1)); }

  void step(int depth) {
    if (depth < max_depth && one_in(depth == 0 && !settings_.deep ? 2 : 5)) return segment(depth);
    if (one_in(12) && pool_.size() > 2) return forget_one();
    if (one_in(settings_.deep ? 200 : 30)) return sweep(loss(), !one_in(6));
    if (settings_.higher_order && one_in(settings_.deep ? 12 : 6)) return differentiate();
    pool_.push_back(apply_some_op());
    if (one_in(20) && pool_.back().requires_grad()) {
      pool_.back().retain_grad();
      watched_.push_back(pool_.back());
    }
    if (settings_.hooks && one_in(4)) use_hooks();
  }

  /// Adds recorded gradients to the pool. A later call may go through them, for a higher order.
  void differentiate() {
    ++passes_;
    const Value output = pool_.back();
    const std::vector<Value> inputs = some_inputs();
    const Value seed = any_value();
    try {
      for (const auto& gradient :
           grad(output, inputs, seed, {.create_graph = true, .allow_unused = true})) {
        observe(gradient);
        if (gradient.defined()) pool_.push_back(tanh(cast<T>(gradient) * 0.25));
      }
      ++outcome_.recorded_passes;
    } catch (const Error& error) {
      if (is_refusal(error)) throw;
      outcome_.errors.emplace_back(error.what());
    }
  }

  void use_hooks() {
    const Parameter<T>& w = weight();
    if (one_in(6) && w.requires_grad()) {
      w.set_grad(randn<T>({side, side}));
    } else if (one_in(6) && !handles_.empty()) {
      handles_[below(handles_.size())].remove();
    } else if (const Value x = one_in(3) ? w.eval() : recent_value(); x.requires_grad()) {
      handles_.push_back(x.register_hook(Hook{this, below(4)}));
    }
  }

  /// Observes each gradient, and then leaves it, keeps it, or replaces it in one of two ways.
  struct Hook {
    RandomGraph* graph;
    int kind;
    int last_pass = 0;

    Tensor<Wide<T>> operator()(const Tensor<Wide<T>>& gradient) {
      ++graph->outcome_.hook_calls;
      if (std::exchange(last_pass, graph->passes_) == graph->passes_)
        graph->outcome_.hook_ran_twice = true;
      graph->observe(gradient);
      if (kind == 1) graph->kept_by_hook_ = gradient;
      if (kind == 2) return tanh(gradient);
      if (kind == 3) return gradient.transpose(0, 1);
      return {};
    }
  };

  void segment(int depth) {
    const std::vector<KeepPolicy> policies{
        {}, {}, keep_products(), keep_ops({"layer_norm", "attention", "tanh", "dropout"})};
    const KeepPolicy& keep = policies[below(policies.size())];
    const auto body = [&] {
      const std::size_t outside = pool_.size();
      for (int count = 2 + below(7); count > 0; --count) step(depth + 1);
      if (one_in(25)) throw Abandoned{};
      // The last value is the result; a few others escape.
      for (std::size_t i = pool_.size() - 1; i-- > outside;) {
        if (!one_in(6)) pool_.erase(pool_.begin() + static_cast<std::ptrdiff_t>(i));
      }
    };
    const auto call = [&] {
      try {
        settings_.checkpointed ? checkpoint(body, {.keep = keep}) : body();
      } catch (const Abandoned&) {  // NOLINT(bugprone-empty-catch): its values stay in use
      }
    };
    one_in(15) && !settings_.deep ? std::thread(call).join() : call();
  }

  Value apply_some_op() {
    const Value a = recent_value();
    const Value b = any_value();
    const Parameter<T>& w = weight();
    switch (below(23)) {
      case 0:
        return a + b;
      case 1:
        return tanh(a * b + w);
      case 2:
        return tanh(a);
      case 3:
        return matmul(a, w);
      case 4:
        return linear(a, w, b[1]);
      case 5:
        return dropout(a, 0.25, true, one_in(2) ? &private_generator_ : nullptr);
      case 6:
        return a.transpose(0, 1);
      case 7:
        return a.select(1, below(side)).expand({side, side});
      case 8:
        return concat(std::vector{a.slice(0, 0, side, 2), b.narrow(0, 1, side / 2)});
      case 9: {
        const Value scale = w[0];
        return layer_norm(a, {side}, scale, b[2]);
      }
      case 10:
        return attend(a, b);
      case 11:
        return softmax(a, below(2));
      case 12:
        return a + b.detach();
      case 13: {
        const NoGrad no_grad;
        return a + w;
      }
      case 14:
        return a * sum(softmax(b), {0}, true);
      case 15: {
        const auto activation = one_in(2) ? std::optional(nn::Activation::gelu) : std::nullopt;
        return fused_linear(a, w, b[1], {activation, 0.25 * below(2), one_in(3) ? Value() : b});
      }
      case 16:
        return attend_packed(a, b);
      case 17:
        return attend_projected(a, w);
      case 18:
        return gated_linear(a, b, w, {}, {.residual = one_in(2) ? a : Value()});
      case 19:
        return attend_grouped(a, b);
      case 20: {
        const auto labels = tensor<Index>({side}, {2, one_in(2) ? -100 : 1, 0, 2});
        const auto losses = linear_cross_entropy(a, w, labels, {.reduction = Reduction::none});
        return tanh(cast<T>(losses) * b);
      }
      default: {
        --outcome_.replays;
        const Value c = tanh(b);
        const auto [total, product] = settings_.rehearsable
                                          ? apply_op(SumAndProduct<true>{&outcome_.replays}, a, c)
                                          : apply_op(SumAndProduct<false>{&outcome_.replays}, a, c);
        if (one_in(2)) pool_.push_back(total);
        return one_in(3) ? total : product;
      }
    }
  }

  Value attend(const Value& a, const Value& b) {
    const auto heads = [](const Value& x) { return x.reshape({1, side, 2, -1}).transpose(1, 2); };
    const Value queries = heads(a);
    const Value keys = heads(b);
    const Value values = heads(recent_value());
    const AttentionOptions<T> options{.dropout_p = 0.2 * below(2), .is_causal = one_in(2)};
    return scaled_dot_product_attention(queries, keys, values, options)
        .transpose(1, 2)
        .reshape({side, side});
  }

  Value attend_packed(const Value& a, const Value& b) {
    const Index split = below(side + 1);
    const Value keys = b.reshape({side, 2, -1});
    const VarlenAttentionOptions options{.dropout_p = 0.2 * below(2), .is_causal = one_in(2)};
    return varlen_attention(a.reshape({side, 2, -1}), keys, keys, {0, split, side}, options)
        .flatten(1);
  }

  Value attend_grouped(const Value& a, const Value& b) {
    const Value queries = rotary(a.reshape({side, 2, -1}), rotary_table<T>(arange(side), side / 2));
    const Value keys = b.reshape({side, 2, -1}).narrow(1, 0, 1);
    return varlen_attention(queries, keys, keys, {0, side},
                            {.is_causal = true, .sliding_window = 1 + below(side)})
        .flatten(1);
  }

  /// The three weights may be one, or frozen.
  Value attend_projected(const Value& a, const Parameter<T>& w) {
    const Parameter<T>& key = weight();
    const auto [queries, keys, values] =
        apply_op(detail::ProjectionsOp<T, Cpu>{}, a, w, Value(), key, Value(), weight(), Value());
    return detail::attend<T, Cpu>({queries, keys, values}, 2, 0, {.offsets = {0, 1, side}});
  }

  Value loss() {
    Value total = recent_value() * weight();
    for (int count = below(3); count > 0; --count) total += any_value();
    return mean(total * randn<T>({side, side}));
  }

  void sweep(const Value& loss, bool retain_graph) {
    ++passes_;
    observe(loss);
    const std::vector<Bits> before = all_gradients();
    const bool functional = one_in(3);
    const std::vector<Value> inputs = functional ? some_inputs() : std::vector<Value>();
    try {
      note_peak();
      const std::size_t start = memory_stats().activation_bytes;
      std::vector<Tensor<Wide<T>>> gradients;
      if (functional) {
        gradients = grad(loss, inputs, {.retain_graph = retain_graph, .allow_unused = true});
      } else {
        loss.backward({.retain_graph = retain_graph});
      }
      if (budget_) {
        const std::size_t planned = std::max(start, budget_->report().planned_backward_bytes);
        outcome_.mispredicted += planned != memory_stats().peak_activation_bytes ? 1 : 0;
      }
      for (const auto& gradient : gradients) observe(gradient);
      ++outcome_.sweeps;
    } catch (const Error& error) {
      if (is_refusal(error)) {
        outcome_.refusal_changed_gradients = all_gradients() != before;
        throw;
      }
      outcome_.errors.emplace_back(error.what());
    }
    for (const Parameter<T>& w : weights_) observe(w.has_grad() ? w.grad() : Tensor<Wide<T>>());
    for (const Value& x : watched_) outcome_.observed.push_back(gradient_bits(x));
    if (settings_.hooks) observe(kept_by_hook_);
    observe(rand<T>({2}));
    observe(rand<T>({2}, &private_generator_));
  }

  std::vector<Bits> all_gradients() const {
    std::vector<Bits> gradients;
    for (const Parameter<T>& w : weights_) gradients.push_back(gradient_bits(w));
    for (const Value& x : watched_) gradients.push_back(gradient_bits(x));
    return gradients;
  }

  std::vector<Value> some_inputs() {
    std::vector<Value> inputs;
    for (int count = 1 + below(3); count > 0; --count) {
      const Value input = one_in(2) ? weight().eval() : any_value();
      if (input.requires_grad()) inputs.push_back(input);
    }
    return inputs;
  }

  template <class U>
  void observe(const Tensor<U>& x) {
    outcome_.observed.push_back(bits(x));
    if (!x.defined()) return;
    for (const U element : x.to_vector()) {
      outcome_.finite = outcome_.finite && std::isfinite(static_cast<Wide<U>>(element));
    }
  }

  std::mt19937 choices_;
  Generator private_generator_;
  GraphSettings settings_;
  std::optional<MemoryBudget> budget_;
  std::vector<Parameter<T>> weights_;
  std::vector<Value> pool_;     // the handles that the program holds
  std::vector<Value> watched_;  // those that collect a gradient
  std::vector<RemovableHandle> handles_;
  Tensor<Wide<T>> kept_by_hook_;
  int passes_ = 0;
  GraphOutcome outcome_;
};

}  // namespace retape::testing
