// How a model says what its Hugging Face folder looks like: a function
// `io::PretrainedFormat pretrained_format(const Model&)` in its namespace, or as its friend.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "retape/io/pretrained/config_fields.hpp"
#include "retape/io/safetensors.hpp"

namespace retape::io {

/// Where a name in the model contains `in_model`, a file may have `in_file` in its place.
struct Respelling {
  std::string in_model;
  std::string in_file;
};

/// Where a name in the model contains `in_model`, a file may instead have one tensor for each of
/// `in_file`. They have equal shapes, and are joined along the first axis.
struct JoinedTensors {
  std::string in_model;
  std::vector<std::string> in_file;
};

/// Fits tensors whose shape in the file differs from the model's, such as a table of positions.
struct ResizedTensors {
  std::string pattern;
  /// Returns the file's tensor `name` in the model's `shape`, with any floating type and device.
  std::function<NamedTensor(const Safetensors& file, const std::string& name, const Shape& shape)>
      resize;
};

/// Parameters that transformers' class lacks, and would report as unexpected. An export keeps those
/// that match `pattern` in a safetensors file of their own, and loading reads it if it is there.
struct SideFile {
  std::string pattern;
  std::string file_name;
};

/// How files name and store a model's tensors, where that differs from what `visit` says. A pattern
/// is a shell pattern for whole names in the model, unless it says otherwise.
struct StoredNames {
  /// What a model with a head puts before its backbone's names, such as "bert.". The file may have
  /// one of these where the model has none, or the reverse. "model." always counts as one.
  std::vector<std::string> prefixes{};
  /// Prefixes of submodels that can also be loaded from a file of their own, which lacks them.
  std::vector<std::string> submodels{};
  /// Older or newer spellings. Each is tried on the name, and on the results of those before it.
  std::vector<Respelling> respellings{};
  /// Says that transformers' modules have the respelled names, so PEFT's adapters need them too.
  bool modules_are_respelled = false;
  std::vector<JoinedTensors> joined{};
  /// Patterns for matrices that are transposed in files, both when loading and when saving.
  std::vector<std::string> transposed{};
  std::vector<ResizedTensors> resized{};
  /// Patterns for names in the file that hold constants. They are not reported as unexpected.
  std::vector<std::string> ignored{};
  /// Patterns for the later names of the ties that the model's constructor makes. An export leaves
  /// them out. Any other tie is written under each of its names.
  std::vector<std::string> tied{};
  /// Tensors that an export writes under both names. Loading prefers the model's name.
  std::vector<Respelling> duplicated{};
  std::vector<SideFile> side_files{};
};

/// All that `load_pretrained` and `save_pretrained` know about a model beyond its `visit`.
struct PretrainedFormat {
  ExportedConfig config{};
  StoredNames names{};
};

}  // namespace retape::io
