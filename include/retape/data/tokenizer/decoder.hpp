// The "decoder" section: each of its steps rewrites the list of tokens, which are then joined.
#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/metaspace.hpp"
#include "retape/data/tokenizer/replace.hpp"
#include "retape/data/tokenizer/unicode.hpp"
#include "retape/data/tokenizer/utf8.hpp"

namespace retape::detail::tokenizing {

/// What transformers does to the text that the section gives.
struct DecodeSteps {
  bool ends_words = false;  ///< turns CLIP's "</w>" into a space
  bool cleans_up_spaces = false;
};

class Decoder {
 public:
  Decoder(const Field& section, DecodeSteps afterwards) : afterwards_(afterwards) {
    if (section.absent()) steps_.emplace_back(&put_spaces_between);
    try {
      for (const Field& step : section.steps("decoders")) steps_.push_back(read_step(step));
    } catch (const Error& error) {  // training needs no decoder
      refusal_ = error.what();
    }
  }

  std::string operator()(std::span<const std::string_view> spellings) const {
    if (!refusal_.empty()) throw Error(refusal_);
    Tokens tokens(spellings.begin(), spellings.end());
    const std::size_t before = total_bytes(tokens) + tokens.size();  // with room for spaces
    for (const Step& step : steps_) {
      step(tokens);
      check_growth("decoding", before, total_bytes(tokens));
    }
    std::string text = joined(tokens);
    if (afterwards_.ends_words) {
      replace_all(text, "</w>", " ");
      text.resize(trailing_space(text));
      text.erase(0, skip_while(text, 0, is_space));
    }
    if (afterwards_.cleans_up_spaces) clean_up(text, false);
    return text;
  }

 private:
  using Tokens = std::vector<std::string>;
  using Step = std::function<void(Tokens&)>;

  static std::size_t total_bytes(const Tokens& tokens) {
    std::size_t bytes = 0;
    for (const std::string& token : tokens) bytes += token.size();
    return bytes;
  }

  static std::string joined(const Tokens& tokens) {
    std::string text;
    for (const std::string& token : tokens) text += token;
    return text;
  }

  static Step read_step(const Field& step) {
    const std::string& type = step["type"].text();
    if (type == "WordPiece") return word_piece(step);
    if (type == "ByteLevel") return byte_level(step);
    if (type == "BPEDecoder") return word_ends(step);
    if (type == "Metaspace") return metaspace(step);
    if (type == "Replace") return each_token(replace_step(step, "decoding"));
    if (type == "Strip") return strip(step);
    if (type != "ByteFallback" && type != "Fuse") {
      step.refuse_type(type,
                       "WordPiece, ByteLevel, BPEDecoder, Metaspace, ByteFallback, Replace, Strip, "
                       "Fuse and Sequence");
    }
    step.allow_options({});
    if (type == "ByteFallback") return &join_byte_tokens;
    return [](Tokens& tokens) { tokens = {joined(tokens)}; };
  }

  static Step each_token(std::function<void(std::string&)> rewrite) {
    return [rewrite = std::move(rewrite)](Tokens& tokens) {
      for (std::string& token : tokens) rewrite(token);
    };
  }

  static void put_spaces_between(Tokens& tokens) {
    for (std::size_t i = 1; i < tokens.size(); ++i) tokens[i].insert(0, 1, ' ');
  }

  static Step word_piece(const Field& step) {
    step.allow_options({"prefix", "cleanup"});
    const bool cleans_up = step["cleanup"].flag_or(true);
    return [cleans_up, prefix = step["prefix"].text_or("##")](Tokens& tokens) {
      for (std::size_t i = 0; i < tokens.size(); ++i) {
        std::string& token = tokens[i];
        if (i > 0 && token.starts_with(prefix)) {
          token.erase(0, prefix.size());
        } else if (i > 0) {
          token.insert(0, 1, ' ');
        }
        if (cleans_up) clean_up(token, true);
      }
    };
  }

