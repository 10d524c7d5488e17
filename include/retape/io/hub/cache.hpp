// One model's part of the Hugging Face cache, in the layout of huggingface_hub:
//
//   models--org--name/blobs/ETAG               a file's bytes
//                     snapshots/COMMIT/FILE    a link to its blob
//                     refs/REVISION            the commit of a branch or a tag
//                     trees/COMMIT.json        huggingface_hub's list of the commit's files
//                     .retape/COMMIT.json      retape's list, which lacks the sizes and the hashes
//   .locks/models--org--name/ETAG.lock
#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <fstream>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <system_error>

#include "retape/core/error.hpp"
#include "retape/io/files/durable_file.hpp"
#include "retape/io/files/file_tree.hpp"
#include "retape/io/hub/environment.hpp"
#include "retape/io/hub/names.hpp"

namespace retape::detail::hub {

/// A name beside `path` that no other writer has, even on another machine.
inline std::filesystem::path own_name_for(const std::filesystem::path& path) {
  std::random_device random;
  return join(path.string(), '.', std::hex, random(), random());
}

inline bool is_file(const std::filesystem::path& path) {
  std::error_code absent;
  return std::filesystem::is_regular_file(path, absent);
}

/// The caller must have checked each commit, etag, revision and file name that it passes.
class Cache {
 public:
  using Path = std::filesystem::path;
  using Names = std::set<std::string>;

  explicit Cache(std::string name)
      : folder_(cache_folder() / ("models--" + name.replace(name.find('/'), 1, "--"))) {}

  Path root() const { return folder_.parent_path(); }
  Path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  Path blob(const std::string& etag) const { return folder_ / "blobs" / etag; }
  Path lock(const std::string& etag) const {
    return root() / ".locks" / folder_.filename() / (etag + ".lock");
  }

  std::optional<std::string> commit_of(const std::string& revision) const {
    if (is_commit(revision)) return revision;
    std::string commit;
    std::ifstream(folder_ / "refs" / revision) >> commit;
    return is_commit(commit) ? std::optional(commit) : std::nullopt;
  }

  /// Returns all the files that the commit has on the hub, if either client has noted them.
  std::optional<Names> files_of(const std::string& commit) const {
    for (const char* notes : {".retape", "trees"}) {
      const Path path = folder_ / notes / (commit + ".json");
      if (!is_file(path)) continue;
      const auto list = nlohmann::json::parse(std::ifstream(path), nullptr, false);
      if (!list.contains("files") || !list["files"].is_object()) continue;
      Names files;
      for (const auto& entry : list["files"].items()) files.insert(entry.key());
      return files;
    }
    return std::nullopt;
  }

  void note_files(const std::string& commit, const Names& files) const {
    if (files_of(commit) == files) return;
    nlohmann::json list;
    for (const std::string& file : files) list["files"][file] = nlohmann::json::object();
    write(folder_ / ".retape" / (commit + ".json"), list.dump());
  }

  void note_commit(const std::string& revision, const std::string& commit) const {
    if (commit_of(revision) != commit) write(folder_ / "refs" / revision, commit);
  }

  /// The link is relative, so that the cache can move. It replaces one whose blob was deleted.
  void link(const std::string& commit, const std::string& file, const std::string& etag) const {
    const Path path = snapshot(commit) / file;
    create_folder(path.parent_path());
    const Path staged = partial_path(own_name_for(path));
    std::error_code error;
    std::filesystem::create_symlink(blob(etag).lexically_relative(path.parent_path()), staged,
                                    error);
    if (!error) std::filesystem::rename(staged, path, error);
    check_written(error, path);
    sync_entry(path);
  }

  /// Deletes what killed downloads have left of a blob. The caller must hold the blob's lock.
  void remove_partial_copies(const std::string& etag) const {
    std::error_code ignored;
    for (const Path& name : names_in(folder_ / "blobs")) {
      if (is_partial(name) && name.string().starts_with('.' + etag)) {
        std::filesystem::remove(folder_ / "blobs" / name, ignored);
      }
    }
  }

 private:
  static void write(const Path& path, const std::string& bytes) {
    create_folder(path.parent_path());
    DurableFile file(own_name_for(path));
    file.write(bytes);
    file.commit_as(path);
  }

  Path folder_;
};

}  // namespace retape::detail::hub
