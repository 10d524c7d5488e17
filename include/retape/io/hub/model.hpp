// Decides whether the hub or the cache supplies a model, and returns only a whole snapshot.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>

#include "retape/core/error.hpp"
#include "retape/io/hub/cache.hpp"
#include "retape/io/hub/client.hpp"
#include "retape/io/hub/download.hpp"
#include "retape/io/hub/selection.hpp"

namespace retape::detail::hub {

class Model {
 public:
  using Path = std::filesystem::path;

  Model(const std::string& name, std::string revision)
      : name_(name), revision_(std::move(revision)), cache_(name) {}

  Path folder(bool offline, bool progress) const {
    if (offline) return cached("the option offline is set");
    if (is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})) {
      return cached("HF_HUB_OFFLINE is set");
    }
    // A commit never changes, so the hub could add nothing to a whole snapshot of it.
    if (is_commit(revision_) && cache_.files_of(revision_) && !gap_in(revision_)) {
      return cache_.snapshot(revision_);
    }
    Client client(name_, revision_);
    Listing listing;
    std::string trouble;
    try {
      listing = client.list();
    } catch (const UnknownRevision&) {
      throw;
    } catch (const Unreachable& error) {
      trouble = join("the hub cannot be reached (", error.what(), ")");
    } catch (const Error& error) {
      trouble = error.what();
    }
    if (trouble.empty()) return completed(client, listing, progress);
    Path snapshot = cached(trouble);
    print_warning(
        join(name_, ": ", trouble, "; using the cached commit ", snapshot.filename().string()));
    return snapshot;
  }

 private:
  Path completed(Client& client, const Listing& listing, bool progress) const {
    const Downloader downloader(client, cache_,
                                progress && !is_switched_on({"HF_HUB_DISABLE_PROGRESS_BARS"}));
    Path snapshot = cache_.snapshot(listing.commit);
    Selection(listing.files, [&](const std::string& file) {
      if (!is_file(snapshot / file)) {
        // Without the list, an interrupted download could later pass for a whole one.
        cache_.note_files(listing.commit, listing.files);
        downloader.download(listing.commit, file);
      }
      return snapshot / file;
    }).fetch_all();
    // The branch moves last, so that an interrupted update leaves the old commit in use.
    try {
      cache_.note_files(listing.commit, listing.files);
      cache_.note_commit(revision_, listing.commit);
    } catch (const Error& error) {  // a cache that is read-only can still supply its models
      print_warning(error.what());
    }
    return snapshot;
  }

  /// `reason` says why the hub is of no help.
  Path cached(const std::string& reason) const {
    const std::optional<std::string> commit = cache_.commit_of(revision_);
    if (!commit || !is_real_folder(cache_.snapshot(*commit))) {
      throw Error(join(reason, "; the cache ", cache_.root().string(), " has no whole copy of its ",
                       "revision ", revision_));
    }
    if (const std::optional<std::string> gap = gap_in(*commit)) {
      throw Error(join(reason, "; it is only partly in the cache ", cache_.root().string(),
                       ", where ", *gap));
    }
    if (!cache_.files_of(*commit)) {
      print_warning(name_ +
                    ": the cache has its config and weights, but no list of its files, so a "
                    "tokenizer's or a processor's settings may be missing; one run online checks");
    }
    return cache_.snapshot(*commit);
  }

  /// Says what the snapshot lacks, if anything. transformers caches single files and no list of
  /// them, and then only the config and the weights can be checked.
  std::optional<std::string> gap_in(const std::string& commit) const {
    const Path snapshot = cache_.snapshot(commit);
    const std::optional<Cache::Names> listed = cache_.files_of(commit);
    try {
      Selection(listed ? *listed : files_in(snapshot), [&](const std::string& file) {
        if (!is_file(snapshot / file)) throw Error(file + " is missing");
        return snapshot / file;
      }).fetch_all();
    } catch (const Error& error) {
      return error.what();
    }
    return std::nullopt;
  }

  static Cache::Names files_in(const Path& snapshot) {
    Cache::Names files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(snapshot)) {
      files.insert(entry.path().lexically_relative(snapshot).string());
    }
    return files;
  }

  std::string name_;
  std::string revision_;
  Cache cache_;
};

}  // namespace retape::detail::hub
