// Named metrics: what a loss function reports of its batch, and the totals over batches and ranks.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <concepts>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "retape/dist/world.hpp"
#include "retape/tensor/tensor.hpp"
#include "retape/train/data.hpp"

namespace retape {

namespace detail::training {

class MetricsCollector;

/// The sum of a tensor's elements, to be read later: reading it now would wait for a GPU. A step's
/// numbers are read while the next step is queued, so their copy starts now, ahead of that work.
template <TensorLike X>
std::function<double()> deferred_sum(const X& x, train::Split split) {
  using T = ElementOf<X>;
  const auto sum_of = [](const auto& values) {
    double sum = 0;
    for (const T value : values) sum += static_cast<double>(value);
    return sum;
  };
  const TensorOf<X> tensor = x.detach();
  if (split == train::Split::val) return [=] { return sum_of(tensor.to_vector()); };
  const auto count = static_cast<std::size_t>(tensor.numel());
  const Download download =
      StorageBackend<DeviceOf<X>>::download_later(tensor.contiguous().data(), count * sizeof(T));
  return [=] {
    const auto values = std::make_unique_for_overwrite<T[]>(count);  // NOLINT(*-avoid-c-arrays)
    download(values.get());
    return sum_of(std::span<const T>(values.get(), count));
  };
}

/// The type that a tensor's elements are gathered in: 16-bit floats as float, and bool as bytes.
template <Element T>
using Gathered = std::conditional_t<std::same_as<T, bool>, std::uint8_t,
                                    std::conditional_t<std::is_arithmetic_v<T>, T, float>>;

}  // namespace detail::training

namespace train {

/// Numbers with their names, in the order in which they are logged.
using Scalars = std::vector<std::pair<std::string, double>>;

/// The loss function's optional second argument. The loop reads the tensors that it is given only
/// after the step has been queued.
class Metrics {
 public:
  Metrics(const Metrics&) = delete;
  Metrics& operator=(const Metrics&) = delete;

  /// Whether the batch is for training or for validation.
  Split split() const { return split_; }

  /// Logs the mean of all the elements that a step or an evaluation gives under `name`. A tensor
  /// with no axes is the mean over its batch, and counts once for each of the batch's items.
  template <TensorLike X>
  void mean(std::string name, const X& values) {
    const TensorOf<X> tensor = values;
    if (tensor.shape().rank() == 0) {
      add_batch_mean(Kind::mean, std::move(name), detail::training::deferred_sum(tensor, split_));
    } else {
      sums_.push_back({Kind::mean, std::move(name), detail::training::deferred_sum(tensor, split_),
                       tensor.numel()});
    }
  }

  /// Likewise, for a number that is the mean over its batch.
  void mean(std::string name, double value);

  // The other three serve measures that are not means, such as F1. They are kept in validation
  // only, for `Hooks::measures` and `Hooks::results` to read from the `Totals`.

  /// Adds all elements to `Totals::count(name)`.
  template <TensorLike X>
  void count(std::string name, const X& values) {
    if (split_ == Split::train) return;
    sums_.push_back(
        {Kind::count, std::move(name), detail::training::deferred_sum(values, split_), 0});
  }

  /// Appends all elements to `Totals::gathered(name)`.
  template <TensorLike X>
  void gather(std::string name, const X& values) {
    if (split_ == Split::train) return;
    using T = detail::training::Gathered<ElementOf<X>>;
    const auto read = [tensor = values.detach()] {
      std::string bytes;
      for (const ElementOf<X> value : tensor.to_vector()) {
        const auto number = static_cast<T>(value);
        bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
      }
      return bytes;
    };
    pieces_.push_back({std::move(name), detail::element_name<T>(), batch_, read});
  }

  /// Appends one value of any form to `Totals::records(name)`.
  void record(std::string name, const nlohmann::json& value);

 private:
  friend detail::training::MetricsCollector;

  enum class Kind : std::uint8_t { loss, mean, count };

  struct Sum {
    Kind kind;
    std::string name;
    std::function<double()> read;
    Index weight;
  };

  struct Piece {
    std::string name;
    std::string_view type;
    Index batch;
    std::function<std::string()> read;
  };

  explicit Metrics(Split split) : split_(split) {}

  void add_batch_mean(Kind kind, std::string name, std::function<double()> read);

  Split split_;
  Index batch_ = 0;  ///< the number of the current batch
  Index items_ = 0;  ///< in the current batch
  std::vector<Sum> sums_;
  std::vector<Piece> pieces_;
};

/// What the `Metrics` of all batches on all ranks come to. A name that no batch used is an error.
class Totals {
 public:
  /// The items that the loss is a mean over.
  double items() const { return loss_.weight; }
  /// The mean loss; NaN if there were no items.
  double loss() const { return loss_.sum / loss_.weight; }
  /// Everything that was given to `Metrics::mean`, by name.
  Scalars means() const;

  double count(const std::string& name) const;

  /// In the order of the samples, on any number of ranks. `T` is the tensors' element type, but
  /// float for 16-bit floats and std::uint8_t for bool.
  template <Element T = float>
    requires std::same_as<T, detail::training::Gathered<T>>
  std::vector<T> gathered(const std::string& name) const {
    std::vector<T> values;
    for (const std::string& bytes : pieces(name, detail::element_name<T>())) {
      const std::size_t start = values.size();
      values.resize(start + bytes.size() / sizeof(T));
      if (!bytes.empty()) std::memcpy(values.data() + start, bytes.data(), bytes.size());
    }
    return values;
  }

  /// An array, in the order of the samples.
  nlohmann::json records(const std::string& name) const;

 private:
  friend detail::training::MetricsCollector;

  struct Sum {
    double sum = 0;
    double weight = 0;
  };

  const std::vector<std::string>& pieces(const std::string& name, std::string_view type) const;

  Sum loss_;
  std::map<std::string, Sum> means_;
  std::map<std::string, Sum> counts_;
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> pieces_;  ///< name, type
};

}  // namespace train

namespace detail::training {

/// The loop's side of the `Metrics` of one step or one evaluation.
class MetricsCollector {
 public:
  explicit MetricsCollector(train::Split split) : metrics_(split) {}

  /// Every rank calls it equally often, even for a batch that it skips.
  train::Metrics& begin_batch(Index items);

  /// The current batch's loss, which is a mean over its items unless it is `summed`.
  void add_loss(std::function<double()> read, bool summed);

  /// Reads the tensors, and so waits for a GPU. It is a collective.
  train::Totals reduce(const dist::World& world) const;

 private:
  train::Metrics metrics_;
};

}  // namespace detail::training
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/train/metrics.ipp"
#endif
