// A trainer's samples, and what they say about its measures and its export. They know nothing of
// precision or device.
#pragma once

#include <nlohmann/json.hpp>

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <system_error>

#include <retape/train/checksum.hpp>
#include <retape/train/hooks.hpp>

#include "options.hpp"

namespace trainer {

using rt::train::checksum_of;
using rt::train::Samples;
using rt::train::Scalars;
using rt::train::Split;
using rt::train::Totals;

/// Where a split is in an array of both.
inline std::size_t place_of(Split split) { return split == Split::train ? 0 : 1; }

/// Adds a file's size to `sum`. That tells an image from another of the same name without reading
/// it.
inline std::uint32_t with_size_of(const std::filesystem::path& file, std::uint32_t sum) {
  std::error_code absent;  // reading the file reports that
  return checksum_of(std::array{std::filesystem::file_size(file, absent)}, sum);
}

/// The contents of files, by their paths in a folder.
using Files = std::map<std::string, std::string>;

/// The functions that make an evaluation's files, by the files' names.
using Results = decltype(rt::train::Hooks::results);

/// The share of the items that a task has counted as "correct".
inline Scalars::value_type accuracy(const Totals& totals) {
  return {"accuracy", totals.count("correct") / totals.items()};
}

/// What does not depend on the type of a batch. Where `rt::train::Dataset`, `Data` or `Hooks` has a
/// member of the same name, its comment applies.
class AnyData {
 public:
  virtual ~AnyData() = default;

  /// The number of samples; 0 for a split that was not given.
  virtual Index size(Split split) const = 0;
  virtual bool shuffles_itself() const { return false; }
  virtual double items_per_sample() const { return 1; }
  /// The numbers in one sample's image, or 0 for a sample without one.
  virtual Index image_values() const { return 0; }
  /// A training image counts by its name alone, so that a corrupt one can be repaired.
  virtual std::uint32_t checksum(Split split) const = 0;
  virtual std::string objective() const = 0;
  virtual std::string description() const = 0;

  virtual Scalars measures(const Totals& totals) const { return {accuracy(totals)}; }
  virtual Results results() const { return {}; }

  /// A glob for the parameters that must start at random, because the model's were trained for
  /// other classes. It is empty if there are none.
  virtual std::string new_head() const { return ""; }

  /// What the outputs of the model's head mean, if they are classes.
  virtual std::vector<std::string> class_names() const { return {}; }

  /// The files beside the exported model by which transformers prepares its input likewise.
  virtual Files preprocessing() const = 0;
};

/// Samples as plain numbers on the host. `items()` counts what the loss is summed over.
template <class Batch>
concept CountedBatch = requires(const Batch& batch) {
  { batch.items() } -> std::same_as<Index>;
};

template <CountedBatch Batch>
class Data : public AnyData {
 public:
  /// Several threads call it at once. At the end of an epoch, a rank may get no samples.
  virtual Batch prepare(Split split, Samples samples, Index epoch) const = 0;

  /// The samples of --predict, for a trainer that has the flag.
  virtual rt::train::Dataset<Batch> to_predict() const { return {}; }

  /// Turns what the task has predicted for a batch's `row` into that sample's line.
  virtual nlohmann::json prediction(const Batch& /*batch*/, std::size_t /*row*/,
                                    const nlohmann::json& value) const {
    return value;
  }

  /// The same samples, as the loop takes them.
  rt::train::Data<Batch> for_loop(const Options& options) const {
    rt::train::Data<Batch> data{set(Split::train, options.train_data, "--train-data"),
                                set(Split::val, options.val_data, "--val-data"), objective(),
                                description()};
    if (data.train.size == 0) return data;
    data.train.items_per_sample = items_per_sample();
    data.train.shuffles_itself = shuffles_itself();
    return data;
  }

 private:
  rt::train::Dataset<Batch> set(Split split, const std::string& path, const char* flag) const {
    if (size(split) == 0) return {};
    return {.size = size(split),
            .batch = [this, split](Samples samples,
                                   Index epoch) { return prepare(split, samples, epoch); },
            .items = &Batch::items,
            .needs_empty_batches = true,
            .checksum = checksum(split),
            .source = path,
            .name = flag};
  }
};

}  // namespace trainer
