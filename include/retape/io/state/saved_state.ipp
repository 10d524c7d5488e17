#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "retape/dist/collectives.hpp"
#include "retape/io/files/mapped_file.hpp"
#include "retape/io/safetensors/writer.hpp"
#include "retape/io/state/restoration.hpp"
#include "retape/io/state/saved_state.hpp"

namespace retape::detail {

RETAPE_INLINE void verify_checksum(const std::filesystem::path& path) {
  const MappedFile file(path, "SavedState");
  std::uint32_t checksum = 0;
  require(file.text().size() > sizeof checksum, "SavedState", path.string(), ": it is cut short");
  const std::string_view body = file.text().substr(0, file.text().size() - sizeof checksum);
  std::memcpy(&checksum, body.data() + body.size(), sizeof checksum);
  std::uint32_t actual = 0;
  file.read_in_chunks(file.bytes().first(body.size()), [&](std::span<const std::byte> chunk) {
    actual = crc32_of({reinterpret_cast<const char*>(chunk.data()), chunk.size()}, actual);
  });
  require(actual == checksum, "SavedState", path.string(),
          ": it is cut short or changed, since its checksum does not match its bytes");
}

/// Every version ends in the same checksum, so that a newer save is not taken for a damaged one.
RETAPE_INLINE io::Safetensors open_verified(const std::filesystem::path& path) try {
  verify_checksum(path);
  return io::Safetensors(path);
} catch (const FileUnavailable&) {
  throw;
} catch (const Error& error) {
  throw io::DamagedSave(error.what());
}

}  // namespace retape::detail

namespace retape::io {

RETAPE_INLINE SavedState::SavedState(const std::filesystem::path& folder)
    : folder_(folder), file_(detail::open_verified(folder / detail::state_file)) {
  auto metadata = file_.metadata();
  require(metadata["format"] == detail::state_format && file_.tensors().contains("checksum"),
          "SavedState", file_.path().string(), ": it is not a training state of retape");
  require(metadata["version"] == detail::state_version ||
              metadata["version"] == detail::state_version_with_base,
          "SavedState", file_.path().string(), ": its format has version ", metadata["version"],
          ", but this retape reads up to ", detail::state_version_with_base,
          "; use a newer release");
  record_ = detail::parse_json(metadata["state"], "SavedState", file_.path().string());
  require(record_.contains("notes") && record_.contains("step"), "SavedState",
          file_.path().string(), ": its record lacks the step or the notes");
  step_ = detail::saved_steps(record_["step"], file_, "the step");
}

RETAPE_INLINE void SavedState::restore(const TrainingState& state) const {
  const detail::OutsideBudget weights;
  const detail::StateParts parts(state);
  dist::fail_together(parts.world, [&] {
    std::uint64_t checksum = 0;
    for (const std::byte byte : file_.tensors().at("checksum").bytes) {
      checksum = checksum * 256 + static_cast<std::uint8_t>(byte);
    }
    detail::require_agreement(
        detail::group_of(parts.world), "SavedState",
        {detail::join("the save of step ", step(), " with checksum ", checksum)});
    try {
      const detail::Restoration restoration(file_, record_, state, parts);
      dist::barrier(parts.world);
      restoration.apply();
    } catch (const nlohmann::json::exception& error) {
      detail::fail("SavedState", file_.path().string(),
                   ": its record is malformed: ", error.what());
    }
  });
}

}  // namespace retape::io
