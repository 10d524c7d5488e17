// Lets a MemoryLimit read a weight again from the model's own file, so that it is never written.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "retape/core/background_copies.hpp"
#include "retape/core/byte_digest.hpp"
#include "retape/io/files/mapped_file.hpp"

namespace retape::detail {

/// The file stays open, so it may be renamed, replaced or deleted. Only writing into it does harm.
class FileOrigin final : public Place {
 public:
  /// `loaded` is the block on the host, which now has the same bytes as `part` of the file.
  FileOrigin(std::shared_ptr<const MappedFile> file, std::span<const std::byte> part,
             const void* loaded, std::string name)
      : file_(std::move(file)), part_(part), name_(std::move(name)), digest_(digest_of(loaded)) {}

  std::unique_ptr<Transfer> load(void* block) override {
    static auto* const reads = new BackgroundCopies;  // never destroyed, like the allocators
    return reads->start([this, block] {
      // A file whose time has changed may still have the same bytes.
      const bool is_same =
          file_->copy(part_, block) && (!file_->was_modified() || digest_of(block) == digest_);
      require(is_same, "MemoryLimit", file_->path().string(),
              " has been overwritten or lost since it was loaded, and the weight '", name_,
              "' is read from it for each use; put the file back, and resume from a save");
    });
  }

 private:
  std::uint64_t digest_of(const void* block) const {
    const auto* const bytes = static_cast<const std::byte*>(block);
    const Index words = std::ssize(part_) / 8;
    std::uint64_t last = 0;
    std::memcpy(&last, bytes + 8 * words, part_.size() % 8);
    std::uint64_t digest = digest_term(last, words);
    for (Index k = 0; k < words; ++k) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes + 8 * k, 8);
      digest += digest_term(word, k);
    }
    return digest;
  }

  std::shared_ptr<const MappedFile> file_;
  std::span<const std::byte> part_;
  std::string name_;
  std::uint64_t digest_;
};

}  // namespace retape::detail
