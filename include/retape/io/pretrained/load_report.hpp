// The options and the result of `load_pretrained`.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "retape/core/shape.hpp"

namespace retape::io {

struct LoadPretrainedOptions {
  /// Shell patterns for tensors that keep their values if they are missing or misshapen, such as
  /// "classifier.*". Every name of a tied tensor must match.
  std::vector<std::string> may_be_new{};
  /// Shell patterns for tensors that keep their values even if the file has them, such as a head
  /// that was trained for other classes. One name of a tied tensor is enough.
  std::vector<std::string> skip{};
};

/// A tensor whose shape in the file differs from its shape in the model.
struct MisshapenTensor {
  std::string name;
  Shape in_file;
  Shape in_model;

  friend bool operator==(const MisshapenTensor&, const MisshapenTensor&) = default;
};

/// The tensors in which the file and the model do not fit each other.
struct LoadReport {
  std::vector<std::string> missing;     ///< only in the model
  std::vector<std::string> unexpected;  ///< only in the file
  std::vector<MisshapenTensor> misshapen;

  bool empty() const { return missing.empty() && unexpected.empty() && misshapen.empty(); }

  /// Prints a line for each tensor.
  friend std::ostream& operator<<(std::ostream& out, const LoadReport& report) {
    for (const std::string& name : report.missing) out << "missing from the file: " << name << '\n';
    for (const auto& [name, in_file, in_model] : report.misshapen) {
      out << "misshapen: " << name << " is " << in_file << " in the file and " << in_model
          << " in the model\n";
    }
    for (const std::string& name : report.unexpected) {
      out << "unexpected in the file: " << name << '\n';
    }
    return out;
  }
};

}  // namespace retape::io
