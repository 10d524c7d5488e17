// What a save records of its run's data and settings, so that a resumed run can tell whether it is
// the same run.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "retape/dist/collectives.hpp"
#include "retape/io/state/saved_state.hpp"
#include "retape/train/loop/context.hpp"
#include "retape/train/loop/data_checksum.hpp"
#include "retape/train/loop/earlier_fits.hpp"

namespace retape::detail::training {

class RunRecord {
 public:
  /// A collective, which refuses ranks that differ in their samples or options. `lr` is the peak
  /// rate.
  RunRecord(const AnyData& data, double lr, const Context& context, const EarlierFits& earlier)
      : context_(context), earlier_(earlier), data_name_(name_of(data.train, "data.train")) {
    const train::Options& options = context.options;
    const std::uint32_t validation = data_checksum(data.val, name_of(data.val, "data.val"));
    const auto number = [](const std::optional<Index>& value) {
      return value ? nlohmann::json(*value) : nlohmann::json(train::not_given);
    };
    notes_ = as_utf8({{"objective", data.objective},
                      {"data_checksum", data_checksum(data.train, data_name_)},
                      {"validation", {validation, data.val.size}},
                      {"flags", options.settings},
                      {"flag_defaults", options.default_settings},
                      {"later_stage", earlier.trained()},
                      {"previous_stage_steps", earlier.previous_stage_steps()},
                      {"options",
                       {{"--epochs", number(options.epochs)},
                        {"--max-steps", number(options.max_steps)},
                        {"--batch-size", options.batch_size},
                        {"--accum-steps", options.accum_steps},
                        {"--seed", options.seed},
                        {"--shuffle", options.shuffle},
                        {"--drop-last", options.drop_last},
                        {"--lr", lr},
                        {"--warmup", options.warmup},
                        {"--schedule", schedule_name(options.schedule)},
                        {"--clip-grad-norm", options.clip_grad_norm}}}});
    const std::string own = notes_["data_checksum"].dump();
    require(dist::all_gather(context.world, own).front() == own, data_name_,
            "its samples differ from those of rank 0");
    for (const auto& [flag, value] : notes_["options"].items()) {
      const std::string first = dist::all_gather(context.world, text_of(value)).front();
      require(first == text_of(value), context.name(flag), "it is ", text_of(value), " here, but ",
              first, " on rank 0");
    }
    std::vector<std::string> others{
        join(context.name("--save-every"), ' ', text_of(number(options.save_every))),
        join(context.name("--eval-every"), ' ', text_of(number(options.eval_every))),
        join(context.name("--best-by"), " '", options.best_by, "'"),
        join(context.name("--patience"), ' ', text_of(number(options.patience))),
        join(context.name("--save-minutes"), ' ', options.save_minutes),
        join(context.name("--keep-saves"), ' ', options.keep_saves),
        join(context.name("--resume"), " '", options.resume, "'")};
    for (const auto& [name, value] : notes_["flags"].items()) {
      others.push_back(join("the setting ", name, ' ', effective(name, text_of(value), notes_)));
    }
    require_agreement(group_of(context.world), "options", others);
  }

  const nlohmann::json& notes() const { return notes_; }

  /// Whether the stage before this one has trained further since the save was made.
  bool is_outdated(const io::SavedState& saved) const {
    const Index now = earlier_.previous_stage_steps();
    const Index then = saved.notes().value("previous_stage_steps", Index{0});
    return now > 0 && then > 0 && now != then;
  }

  void require_same_objective(const io::SavedState& saved) const {
    const auto brief = [](const nlohmann::json& text) {
      const auto whole = text.get<std::string>();
      return whole.size() > 200 ? whole.substr(0, 200) + "..." : whole;
    };
    const bool of_first_release = !saved.notes().contains("validation");
    require(saved.notes().at("objective") == notes_["objective"], context_.name("--resume"),
            saved.folder().string(), " was trained for ", brief(saved.notes()["objective"]),
            ", but this run for ", brief(notes_["objective"]),
            of_first_release
                ? "; it is of release 0.1, so see CHANGELOG.md for the flag that resumes it"
                : "");
  }

