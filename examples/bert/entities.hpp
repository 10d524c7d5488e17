// F1 over entities, as seqeval's default mode and CoNLL's own script count it.
#pragma once

#include <algorithm>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "../common/data.hpp"

namespace trainer {

/// Reads tags such as B-PER, in the schemes IOB, IOBES and BILOU.
class EntityTags {
 public:
  explicit EntityTags(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      constexpr std::string_view letters = "BIESLUbieslu";
      const bool is_marked =
          !name.empty() && (name.size() == 1 || name[1] == '-' || name[1] == '_');
      const std::size_t letter = is_marked ? letters.find(name[0]) : std::string_view::npos;
      if (letter != std::string_view::npos) {
        tags_.push_back({"BIESES"[letter % 6], name.substr(std::min<std::size_t>(2, name.size()))});
      } else {
        tags_.emplace_back();
        marks_entities_ = marks_entities_ && (name == "O" || name == "o");
      }
    }
  }

  /// False for tags such as parts of speech, or bare numbers.
  bool marks_entities() const { return marks_entities_; }

  /// `words` has the length of each sentence.
  Scalars measures(std::span<const Index> predicted, std::span<const Index> truth,
                   std::span<const Index> words) const {
    const std::set<Entity> found = entities(predicted, words);
    const std::set<Entity> real = entities(truth, words);
    const auto right = static_cast<double>(
        std::ranges::count_if(found, [&](const Entity& entity) { return real.contains(entity); }));
    const auto share = [&](std::size_t of) {
      return of == 0 ? 0 : right / static_cast<double>(of);
    };
    return {{"f1", 2 * share(found.size() + real.size())},
            {"precision", share(found.size())},
            {"recall", share(real.size())}};
  }

 private:
  struct Tag {
    char mark = 'O';
    std::string type{};
  };

  using Entity =
      std::tuple<std::size_t, std::size_t, std::string>;  ///< first word, last word, type

  static bool continues(const Tag& before, const Tag& next) {
    return (before.mark == 'B' || before.mark == 'I') && (next.mark == 'I' || next.mark == 'E') &&
           before.type == next.type;
  }

  std::set<Entity> entities(std::span<const Index> ids, std::span<const Index> words) const {
    std::set<Entity> all;
    std::size_t word = 0;
    for (const Index length : words) {
      for (const std::size_t end = word + length; word < end; ++word) {
        const std::size_t first = word;
        while (word + 1 < end && continues(tags_[ids[word]], tags_[ids[word + 1]])) ++word;
        if (const Tag& tag = tags_[ids[first]]; tag.mark != 'O') all.emplace(first, word, tag.type);
      }
    }
    return all;
  }

  std::vector<Tag> tags_;
  bool marks_entities_ = true;
};

inline bool is_entity_tag(const std::string& name) { return EntityTags({name}).marks_entities(); }

}  // namespace trainer
