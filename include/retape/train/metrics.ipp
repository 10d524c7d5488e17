// The bodies of metrics.hpp.
#pragma once

#include <nlohmann/json.hpp>

#include <array>

#include "retape/dist/collectives.hpp"
#include "retape/train/metrics.hpp"

namespace retape {

namespace detail::training {

/// The type of the pieces that `Metrics::record` adds.
inline constexpr std::string_view record_type = "CBOR";

inline std::string as_cbor(const nlohmann::json& value) {
  std::string bytes;
  nlohmann::json::to_cbor(value, bytes);
  return bytes;
}

}  // namespace detail::training

namespace train {

RETAPE_INLINE void Metrics::mean(std::string name, double value) {
  add_batch_mean(Kind::mean, std::move(name), [value] { return value; });
}

RETAPE_INLINE void Metrics::record(std::string name, const nlohmann::json& value) {
  if (split_ == Split::train) return;
  pieces_.push_back({std::move(name), detail::training::record_type, batch_,
                     [bytes = detail::training::as_cbor(value)] { return bytes; }});
}

RETAPE_INLINE void Metrics::add_batch_mean(Kind kind, std::string name,
                                           std::function<double()> read) {
  // The mean over no items is NaN, which must not reach the sum.
  const auto sum = [read = std::move(read), items = items_] {
    return items > 0 ? read() * static_cast<double>(items) : 0;
  };
  sums_.push_back({kind, std::move(name), sum, items_});
}

RETAPE_INLINE Scalars Totals::means() const {
  Scalars means;
  for (const auto& [name, mean] : means_) means.emplace_back(name, mean.sum / mean.weight);
  return means;
}

RETAPE_INLINE double Totals::count(const std::string& name) const {
  const auto found = counts_.find(name);
  require(found != counts_.end(), "Totals", "no batch has counted '", name, "'");
  return found->second.sum;
}

RETAPE_INLINE nlohmann::json Totals::records(const std::string& name) const {
  nlohmann::json all = nlohmann::json::array();
  for (const std::string& bytes : pieces(name, detail::training::record_type)) {
    all.push_back(nlohmann::json::from_cbor(bytes));
  }
  return all;
}

RETAPE_INLINE const std::vector<std::string>& Totals::pieces(const std::string& name,
                                                             std::string_view type) const {
  const auto found = pieces_.find({name, std::string(type)});
  if (found != pieces_.end()) return found->second;
  require(type != detail::training::record_type, "Totals", "no batch has recorded '", name, "'");
  detail::fail("Totals", "no batch has gathered '", name, "' with elements of ", type);
}

}  // namespace train

namespace detail::training {

RETAPE_INLINE train::Metrics& MetricsCollector::begin_batch(Index items) {
  ++metrics_.batch_;
  metrics_.items_ = items;
  return metrics_;
}

RETAPE_INLINE void MetricsCollector::add_loss(std::function<double()> read, bool summed) {
  using Kind = train::Metrics::Kind;
  if (!summed) return metrics_.add_batch_mean(Kind::loss, "", std::move(read));
  metrics_.sums_.push_back({Kind::loss, "", std::move(read), metrics_.items_});
}

RETAPE_INLINE train::Totals MetricsCollector::reduce(const dist::World& world) const {
  using Kind = train::Metrics::Kind;
  using Sums = std::map<std::pair<Kind, std::string>, std::array<double, 2>>;
  Sums own;
  for (const train::Metrics::Sum& part : metrics_.sums_) {
    auto& [sum, weight] = own[{part.kind, part.name}];
    sum += part.read();
    weight += static_cast<double>(part.weight);
  }
  // The ranks may differ in the names that they have, so each sends its own along.
  nlohmann::json message{{"sums", own}, {"pieces", nlohmann::json::array()}};
  for (const train::Metrics::Piece& piece : metrics_.pieces_) {
    const std::string bytes = piece.read();
    message["pieces"].push_back({piece.batch, piece.name, piece.type,
                                 nlohmann::json::binary({bytes.begin(), bytes.end()})});
  }

  train::Totals totals;
  // A round of batches covers consecutive samples, rank by rank, and a multimap keeps that order.
  std::multimap<Index, nlohmann::json> pieces;
  for (const std::string& bytes : dist::all_gather(world, as_cbor(message))) {
    message = nlohmann::json::from_cbor(bytes);
    for (const auto& [key, part] : message["sums"].get<Sums>()) {
      auto& named = key.first == Kind::mean ? totals.means_ : totals.counts_;
      train::Totals::Sum& total = key.first == Kind::loss ? totals.loss_ : named[key.second];
      total.sum += part[0];
      total.weight += part[1];
    }
    for (nlohmann::json& piece : message["pieces"]) {
      const auto batch = piece[0].get<Index>();
      pieces.emplace(batch, std::move(piece));
    }
  }
  for (const auto& [batch, piece] : pieces) {
    const auto& bytes = piece[3].get_binary();
    totals.pieces_[{piece[1].get<std::string>(), piece[2].get<std::string>()}].emplace_back(
        bytes.begin(), bytes.end());
  }
  return totals;
}

}  // namespace detail::training
}  // namespace retape
