#pragma once

#include <string>
#include <string_view>

#include "retape/autograd/tape/variable.hpp"

namespace retape::detail {

RETAPE_INLINE std::string Leaf::description() const {
  if (name && !name->empty()) return join("parameter '", *name, "'");
  return join("a parameter of shape ", shape);
}

RETAPE_INLINE void Leaf::require_complete_gradient(std::string_view op) const {
  if (gradient.flaw() != GradientSum::Flaw::partial) return;
  fail(op, "the gradient of ", description(),
       " is incomplete, because a backward pass threw part-way; call zero_grad()");
}

RETAPE_INLINE void Leaf::refuse_as_unlisted(std::string_view op) const {
  fail(op, description(),
       " got a gradient, but no list of parameters has ever contained it, so it would never "
       "train; name it in its module's `visit`, or freeze it");
}

RETAPE_INLINE std::shared_ptr<Node> make_leaf(const ArrayType& type, const Shape& shape) {
  const auto owner = std::make_shared<LeafOwner>(type, shape);
  owner->leaf->owner = owner;
  return {owner, owner->leaf.get()};
}

RETAPE_INLINE Variable::Variable(Array&& constant) : array(std::move(constant)) {}

RETAPE_INLINE Variable::Variable(Array elements, Edge gradient_edge, std::shared_ptr<Value> source)
    : array(std::move(elements)), edge(std::move(gradient_edge)), value(std::move(source)) {}

}  // namespace retape::detail
