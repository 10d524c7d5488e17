// The files here use every public name and header as a program would. They are compiled and never
// run. A line that stops compiling is a broken promise: add lines, but change none.
#pragma once

#include <concepts>
#include <vector>

#include <retape/frontend.hpp>

namespace api {

namespace rt = retape;
using rt::Index;
using Tensor = rt::Tensor<float>;
using Ids = rt::Tensor<Index>;
using Mask = rt::Tensor<bool>;
using Parameter = rt::Parameter<float>;
using Tensors = std::vector<Tensor>;
using Indices = std::vector<Index>;

/// Clang cannot make a string of libstdc++ 12 at compile time, so g++ alone checks the defaults of
/// structs that hold one.
#ifdef __clang__
inline constexpr bool skip_strings = true;
#else
inline constexpr bool skip_strings = false;
#endif

/// Each argument has exactly the type T.
template <class T, std::same_as<T>... Actual>
void are(const Actual&... /*values*/) {}

/// Each argument is a tensor or an expression that evaluates to T.
template <class T, std::convertible_to<T>... Actual>
void give(const Actual&... values) {
  (are<T>(values.eval()), ...);
}

/// Each argument can be listed and frozen. Its type may be one that is not promised.
template <class... Modules>
void are_modules(Modules&... modules) {
  (are<rt::ParameterList>(rt::nn::parameters(modules)), ...);
}

}  // namespace api
