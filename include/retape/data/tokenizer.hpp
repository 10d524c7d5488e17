// Hugging Face's tokenizers, for WordPiece, BPE and Unigram. Needs ICU and nlohmann-json (the CMake
// target retape::text).
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"

namespace retape::detail::tokenizing {
class FolderTokenizer;
struct Pipeline;
}  // namespace retape::detail::tokenizing

namespace retape::data {

/// Token ids, and the token type of each. The types are 0 where transformers gives the model none.
struct Encoding {
  std::vector<Index> ids, type_ids;
  Index truncated = 0;  ///< how many tokens were cut off
};

struct EncodeOptions {
  std::optional<Index> max_length{};  ///< counts the special tokens, which are never cut off
  bool add_special_tokens = true;
};

/// Gives the ids that transformers' AutoTokenizer gives for the same folder. Copies share one
/// unchanging state, so any number of threads may use it.
class Tokenizer {
 public:
  /// `path` is a folder with a tokenizer.json or BERT's vocab.txt, or that file. A file of another
  /// name is read alone.
  explicit Tokenizer(const std::filesystem::path& path);

  explicit Tokenizer(const detail::tokenizing::FolderTokenizer& folder);

  Encoding encode(std::string_view text, const EncodeOptions& options = {}) const;

  /// Encodes two texts as one input. Truncation takes from the longer text first.
  Encoding encode_pair(std::string_view first, std::string_view second,
                       const EncodeOptions& options = {}) const;

  /// Puts the special tokens of a single text around `ids`.
  Encoding add_special_tokens(std::span<const Index> ids) const;

  Index num_special_tokens(bool pair = false) const;

  /// Returns the text of `ids`. It skips ids that have no token, because a model's embedding table
  /// may be larger than its vocabulary.
  std::string decode(std::span<const Index> ids, bool skip_special_tokens = true) const;

  /// The highest id + 1, added tokens included.
  Index vocab_size() const;

  std::optional<Index> token_to_id(std::string_view token) const;

  std::optional<std::string> id_to_token(Index id) const;

  /// Whether the id belongs to an added token that the file marks as special.
  bool is_special(Index id) const;

  /// The special tokens that transformers would use. Where it has none, a token with the usual name
  /// counts: [PAD] or <pad>, and so on.
  std::optional<Index> pad_id() const;
  std::optional<Index> mask_id() const;
  std::optional<Index> unk_id() const;

  /// The start and end tokens that transformers would use. Their names vary too much to guess.
  std::optional<Index> bos_id() const;
  std::optional<Index> eos_id() const;

 private:
  using Ids = std::span<const Index>;

  /// Cuts two texts to `room` tokens in all. The shorter text keeps up to half of the room. If both
  /// are equally long, the first counts as the shorter.
  void truncate(Ids& first, Ids& second, std::size_t room) const;

  Encoding assemble(Ids first, Ids second, bool pair, const EncodeOptions& options) const;

  std::shared_ptr<const detail::tokenizing::Pipeline> pipeline_;
};

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/tokenizer.ipp"
#endif
