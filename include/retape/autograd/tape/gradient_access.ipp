#pragma once

#include <memory>
#include <string_view>

#include "retape/autograd/tape/gradient_access.hpp"

namespace retape::detail {

RETAPE_INLINE void require_tracked(const Variable& tensor, std::string_view op) {
  require(tensor.tracked(), op, "the tensor of shape ", tensor.shape(),
          " gets no gradient, since it is frozen or not on the tape; call requires_grad_() first");
}

RETAPE_INLINE GradientSum* gradient_of(const Edge& edge) {
  if (const Value* output = output_of(edge)) return output->retained.get();
  return edge.node ? &edge.leaf()->gradient : nullptr;
}

RETAPE_INLINE Variable gradient_tensor(const GradientSum& total) {
  Variable tensor(total.snapshot());
  if (total.recorded() != nullptr) tensor.edge.node = total.recorded()->source;
  return tensor;
}

RETAPE_INLINE void retain_gradient(const Variable& tensor) {
  require(tensor.tracked(), "retain_grad", "the tensor is not on the tape");
  if (Value* output = output_of(tensor.edge); output != nullptr && !output->retained) {
    output->retained = std::make_unique<GradientSum>(output->type->widened(), MemoryKind::gradient);
  }
}

RETAPE_INLINE void set_gradient(const Variable& tensor, const Array& gradient) {
  refuse_inside_hook("set_grad");
  require_tracked(tensor, "set_grad");
  Leaf* leaf = tensor.edge.leaf();
  require(leaf != nullptr, "set_grad", "the tensor of shape ", tensor.shape(),
          " is the result of an op or a view; set the gradient of a parameter or a leaf, or change "
          "this one with register_hook");
  // A tensor that was read from a parameter still leads to it after it has been frozen.
  if (!leaf->trainable)
    fail("set_grad", leaf->description(), " is frozen; call requires_grad_() first");
  if (gradient.shape() != leaf->shape) {
    fail("set_grad", "the gradient of ", leaf->description(), " must have shape ", leaf->shape,
         ", not ", gradient.shape());
  }
  leaf->gradient.assign(gradient);
}

RETAPE_INLINE std::shared_ptr<GradientHooks>& hooks_of(const Variable& tensor) {
  require_tracked(tensor, "register_hook");
  Value* output = output_of(tensor.edge);
  return output != nullptr ? output->hooks : tensor.edge.leaf()->hooks;
}

}  // namespace retape::detail
