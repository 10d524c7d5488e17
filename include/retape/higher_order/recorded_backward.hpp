// `backward` with `create_graph`, which leaves each leaf a gradient that is on the tape.
//
// The tape refers to the leaf, so that is a cycle. It ends with the gradient, or else with the last
// handle by which the program could ask for that gradient.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "retape/higher_order/recorded_pass.hpp"
#include "retape/tensor/parameter_state.hpp"

namespace retape::detail::higher {

/// Links a leaf's total to the recorded terms that are in it.
class TotalOfTerms final : public ViewOperation {
 public:
  explicit TotalOfTerms(bool is_rescaled) : is_rescaled_(is_rescaled) {}

  std::string_view name() const override { return "grad"; }

  void backward(BackwardFrame& frame) const override { backward_by_ops(*this, frame); }

  bool differentiate(TensorFrame& frame) const override {
    require(!is_rescaled_, name(),
            "this gradient was clipped or unscaled in place, which the tape does not record; take "
            "grad() before that, and scale it with ops");
    for (int i = 0; i < frame.input_count(); ++i) frame.give(i, frame.output_grad());
    return true;
  }

 private:
  bool is_rescaled_;
};

inline bool has_handle(const Leaf& leaf) {
  const bool is_parameter = leaf.upkeep != nullptr;
  return is_parameter ? static_cast<const ParameterState&>(leaf).owners > 0 : !leaf.owner.expired();
}

/// Returns the edge of the new total, unless it is a constant.
inline std::optional<Edge> add_recorded_term(Leaf& leaf, const Variable& term) {
  GradientSum& total = leaf.gradient;
  total.add(term.array);
  if (leaf.replicated) total.set_share(GradientSum::Share::stray);
  if (!term.tracked() || !has_handle(leaf)) return std::nullopt;

  const Array form = Form::of(term.array).without_bytes();
  std::vector<Operand> links{Variable(form, term.edge, nullptr)};
  if (total.recorded() != nullptr)
    links.emplace_back(Variable(form, {total.recorded()->source}, nullptr));
  const auto source =
      make_entry(std::make_unique<TotalOfTerms>(false), std::move(links), {&form, 1}, {});
  const auto refusal = make_entry(std::make_unique<TotalOfTerms>(true),
                                  {Variable(form, {source}, nullptr)}, {&form, 1}, {});
  total.set_recorded(std::make_shared<RecordedGradient>(RecordedGradient{source, refusal}));
  return Edge{source};
}

/// Makes the tape behind the totals refer to each leaf itself, and not to its LeafOwner.
inline void bypass_owners(std::span<const Edge> totals) {
  const Graph graph(totals, std::span<const Edge>());
  for (const std::shared_ptr<Entry>& entry : graph.entries()) {
    for (Operand& input : entry->inputs) {
      const Leaf* const leaf = input.edge.leaf();
      if (leaf == nullptr) continue;
      if (const std::shared_ptr<LeafOwner> owner = leaf->owner.lock())
        input.edge.node = owner->leaf;
    }
  }
}

inline void recorded_backward(const Variable& root, const Variable& seed) {
  const Graph graph({&root.edge, 1}, std::nullopt);
  graph.refuse_leftover_gradients();
  for (const std::shared_ptr<Entry>& entry : graph.entries()) {
    for (const Value& output : entry->outputs) {
      require(!output.retained, "backward",
              "create_graph does not fill the gradient of a tensor after retain_grad(); take that "
              "one with rt::grad");
    }
  }
  std::vector<Edge> targets;
  for (Leaf* const leaf : graph.leaves()) {
    // The graph keeps the leaf alive, so this pointer owns nothing.
    if (leaf->trainable) targets.push_back({std::shared_ptr<Node>(std::shared_ptr<Node>(), leaf)});
  }
  const Variables terms = recorded_gradients({&root.edge, 1}, {&seed, 1}, targets);

  std::vector<Edge> totals;
  try {
    for (std::size_t k = 0; k < targets.size(); ++k) {
      if (auto total = add_recorded_term(*targets[k].leaf(), terms[k]))
        totals.push_back(std::move(*total));
    }
  } catch (...) {
    for (const Edge& target : targets) {
      target.leaf()->gradient.add_flaw(GradientSum::Flaw::partial);
      target.leaf()->gradient.set_recorded(nullptr);
    }
    throw;
  }
  graph.flag_unlisted_parameters();
  bypass_owners(totals);
}

}  // namespace retape::detail::higher
