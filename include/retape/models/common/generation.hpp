// The host's side of generation: choosing each row's next token, and knowing when a row has ended.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "retape/core/random.hpp"
#include "retape/core/shape.hpp"

namespace retape {
namespace models {

struct GenerateOptions {
  /// A row stops earlier if the model's positions run out.
  Index max_new_tokens = 30;
  /// The default is the config's end token, or any of them if it has several.
  std::optional<Index> eos_token_id{};
  /// Only tokens below this are chosen, since a model may have more than its tokenizer.
  std::optional<Index> vocab_size{};
  /// With 0, the likeliest token is taken. Otherwise the logits are divided by it, and sampled.
  double temperature = 0;
  /// Samples only from the likeliest so many tokens; 0 is off.
  Index top_k = 0;
  /// Samples only from the fewest of those whose probabilities add up to this.
  double top_p = 1;
  /// Further tokens that end a row.
  std::vector<Index> stop_token_ids{};
  /// One for each row, so that no row's sample depends on the others. By default all rows draw from
  /// the thread's generator.
  std::span<Generator> generators{};
};

}  // namespace models

namespace detail {

/// The rows of one call of `generate`. Shorter prompts are padded on the left, so that every row's
/// newest token is in the last column.
class Continuations {
 public:
  Continuations(std::vector<Index> prompt_lengths, Index max_positions,
                std::vector<Index> end_tokens, const models::GenerateOptions& options);

  bool finished() const;
  /// The most columns that the model will see.
  Index capacity() const;
  /// The columns so far, which are those of the prompts and the tokens taken.
  Index columns() const { return longest_ + steps_; }

  /// For [rows, capacity()], whether a place is padding. It is empty if none is.
  std::vector<int> padding() const;
  /// The positions of the last `count` columns, as [rows, count].
  std::vector<Index> positions(Index count) const;

  /// Draws a token for each row of `logits`.
  std::vector<Index> sample(std::span<const float> logits) const;
  /// Throws if the largest logit of a row that has not ended is NaN or infinite.
  void require_finite(std::span<const float> largest) const;
  /// Appends a token to each row that has not ended.
  void take(const std::vector<Index>& tokens);

  std::vector<std::vector<Index>> rows;

 private:
  std::vector<Index> lengths_;
  std::vector<Index> left_;  ///< how many more tokens each row may get
  std::vector<Index> end_tokens_;
  models::GenerateOptions options_;
  Index max_positions_;
  Index longest_ = 0;
  Index steps_ = 0;
};

}  // namespace detail
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/models/common/generation.ipp"
#endif
