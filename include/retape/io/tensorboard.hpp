// Writes scalars for TensorBoard.
#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"

namespace retape::io {

struct TensorBoardOptions {
  /// TensorBoard drops what earlier files in the folder hold for this step and later ones.
  std::optional<Index> purge_step = std::nullopt;
};

/// Logs scalars, as PyTorch's `SummaryWriter` does. With several ranks, only one should make a
/// writer.
class TensorBoardWriter {
 public:
  /// Starts a new file in `folder`, which is created if need be.
  explicit TensorBoardWriter(const std::filesystem::path& folder,
                             const TensorBoardOptions& options = {});
  TensorBoardWriter(TensorBoardWriter&&) = default;
  TensorBoardWriter& operator=(TensorBoardWriter&&) = delete;
  /// Flushes, but cannot report a failure.
  ~TensorBoardWriter();

  /// The format holds the value as a float.
  void add_scalar(std::string_view tag, double value, Index step);

  /// Makes the scalars visible to TensorBoard. After a failure, another call goes on from the byte
  /// where it stopped, so a disk that was full for a while leaves no broken record.
  void flush();

  const std::filesystem::path& path() const { return path_; }

 private:
  static constexpr std::string_view op = "TensorBoardWriter";
  static constexpr std::size_t buffer_bytes = 4096;

  void add(Index step, const std::string& content);

  bool write_pending();

  [[noreturn]] void fail_with_errno() const;

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, &std::fclose};
  std::string pending_;
};

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/io/tensorboard.ipp"
#endif
