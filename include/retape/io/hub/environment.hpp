// The environment variables of huggingface_hub, with its defaults and its order of precedence.
#pragma once

#include <strings.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <system_error>

#include "retape/core/error.hpp"
#include "retape/io/files.hpp"
#include "retape/io/hub/names.hpp"

namespace retape::detail::hub {

/// Returns the first of the variables that is set and not empty, or else `otherwise`.
inline std::string variable(std::initializer_list<const char*> names, std::string otherwise = "") {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return otherwise;
}

inline bool is_switched_on(std::initializer_list<const char*> names) {
  const std::string value = variable(names);
  return std::ranges::any_of(std::array{"1", "on", "yes", "true"},
                             [&](const char* yes) { return strcasecmp(value.c_str(), yes) == 0; });
}

/// How long a server may stay silent, which is ten seconds unless the variable `name` says so.
inline long timeout_seconds(const char* name) {
  const long seconds = std::strtol(variable({name}).c_str(), nullptr, 10);
  return seconds > 0 ? seconds : 10;
}

inline std::string home_folder() {
  return variable({"HF_HOME"}, variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface");
}

/// A service's or a container's settings often have a ~ that no shell has expanded.
inline std::string with_home(const std::string& path) {
  const std::string home = variable({"HOME"});
  return !home.empty() && (path == "~" || path.starts_with("~/")) ? home + path.substr(1) : path;
}

inline std::filesystem::path cache_folder() {
  const std::string folder =
      with_home(variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home_folder() + "/hub"));
  if (folder.starts_with("~/")) throw Error("HOME is not set, so name the cache with HF_HOME");
  return std::filesystem::absolute(folder);
}

inline std::string endpoint() {
  std::string url = variable({"HF_ENDPOINT"}, "https://huggingface.co");
  while (url.ends_with('/')) url.pop_back();
  require(url.starts_with("https://") || url.starts_with("http://"), "HF_ENDPOINT",
          "it must start with https:// or http://");
  return url;
}

/// Returns an empty string if there is no token to send.
inline std::string token() {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  std::string text = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  const std::string file = with_home(variable({"HF_TOKEN_PATH"}, home_folder() + "/token"));
  std::error_code absent;
  if (text.empty() && std::filesystem::exists(file, absent)) text = io::read_file(file, "token");
  std::erase_if(text, [](char c) { return c == ' ' || is_control(c); });
  return text;
}

}  // namespace retape::detail::hub
