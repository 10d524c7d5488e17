// The weights that a save may leave out, because the program loads them again before it resumes.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "retape/tensor/parameter_list.hpp"

namespace retape::io {

/// Some parameters as a file has supplied them, such as the base of a LoRA run. A save leaves out
/// those that are frozen and still have these values. Restoring it takes a base of the same
/// identity.
class BaseWeights {
 public:
  /// Call it after loading. `identity` must change whenever the file's weights do, as a checksum
  /// does. `name` says in errors where to find them.
  BaseWeights(ParameterList parameters, std::string identity, std::string name);

  const std::string& identity() const { return identity_; }
  const std::string& name() const { return name_; }

  /// Whether this parameter is one of them, and has the value that it had then.
  bool supplies(const AnyParameter& parameter) const;

 private:
  ParameterList parameters_;
  std::map<const detail::ParameterState*, std::uint64_t> digests_;
  std::string identity_;
  std::string name_;
};

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/io/state/base_weights.ipp"
#endif
