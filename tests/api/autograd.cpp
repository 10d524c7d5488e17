#include <array>
#include <cstddef>
#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <string_view>
#include <tuple>

#include <retape/retape.hpp>

#include "pins.hpp"

namespace api::autograd {

void modes() {
  const rt::NoGrad no_grad;
  const rt::DetectAnomaly detecting;
  const rt::DetectAnomaly not_detecting(false);
  are<bool>(rt::is_grad_enabled());
}

void gradients(const Tensor& loss, const Tensor& x, const Tensors& inputs) {
  loss.backward();
  loss.backward({.retain_graph = true, .create_graph = false});
  x.backward(x);
  x.backward(x, {.retain_graph = true});
  static_assert(!rt::BackwardOptions{}.retain_graph && !rt::BackwardOptions{}.create_graph);

  x.retain_grad();
  x.zero_grad();
  are<bool>(x.has_grad());
  are<Tensor>(x.grad());
  x.set_grad(x * 2);
  const rt::RemovableHandle handle = x.register_hook([](const Tensor& g) { return g * 2; });
  are<rt::RemovableHandle>(x.register_hook([](const Tensor&) {}), rt::RemovableHandle());
  handle.remove();

  are<Tensors>(
      rt::grad(loss, inputs), rt::grad(loss, {x, x}),
      rt::grad(loss, inputs, {.retain_graph = true, .create_graph = false, .allow_unused = true}));
  constexpr rt::GradOptions defaults{};
  static_assert(!defaults.retain_graph && !defaults.create_graph && !defaults.allow_unused);
}

void gradients_of_halves([[maybe_unused]] const Tensor& loss,
                         [[maybe_unused]] const rt::Tensor<rt::bf16>& x) {
  static_assert(std::same_as<decltype(rt::grad(loss, {x, x})), Tensors>);
  static_assert(std::same_as<decltype(rt::grad(loss, {x}, {.allow_unused = true})), Tensors>);
  static_assert(std::same_as<decltype(x.grad()), Tensor>);
}

using Doubles = rt::Tensor<double>;

void checks(Doubles (*function)(const std::vector<Doubles>&), const Doubles& x) {
  are<bool>(rt::gradcheck(function, {x}),
            rt::gradcheck(function, {x, x},
                          {.eps = 1e-4, .atol = 0, .rtol = 0.1, .raise_exception = false}));
  constexpr rt::GradcheckOptions d{};
  static_assert(d.eps == 1e-6 && d.atol == 1e-5 && d.rtol == 1e-3 && d.raise_exception);
}

void checkpoints(const Tensor& x, const rt::OpInfo& info) {
  const rt::KeepPolicy dear = [](const rt::OpInfo& op) { return op.cost > 1; };
  are<std::string_view>(info.name);
  are<double>(info.cost);
  are<std::size_t>(info.bytes);
  are<rt::KeepPolicy>(rt::keep_ops({"linear", "attention"}), rt::keep_products());

  are<Tensor>(
      rt::checkpoint([&] { return x * 2; }),
      rt::checkpoint([&] { return x; }, rt::CheckpointOptions{.keep = dear, .enabled = true}));
  are<std::tuple<Tensor, Tensor>>(rt::checkpoint([&] { return std::tuple(x, x * 2); }));
  are<Tensors>(rt::checkpoint([&] { return Tensors{x, x}; }));
  rt::checkpoint([] {});
}

void limits(std::ostream& out) {
  const rt::MemoryLimit limit(1 << 30, {.spill_dir = "spill"});
  const rt::MemoryPlan plan = limit.plan().value_or(*limit.report().plan);
  are<std::size_t>(limit.bytes(), limit.bytes_written(), limit.bytes_read(), plan.written_bytes());
  are<const rt::MemoryLimit*>(rt::MemoryLimit::current());
  out << plan;
}

void budgets(const rt::MemoryReport::Op& op, const rt::MemoryReport::Module& module,
             std::ostream& out) {
  using Pass = rt::MemoryReport::Pass;
  const rt::MemoryBudget budget(rt::MemoryBudget::unlimited);
  const rt::MemoryReport report = budget.report();
  are<std::size_t>(budget.bytes(), report.budget_bytes, report.peak_bytes, report.backward_bytes,
                   report.planned_backward_bytes, report.working_bytes, report.parameter_bytes,
                   report.gradient_bytes, report.optimizer_bytes, op.peak_bytes, module.saved_bytes,
                   module.kept_bytes, module.recomputed_bytes);
  are<std::vector<rt::MemoryReport::Op>>(report.ops);
  are<std::vector<rt::MemoryReport::Module>>(report.modules);
  are<Pass>(op.pass, Pass::forward, Pass::recompute, Pass::backward);
  are<std::string>(op.name, op.module, module.name);
  are<double>(op.cost, report.cost(Pass::forward));
  out << report;
}

void schedules(const rt::Schedule& schedule, std::ostream& out) {
  using Action = rt::Schedule::Action;
  const rt::Schedule::Step& step = schedule.steps.at(0);
  const rt::Schedule::Bucket& bucket = schedule.buckets.at(0);
  are<Action>(step.action, Action::compute, Action::recompute, Action::communicate);
  are<std::string>(step.op, step.module);
  are<std::optional<std::size_t>>(step.bucket);
  are<std::vector<std::string>>(bucket.parameters);
  are<std::size_t>(bucket.bytes, bucket.launch);
  out << schedule;
}

void traces() {
  const rt::Trace trace;
  const rt::Trace short_trace({.max_events = 10});
  const rt::TraceSpan span("data");
  static_assert(rt::TraceOptions{}.max_events == 1'000'000);
  are<std::vector<rt::TraceEvent>>(trace.events());
  are<std::size_t>(trace.dropped_events());
  const rt::TraceEvent& event = trace.events().at(0);
  are<std::string>(event.name, event.module);
  are<std::string_view>(event.category);
  are<double>(trace.now(), event.start, event.seconds);
  are<bool>(event.concurrent);
}

struct Doubled {
  static constexpr std::string_view name = "doubled";

