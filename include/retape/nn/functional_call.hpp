// Calls a module with other tensors in place of its parameters, as meta-learning's inner loop does.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "retape/nn/module.hpp"

namespace retape::nn {

/// While in scope, the calling thread reads each tensor in place of its parameter, wherever that is
/// used or tied. Gradients go to the tensors, and the parameters themselves do not change.
class [[nodiscard]] Substitution {
 public:
  /// There is one tensor for each parameter, with its shape and its type. An undefined tensor
  /// leaves its parameter as it is.
  template <Floating T, DeviceTag Device>
  Substitution(const ParameterList& parameters, const std::vector<Tensor<T, Device>>& tensors)
      : Substitution() {
    require(parameters.size() == tensors.size(), name, "there are ", parameters.size(),
            " parameters and ", tensors.size(), " tensors; there must be as many of each");
    for (std::size_t k = 0; k < tensors.size(); ++k) {
      add(parameters[k], detail::Access::variable(tensors[k]));
    }
  }

  /// Each tensor has the name of one of the parameters. The others stay as they are.
  template <Floating T, DeviceTag Device>
  Substitution(const ParameterList& parameters,
               const std::map<std::string, Tensor<T, Device>>& tensors)
      : Substitution() {
    for (const auto& [path, tensor] : tensors) {
      add(named(parameters, path), detail::Access::variable(tensor));
    }
  }

  Substitution(const Substitution&) = delete;
  Substitution& operator=(const Substitution&) = delete;
  ~Substitution();

 private:
  static constexpr std::string_view name = "functional_call";

  Substitution();

  static const AnyParameter& named(const ParameterList& parameters, const std::string& path);
  void add(const AnyParameter& parameter, const detail::Variable& tensor);

  const detail::Substitutes* outer_;
  detail::Substitutes find_;
  ParameterList replaced_;  // keeps the addresses below from being used again
  std::unordered_map<const detail::ParameterState*, detail::Variable> tensors_;
};

/// `module(arguments...)`, with one tensor in place of each of `parameters(module)`.
template <Module M, Floating T, DeviceTag Device, class... Arguments>
  requires std::invocable<M&, Arguments...>
auto functional_call(M& module, const std::vector<Tensor<T, Device>>& tensors,
                     Arguments&&... arguments) {
  const Substitution substitution(parameters(module), tensors);
  return std::invoke(module, std::forward<Arguments>(arguments)...);
}

/// The same for the parameters of the given names.
template <Module M, Floating T = float, DeviceTag Device = Cpu, class... Arguments>
  requires std::invocable<M&, Arguments...>
auto functional_call(M& module, const std::map<std::string, Tensor<T, Device>>& tensors,
                     Arguments&&... arguments) {
  const Substitution substitution(parameters(module), tensors);
  return std::invoke(module, std::forward<Arguments>(arguments)...);
}

}  // namespace retape::nn

#ifndef RETAPE_COMPILED
#include "retape/nn/functional_call.ipp"
#endif
