// Lists of parameters of any type, as optimizers, saves and DataParallel take them.
#pragma once

#include <concepts>
#include <functional>
#include <initializer_list>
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

  AnyParameter(std::shared_ptr<detail::ParameterState> state, std::string name);

  const std::string& name() const { return name_; }
  const Shape& shape() const { return state_->shape; }
  Index numel() const { return shape().numel(); }
  bool requires_grad() const { return state_->trainable; }
  void requires_grad_(bool requires_grad = true) const { state_->set_trainable(requires_grad); }
  bool has_grad() const { return state_->gradient.defined(); }
  void zero_grad() const;

  /// Whether `nn::parameters` found this handle as the weight of an `nn::Linear` or of its adapter.
  bool is_linear_weight() const { return is_linear_weight_; }

  /// How many layers lie between this parameter and the model's output, by its module's
  /// `nn::LayerStack`: 1 in the last block, and most in the embeddings. It is 0 outside any stack.
  int depth() const { return depth_; }

  /// A typed Parameter that is tied to this one. Throws if the type is another.
  template <Floating T, DeviceTag Device = Cpu>
  Parameter<T, Device> as() const {
    const detail::ArrayType& type = detail::array_type<T, Device>;
    require(state_->type() == type, "as", state_->description(), " is ", state_->type(), ", not ",
            type);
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
  int depth_ = 0;
  detail::Field field_;  // where it was found, if that is known
  bool is_linear_weight_ = false;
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
  ParameterList();
  ParameterList(const ParameterList&) = default;
  ParameterList(ParameterList&&) noexcept = default;
  ParameterList& operator=(const ParameterList&) = default;
  ParameterList& operator=(ParameterList&&) noexcept = default;
  ~ParameterList();
  ParameterList(std::initializer_list<AnyParameter> parameters);

  void push_back(const AnyParameter& parameter);

  auto begin() const { return parameters_.begin(); }
  auto end() const { return parameters_.end(); }
  std::size_t size() const { return parameters_.size(); }
  bool empty() const { return parameters_.empty(); }
  const AnyParameter& operator[](std::size_t position) const { return parameters_.at(position); }

  /// The elements of all parameters together.
  Index numel() const;

  /// A tied parameter is taken if the predicate holds under any of its names.
  template <std::predicate<const AnyParameter&> Predicate>
  ParameterList filter(const Predicate& predicate) const {
    return select(std::cref(predicate));
  }

  /// The parameters whose whole name matches a shell pattern, such as `*.layer.[0-3].*`.
  ParameterList matching(const std::string& glob) const;

  /// The union, with those of `first` in front.
  friend ParameterList operator+(ParameterList first, const ParameterList& second);

 private:
  friend detail::Access;

  ParameterList select(const std::function<bool(const AnyParameter&)>& predicate) const;

  std::vector<AnyParameter> parameters_;
  std::vector<AnyParameter> aliases_;
  std::unordered_set<const detail::ParameterState*> seen_;
  detail::NamedBuffers buffers_;
  std::vector<detail::NamedField> other_fields_;
};

ParameterList operator+(ParameterList first, const ParameterList& second);

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/tensor/parameter_list.ipp"
#endif
