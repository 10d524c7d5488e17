// One WebDataset shard: a tar archive in which a sample's files share a name and follow each other.
#pragma once

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>
#include <vector>

#include "retape/data/shard/tar_file.hpp"
#include "retape/data/shard/types.hpp"
#include "retape/data/text_file.hpp"

namespace retape::detail {

inline void note_skipped(data::Skipped& skipped, const std::string& place, Index more = 1) {
  if (skipped.count == 0) skipped.example = place;
  skipped.count += more;
}

class ShardReader {
 public:
  static constexpr std::string_view op = "WebDataset";
  static constexpr Index max_member_bytes = Index{1} << 30;

  ShardReader(const std::string& path, const std::vector<data::ShardField>& fields)
      : path_(path), fields_(&fields), tar_(path, op) {
    advance();
  }

  /// Returns the next sample, even if it lacks fields. Without `with_bytes`, a field that is not
  /// text is only marked as present.
  std::optional<data::ShardSample> next(bool with_bytes) {
    if (!key_) return std::nullopt;
    data::ShardSample sample{path_, *key_, std::vector<std::string>(fields_->size())};
    require(keys_.insert(sample.key).second, op, tar_.place(),
            ": it lies apart from the other files of its sample; pack with `tar --sort=name`");
    extensions_.clear();
    ranks_.assign(fields_->size(), 0);
    for (; key_ == sample.key; advance()) take_member(sample, with_bytes);
    return sample;
  }

  /// Returns the number of the first required field that the sample lacks.
  std::optional<std::size_t> missing_field(const data::ShardSample& sample) const {
    for (std::size_t k = 0; k < fields_->size(); ++k) {
      if ((*fields_)[k].required && sample.fields[k].empty()) return k;
    }
    return std::nullopt;
  }

  data::Skipped strays;

 private:
  /// webdataset keeps names such as `__meta__` at the top of a shard for what is not a sample.
  static bool is_metadata(std::string_view name) {
    if (name.starts_with("./")) name.remove_prefix(2);
    name = name.substr(0, name.find('/'));
    return name.size() >= 4 && name.starts_with("__") && name.ends_with("__");
  }

  /// Moves to the next file of a sample. It skips folders, metadata, hidden files and names without
  /// an extension.
  void advance() {
    for (key_.reset(); !key_ && tar_.next();) {
      const std::string& name = tar_.name();
      const std::size_t start = name.rfind('/') + 1;
      const std::size_t dot = name.find('.', start);
      if (tar_.is_folder() || is_metadata(name) || dot == start || dot == std::string::npos)
        continue;
      key_ = name.substr(0, dot);
      extension_ = name.substr(dot + 1);
      for (char& c : extension_) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    }
  }

  std::vector<data::ShardField>::const_iterator field_of(const std::string& extension) const {
    return std::ranges::find_if(*fields_, [&](const data::ShardField& each) {
      return std::ranges::count(each.extensions, extension) > 0;
    });
  }

  void take_member(data::ShardSample& sample, bool with_bytes) {
    const auto field = field_of(extension_);
    if (field == fields_->end()) {
      if (field_of(extension_.substr(extension_.rfind('.') + 1)) != field)
        note_skipped(strays, tar_.place());
      return;
    }
    require(extensions_.insert(extension_).second, op, tar_.place(),
            ": it is there twice; give each sample a name of its own");
    require(!tar_.is_link(), op, tar_.place(),
            ": it is a link; pack with `tar --dereference --hard-dereference`");
    require(tar_.size() <= max_member_bytes, op, tar_.place(), ": its ", tar_.size(),
            " bytes exceed the limit of ", max_member_bytes);
    const Index number = field - fields_->begin();
    const Index rank = std::ranges::find(field->extensions, extension_) - field->extensions.begin();
    if (tar_.size() == 0 || (!sample.fields[number].empty() && ranks_[number] < rank)) return;
    std::string content = with_bytes || field->is_text ? tar_.read() : "?";
    if (field->is_text) content = trim(TextFile(tar_.place(), op, std::move(content)).text());
    if (content.empty()) return;
    sample.fields[number] = std::move(content);
    ranks_[number] = rank;
  }

  std::string path_;
  const std::vector<data::ShardField>* fields_;
  TarFile tar_;
  std::optional<std::string> key_;  ///< of the member that `tar_` is at
  std::string extension_;
  std::unordered_set<std::string> extensions_;  ///< of this sample so far
  std::vector<Index> ranks_;                    ///< the place of each field's extension in its list
  std::unordered_set<std::string> keys_;
};

}  // namespace retape::detail
