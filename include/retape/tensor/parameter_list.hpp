#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <concepts>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "retape/tensor/buffer_state.hpp"
#include "retape/tensor/parameter.hpp"

namespace retape {

/// A handle to a parameter of any type on any device, with its name in the model.
class AnyParameter {
 public:
  template <Floating T, DeviceTag Device>
  AnyParameter(const Parameter<T, Device>& parameter, std::string name = {})
      : AnyParameter(detail::Access::state(parameter), std::move(name)) {
    field_ = detail::Access::state(parameter).field();
  }

  AnyParameter(std::shared_ptr<detail::ParameterState> state, std::string name)
      : state_(std::move(state)), name_(std::move(name)) {
    require(state_ != nullptr, "Parameter", "it is undefined: default-constructed or moved from");
    state_->unlisted = false;
    state_->account_for();
  }

  const std::string& name() const { return name_; }
  const Shape& shape() const { return state_->shape; }
  Index numel() const { return shape().numel(); }
  bool requires_grad() const { return state_->trainable; }
  void requires_grad_(bool requires_grad = true) const { state_->set_trainable(requires_grad); }
  bool has_grad() const { return state_->gradient.defined(); }
  void zero_grad() const { state_->gradient.take(); }

  /// A typed Parameter that is tied to this one. Throws if the type is another.
  template <Floating T, DeviceTag Device = Cpu>
  Parameter<T, Device> as() const {
    const detail::ArrayType& type = detail::array_type<T, Device>;
    require(*state_->value.type == type, "as", state_->description(), " is ", *state_->value.type,
            ", not ", type);
    Parameter<T, Device> parameter;
    detail::Access::state(parameter) = state_;
    detail::Access::state(parameter).note_as_handle();
    return parameter;
  }

  /// Tied parameters are equal.
  friend bool operator==(const AnyParameter& a, const AnyParameter& b) {
    return a.state_ == b.state_;
  }

 private:
  friend detail::Access;

  std::shared_ptr<detail::ParameterState> state_;
  std::string name_;
  detail::Field field_;  // where it was found, if that is known
};

namespace detail {
inline ParameterState& state_of(const AnyParameter& parameter) { return *Access::state(parameter); }

using NamedBuffers = std::vector<std::pair<std::string, std::shared_ptr<BufferState>>>;

/// A module's buffer, or a parameter of it that was undefined when the module was walked.
struct NamedField {
  std::string name;
  Field field;
  bool was_defined;
};
}  // namespace detail

/// Parameters in order, each once however often it is tied or added. A module's list also knows the
/// module's buffers, for a DataParallel to broadcast.
class ParameterList {
 public:
  ParameterList() = default;
  ParameterList(std::initializer_list<AnyParameter> parameters) {
    for (const AnyParameter& parameter : parameters) push_back(parameter);
  }

  void push_back(const AnyParameter& parameter) {
    if (seen_.insert(&detail::state_of(parameter)).second) {
      parameters_.push_back(parameter);
    } else {
      aliases_.push_back(parameter);
    }
  }

  auto begin() const { return parameters_.begin(); }
  auto end() const { return parameters_.end(); }
  std::size_t size() const { return parameters_.size(); }
  bool empty() const { return parameters_.empty(); }
  const AnyParameter& operator[](std::size_t position) const { return parameters_.at(position); }

  /// The elements of all parameters together.
  Index numel() const {
    Index total = 0;
    for (const AnyParameter& parameter : parameters_) total += parameter.numel();
    return total;
  }

  /// A tied parameter is taken if the predicate holds under any of its names.
  template <std::predicate<const AnyParameter&> Predicate>
  ParameterList filter(const Predicate& predicate) const {
    ParameterList chosen;
    chosen.buffers_ = buffers_;
    std::ranges::copy_if(other_fields_, std::back_inserter(chosen.other_fields_),
                         &detail::NamedField::was_defined);
    for (const auto* group : {&parameters_, &aliases_}) {
      for (const AnyParameter& parameter : *group) {
        if (std::invoke(predicate, parameter)) chosen.push_back(parameter);
      }
    }
    return chosen;
  }

  /// Those whose whole name matches a shell pattern, such as `*.layer.[0-3].*`.
  ParameterList matching(const std::string& glob) const {
    return filter([&](const AnyParameter& parameter) {
      return fnmatch(glob.c_str(), parameter.name().c_str(), 0) == 0;
    });
  }

  /// The union, with those of `first` in front.
  friend ParameterList operator+(ParameterList first, const ParameterList& second) {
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

 private:
  friend detail::Access;

  std::vector<AnyParameter> parameters_;
  std::vector<AnyParameter> aliases_;
  std::unordered_set<const detail::ParameterState*> seen_;
  detail::NamedBuffers buffers_;
  std::vector<detail::NamedField> other_fields_;
};

}  // namespace retape
