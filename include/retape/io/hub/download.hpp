// Brings one file into the cache. No name leads to it until its size and its hash are right.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <iostream>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>

#include "retape/core/error.hpp"
#include "retape/io/files/durable_file.hpp"
#include "retape/io/hub/cache.hpp"
#include "retape/io/hub/client.hpp"
#include "retape/io/hub/etag.hpp"
#include "retape/io/hub/file_lock.hpp"
#include "retape/io/hub/progress.hpp"

namespace retape::detail::hub {

class Downloader {
 public:
  Downloader(Client& client, const Cache& cache, bool progress)
      : client_(client), cache_(cache), progress_(progress) {}

  /// A fault that may pass gets two more attempts.
  void download(const std::string& commit, const std::string& file) const {
    for (int attempt = 1;; ++attempt) {
      try {
        return try_once(commit, file);
      } catch (const Unreachable& error) {
        require(attempt < 3, file, "the download failed three times: ", error.what());
      } catch (const Error& error) {
        fail(file, error.what());
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(250 * attempt));
    }
  }

 private:
  void try_once(const std::string& commit, const std::string& file) const {
    const RemoteFile remote = client_.describe(commit, file);
    const std::filesystem::path blob = cache_.blob(remote.etag);
    create_folder(blob.parent_path());
    const FileLock lock(cache_.lock(remote.etag), [&] {
      if (progress_) std::cerr << "waiting for another process to download " + file + '\n';
    });
    if (is_file(cache_.snapshot(commit) / file)) return;
    if (lock.is_held()) cache_.remove_partial_copies(remote.etag);
    // An earlier commit may have the same file.
    if (!is_file(blob) || !has_etag(blob, remote.etag)) write_blob(remote, file, blob);
    cache_.link(commit, file, remote.etag);
  }

  void write_blob(const RemoteFile& remote, const std::string& file,
                  const std::filesystem::path& blob) const {
    if (remote.size) require_room(*remote.size, blob.parent_path());
    const std::filesystem::path own = own_name_for(blob);
    DurableFile copy(own);
    Progress progress(file, remote.size, progress_);
    std::uint64_t done = 0;
    client_.get(remote.url, [&](std::string_view bytes) {
      done += bytes.size();
      if (remote.size && done > *remote.size) {
        throw Error(join("the server sends more than its ", *remote.size, " bytes"));
      }
      copy.write(bytes);
      progress.update(done);
    });
    if (remote.size && done != *remote.size) {
      throw Unreachable(join("only ", done, " of its ", *remote.size, " bytes arrived"));
    }
    if (!has_etag(partial_path(own), remote.etag)) {
      throw Error("the download is damaged: its hash is not " + remote.etag);
    }
    copy.commit_as(blob);
  }

  /// Some network file systems report no capacity at all, and there the write itself must tell.
  void require_room(std::uint64_t size, const std::filesystem::path& folder) const {
    std::error_code unknown;
    const std::filesystem::space_info space = std::filesystem::space(folder, unknown);
    if (unknown || space.capacity == 0 || size <= space.available) return;
    throw Error(join("the disk is too full: the file has ", size, " bytes, and ",
                     cache_.root().string(), " has room for ", space.available,
                     "; free some, or move the cache with HF_HUB_CACHE"));
  }

  Client& client_;
  const Cache& cache_;
  bool progress_;
};

}  // namespace retape::detail::hub
