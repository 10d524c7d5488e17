// Matches a PEFT folder's tensors with a module's layers, and checks them all before it changes
// any.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "retape/io/pretrained/adapter_config.hpp"
#include "retape/io/pretrained/stored_names.hpp"
#include "retape/io/safetensors.hpp"
#include "retape/io/safetensors/writer.hpp"
#include "retape/nn/lora_site.hpp"

namespace retape::detail {

class AdapterLoader {
 public:
  AdapterLoader(const Members& members, const io::StoredNames& rules,
                const std::filesystem::path& folder)
      : members_(members),
        rules_(rules),
        config_(folder),
        file_(weights_in(folder)),
        where_(join("load_adapter: ", file_.path().string())) {
    for (const auto& [stored, tensor] : file_.tensors()) {
      std::string name = stored.substr(stored.starts_with(peft_prefix) ? peft_prefix.size() : 0);
      name = replaced(name, ".base_layer.", ".").value_or(name);
      names_[name] = stored;
      unclaimed_.insert(name);
    }
  }

  ParameterList load() {
    std::vector<std::string> in_model;
    for (const auto& [name, state] : members_.parameters) in_model.push_back(name);
    const Spellings spellings(rules_, in_model, {unclaimed_.begin(), unclaimed_.end()});
    for (const LoraSite& site : lora_sites(members_)) plan_adapter(site, spellings);
    const bool has_adapters = !changes_.empty();
    for (const auto& [name, state] : members_.parameters) plan_whole(name, state, spellings);
    if (!unclaimed_.empty()) {
      fail(where_, "the model has no place for '", names_[*unclaimed_.begin()], "'",
           unclaimed_.size() > 1 ? join(" and ", unclaimed_.size() - 1, " more") : "",
           "; the adapter is for another model, or adapts more than Linear layers");
    }
    require(has_adapters, where_, "it has no adapters");
    for (const auto& change : changes_) change();
    return loaded_;
  }

 private:
  static std::filesystem::path weights_in(const std::filesystem::path& folder) {
    std::error_code ignored;
    require(std::filesystem::exists(folder / peft_weights_file, ignored) ||
                !std::filesystem::exists(folder / "adapter_model.bin", ignored),
            "load_adapter", folder.string(),
            ": its weights are in adapter_model.bin, a pickle, which retape does not read; load "
            "the adapter in PEFT, and save it again");
    return folder / peft_weights_file;
  }

  /// Returns the file's spelling of `name`, without PEFT's additions.
  std::optional<std::string> claim(const std::string& name, const Spellings& spellings) {
    for (const std::string& spelling : spellings.of(name)) {
      if (!names_.contains(spelling)) continue;
      unclaimed_.erase(spelling);
      return spelling;
    }
    return std::nullopt;
  }

  Array read(const std::string& name, const Shape& shape, const ParameterState& like,
             bool transposed = false) const {
    Array array = read_array(file_, names_.at(name), like.type().widened());
    if (transposed && array.shape().rank() == 2)
      array = array.viewed(array.layout.permuted({1, 0}));
    require(array.shape() == shape, where_, "'", names_.at(name), "' has shape ", array.shape(),
            ", but the model needs ", shape);
    return array;
  }

  void plan_adapter(const LoraSite& site, const Spellings& spellings) {
    constexpr std::string_view suffix = ".lora_A.weight";
    const auto a = claim(join(site.path(), suffix), spellings);
    const auto b = claim(site.path() + ".lora_B.weight", spellings);
    if (!a && !b) return;
    require(a && b, where_, "it has only half of the adapter of '", site.path(), "'");
    require(!site.adapted(), "load_adapter", "'", site.path(),
            "' has an adapter already; merge it first");
    site.require_untied("load_adapter");
    const Shape& stored = file_.tensors().at(names_[*a]).shape;
    const Index rank = stored.empty() ? 0 : stored[0];
    require(rank > 0 && rank <= max_lora_rank, where_, "the rank of '", site.path(),
            "' must lie in [1, ", max_lora_rank, "], but it is ", rank);
    const Shape& shape = site.weight().shape;
    const Array down = read(*a, {rank, shape[1]}, site.weight());
    const Array up = read(*b, {shape[0], rank}, site.weight());
    const double scale = config_.scale(a->substr(0, a->size() - suffix.size()), rank);
    changes_.emplace_back([=, this] {
      if (!site.adapted()) site.adapt(rank, scale, loaded_);
      site.a()->assign(down);
      site.b()->assign(up);
    });
  }

  void plan_whole(const std::string& name, const std::shared_ptr<ParameterState>& state,
                  const Spellings& spellings) {
    const std::optional<std::string> found = claim(name, spellings);
    if (!found) return;
    const Array value =
        read(*found, state->shape, *state, is_transposed(rules_, name, state->shape));
    const std::string bytes = state->owners > 1 ? downloaded(value) : "";
    require(tied_.try_emplace(state.get(), bytes).first->second == bytes, where_, "'", name,
            "' differs from a tensor that the model ties it to; merge this adapter in PEFT, and "
            "save the model with tie_word_embeddings set to false");
    // PEFT unties a weight of which it stores one side.
    for (const auto& [other, owner] : members_.parameters) {
      require(owner != state || claim(other, spellings), where_, "it has '", name, "' but not '",
              other, "', which the model ties to it; set tie_word_embeddings to false");
    }
    changes_.emplace_back([=, this] {
      state->assign(value);
      loaded_.push_back({state, name});
    });
  }

  const Members& members_;
  const io::StoredNames& rules_;
  AdapterConfig config_;
  io::Safetensors file_;
  std::string where_;
  std::map<std::string, std::string>
      names_;  ///< the file's names, by those without PEFT's additions
  std::set<std::string> unclaimed_;
  std::map<const ParameterState*, std::string> tied_;  ///< the bytes that each tied one is to get
  std::vector<std::function<void()>> changes_;
  ParameterList loaded_;
};

}  // namespace retape::detail
