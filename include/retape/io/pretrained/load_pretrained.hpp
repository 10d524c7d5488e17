// A Hugging Face folder's weights into any module.
#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <ostream>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "retape/io/pretrained/stored_names.hpp"
#include "retape/io/pretrained/weight_files.hpp"
#include "retape/io/safetensors.hpp"
#include "retape/nn/members.hpp"

namespace retape {

namespace io {

struct LoadPretrainedOptions {
  /// Shell patterns for tensors that keep their values if they are missing or misshapen, such as
  /// "classifier.*". Of a tied tensor, every name must match.
  std::vector<std::string> may_be_new{};
};

/// A tensor whose shape in the file is not that in the model.
struct MisshapenTensor {
  std::string name;
  Shape in_file;
  Shape in_model;

  friend bool operator==(const MisshapenTensor&, const MisshapenTensor&) = default;
};

/// Everything that was not loaded.
struct LoadReport {
  std::vector<std::string> missing;     ///< in the model alone
  std::vector<std::string> unexpected;  ///< in the file alone
  std::vector<MisshapenTensor> misshapen;

  bool empty() const { return missing.empty() && unexpected.empty() && misshapen.empty(); }

  /// A line for each tensor.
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

}  // namespace io

namespace detail {

/// Matches a module's tensors with a file's and checks them all, before it changes any.
class WeightLoader {
 public:
  WeightLoader(const Members& members, const std::filesystem::path& folder)
      : file_(weights_in(folder)), where_(join("load_pretrained: ", file_.path().string())) {
    if (std::filesystem::exists(folder / detector_file)) file_.open_file(folder / detector_file);
    std::map<const ParameterState*, std::size_t> places;
    for (const auto& [name, state] : members.parameters) {
      const auto [place, is_first] = places.try_emplace(state.get(), targets_.size());
      if (is_first) targets_.push_back({.parameter = state.get(), .array = &state->value()});
      targets_[place->second].names.push_back(name);
    }
    for (const auto& [name, array] : members.buffers) {
      targets_.push_back({.names = {name}, .buffer = array.get(), .array = array.get()});
    }
    for (const auto& [name, tensor] : file_.tensors()) {
      if (!is_constant_buffer(name)) unclaimed_.insert(name);
    }
  }

  io::LoadReport match(const io::LoadPretrainedOptions& options) {
    std::vector<std::string> names;
    for (const Target& target : targets_) {
      names.insert(names.end(), target.names.begin(), target.names.end());
    }
    const StoredNames stored_names(names, {unclaimed_.begin(), unclaimed_.end()});

    io::LoadReport report;
    int refused = 0;
    for (Target& target : targets_) {
      Sources sources{claim(target, stored_names)};
      if (sources[0].empty()) sources = claim_parts(target, stored_names);
      if (sources.empty()) {
        report.missing.push_back(target.names[0]);
      } else if (shape_of(sources) != target.array->shape()) {
        report.misshapen.push_back({target.names[0], shape_of(sources), target.array->shape()});
      } else {
        target.sources = sources;
      }
      if (target.sources.empty() && !may_be_new(target, options)) ++refused;
    }
    report.unexpected.assign(unclaimed_.begin(), unclaimed_.end());
    if (refused > 0) {
      std::string lines = join(report);
      lines.pop_back();
      fail(where_, refused, " of the model's tensors cannot be loaded:\n", lines);
    }
    return report;
  }

  io::LoadReport load(const io::LoadPretrainedOptions& options, const Coverage& coverage) {
    io::LoadReport report = match(options);
    for (const Target& target : targets_) {
      if (!target.sources.empty()) assign(target);
    }
    std::map<std::string, Shape> unexpected;
    for (const std::string& name : report.unexpected) unexpected[name] = stored(name).shape;
    coverage.note_load(unexpected);
    return report;
  }

  /// After `match`: the file's tensor in the wide type, if the parameter is that, rounded.
  std::optional<Array> unrounded(const ParameterState& parameter) const {
    const auto target = std::ranges::find(targets_, &parameter, &Target::parameter);
    const ArrayType& type = parameter.type();
    if (target->sources.empty() ||
        downloaded(read(target->sources, type)) != downloaded(parameter.value())) {
      return std::nullopt;
    }
    return read(target->sources, type.widened());
  }

 private:
  /// One tensor of the file, or equal parts to be joined along dim 0.
  using Sources = std::vector<std::string>;

