// Matches a module's tensors with a file's, and checks them all before it changes any.
#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/io/pretrained/load_report.hpp"
#include "retape/io/pretrained/stored_names.hpp"
#include "retape/io/pretrained/weight_file.hpp"
#include "retape/nn/members.hpp"

namespace retape::detail {

/// A `transposed` pattern that matches nothing would let square matrices pass untransposed. Other
/// names that match nothing do no harm, or show as missing tensors.
inline void require_transposed_matrices(const io::StoredNames& rules, const Members& members,
                                        std::string_view op) {
  for (const std::string& pattern : rules.transposed) {
    bool found = false;
    for (const auto& [name, state] : members.parameters) {
      found = found || (state->shape.rank() == 2 && matches(pattern, name));
    }
    for (const auto& [name, state] : members.buffers) {
      found = found || (state->shape().rank() == 2 && matches(pattern, name));
    }
    require(found, op, "the pattern '", pattern,
            "' in the format's `transposed` matches the whole name of no matrix in the model");
  }
}

class WeightLoader {
 public:
  WeightLoader(const Members& members, io::StoredNames rules, const std::filesystem::path& folder)
      : rules_(std::move(rules)),
        file_(folder, rules_.side_files),
        where_(join("load_pretrained: ", file_.safetensors().path().string())) {
    std::map<const ParameterState*, std::size_t> places;
    for (const auto& [name, state] : members.parameters) {
      const auto [place, is_first] = places.try_emplace(state.get(), targets_.size());
      if (is_first) {
        targets_.push_back({.type = &state->type(), .shape = state->shape, .parameter = state});
      }
      targets_[place->second].names.push_back(name);
    }
    for (const auto& [name, state] : members.buffers) {
      targets_.push_back(
          {.names = {name}, .type = state->type, .shape = state->shape(), .buffer = state.get()});
    }
    for (const auto& [name, tensor] : file_.safetensors().tensors()) {
      if (!is_ignored(rules_, name)) unclaimed_.insert(name);
    }
  }

  /// Finds each tensor's place in the file. It throws if one has none and may not be new.
  io::LoadReport match(const io::LoadPretrainedOptions& options) {
    std::vector<std::string> names;
    for (const Target& target : targets_) {
      names.insert(names.end(), target.names.begin(), target.names.end());
    }
    for (const std::string& pattern : options.skip) {
      const auto is_match = [&](const std::string& name) { return matches(pattern, name); };
      require(std::ranges::any_of(names, is_match), "load_pretrained", "the pattern '", pattern,
              "' in `skip` matches the whole name of no tensor in the model");
    }
    const Spellings spellings(rules_, names, {unclaimed_.begin(), unclaimed_.end()});

    io::LoadReport report;
    int refused = 0;
    for (Target& target : targets_) {
      const bool skipped = std::ranges::any_of(
          target.names, [&](const std::string& name) { return matches_any(options.skip, name); });
      const StoredForm form = claim(target, spellings);
      if (form.parts.empty()) {
        report.missing.push_back(target.names[0]);
      } else if (file_.shape_of(form) != target.shape) {
        report.misshapen.push_back({target.names[0], file_.shape_of(form), target.shape});
      } else if (!skipped) {
        target.form = form;
      }
      const bool may_be_new = std::ranges::all_of(target.names, [&](const std::string& name) {
        return matches_any(options.may_be_new, name);
      });
      if (!target.form && !skipped && !may_be_new) ++refused;
    }
    report.unexpected.assign(unclaimed_.begin(), unclaimed_.end());
    if (refused > 0) {
      std::string lines = join(report);
      lines.pop_back();
      fail(where_, refused, " of the model's tensors cannot be loaded:\n", lines);
    }
    return report;
  }

  io::LoadReport load(const io::LoadPretrainedOptions& options, const Coverage& coverage,
                      const std::set<const ArrayType*>& narrow_types) {
    io::LoadReport report = match(options);
    for (const Target& target : targets_) {
      if (!target.form) continue;
      if (target.parameter != nullptr) {
        assign(*target.parameter, *target.form, narrow_types);
        read_master_before_training(target.parameter);
      } else {
        target.buffer->assign(file_.read(*target.form, *target.buffer->precise().type));
      }
    }
    std::map<std::string, Shape> unexpected;
    for (const std::string& name : report.unexpected) unexpected[name] = file_[name].shape;
    coverage.note_load(unexpected);
    return report;
  }

  /// If the file's tensor is more precise than the parameter's value, and rounds to it, returns
  /// that tensor in the wide type. It comes after `match`.
  std::optional<Array> unrounded(const ParameterState& parameter) const {
    const auto target = std::ranges::find_if(
        targets_, [&](const Target& each) { return each.parameter.get() == &parameter; });
    if (!target->form || file_.is_stored_as(*target->form, parameter.type()) ||
        downloaded(file_.read(*target->form, parameter.type())) != downloaded(parameter.value())) {
      return std::nullopt;
    }
    return file_.read(*target->form, parameter.type().widened());
  }

