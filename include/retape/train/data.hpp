// What a run trains and validates on: numbered samples, and a function that makes batches of them.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "retape/core/shape.hpp"

namespace retape::train {

enum class Split : std::uint8_t { train, val };

/// The numbers of the samples in one batch.
using Samples = std::span<const Index>;

/// A `Batch` is any type that the loss function takes.
template <std::move_constructible Batch>
struct Dataset {
  Index size = 0;  ///< the samples have the numbers from 0 to size - 1

  /// Several threads call it at once, ahead of the step. Its result must depend on its arguments
  /// alone; `data::SampleRandom` gives random numbers that do.
  std::function<Batch(Samples samples, Index epoch)> batch{};

  /// What the batch's loss is a mean over, such as its tokens. The default is its samples. Every
  /// item of a step has the same weight, however the items fall into batches and ranks.
  std::function<Index(const Batch& batch)> items{};
  /// A rough mean of the items in a sample. It keeps fp16 gradients in range and changes no result.
  double items_per_sample = 1;

  /// In an epoch's last step a rank may have no samples, and by default it skips its batch. A loss
  /// that calls a collective needs the empty batch, since every rank must make that call.
  bool needs_empty_batches = false;
  /// Set it for a stream, in which a sample's number is its place in the epoch's own order.
  bool shuffles_itself = false;

  /// Tells these samples from others, on another rank or in a resumed run. The default is taken
  /// from the size and from the contents of up to 512 samples.
  std::optional<std::uint32_t> checksum{};
  std::string source{};  ///< the file or folder that the samples come from, if there is one
  std::string name{};    ///< what messages call the set, such as the flag that gives its source
};

template <std::move_constructible Batch>
struct Data {
  Dataset<Batch> train{};
  Dataset<Batch> val{};  ///< evaluated after each epoch and at the end; it may be empty

  /// What the model learns to give, such as its classes in order. A resumed run must agree.
  std::string objective{};
  std::string description{};  ///< whole lines to add to the summary that a run prints
};

}  // namespace retape::train
