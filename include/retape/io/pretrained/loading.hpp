// Loads a Hugging Face folder's weights into the members of any module. It knows no model family.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "retape/io/pretrained/format.hpp"
#include "retape/io/pretrained/load_report.hpp"
#include "retape/nn/members.hpp"

namespace retape::io {

/// False if `folder` has no weights at all. Weights that retape cannot read are an error, which
/// says how to convert them, so that they are never taken for a model that is to start at random.
bool has_weights(const std::filesystem::path& folder);

/// Opens the weights that `load_pretrained` would read, if `has_weights`. Errors start with `op`.
std::optional<Safetensors> open_weights(const std::filesystem::path& folder,
                                        std::string_view op = "open_weights");

}  // namespace retape::io

namespace retape::detail {

/// The 16-bit types of the devices on which a module has float parameters. Only the code that walks
/// the module can name them, and so only programs that load a model compile their kernels.
struct NarrowTypes {
  std::set<const ArrayType*> types;

  template <class State>
  void operator()(const std::string& /*path*/, const State& /*state*/) {
    using Device = DeviceOf<State>;
    if constexpr (std::same_as<State, Parameter<float, Device>>) {
      types.insert({&array_type<bf16, Device>, &array_type<fp16, Device>});
    }
  }
};

io::LoadReport load_members(const MemberWalk<NarrowTypes>& members, const io::StoredNames& names,
                            const std::filesystem::path& folder,
                            const io::LoadPretrainedOptions& options);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/io/pretrained/loading.ipp"
#endif