 private:
  /// A parameter or a buffer.
  struct Target {
    std::vector<std::string> names{};  ///< several if it is tied
    const ArrayType* type = nullptr;
    Shape shape{};
    std::shared_ptr<ParameterState> parameter{};
    BufferState* buffer = nullptr;
    std::optional<StoredForm> form{};  ///< set if it is to be loaded
  };

  /// Takes the file's tensors for `target`. The result has no parts if the file lacks it.
  StoredForm claim(const Target& target, const Spellings& spellings) {
    const std::string& name = target.names[0];
    StoredForm form = claim_whole(target.names, target, spellings);
    if (form.parts.empty()) form = claim_parts(target, spellings);
    if (form.parts.size() != 1 || file_.shape_of(form) == target.shape) return form;
    for (const auto& [pattern, resize] : rules_.resized) {
      if (!matches(pattern, name)) continue;
      const io::NamedTensor resized = resize(file_.safetensors(), form.parts[0], target.shape);
      form.resized = Access::state(resized);
      require(form.resized.defined() && form.resized.type->floating && target.type->floating,
              where_, "resizing '", name, "' must give a floating tensor for a floating one");
      break;
    }
    return form;
  }

  /// Takes the file's tensor of any of these names. If it has several, they must be equal.
  StoredForm claim_whole(const std::vector<std::string>& names, const Target& target,
                         const Spellings& spellings) {
    const ArrayType& type = *target.type;
    StoredForm form;
    for (const std::string& name : names) {
      std::optional<std::string> source = claim_first(spellings.of(name));
      if (const auto duplicate = duplicate_of(rules_, name)) {
        const std::optional<std::string> fallback = claim_first(spellings.of(*duplicate));
        if (!source) source = fallback;
      }
      if (!source) continue;
      require(is_readable_as(file_[*source], type), where_, "'", *source, "' is ",
              file_[*source].dtype, ", which cannot be read as ", type.element);
      const StoredForm own{{*source}, is_transposed(rules_, name, target.shape)};
      if (form.parts.empty()) form = own;
      const std::string& first = form.parts[0];
      require(*source == first || equal(form, own, type.widened()), where_, "'", first, "' and '",
              *source,
              "' differ, but the model ties them; if they were trained apart, set "
              "tie_word_embeddings to false");
    }
    return form;
  }

  /// The first of these names that the file has.
  std::optional<std::string> claim_first(const std::vector<std::string>& candidates) {
    for (const std::string& name : candidates) {
      if (!file_.safetensors().tensors().contains(name)) continue;
      unclaimed_.erase(name);
      return name;
    }
    return std::nullopt;
  }

  StoredForm claim_parts(const Target& target, const Spellings& spellings) {
    const std::string& name = target.names[0];
    StoredForm form{.transposed = is_transposed(rules_, name, target.shape)};
    for (const std::string& part_name : parts_of(rules_, name)) {
      const StoredForm part = claim_whole({part_name}, target, spellings);
      if (part.parts.empty()) return {};
      form.parts.push_back(part.parts[0]);
      const Shape& shape = file_[part.parts[0]].shape;
      require(!shape.empty() && shape == file_[form.parts[0]].shape, where_, "'", part.parts[0],
              "' is ", shape, ", which does not fit '", name, "'");
    }
    return form;
  }

  bool equal(const StoredForm& first, const StoredForm& second, const ArrayType& as) const {
    const io::StoredTensor& a = file_[first.parts[0]];
    const io::StoredTensor& b = file_[second.parts[0]];
    if (first.transposed != second.transposed && a.shape.rank() == 2) {
      return file_.shape_of(first) == file_.shape_of(second) &&
             downloaded(file_.read(first, as)) == downloaded(file_.read(second, as));
    }
    if (a.shape != b.shape) return false;
    if (a.dtype == b.dtype) return std::ranges::equal(a.bytes, b.bytes);
    return converted(a.bytes, *stored_type(a.dtype), as) ==
           converted(b.bytes, *stored_type(b.dtype), as);
  }

  /// The value is read now. A 16-bit parameter may yet be frozen, so if the file has more precision
  /// than the value, the master is read only when it is needed or training begins.
  /// A float parameter keeps the type of a 16-bit file, for the same reason.
  void assign(ParameterState& parameter, const StoredForm& form,
              const std::set<const ArrayType*>& narrow_types) const {
    const WeightSource read = [file = file_, form](const Array& target) {
      file.read(form, target);
    };
    for (const ArrayType* narrow : narrow_types) {
      if (*narrow->wide == parameter.type() && file_.is_stored_as(form, *narrow)) {
        parameter.assign_narrow(*narrow, read);
        return file_.offer_as_origin(form, parameter.narrow());
      }
    }
    const bool rounds = !file_.is_stored_as(form, parameter.type());
    parameter.assign_later(read, parameter.has_master() && rounds ? file_.later(form) : nullptr);
    file_.offer_as_origin(form, parameter.value());
  }

  io::StoredNames rules_;
  WeightFile file_;
  std::string where_;
  std::vector<Target> targets_;
  std::set<std::string> unclaimed_;
};

}  // namespace retape::detail
