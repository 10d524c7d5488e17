// The untyped handle behind every tensor, and the two things that it points at: where its gradient
// goes (an Edge) and where its bytes come from (a Value). They differ for views.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "retape/autograd/tape/gradient_sum.hpp"

namespace retape::detail {

struct Entry;
struct Segment;

/// A Leaf or an Entry.
struct Node {
  bool is_leaf;
};

/// Where gradients end up: a parameter, or a tensor after `requires_grad_()`.
struct Leaf : Node {
  Leaf(const ArrayType& type, const Shape& leaf_shape)
      : Node{true}, shape(leaf_shape), gradient(type.widened(), MemoryKind::gradient) {}

  Shape shape;
  GradientSum gradient;
  bool trainable = true;
  std::uint64_t version = 0;                ///< counts updates in place
  std::shared_ptr<const std::string> name;  ///< a parameter's path in its model
  bool replicated = false;                  ///< a DataParallel keeps it equal on all ranks
  bool unlisted = false;                    ///< a parameter that no `visit` has shown yet
  std::weak_ptr<Leaf> unlisted_peer;        ///< such a parameter, met in a sweep with this leaf

  std::string description() const;

  /// Comes before an update by the gradient, whether an optimizer's or one written by hand.
  void require_complete_gradient(std::string_view op) const;

  [[noreturn]] void refuse_as_unlisted(std::string_view op) const;
};

/// One output of an entry. Its bytes may be absent; the entry can make them again.
struct Value {
  /// What an earlier step has taught a budget to do with it.
  enum class Advice : std::uint8_t { none, keep, drop };

  Entry* producer = nullptr;
  Shape shape;
  const ArrayType* type = nullptr;

  std::shared_ptr<Storage> kept;              ///< the tape's hold on the bytes
  std::shared_ptr<const Segment> dropped_by;  ///< set once a segment or a budget let go of them
  int holds = 0;                              ///< saves for backward and pins for replay
  int claims = 0;                             ///< entries whose replay recomputes it first
  std::size_t slot = 0;                       ///< its number in the sweep under way
  Advice advice = Advice::none;

  std::unique_ptr<GradientSum> retained;  ///< after `retain_grad()`

  std::size_t bytes() const {
    return static_cast<std::size_t>(shape.numel()) * type->element_bytes;
  }

  void drop(std::shared_ptr<const Segment> segment) {
    kept.reset();
    dropped_by = std::move(segment);
  }

  void hold(const std::shared_ptr<Storage>& storage) {
    ++holds;
    kept = storage;
  }

  void release() {
    if (--holds == 0) kept.reset();
  }
};

struct Edge {
  std::shared_ptr<Node> node;  ///< null if untracked
  int output = 0;              ///< of an entry
  std::uint64_t version = 0;   ///< of a leaf, when it was read

  Leaf* leaf() const { return node && node->is_leaf ? static_cast<Leaf*>(node.get()) : nullptr; }
};

struct Variable {
  // Every tensor copies and destroys three shared pointers. Inlined, that is much of a program.
  Variable() = default;
  Variable(Array elements, Edge gradient_edge, std::shared_ptr<Value> source);
  [[gnu::noinline]] Variable(const Variable&) = default;
  [[gnu::noinline]] Variable(Variable&&) noexcept = default;
  [[gnu::noinline]] Variable& operator=(const Variable&) = default;
  [[gnu::noinline]] Variable& operator=(Variable&&) noexcept = default;
  [[gnu::noinline]] ~Variable() = default;

  Array array;
  Edge edge;
  std::shared_ptr<Value> value;  ///< shares ownership of its entry; null for constants and leaves

  bool tracked() const { return edge.node != nullptr; }
  const Shape& shape() const { return array.shape(); }
};

/// An input of an entry. If it has a Value, the bytes are reached through that alone; otherwise it
/// is a pinned constant.
struct Operand : Variable {
  Operand(Variable variable) : Variable(std::move(variable)) {}

  void hold(const std::shared_ptr<Storage>& bytes) {
    holds_value = true;
    value->hold(bytes);
  }

  void claim() {
    claims_value = true;
    ++value->claims;
  }

  /// Undoes its hold or its claim.
  void release() {
    if (std::exchange(holds_value, false)) value->release();
    if (std::exchange(claims_value, false)) --value->claims;
  }

  bool holds_value = false;
  bool claims_value = false;
};

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/autograd/tape/variable.ipp"
#endif
