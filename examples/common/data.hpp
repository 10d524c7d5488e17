#pragma once

#include <nlohmann/json.hpp>

#include <any>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <retape/train/options.hpp>

namespace trainer {

enum class Split { train, val };

/// Samples as plain numbers on the host.
struct Batch {
  Index items = 0;  ///< what the loss is summed over: samples, or masked tokens
  std::any input;   ///< of the type that the task expects
};

/// Sums over batches, not means, so that batches of any size add up.
struct Sums {
  double loss = 0;
  double items = 0;
  // In validation only.
  double correct = 0;
  std::vector<float> predictions;
  std::vector<float> targets;
  nlohmann::json findings = nlohmann::json::array();  ///< whatever else the task has to tell
};

/// Numbers with their names in metrics.jsonl.
using Scalars = std::vector<std::pair<std::string, double>>;

/// The contents of files, by their paths in a folder.
using Files = std::map<std::string, std::string>;

/// A trainer's samples. It knows nothing of precision or device.
class Data {
 public:
  virtual ~Data() = default;

  /// The number of samples; 0 for a split that was not given.
  virtual Index size(Split split) const = 0;

  /// The loader's threads call it at once. At the end of an epoch, a rank may get no samples.
  virtual Batch prepare(Split split, std::span<const Index> samples, Index epoch) const = 0;

  /// Whether a sample's number is its place in the epoch's order, as in a stream.
  virtual bool shuffles_itself() const { return false; }

  /// Roughly; it keeps the weights of a step's batches near a sum of 1.
  virtual double items_per_sample() const { return 1; }

  /// A first one named val_loss stands for the mean of the batches' losses.
  virtual Scalars measures(const Sums& sums) const {
    return {{"val_accuracy", sums.correct / sums.items}};
  }

  /// What an evaluation leaves in --output.
  virtual Files results(const Sums& /*sums*/) const { return {}; }

  /// What the model learns to give, such as the classes in order. A resumed run must agree.
  virtual std::string objective() const = 0;

  /// A glob for the parameters that must start at random, because the model's were trained for
  /// other classes. Empty if there are none.
  virtual std::string new_head() const { return ""; }

  /// Of the training samples, to notice other data on another rank or in a resumed run.
  virtual std::uint32_t checksum() const = 0;

  /// Lines for the summary.
  virtual std::string description() const = 0;

  /// What lies beside the exported model, so that transformers prepares its input likewise.
  virtual Files preprocessing() const = 0;
};

}  // namespace trainer
