// The untyped handle behind every tensor, and its two links: an Edge says where its gradient goes,
// and a Value says where its bytes come from. The two differ for a view, which has an entry of its
// own for its gradient but shares its base's Value.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "retape/autograd/tape/value.hpp"

namespace retape::detail {

/// What an Edge points at: a Leaf or an Entry.
struct Node {
  bool is_leaf;
};

/// The bytes that training a parameter takes on this rank, whether they are allocated yet or not.
struct Upkeep {
  std::size_t missing_master = 0;
  std::size_t gradient = 0;
  std::size_t state = 0;
  std::size_t update = 0;  ///< all that must be in memory at once while it is updated
};

struct LeafOwner;

/// A parameter, or a tensor after `requires_grad_()`. Backward adds to its gradient.
struct Leaf : Node {
  Leaf(const ArrayType& type, const Shape& leaf_shape)
      : Node{true}, shape(leaf_shape), gradient(type.widened(), MemoryKind::gradient) {}

  Shape shape;
  GradientSum gradient;
  std::shared_ptr<GradientHooks> hooks;  ///< null until `register_hook()`
  bool trainable = true;
  std::uint64_t version = 0;                ///< counts updates in place
  std::shared_ptr<const std::string> name;  ///< a parameter's path in its model
  bool replicated = false;                  ///< a DataParallel keeps it equal on all ranks
  bool unlisted = false;                    ///< a parameter that no module's `visit` has listed
  std::weak_ptr<Leaf> unlisted_peer;        ///< an unlisted leaf that shared a pass with this one
  std::weak_ptr<LeafOwner> owner;  ///< of a tensor's leaf, while the program has a handle to it
  /// Null for a leaf that is no parameter. The call also tells the pager that its weights train.
  Upkeep (*upkeep)(const Leaf& leaf) = nullptr;

  std::string description() const;

  /// Throws if a backward pass failed part-way. Every update by the gradient calls it first.
  void require_complete_gradient(std::string_view op) const;

  [[noreturn]] void refuse_as_unlisted(std::string_view op) const;
};

/// The handles of a tensor after `requires_grad_()` share this. A leaf's recorded gradient leads
/// back to the leaf, so the last handle must end that cycle.
struct LeafOwner {
  LeafOwner(const ArrayType& type, const Shape& shape)
      : leaf(std::make_shared<Leaf>(type, shape)) {}
  LeafOwner(const LeafOwner&) = delete;
  LeafOwner& operator=(const LeafOwner&) = delete;
  ~LeafOwner() { leaf->gradient.set_recorded(nullptr); }

  std::shared_ptr<Leaf> leaf;
};

/// Returns a new leaf, as a pointer that shares its LeafOwner.
std::shared_ptr<Node> make_leaf(const ArrayType& type, const Shape& shape);

/// Where a tensor's gradient goes: to a leaf, or to one output of an entry.
struct Edge {
  std::shared_ptr<Node> node;  ///< null if untracked
  int output = 0;              ///< which of an entry's outputs
  std::uint64_t version = 0;   ///< a leaf's version when it was read

  Leaf* leaf() const { return node && node->is_leaf ? static_cast<Leaf*>(node.get()) : nullptr; }
};

struct Variable {
  // Copying or destroying a Variable touches three shared pointers. These functions are not
  // inlined, since their code at every use of a tensor would make up much of a program's size.
  Variable() = default;
  explicit Variable(Array&& constant);
  Variable(Array elements, Edge gradient_edge, std::shared_ptr<Value> source);
  [[gnu::noinline]] Variable(const Variable&) = default;
  [[gnu::noinline]] Variable(Variable&&) noexcept = default;
  [[gnu::noinline]] Variable& operator=(const Variable&) = default;
  [[gnu::noinline]] Variable& operator=(Variable&&) noexcept = default;
  [[gnu::noinline]] ~Variable() = default;

  Array array;
  Edge edge;
  /// Shares ownership of the value's producer. It is null for constants, leaves and their views.
  std::shared_ptr<Value> value;

  bool tracked() const { return edge.node != nullptr; }
  const Shape& shape() const { return array.shape(); }
};

/// An input of an entry. If it has a Value, its bytes are reached through that alone. A leaf or a
/// constant has none, and the operand then owns the bytes. value.hpp defines hold, claim and
/// release.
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

  void release() {
    if (std::exchange(holds_value, false)) value->release();
    if (std::exchange(claims_value, false)) --value->claims;
  }

  bool holds_value = false;
  bool claims_value = false;
};

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/autograd/tape/gradient_hooks.ipp"  // its bodies need Variable
#include "retape/autograd/tape/variable.ipp"
#endif