  /// Reports what has changed. In a run that has finished no change could take effect, so each is
  /// an error. More of its `limits`, which are options, would let such a run go on.
  void resume(const io::SavedState& saved, const std::vector<std::string>& limits) {
    const bool finished = !limits.empty();
    const nlohmann::json& before = saved.notes();
    const auto refuse = [&](const std::string& what) {
      std::string names;
      for (const std::string& limit : limits)
        names += join(names.empty() ? "" : " and ", context_.name(limit));
      fail(context_.name("--resume"), saved.folder().string(), " has no step left, and ", what,
           "; give more ", names, " to go on from it, or start afresh without ",
           context_.name("--resume"));
    };
    if (finished && earlier_.completed_here()) {
      earlier_.refuse_same_place("would resume that run with no step left to take");
    }
    if (before.at("data_checksum") != notes_["data_checksum"]) {
      if (earlier_.same_place()) earlier_.refuse_same_place("would resume it on other samples");
      require(earlier_.trained() || !before.value("later_stage", false), context_.name("--resume"),
              saved.folder().string(),
              " is of a later stage of training, on other samples; give each stage a folder of its "
              "own");
      if (finished) refuse("was trained on other samples than " + data_name_ + "'s");
      if (context_.is_first_rank()) {
        print_warning(
            "the training samples differ from the saved run's, so this epoch may skip or repeat "
            "some");
      }
    }
    bool changed = false;
    const auto report = [&](const std::string& key, const std::string& name,
                            const std::string& earlier, const std::string& value) {
      if (finished && key != "--epochs" && key != "--max-steps" &&
          std::ranges::count(limits, key) == 0) {
        refuse(join(
            earlier == train::not_given ? join("had no ", name) : join("had ", name, ' ', earlier),
            ", where this run has ", value == train::not_given ? "none" : value));
      }
      context_.out() << "changed     " << name << ": " << value << ", where the saved run had "
                     << earlier << '\n';
      changed = true;
    };
    for (const auto& [name, entry] : notes_["flags"].items()) {
      const auto value = entry.get<std::string>();
      const std::string earlier = before.at("flags").value(name, value);
      const std::string then = effective(name, earlier, before);
      const std::string now = effective(name, value, notes_);
      if (!before["flags"].contains(name) || means_the_same(then, now)) continue;
      // Where neither run gave the flag, its default has changed.
      report(name, name, earlier == value ? then : earlier, earlier == value ? now : value);
    }
    // Options that changed with their flags have been reported. Others were edited in the program.
    if (before.contains("options") && !(changed && context_.options.from_command_line)) {
      for (const auto& [flag, value] : notes_["options"].items()) {
        const nlohmann::json earlier = before["options"].value(flag, value);
        if (earlier != value) report(flag, context_.name(flag), text_of(earlier), text_of(value));
      }
    }
  }

  /// Whether the saved run's evaluations were of this run's validation set.
  bool has_same_validation(const io::SavedState& saved) const {
    return saved.notes().value("validation", notes_["validation"]) == notes_["validation"];
  }

 private:
  /// Returns `json` as it reads back from a save, where a file's name of any bytes becomes UTF-8.
  static nlohmann::json as_utf8(const nlohmann::json& json) {
    return nlohmann::json::parse(
        json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }

  static std::string text_of(const nlohmann::json& value) {
    return value.is_string() ? value.get<std::string>() : value.dump();
  }

  static std::optional<double> number_in(std::string_view text) {
    if (text.starts_with('+')) text.remove_prefix(1);
    double value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    const bool whole = error == std::errc() && end == text.data() + text.size();
    return whole ? std::optional(value) : std::nullopt;
  }

  /// A flag that is not given has the default of the run with these `notes`. A save of release 0.1
  /// records no defaults, and is taken to have had this run's.
  std::string effective(const std::string& name, const std::string& value,
                        const nlohmann::json& notes) const {
    if (value != train::not_given) return value;
    return (notes.contains("flag_defaults") ? notes : notes_)
        .at("flag_defaults")
        .value(name, value);
  }

  /// "1e-3" is "0.001".
  static bool means_the_same(const std::string& a, const std::string& b) {
    return a == b || (number_in(a) && number_in(a) == number_in(b));
  }

  const Context& context_;
  const EarlierFits& earlier_;
  std::string data_name_;
  nlohmann::json notes_;
};

}  // namespace retape::detail::training
