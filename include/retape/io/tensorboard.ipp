#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "retape/io/tensorboard.hpp"
#include "retape/io/tensorboard/events.hpp"

namespace retape::io {

RETAPE_INLINE TensorBoardWriter::TensorBoardWriter(const std::filesystem::path& folder,
                                                   const TensorBoardOptions& options) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error) path_ = detail::tfevents::next_file(folder, error);
  require(!error, op, folder.string(), ": ", error.message());
  file_.reset(std::fopen(path_.c_str(), "wbxe"));
  if (file_ == nullptr) fail_with_errno();

  add(0, detail::tfevents::version());
  if (options.purge_step) {
    // Twice, since TensorBoard's Python server takes the first that it sees for no restart.
    add(*options.purge_step, detail::tfevents::session_start());
    add(*options.purge_step, detail::tfevents::session_start());
  }
  flush();
}

RETAPE_INLINE TensorBoardWriter::~TensorBoardWriter() {
  if (file_ != nullptr) write_pending();
}

RETAPE_INLINE void TensorBoardWriter::add_scalar(std::string_view tag, double value, Index step) {
  require(!tag.empty(), op, "the tag is empty");
  add(step, detail::tfevents::scalar(tag, static_cast<float>(value)));
  if (pending_.size() >= buffer_bytes) flush();
}

RETAPE_INLINE void TensorBoardWriter::flush() {
  if (!write_pending()) fail_with_errno();
}

RETAPE_INLINE void TensorBoardWriter::add(Index step, const std::string& content) {
  pending_ += detail::tfevents::event(detail::tfevents::now(), step, content);
}

RETAPE_INLINE bool TensorBoardWriter::write_pending() {
  while (!pending_.empty()) {
    const ssize_t count = ::write(fileno(file_.get()), pending_.data(), pending_.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) pending_.erase(0, static_cast<std::size_t>(count));
  }
  return true;
}

RETAPE_INLINE void TensorBoardWriter::fail_with_errno() const {
  const std::string cause = std::generic_category().message(errno);
  detail::fail(op, path_.string(), ": ", cause);
}

}  // namespace retape::io
