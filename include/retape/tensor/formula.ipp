#pragma once

#include <string>
#include <string_view>

#include "retape/tensor/formula.hpp"

namespace retape::detail {

RETAPE_INLINE void FormulaParts::add_leaf() { all.push_back({FormulaPart::Kind::leaf}); }

RETAPE_INLINE void FormulaParts::add_constant(double number) {
  all.push_back({FormulaPart::Kind::constant, number});
}

RETAPE_INLINE void FormulaParts::add_call(std::string_view name, const std::type_info& type,
                                          const void* functor, int arity) {
  all.push_back({FormulaPart::Kind::call, 0, name, &type, functor, arity});
}

RETAPE_INLINE std::string FormulaParts::description() const {
  std::string names;
  for (const FormulaPart& part : all) {
    if (part.kind == FormulaPart::Kind::call)
      names.append(names.empty() ? "" : "+").append(part.name);
  }
  return names;
}

}  // namespace retape::detail
