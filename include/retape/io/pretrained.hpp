// Loads and saves Hugging Face folders. This header joins the loader and the exporter, which know
// no model family, with the built-in families. Needs the CMake target retape::io.
#pragma once

#include <filesystem>
#include <utility>

#include "retape/core/optional_members.hpp"
#include "retape/io/pretrained/adapter.hpp"
#include "retape/io/pretrained/loading.hpp"
#include "retape/io/pretrained/saving.hpp"
#include "retape/models/bert/pretrained.hpp"
#include "retape/models/blip2/pretrained.hpp"
#include "retape/models/clip/pretrained.hpp"
#include "retape/models/gpt2/pretrained.hpp"
#include "retape/models/llama/pretrained.hpp"
#include "retape/models/opt/pretrained.hpp"
#include "retape/models/vit/pretrained.hpp"
#include "retape/models/vitdet/pretrained.hpp"

namespace retape::detail {

/// The names of all built-in families together.
io::StoredNames built_in_names();

/// Calls the exporter, which also removes the side files that any built-in family may have left.
void save_model(const Members& members, io::PretrainedFormat format,
                const std::filesystem::path& folder, const io::SavePretrainedOptions& options);

template <class M>
concept HasFormat = requires(M& module) { pretrained_format(module); };

template <class M>
concept HasMisdeclaredFormat =
    !requires { &MemberProbe<M>::pretrained_format; } || requires { &M::pretrained_format; } ||
    (!HasFormat<M> && (requires(M* pointer) { pretrained_format(pointer); } ||
                       requires { pretrained_format(std::declval<M>()); }));

/// A module without a format of its own often contains a built-in model, or copies its names. It
/// thus loads the files of every built-in family.
template <class M>
io::PretrainedFormat format_of([[maybe_unused]] M& module) {
  static_assert(!HasMisdeclaredFormat<M>,
                "retape: declare `friend io::PretrainedFormat pretrained_format(const Model&)`; it "
                "cannot be a member function, or take a pointer or a copy");
  if constexpr (HasFormat<M>) {
    return pretrained_format(module);
  } else {
    return {io::ExportedConfig(), built_in_names()};
  }
}

}  // namespace retape::detail

namespace retape::io {

/// Loads the safetensors that transformers would take from `folder` into the parameters and buffers
/// of the same names. If one is missing or misshapen and may not be new, it throws and changes
/// nothing.
template <detail::Walkable M>
LoadReport load_pretrained(M& module, const std::filesystem::path& folder,
                           const LoadPretrainedOptions& options = {}) {
  detail::MemberWalk<detail::NarrowTypes> members;
  members.collect({}, module);
  members.coverage.finish();
  return detail::load_members(members, detail::format_of(module).names, folder, options);
}

/// Writes model.safetensors, and config.json if the model's `pretrained_format` has a config. The
/// weights are fp32 (fp64 for `double`), with LoRA adapters merged in; the model itself does not
/// change. Other files in `folder` stay, and a crash leaves the old model or the new one. With
/// several ranks, only one should call it.
template <detail::Walkable M>
void save_pretrained(const M& model, const std::filesystem::path& folder,
                     const SavePretrainedOptions& options = {}) {
  // `visit` is not const, but only reads here. The same may hold for `pretrained_format`.
  M& unlocked = const_cast<M&>(model);  // NOLINT(*-const-cast)
  detail::save_model(detail::members_of(unlocked), detail::format_of(unlocked), folder, options);
}

/// Writes a model's LoRA adapters as a folder that PEFT loads. A crash leaves the old adapter or
/// the new one. With several ranks, only one should call it.
template <detail::Walkable M>
void save_adapter(const M& model, const std::filesystem::path& folder,
                  const SaveAdapterOptions& options = {}) {
  M& unlocked = const_cast<M&>(model);  // NOLINT(*-const-cast): as in `save_pretrained`
  detail::save_adapter(detail::members_of(unlocked), detail::format_of(unlocked), folder, options);
}

/// Gives a model the LoRA adapters of a PEFT folder, as `add_lora` would, and loads any whole
/// parameters that are stored with them. Returns all that it has set. If it refuses, nothing has
/// changed.
template <detail::Walkable M>
ParameterList load_adapter(M& model, const std::filesystem::path& folder) {
  return detail::load_adapter(detail::members_of(model), detail::format_of(model).names, folder);
}

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/io/pretrained.ipp"
#endif
