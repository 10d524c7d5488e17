// Macros that name the instances of function templates which retape::compiled holds.
#pragma once

#include "retape/core/dtype.hpp"

/// Compiles one instance, named as in `Softmax::softmax<float>`, without repeating its signature.
/// The template must be neither overloaded nor inline, so a member is defined outside its class.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define RETAPE_INSTANTIATE(...) template decltype(__VA_ARGS__) __VA_ARGS__;

/// Tells a file that sees the template's body that the library holds this instance. The file then
/// compiles only the instances that are not named so.
#define RETAPE_EXTERN(...) extern RETAPE_INSTANTIATE(__VA_ARGS__)

/// Applies `MARK`, one of the two macros above, to `LIST` for each floating-point type.
#define RETAPE_FOR_FLOATING_TYPES(LIST, MARK) \
  LIST(MARK, float) LIST(MARK, double) LIST(MARK, bf16) LIST(MARK, fp16)
