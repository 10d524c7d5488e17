// Streams samples from tar shards, in an order that depends only on the seed and the epoch. Needs
// libarchive and ICU (the CMake target retape::images).
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/data/sample_random.hpp"
#include "retape/data/shard/types.hpp"

namespace retape::data {

struct WebDatasetOptions {
  bool shuffle = true;
  /// The order of the shards is shuffled, and then each run of this many samples. Two runs are held
  /// in memory.
  Index shuffle_buffer = 5000;
  std::uint64_t seed = 0;
  /// The constructor calls this for each sample, with only its texts read. It may throw.
  std::function<void(const ShardSample&)> check_texts{};
};

/// Samples from tar files in the WebDataset format. `expand_braces` gives the shards of a pattern.
class WebDataset {
 public:
  using Samples = std::vector<std::shared_ptr<const ShardSample>>;

  /// Counts the samples, which takes one pass over the headers and texts. A damaged shard throws.
  WebDataset(std::vector<std::string> shards, std::vector<ShardField> fields,
             WebDatasetOptions options = {});

  ~WebDataset();

  Index size() const { return size_; }
  /// The skipped samples, counted by the first required field that they lack.
  const std::vector<Skipped>& skipped() const { return skipped_; }
  /// Files such as `0.b.png`, which the format reads as a field "b.png" of sample 0, not as an
  /// image.
  const Skipped& strays() const { return strays_; }
  /// For each field, the texts that have several lines, whether or not they are split.
  const std::vector<Skipped>& multiline() const { return multiline_; }
  /// A CRC-32 of the samples' keys and texts.
  std::uint32_t checksum() const { return checksum_; }

  /// Returns the samples at these places of an epoch's order. Reading forward continues the stream,
  /// and any other place costs a pass over part of one shard. Several threads may call this.
  Samples read(Index epoch, std::span<const Index> places) const;

 private:
  static constexpr std::string_view op = "WebDataset";

  struct Run {
    Index epoch;
    Index first;
    Samples samples;
  };

  struct Cursor;

  /// Returns one entry for each sample that these files make: its line, if they are split.
  std::vector<std::string> lines_of(const ShardSample& files) const;

  ShardSample with_line(ShardSample files, const std::vector<std::string>& lines, Index line) const;

  Index count(const std::string& shard);

  void add_to_checksum(const std::string& text);

  /// `stream` must be negative, so that no sample draws the same random numbers.
  void shuffle(auto& items, Index epoch, Index stream) const;

  const Samples& run_at(Index epoch, Index first) const;

  ShardSample sample_of(Index shard, Index number) const;

  std::vector<std::string> shards_;
  std::vector<ShardField> fields_;
  WebDatasetOptions options_;
  std::vector<Skipped> skipped_;
  std::vector<Skipped> multiline_;
  Skipped strays_;
  std::optional<std::size_t> split_field_;
  std::vector<Index> counts_;
  Index size_ = 0;
  std::uint32_t checksum_ = 0;
  mutable std::mutex mutex_;
  mutable std::deque<Run> runs_;
  mutable std::unique_ptr<Cursor> cursor_;
};

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/web_dataset.ipp"
#endif
