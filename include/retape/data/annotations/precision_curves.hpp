// Matches detections to objects, and averages the precision over recalls and classes.
#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <cstddef>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "retape/vision/boxes.hpp"

namespace retape::detail {

/// The precision-recall curves of one class, for the objects within one range of areas.
class PrecisionCurves {
 public:
  static constexpr std::size_t thresholds = 10;

  PrecisionCurves(double least_area, double most_area) : least_(least_area), most_(most_area) {}

  bool has_objects() const { return objects_ > 0; }

  /// Matches one image's detections, which must be sorted by falling score.
  void add_image(const std::vector<LabeledBox>& all, const std::vector<Detection>& found) {
    std::vector<LabeledBox> objects = all;
    const bool any_difficult =
        std::erase_if(objects, [](const LabeledBox& object) { return object.difficult; }) > 0;
    const auto counts = [&](const LabeledBox& object) {
      return !object.crowd && covers(object.area.value_or(object.box.area()));
    };
    sort_stably(objects, std::greater(), counts);
    const auto counted = static_cast<std::size_t>(std::ranges::count_if(objects, counts));
    objects_ += counted;
    std::vector<Flags> taken(objects.size());
    for (const Detection& detection : found) {
      std::vector<double> overlaps;
      for (const LabeledBox& object : objects) overlaps.push_back(overlap(detection.box, object));
      Verdict& verdict = verdicts_.emplace_back(Verdict{detection.score});
      const double excused = any_difficult ? difficult_iou(detection.box, all) : 0;
      for (std::size_t t = 0; t < thresholds; ++t) {
        if (excused >= least_iou[t]) continue;
        const std::optional<std::size_t> match = best_match(overlaps, taken, counted, t);
        verdict.right[t] = match && *match < counted;
        verdict.wrong[t] = !match && covers(detection.box.area());
        if (match) taken[*match][t] = !objects[*match].crowd;
      }
    }
  }

  /// For each threshold, the mean over 101 recalls of the best precision at that recall or above.
  std::array<double, thresholds> averages() {
    sort_stably(verdicts_, std::greater(), &Verdict::score);
    std::array<double, thresholds> result{};
    for (std::size_t t = 0; t < thresholds; ++t) {
      std::vector<double> recalls;
      std::vector<double> precisions;
      double right = 0;
      double wrong = 0;
      for (const Verdict& verdict : verdicts_) {
        wrong += verdict.wrong[t] ? 1 : 0;
        if (!verdict.right[t]) continue;
        recalls.push_back(++right / static_cast<double>(objects_));
        precisions.push_back(right / (right + wrong));
      }
      double best = 0;
      for (int point = 100; point >= 0; --point) {
        for (; !recalls.empty() && recalls.back() >= point * 0.01; recalls.pop_back()) {
          best = std::max(best, precisions[recalls.size() - 1]);
        }
        result[t] += best / 101;
      }
    }
    return result;
  }

 private:
  using Flags = std::bitset<thresholds>;

  /// These are NumPy's linspace, whose rounding decides for boxes in whole pixels.
  static constexpr std::array<double, thresholds> least_iou{
      0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.8999999999999999, 0.95};

  /// A detection that is neither right nor wrong is ignored.
  struct Verdict {
    double score;
    Flags right{};
    Flags wrong{};
  };

  bool covers(double area) const { return area >= least_ && area <= most_; }

  static double overlap(const Box& found, const LabeledBox& object) {
    if (!object.crowd) return box_iou(found, object.box);
    const double inside = found.overlap(object.box).area();
    return inside > 0 ? inside / found.area() : 0;
  }

  /// VOC gives a detection to the object that it overlaps most, taken or not. This returns their
  /// IoU if that object is difficult, and otherwise 0.
  static double difficult_iou(const Box& found, const std::vector<LabeledBox>& objects) {
    const auto iou = [&](const LabeledBox& object) { return box_iou(found, object.box); };
    const auto nearest = std::ranges::max_element(objects, {}, iou);
    return nearest->difficult ? iou(*nearest) : 0;
  }

  /// Returns the free object that overlaps most at threshold `t`. The first `counted` objects are
  /// preferred to the ignored ones after them.
  static std::optional<std::size_t> best_match(const std::vector<double>& overlaps,
                                               const std::vector<Flags>& taken, std::size_t counted,
                                               std::size_t t) {
    double best = least_iou[t];
    std::optional<std::size_t> match;
    for (std::size_t k = 0; k < overlaps.size() && !(match && k == counted); ++k) {
      if (taken[k][t] || overlaps[k] < best) continue;
      best = overlaps[k];
      match = k;
    }
    return match;
  }

  double least_;
  double most_;
  std::size_t objects_ = 0;
  std::vector<Verdict> verdicts_;
};

/// Returns the AP at each threshold, and then its mean over the thresholds, all averaged over
/// classes.
inline std::array<double, PrecisionCurves::thresholds + 1> mean_precisions(
    std::span<const std::vector<LabeledBox>> objects, std::span<const std::vector<Detection>> found,
    double least_area, double most_area) {
  constexpr std::size_t most_detections = 100;
  std::map<Index, PrecisionCurves> classes;
  for (std::size_t image = 0; image < objects.size(); ++image) {
    std::map<Index, std::pair<std::vector<LabeledBox>, std::vector<Detection>>> by_label;
    for (const LabeledBox& object : objects[image]) by_label[object.label].first.push_back(object);
    for (const Detection& each : found[image]) by_label[each.label].second.push_back(each);
    for (auto& [label, both] : by_label) {
      sort_stably(both.second, std::greater(), &Detection::score);
      both.second.resize(std::min(both.second.size(), most_detections));
      classes.try_emplace(label, least_area, most_area)
          .first->second.add_image(both.first, both.second);
    }
  }
  std::erase_if(classes, [](const auto& entry) { return !entry.second.has_objects(); });
  std::array<double, PrecisionCurves::thresholds + 1> means{};
  if (classes.empty()) means.fill(std::numeric_limits<double>::quiet_NaN());
  for (auto& [label, curves] : classes) {
    const auto averages = curves.averages();
    for (std::size_t t = 0; t < averages.size(); ++t) {
      const double share = averages[t] / static_cast<double>(classes.size());
      means[t] += share;
      means.back() += share / PrecisionCurves::thresholds;
    }
  }
  return means;
}

}  // namespace retape::detail