  RETAPE_HOST_DEVICE float value(float x) const { return 2 * x; }
  RETAPE_HOST_DEVICE float derivative(float /*x*/) const { return 2; }
};

struct Product {
  static constexpr std::string_view name = "product";
  static constexpr bool selects = true;
  static constexpr unsigned reads(int i) { return i == 0 ? 2 : 1; }

  float value(float a, float b) const { return a * b; }
  std::array<float, 2> derivative(float a, float b) const { return {b, a}; }
};

static_assert(rt::ElementwiseFunctor<Doubled> && !rt::ElementwiseFunctor<int>);

void functors(const Tensor& x) {
  give<Tensor>(rt::elementwise(Doubled{}, x), rt::elementwise(Product{}, x, 2));
}

struct Copy {
  static constexpr std::string_view name = "copy";

  rt::Shape shape(rt::InputShapes in) const { return in[0]; }
  void forward(const rt::Forward<float>& pass) const { pass.set_output(0, pass.input(0)); }
};

/// It has every optional member.
struct Whole {
  static constexpr std::string_view name = "whole";
  static constexpr bool accepts_strides = true;
  static constexpr bool rehearsable = false;

  std::tuple<rt::Output<float>, rt::Output<Index>> shape(rt::InputShapes in) const {
    are<int>(in.size());
    are<bool>(in.has(1));
    return {{.shape = in[0]}, {}};
  }
  rt::Reads reads(rt::Wanted wanted) const {
    constexpr rt::Reads some{.inputs = 2, .outputs = 1};
    static_assert(some.has_input(1) && some.has_output(0) && rt::Wanted{.bits = 2}[1]);
    are<rt::Reads>(rt::Reads::everything());
    return rt::Reads{}.input(0).input(1, wanted[0]).output().output(1).output(1, wanted[1]);
  }
  double cost(rt::InputShapes /*in*/) const { return 1; }
  std::size_t workspace_bytes(rt::InputShapes /*in*/) const { return 4; }

  void forward(const rt::Forward<float, rt::Cpu>& pass) const {
    are<int>(pass.input_count());
    are<rt::Shape>(pass.input_shape(0), pass.output_shape(), pass.output_shape(1));
    are<Tensor>(pass.input(0));
    are<Ids>(pass.input<Index>(1));
    are<float*>(pass.output(), pass.output(0));
    are<Index*>(pass.output<Index>(1));
    are<const float*>(pass.input_data(0));
    are<const Index*>(pass.input_data<Index>(1));
    are<void*>(pass.workspace());
  }

  void backward(const rt::Backward<float, rt::Cpu>& pass) const {
    are<int>(pass.input_count());
    are<rt::Shape>(pass.input_shape(0));
    are<bool>(pass.wants(0));
    are<Tensor>(pass.input(0), pass.output(), pass.output_grad(), pass.output_grad<float>(0));
    are<Ids>(pass.input<Index>(1), pass.output<Index>(1));
    are<const float*>(pass.output_grad_data(), pass.output_grad_data<float>(0));
    are<float*>(pass.input_grad(0), pass.input_grad<float>(0));
    are<void*>(pass.workspace());
    pass.add_input_grad(0, pass.output_grad());
    are<const float*>(pass.input_data(0), pass.output_data());
    are<const Index*>(pass.input_data<Index>(1), pass.output_data<Index>(1));
    are<float*>(pass.input_grad_accumulator(0), pass.input_grad_accumulator<rt::bf16>(0));
  }
};

void kernels() {
  const rt::Scratch<float> scratch(4);
  are<float*>(scratch.data(), rt::Scratch<float, rt::Cpu>(4).data());
  const auto task = [](Index /*task*/) {};
  rt::parallel_for(4, 1, task);
  rt::parallel_chunks(4, [](Index /*first*/, Index /*count*/) {});
  rt::parallel_for_with_scratch<float>(4, 1, 8, [](Index /*task*/, std::span<float> /*own*/) {});
  rt::for_each_index<rt::Cpu>("name", 4, 1, task);
  static_assert(rt::ParallelBody<decltype(task), Index> && rt::IndexTask<decltype(task)> &&
                rt::ScratchElement<float>);
}

static_assert(rt::OpFor<Copy, float> && rt::OpFor<Whole, float, rt::Cpu> && !rt::OpFor<int, float>);
static_assert(std::same_as<rt::Output<float>::value_type, float>);

void ops(const Tensor& x, const Ids& ids, const Tensors& inputs) {
  are<Tensor>(rt::apply_op(Copy{}, x), rt::apply_op(Copy{}, inputs));
  are<std::tuple<Tensor, Ids>>(rt::apply_op(Whole{}, x, ids));
}

}  // namespace api::autograd