  static Step byte_level(const Field& step) {
    step.allow_options({"add_prefix_space", "trim_offsets", "use_regex"});
    return [](Tokens& tokens) {
      for (std::string& token : tokens) token = bytes_of(token);
      tokens = {well_formed(joined(tokens))};
    };
  }

  static Step word_ends(const Field& step) {
    step.allow_options({"suffix"});
    return [suffix = step["suffix"].text_or("</w>")](Tokens& tokens) {
      for (std::string& token : tokens) {
        replace_all(token, suffix, &token == &tokens.back() ? "" : " ");
      }
    };
  }

  static Step metaspace(const Field& step) {
    return [options = Metaspace(step)](Tokens& tokens) {
      const bool was_prepended = options.prepend != Metaspace::Prepend::never;
      for (std::string& token : tokens) {
        replace_all(token, options.mark, was_prepended && &token == tokens.data() ? "" : " ");
      }
    };
  }

  static Step strip(const Field& step) {
    step.allow_options({"content", "start", "stop"});
    return each_token([content = one_character(step["content"]), start = step["start"].count(),
                       stop = step["stop"].count()](std::string& token) {
      std::string_view kept = token;
      for (std::size_t i = 0; i < start && kept.starts_with(content); ++i) {
        kept.remove_prefix(content.size());
      }
      for (std::size_t i = 0; i < stop && kept.ends_with(content); ++i) {
        kept.remove_suffix(content.size());
      }
      token = std::string(kept);
    });
  }

  /// The byte that a token such as <0x0A> stands for.
  static std::optional<char> byte_of(std::string_view token) {
    if (token.size() != 6 || !token.starts_with("<0x") || token.back() != '>') return std::nullopt;
    std::uint8_t byte = 0;
    const char* end = &token.back();
    if (std::from_chars(end - 2, end, byte, 16).ptr != end) return std::nullopt;
    return static_cast<char>(byte);
  }

  /// A run of byte tokens becomes one token. If any of it is invalid UTF-8, every byte is replaced.
  static void join_byte_tokens(Tokens& tokens) {
    Tokens result;
    std::string run;
    const auto end_run = [&] {
      if (valid_bytes(run) < run.size()) {
        result.insert(result.end(), run.size(), "\uFFFD");
      } else if (!run.empty()) {
        result.push_back(run);
      }
      run.clear();
    };
    for (std::string& token : tokens) {
      if (const std::optional<char> byte = byte_of(token)) {
        run += *byte;
      } else {
        end_run();
        result.push_back(std::move(token));
      }
    }
    end_run();
    tokens = std::move(result);
  }

  /// Removes spaces before punctuation. Only the tokenizers package also contracts "do not".
  static void clean_up(std::string& text, bool contracts) {
    static constexpr std::pair<std::string_view, std::string_view> changes[] = {
        {" .", "."},   {" ?", "?"},     {" !", "!"},    {" ,", ","},
        {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},  {" do not", " don't"},
        {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
    for (const auto& [from, to] : changes) {
      if (contracts || from != " do not") replace_all(text, from, to);
    }
  }

  /// An added token with a character outside the alphabet stands for itself.
  static std::string bytes_of(const std::string& token) {
    std::string bytes;
    for (std::size_t at = 0; at < token.size();) {
      const UChar32 c = next_char(token, at);
      if (c >= ByteAlphabet::end || byte_alphabet.byte[c] < 0) return token;
      bytes += static_cast<char>(byte_alphabet.byte[c]);
    }
    return bytes;
  }

  /// Replaces invalid UTF-8, which arises because a token can end in the middle of a character.
  static std::string well_formed(std::string_view bytes) {
    std::string text;
    for (std::size_t at = 0; at < bytes.size();) {
      const UChar32 c = next_char(bytes, at);
      append_char(text, c < 0 ? 0xFFFD : c);
    }
    return text;
  }

  std::vector<Step> steps_;
  DecodeSteps afterwards_;
  std::string refusal_;
};

}  // namespace retape::detail::tokenizing
