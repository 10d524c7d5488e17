// The bodies of hub.hpp.
#pragma once

#include <stdexcept>

#include "retape/io/hub.hpp"
#include "retape/io/hub/model.hpp"

namespace retape::io {

RETAPE_INLINE std::filesystem::path hub_folder(const std::string& name, const HubOptions& options,
                                               std::string_view op) {
  namespace hub = detail::hub;
  require(is_hub_name(name), op, hub::shown(name), " is not a name of the form org/name");
  require(hub::stays_inside(options.revision), op, hub::shown(options.revision),
          " is not the name of a branch, a tag or a commit");
  try {
    return hub::Model(name, options.revision).folder(options.offline, options.progress);
  } catch (const std::runtime_error& error) {  // std::filesystem's errors are among these
    detail::fail(op, name, ": ", error.what());
  }
}

}  // namespace retape::io
