// The fields and samples of a `WebDataset`.
#pragma once

#include <string>
#include <vector>

#include "retape/core/shape.hpp"

namespace retape::data {

/// One of the files of each sample.
struct ShardField {
  /// The field's extensions in lower case, such as {"jpg", "png"}. If a sample has several of them,
  /// the first in this list counts.
  std::vector<std::string> extensions;
  /// Text is decoded to UTF-8 and trimmed.
  bool is_text = false;
  /// A sample is skipped if a required field is absent, empty or blank.
  bool required = true;
  /// Each line of the text that is not blank makes a sample. At most one field may ask for this.
  bool split_lines = false;
};

/// How many samples or files were skipped, and where the first of them is.
struct Skipped {
  Index count = 0;
  std::string example{};
};

/// One sample of a shard, with its fields in the order of the `ShardField`s.
struct ShardSample {
  std::string shard;
  std::string key;                  ///< the files' name up to its first dot
  std::vector<std::string> fields;  ///< their contents; empty for one that is absent
  Index line = 0;                   ///< with `split_lines`, the number of its line, from 0
};

}  // namespace retape::data
