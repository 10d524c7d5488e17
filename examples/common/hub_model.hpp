// --model org/name becomes a folder in the Hugging Face cache, before a trainer reads anything.
#pragma once

#include <filesystem>
#include <string>
#include <system_error>

#include <retape/dist/collectives.hpp>
#include <retape/io/hub_name.hpp>
#include <retape/train/fit.hpp>

#ifdef RETAPE_USE_HUB
#include <retape/io/hub.hpp>
#endif

#include "options.hpp"

namespace trainer {

/// run/modle has the form of a hub name too. Where run/ exists it is taken for a mistyped path,
/// unless --revision says otherwise.
inline bool names_hub_model(const Options& options) {
  const std::filesystem::path path = options.model;
  std::error_code absent;
  if (!rt::io::is_hub_name(options.model) || std::filesystem::is_directory(path, absent)) {
    return false;
  }
  return !options.revision.empty() || !std::filesystem::is_directory(path.parent_path(), absent);
}

/// A resumed run keeps the commit that it began with, unless it asks for another --revision.
inline std::string revision_to_fetch(const Options& options) {
  if (auto saved = rt::train::resumed_settings(options, *options.world)) {
    const std::string start = options.model + " --revision ";  // as `Options::model_name` writes it
    const std::string model = (*saved)["--model"];
    const bool same_wish = options.revision.empty() || options.revision == (*saved)["--revision"];
    if (same_wish && model.starts_with(start)) return model.substr(start.size());
  }
  return options.revision.empty() ? "main" : options.revision;
}

inline std::filesystem::path cached_model(const std::string& name,
                                          [[maybe_unused]] const std::string& revision) {
#ifdef RETAPE_USE_HUB
  return rt::io::hub_folder(name, {.revision = revision}, "--model");
#else
  fail("--model", "there is no folder ", name,
       ", and this program was built without the component hub, which needs libcurl; `hf download ",
       name, " --local-dir DIR` makes a folder to give instead");
#endif
}

/// A collective. Every rank fetches for itself, since machines need not share a cache, and since a
/// long download would outlast --timeout if the others waited for it in a collective.
inline void fetch_hub_model(Options& options) {
  const rt::dist::World& world = *options.world;
  const std::string name = names_hub_model(options) ? options.model : "";
  rt::require(rt::dist::all_gather(world, name).front() == name, "--model",
              "its files differ from those of rank 0");
  rt::require(!name.empty() || options.revision.empty(), "--revision",
              "it is for a model on the hub, and --model ", options.model, " names none");
  if (name.empty()) return;
  std::filesystem::path folder = cached_model(name, revision_to_fetch(options));
  // The branch may have moved between two ranks' requests.
  options.hub_commit = rt::dist::all_gather(world, folder.filename().string()).front();
  if (folder.filename() != options.hub_commit) folder = cached_model(name, options.hub_commit);
  options.hub_name = name;
  options.model = folder.string();
}

}  // namespace trainer
