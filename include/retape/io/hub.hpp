// Models by their names on the Hugging Face hub. Needs the CMake target retape::hub.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "retape/core/macros.hpp"
#include "retape/io/hub_name.hpp"

namespace retape::io {

struct HubOptions {
  std::string revision = "main";  ///< a branch, a tag or a whole commit hash
  bool offline = false;           ///< makes no request, as HF_HUB_OFFLINE=1 does
  bool progress = true;           ///< reports each download on std::cerr
};

/// Returns the folder of the model org/name in the Hugging Face cache, after downloading what the
/// cache lacks of the files that retape reads. The folder's own name is the commit. If the hub does
/// not answer, a model that is wholly in the cache is used. Processes and threads may call this at
/// the same time. An error starts with `op`.
std::filesystem::path hub_folder(const std::string& name, const HubOptions& options = {},
                                 std::string_view op = "hub_folder");

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/io/hub.ipp"
#endif
