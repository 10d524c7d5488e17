#pragma once

#include <nlohmann/json.hpp>

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "retape/autograd/tape/budget_hooks.hpp"
#include "retape/dist/collectives.hpp"
#include "retape/train/loop/batches.hpp"
#include "retape/train/loop/failed_writes.hpp"
#include "retape/train/loop/stop_signals.hpp"
#include "retape/train/output/run_folder.hpp"
#include "retape/train/predict.hpp"

namespace retape::detail::training {

/// Returns the lines of all ranks' batches of one step, in the order of their samples.
inline std::string gathered_lines(const dist::World& world, const std::vector<Index>& samples,
                                  const std::vector<nlohmann::json>& values) {
  require(values.size() == samples.size(), "predict", "a batch of ", samples.size(),
          " samples gave ", values.size(), " predictions");
  std::map<Index, std::string> lines;
  for (std::size_t k = 0; k < samples.size(); ++k) {
    lines[samples[k]] = values[k].dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }
  for (const std::string& packet : dist::all_gather(world, nlohmann::json(lines).dump())) {
    lines.merge(nlohmann::json::parse(packet).get<std::map<Index, std::string>>());
  }
  std::string text;
  for (const auto& [sample, line] : lines) text.append(line).push_back('\n');
  return text;
}

RETAPE_INLINE std::filesystem::path run_prediction(const Members& members, const AnyDataset& set,
                                                   const Predict& predict,
                                                   const train::Options& options,
                                                   const dist::World& world) {
  constexpr const char* name = "predictions.jsonl";
  constexpr const char* unfinished_name = "predictions-unfinished.jsonl";
  const train::Hooks hooks{};
  const Context context(options, hooks, world);
  const SurviveFailedWrites survive;
  return dist::fail_together(world, [&] {
    require(set.size > 0 && set.batch, "predict", "there are no samples");
    require(!options.no_output, context.name("--no-output"), "predictions need a folder");
    const bool is_new = context.is_first_rank() && options.output.empty();
    const std::filesystem::path output = dist::all_gather(
        world, is_new ? RunFolder::create_new(context).string() : options.output)[0];
    const std::unique_ptr<RunFolder> folder = RunFolder::take(output, context);
    std::optional<DurableFile> file;
    if (folder) file.emplace(output / name);
    const StopSignals signals(options.from_command_line);

    std::list<ScopedValue<bool>> evaluating;
    for (bool* training : members.training_flags) evaluating.emplace_front(*training, false);
    const NoGrad no_grad;
    dist::Sampler sampler(world, set.size, {.batch_size = options.batch_size, .shuffle = false});
    Batches batches(set, sampler, 0, sampler.steps_per_epoch(), 1, options.workers);
    Index step = 0;
    Index failed = 0;
    try {
      dist::fail_together(world, [&] {
        for (; step < sampler.steps_per_epoch(); ++step) {
          require(!signals.received(), "stopped", "by a signal");
          std::vector<nlohmann::json> values;
          const auto run = [&] {
            if (const AnyBatch batch = batches.next(); batch.value)
              values = predict(batch.value.get());
          };
          step == 0 ? run_first_batch(run) : run();
          const std::string lines = gathered_lines(world, sampler.step(step).batches[0], values);
          if (file) file->write(lines);
          for (const nlohmann::json& value : values) failed += value.contains("error") ? 1 : 0;
        }
      });
    } catch (const dist::GroupError& error) {
      if (step == 0) throw;
      if (file) {
        folder->set_aside({unfinished_name});
        file->commit_as(output / unfinished_name);
      }
      dist::barrier(world);  // a rank that fails may end the others
      group_of(world).refuse(join(error.what(), "; ", step * sampler.samples_per_step(), " of ",
                                  set.size, " predictions are in ",
                                  (output / unfinished_name).string()));
    }
    if (file) {
      folder->set_aside({name, unfinished_name});
      file->commit();
    }
    failed = dist::all_reduce(world, failed);
    context.out() << "predicted   " << counted(set.size, "sample")
                  << (failed > 0 ? join(", ", failed, " with an error") : "") << ", in "
                  << (output / name).string() << '\n';
    return output / name;
  });
}

}  // namespace retape::detail::training
