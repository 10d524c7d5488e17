// The "post_processor" section: where special tokens go around one text or two. Every kind of
// processor is read into a template.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"
#include "retape/data/tokenizer/field.hpp"

namespace retape::detail::tokenizing {

struct Slot {
  static constexpr Id first_text = -1, second_text = -2;
  Id content;  ///< a special token's id, or one of the two above
  Id type_id;

  bool operator==(const Slot&) const = default;
};

class PostProcessor {
 public:
  PostProcessor(const Field& section, Id vocab_size) : vocab_size_(vocab_size) {
    bool has_template = false;
    for (const Field& step : section.steps("processors")) {
      const std::string& type = step["type"].text();
      if (type == "ByteLevel") {  // changes only offsets
        step.allow_options({"add_prefix_space", "trim_offsets", "use_regex"});
        continue;
      }
      if (type == "TemplateProcessing") {
        step.allow_options({"single", "pair", "special_tokens"});
        single_ = read_template(step["single"], step["special_tokens"], false);
        pair_ = read_template(step["pair"], step["special_tokens"], true);
      } else if (type == "BertProcessing" || type == "RobertaProcessing") {
        read_cls_and_sep(step, type == "RobertaProcessing");
      } else {
        step.refuse_type(
            type, "TemplateProcessing, BertProcessing, RobertaProcessing, ByteLevel and Sequence");
      }
      if (std::exchange(has_template, true)) {
        step.refuse("a second step that adds special tokens is not supported");
      }
    }
  }

  const std::vector<Slot>& slots(bool pair) const { return pair ? pair_ : single_; }
  Index special_count(bool pair) const { return std::ssize(slots(pair)) - (pair ? 2 : 1); }

  bool operator==(const PostProcessor&) const = default;

 private:
  static constexpr std::size_t max_slots = 4096;

  Id read_id(const Field& field) const {
    if (field.id() >= vocab_size_) {
      field.refuse(join("the id ", field.id(), " is outside the vocabulary of ", vocab_size_));
    }
    return field.id();
  }

  void read_cls_and_sep(const Field& step, bool roberta) {
    step.allow_options({"cls", "sep", "add_prefix_space", "trim_offsets"});
    const Id cls = read_id(step["cls"].at(1));
    const Id sep = read_id(step["sep"].at(1));
    single_ = {{cls, 0}, {Slot::first_text, 0}, {sep, 0}};
    pair_ = single_;
    if (roberta) pair_.push_back({sep, 0});
    pair_.push_back({Slot::second_text, roberta ? 0 : 1});
    pair_.push_back({sep, roberta ? 0 : 1});
  }

  std::vector<Slot> read_template(const Field& pieces, const Field& specials, bool pair) const {
    std::vector<Slot> slots;
    std::string texts;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      const Field piece = pieces.at(i);
      piece.allow_options({"Sequence", "SpecialToken"});
      if (const Field text = piece["Sequence"]; !text.absent()) {
        const bool first = text["id"].text() == "A";
        text["id"].expect(first || text["id"].text() == "B", "A or B");
        texts += text["id"].text();
        slots.push_back({first ? Slot::first_text : Slot::second_text, text["type_id"].id()});
      } else {
        const Field token = piece["SpecialToken"];
        const Field ids = specials[token["id"].text()]["ids"];
        for (std::size_t j = 0; j < ids.size(); ++j) {
          slots.push_back({read_id(ids.at(j)), token["type_id"].id()});
        }
      }
      if (slots.size() > max_slots) pieces.refuse(join("it has over ", max_slots, " tokens"));
    }
    if (pair ? texts != "AB" && texts != "BA" : texts != "A") {
      pieces.refuse(pair ? "it must have $A and $B, once each" : "it must have $A once, and no $B");
    }
    return slots;
  }

  Id vocab_size_;
  std::vector<Slot> single_{{Slot::first_text, 0}};
  std::vector<Slot> pair_{{Slot::first_text, 0}, {Slot::second_text, 1}};
};

}  // namespace retape::detail::tokenizing
