// Finds all tokens of a vocabulary that start a text.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <queue>
#include <string>
#include <string_view>
#include <vector>

#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/vocabulary.hpp"

namespace retape::detail::tokenizing {

/// The nodes lie in breadth-first order, so a node's children are neighbours, and end where those
/// of the next node start. That takes 9 bytes a node, where a hash map would take about 50.
class PieceTrie {
 public:
  /// The vocabulary must have a token for each id below its end.
  explicit PieceTrie(const Vocabulary& vocabulary) {
    std::vector<std::string_view> sorted;
    for (Id id = 0; id < vocabulary.end(); ++id) sorted.emplace_back(*vocabulary.token(id));
    std::sort(sorted.begin(), sorted.end());

    /// The tokens below a node, which share their first `depth` bytes.
    struct Range {
      std::size_t first, end, depth;
    };
    std::queue<Range> waiting;
    waiting.push({0, sorted.size(), 0});
    for (; !waiting.empty(); waiting.pop()) {
      auto [at, end, depth] = waiting.front();
      Node& node = nodes_.emplace_back(Node{static_cast<std::uint32_t>(labels_.size()), no_id});
      for (; at < end && sorted[at].size() == depth; ++at) node.id = vocabulary.find(sorted[at]);
      while (at < end) {
        const std::size_t first = at;
        while (at < end && sorted[at][depth] == sorted[first][depth]) ++at;
        labels_ += sorted[first][depth];
        waiting.push({first, at, depth + 1});
      }
    }
    nodes_.push_back({static_cast<std::uint32_t>(labels_.size()), no_id});
  }

  /// Calls `found(id, bytes)` for each token that starts `text`, the shortest first.
  void for_each_prefix(std::string_view text, auto found) const {
    for (std::size_t node = 0, bytes = 0; bytes < text.size();) {
      const std::string_view labels(labels_.data(), nodes_[node + 1].first_child);
      node = labels.find(text[bytes++], nodes_[node].first_child);
      if (node == std::string_view::npos) return;
      if (nodes_[node].id != no_id) found(nodes_[node].id, bytes);
    }
  }

 private:
  struct Node {
    std::uint32_t first_child;
    Id id;
  };

  std::vector<Node> nodes_;
  std::string labels_ = " ";  ///< the byte that leads to each node, after a filler for the root
};

}  // namespace retape::detail::tokenizing
