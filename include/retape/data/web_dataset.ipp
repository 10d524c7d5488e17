#pragma once

#include <zlib.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/data/shard/reader.hpp"
#include "retape/data/web_dataset.hpp"

namespace retape::data {

/// The position of the stream in one shard.
struct WebDataset::Cursor {
  Index shard;
  detail::ShardReader reader;
  Index taken = 0;
  std::optional<ShardSample> files{};  ///< the files that were read last
  std::vector<std::string> lines{};    ///< of `files`; the last is the sample `taken - 1`
};

void WebDataset::shuffle(auto& items, Index epoch, Index stream) const {
  if (!options_.shuffle) return;
  SampleRandom random(options_.seed, epoch, stream);
  for (Index left = std::ssize(items); left > 1; --left) {
    std::swap(items[left - 1], items[random.below(left)]);
  }
}

RETAPE_INLINE WebDataset::~WebDataset() {}

RETAPE_INLINE WebDataset::WebDataset(std::vector<std::string> shards,
                                     std::vector<ShardField> fields, WebDatasetOptions options)
    : shards_(std::move(shards)),
      fields_(std::move(fields)),
      options_(std::move(options)),
      skipped_(fields_.size()),
      multiline_(fields_.size()) {
  require(options_.shuffle_buffer > 0, op, "shuffle_buffer must be positive");
  for (std::size_t k = 0; k < fields_.size(); ++k) {
    if (!fields_[k].split_lines) continue;
    require(fields_[k].is_text && !split_field_, op, "only one field, a text, may split_lines");
    split_field_ = k;
  }
  for (const std::string& shard : shards_) size_ += counts_.emplace_back(count(shard));
}

RETAPE_INLINE WebDataset::Samples WebDataset::read(Index epoch,
                                                   std::span<const Index> places) const {
  const std::scoped_lock lock(mutex_);
  Samples samples;
  for (const Index place : places) {
    require(place >= 0 && place < size_, op, "there is no sample ", place, " among ", size_);
    const Index offset = place % options_.shuffle_buffer;
    samples.push_back(run_at(epoch, place - offset)[offset]);
  }
  return samples;
}

RETAPE_INLINE std::vector<std::string> WebDataset::lines_of(const ShardSample& files) const {
  std::vector<std::string> lines;
  std::string_view rest = split_field_ ? files.fields[*split_field_] : std::string_view();
  do {
    lines.emplace_back(detail::trim(detail::take_line(rest)));
    rest = detail::trim_left(rest);
  } while (!rest.empty());
  return lines;
}

RETAPE_INLINE ShardSample WebDataset::with_line(ShardSample files,
                                                const std::vector<std::string>& lines,
                                                Index line) const {
  if (split_field_) files.fields[*split_field_] = lines[line];
  files.line = line;
  return files;
}

RETAPE_INLINE Index WebDataset::count(const std::string& shard) {
  detail::ShardReader reader(shard, fields_);
  Index whole = 0;
  while (const std::optional<ShardSample> sample = reader.next(false)) {
    if (const auto field = reader.missing_field(*sample)) {
      detail::note_skipped(skipped_[*field], shard + ": " + sample->key);
      continue;
    }
    for (std::size_t k = 0; k < fields_.size(); ++k) {
      if (sample->fields[k].find('\n') == std::string::npos) continue;
      detail::note_skipped(multiline_[k], shard + ": " + sample->key);
    }
    const std::vector<std::string> lines = lines_of(*sample);
    for (Index line = 0; line < std::ssize(lines); ++line, ++whole) {
      const ShardSample each = with_line(*sample, lines, line);
      if (options_.check_texts) options_.check_texts(each);
      add_to_checksum(each.key);
      for (const std::string& text : each.fields) add_to_checksum(text);
    }
  }
  detail::note_skipped(strays_, reader.strays.example, reader.strays.count);
  return whole;
}

RETAPE_INLINE void WebDataset::add_to_checksum(const std::string& text) {
  checksum_ = static_cast<std::uint32_t>(
      crc32_z(checksum_, reinterpret_cast<const Bytef*>(text.c_str()), text.size() + 1));
}

RETAPE_INLINE const WebDataset::Samples& WebDataset::run_at(Index epoch, Index first) const {
  for (const Run& run : runs_) {
    if (run.epoch == epoch && run.first == first) return run.samples;
  }
  if (runs_.size() == 2) runs_.pop_front();
  std::vector<Index> order(shards_.size());
  std::iota(order.begin(), order.end(), 0);
  shuffle(order, epoch, -1);

  Samples samples;
  Index before = 0;
  for (const Index shard : order) {
    const Index end = std::min(counts_[shard], first - before + options_.shuffle_buffer);
    for (Index k = std::max<Index>(first - before, 0); k < end; ++k) {
      samples.push_back(std::make_shared<const ShardSample>(sample_of(shard, k)));
    }
    before += counts_[shard];
  }
  shuffle(samples, epoch, -2 - first);
  runs_.push_back({epoch, first, std::move(samples)});
  return runs_.back().samples;
}

RETAPE_INLINE ShardSample WebDataset::sample_of(Index shard, Index number) const {
  std::unique_ptr<Cursor> cursor = std::move(cursor_);  // so that a failure discards it
  if (!cursor || cursor->shard != shard || cursor->taken - std::ssize(cursor->lines) > number) {
    cursor = std::make_unique<Cursor>(Cursor{shard, {shards_[shard], fields_}});
  }
  while (cursor->taken <= number) {
    // How many samples the next files make is known only once they have been read.
    cursor->files = cursor->reader.next(split_field_ || cursor->taken == number);
    require(cursor->files.has_value(), op, shards_[shard],
            ": it has lost samples since they were counted");
    if (cursor->reader.missing_field(*cursor->files)) continue;
    cursor->lines = lines_of(*cursor->files);
    cursor->taken += std::ssize(cursor->lines);
  }
  const Index line = number - (cursor->taken - std::ssize(cursor->lines));
  const bool last = number + 1 == cursor->taken;
  ShardSample sample =
      with_line(last ? std::move(*cursor->files) : *cursor->files, cursor->lines, line);
  if (last) cursor->lines.clear();
  cursor_ = std::move(cursor);
  return sample;
}

}  // namespace retape::data
