#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "retape/dist/world.hpp"

namespace retape::detail {

struct JointPlan {
  SweepPlan sweep;
  bool more_follow = false;  ///< some rank has said that this is not its step's last pass
};

/// Plans the sweep from `roots`, and from each open gather that any rank's sweep goes through. A
/// gather that none reaches stays out, so that what lies behind it has no gradient, not a zero one.
/// It is a collective if any gather is open.
inline JointPlan plan_jointly(const dist::World& world, std::vector<Edge> roots, bool last) {
  Group& group = group_of(world);
  OpenGathers& gathers = gathers_of(world);
  using Numbers = std::vector<OpenGathers::Number>;
  const Numbers in_use = gathers.in_use();
  const auto plan_alone = [&] {
    const Traced event("plan", "schedule");
    return SweepPlan(roots, std::nullopt);
  };
  if (gathers.empty()) return {plan_alone()};

  // One gather may lie behind another on some ranks only, so this repeats until all agree.
  for (;;) {
    SweepPlan plan = group.sharing_failure(plan_alone);
    const Numbers reached = gathers.reached_by(plan.graph);
    std::set<OpenGathers::Number> reached_anywhere;
    std::set<OpenGathers::Number> in_use_anywhere;
    bool agreed = true;
    bool more_follow = false;
    for (const std::string& packet :
         group.exchange("a backward pass after an all_gather", pack(reached, in_use, last))) {
      Numbers reached_there;
      Numbers in_use_there;
      bool last_there = false;
      unpack(packet, reached_there, in_use_there, last_there);
      more_follow = more_follow || !last_there;
      agreed = agreed && reached_there == reached;
      reached_anywhere.insert(reached_there.begin(), reached_there.end());
      in_use_anywhere.insert(in_use_there.begin(), in_use_there.end());
    }
    if (agreed) {
      gathers.keep_only(in_use_anywhere);
      return {std::move(plan), more_follow};
    }
    group.sharing_failure([&] {
      for (const OpenGathers::Number number : reached_anywhere) roots.push_back(gathers[number]);
    });
  }
}

}  // namespace retape::detail