  /// A parameter or a buffer.
  struct Target {
    std::vector<std::string> names{};  ///< several if it is tied
    ParameterState* parameter = nullptr;
    BufferState* buffer = nullptr;
    const Array* array = nullptr;
    Sources sources{};
  };

  static std::filesystem::path weights_in(const std::filesystem::path& folder) {
    const auto path = WeightFiles(folder, "load_pretrained").readable();
    require(path.has_value(), "load_pretrained", folder.string(), ": it has no model.safetensors");
    return *path;
  }

  static bool may_be_new(const Target& target, const io::LoadPretrainedOptions& options) {
    return std::ranges::all_of(target.names, [&](const std::string& name) {
      return std::ranges::any_of(options.may_be_new, [&](const std::string& glob) {
        return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
      });
    });
  }

  const io::StoredTensor& stored(const std::string& name) const { return file_.tensors().at(name); }

  /// The first of these that the file has, or "".
  std::string claim_first(const std::vector<std::string>& spellings) {
    for (const std::string& name : spellings) {
      if (!file_.tensors().contains(name)) continue;
      unclaimed_.erase(name);
      return name;
    }
    return "";
  }

  /// The file's name for `target`, or "".
  std::string claim(const Target& target, const StoredNames& stored_names) {
    const ArrayType& type = *target.array->type;
    std::string first;
    for (const std::string& name : target.names) {
      std::string source = claim_first(stored_names.spellings(name));
      if (const std::string other = head_bias_name(name); !other.empty()) {
        std::string fallback = claim_first(stored_names.spellings(other));
        if (source.empty()) source = std::move(fallback);
      }
      if (source.empty()) continue;
      require(is_readable_as(stored(source), type), where_, "'", source, "' is ",
              stored(source).dtype, ", which cannot be read as ", type.element);
      if (first.empty()) first = source;
      require(source == first || equal(stored(first), stored(source), type.widened()), where_, "'",
              first, "' and '", source,
              "' differ, but the model ties them; if they were trained "
              "apart, set tie_word_embeddings to false");
    }
    return first;
  }

  Sources claim_parts(const Target& target, const StoredNames& stored_names) {
    Sources parts;
    for (const std::string& name : packed_parts(target.names[0])) {
      parts.push_back(claim({.names = {name}, .array = target.array}, stored_names));
      if (parts.back().empty()) return {};
      const Shape& shape = stored(parts.back()).shape;
      require(!shape.empty() && shape == stored(parts[0]).shape, where_, "'", parts.back(), "' is ",
              shape, ", which does not fit '", target.names[0], "'");
    }
    return parts;
  }

  Shape shape_of(const Sources& sources) const {
    const Shape& first = stored(sources[0]).shape;
    return sources.size() == 1 ? first : first.with(0, first[0] * std::ssize(sources));
  }

  Array read(const Sources& sources, const ArrayType& type) const {
    if (sources.size() == 1) return read_array(file_, sources[0], type);
    Array whole = Array::allocate(type, shape_of(sources));
    const Index rows = stored(sources[0]).shape[0];
    for (Index k = 0; k < std::ssize(sources); ++k) {
      read_array(file_, sources[k], type)
          .copy_to(whole.viewed(whole.layout.sliced(0, k * rows, rows)));
    }
    return whole;
  }

  static bool equal(const io::StoredTensor& a, const io::StoredTensor& b, const ArrayType& as) {
    if (a.shape != b.shape) return false;
    if (a.dtype == b.dtype) return std::ranges::equal(a.bytes, b.bytes);
    return converted(a.bytes, *stored_type(a.dtype), as) ==
           converted(b.bytes, *stored_type(b.dtype), as);
  }

  void assign(const Target& target) const {
    if (target.parameter != nullptr) {
      const ArrayType& type = *target.parameter->precise().type;
      return target.parameter->assign(read(target.sources, type));
    }
    target.buffer->assign(read(target.sources, *target.buffer->precise().type));
  }

  io::Safetensors file_;
  std::string where_;
  std::vector<Target> targets_;
  std::set<std::string> unclaimed_;
};

}  // namespace detail

namespace io {

/// Loads the safetensors that transformers would take from `folder` into the parameters and buffers
/// of the same names. If one is missing or misshapen and may not be new, it throws and changes
/// nothing.
template <detail::Walkable M>
LoadReport load_pretrained(M& module, const std::filesystem::path& folder,
                           const LoadPretrainedOptions& options = {}) {
  const detail::OutsideBudget weights;
  const detail::Members members = detail::members_of(module);
  return detail::WeightLoader(members, folder).load(options, members.coverage);
}

}  // namespace io
}  // namespace retape
