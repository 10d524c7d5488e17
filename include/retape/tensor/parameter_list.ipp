#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <memory>
#include <string>
#include <utility>

#include "retape/tensor/parameter_list.hpp"

namespace retape {

RETAPE_INLINE AnyParameter::AnyParameter(std::shared_ptr<detail::ParameterState> state,
                                         std::string name)
    : state_(std::move(state)), name_(std::move(name)) {
  require(state_ != nullptr, "Parameter", "it is undefined: default-constructed or moved from");
  state_->unlisted = false;
  state_->account_for();
}

RETAPE_INLINE void AnyParameter::zero_grad() const {
  detail::refuse_inside_hook("zero_grad");
  state_->gradient.take();
}

RETAPE_INLINE ParameterList::ParameterList() {}
RETAPE_INLINE ParameterList::~ParameterList() {}

RETAPE_INLINE ParameterList::ParameterList(std::initializer_list<AnyParameter> parameters) {
  for (const AnyParameter& parameter : parameters) push_back(parameter);
}

RETAPE_INLINE void ParameterList::push_back(const AnyParameter& parameter) {
  if (seen_.insert(&detail::state_of(parameter)).second) {
    parameters_.push_back(parameter);
  } else {
    aliases_.push_back(parameter);
  }
}

RETAPE_INLINE Index ParameterList::numel() const {
  Index total = 0;
  for (const AnyParameter& parameter : parameters_) total += parameter.numel();
  return total;
}

RETAPE_INLINE ParameterList ParameterList::matching(const std::string& glob) const {
  return filter([&](const AnyParameter& parameter) {
    return fnmatch(glob.c_str(), parameter.name().c_str(), 0) == 0;
  });
}

RETAPE_INLINE ParameterList
ParameterList::select(const std::function<bool(const AnyParameter&)>& predicate) const {
  ParameterList chosen;
  chosen.buffers_ = buffers_;
  std::ranges::copy_if(other_fields_, std::back_inserter(chosen.other_fields_),
                       &detail::NamedField::was_defined);
  for (const auto* group : {&parameters_, &aliases_}) {
    for (const AnyParameter& parameter : *group) {
      if (predicate(parameter)) chosen.push_back(parameter);
    }
  }
  return chosen;
}

RETAPE_INLINE ParameterList operator+(ParameterList first, const ParameterList& second) {
  for (const auto* group : {&second.parameters_, &second.aliases_}) {
    for (const AnyParameter& parameter : *group) first.push_back(parameter);
  }
  for (const auto& buffer : second.buffers_) {
    if (std::ranges::count(first.buffers_, buffer) == 0) first.buffers_.push_back(buffer);
  }
  first.other_fields_.insert(first.other_fields_.end(), second.other_fields_.begin(),
                             second.other_fields_.end());
  return first;
}

}  // namespace retape
