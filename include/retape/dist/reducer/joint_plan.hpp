// Plans a backward pass together with the other ranks, which an open all-gather makes necessary.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "retape/autograd/backward/backward_plan.hpp"
#include "retape/autograd/diagnostics/trace.hpp"
#include "retape/dist/group/packet.hpp"
#include "retape/dist/group/world_state.hpp"
#include "retape/dist/world.hpp"

namespace retape::detail {

/// Properties of a backward pass. Ranks that share a gather combine them with OR.
struct PassTraits {
  bool more_follow = false;  ///< this pass is not the last of its step
  bool retain_graph = false;
  bool budgeted = false;
  bool runs_early = false;  ///< it must end before the header that its buckets wait for
};

struct JointPlan {
  BackwardPlan backward;
  PassTraits traits;
};

/// Lets each rank's memory budget finish the plan. If a budget could still throw in the middle of
/// the pass, the pass runs before the step's header, so that such a failure reaches all ranks.
inline JointPlan complete_jointly(BackwardPlan plan, const Seed& seed, PassTraits traits,
                                  Group* group) {
  const auto complete = [&] { plan.complete(seed, traits.retain_graph); };
  if (group == nullptr || !traits.budgeted) {
    complete();
    traits.runs_early = plan.tentative();
  } else {
    group->sharing_failure(complete);
    for (const std::string& packet : group->exchange("a budget's plan", pack(plan.tentative()))) {
      traits.runs_early = traits.runs_early || unpacked<bool>(packet);
    }
  }
  traits.more_follow = traits.more_follow || traits.runs_early;
  return {std::move(plan), traits};
}

/// Plans the backward pass from the seed, and from each open gather that any rank's pass goes
/// through. A gather that no rank reaches stays out, so that the parameters behind it get no
/// gradient rather than a zero one. This is a collective if any gather is open.
inline JointPlan plan_jointly(const dist::World& world, const Seed& seed, PassTraits traits) {
  std::vector<Edge> roots;
  if (seed.gradient.defined()) roots.push_back(seed.root);
  Group& group = group_of(world);
  OpenGathers& gathers = gathers_of(world);
  using Numbers = std::vector<OpenGathers::Number>;
  const Numbers in_use = gathers.in_use();
  const auto plan_alone = [&] {
    const Traced event("plan", "schedule");
    return BackwardPlan(roots, std::nullopt);
  };
  if (gathers.empty()) return complete_jointly(plan_alone(), seed, traits, nullptr);

  // One gather may lie behind another on some ranks only, so this repeats until all agree.
  for (;;) {
    BackwardPlan plan = group.sharing_failure(plan_alone);
    const Numbers reached = gathers.reached_by(plan.graph);
    std::set<OpenGathers::Number> reached_anywhere;
    std::set<OpenGathers::Number> in_use_anywhere;
    bool agreed = true;
    for (const std::string& packet :
         group.exchange("a backward pass after an all_gather", pack(reached, in_use, traits))) {
      Numbers reached_there;
      Numbers in_use_there;
      PassTraits traits_there;
      unpack(packet, reached_there, in_use_there, traits_there);
      traits.more_follow = traits.more_follow || traits_there.more_follow;
      traits.retain_graph = traits.retain_graph || traits_there.retain_graph;
      traits.budgeted = traits.budgeted || traits_there.budgeted;
      agreed = agreed && reached_there == reached;
      reached_anywhere.insert(reached_there.begin(), reached_there.end());
      in_use_anywhere.insert(in_use_there.begin(), in_use_there.end());
    }
    if (agreed) {
      gathers.keep_only(in_use_anywhere);
      return complete_jointly(std::move(plan), seed, traits, &group);
    }
    group.sharing_failure([&] {
      for (const OpenGathers::Number number : reached_anywhere) roots.push_back(gathers[number]);
    });
  }
}

}  // namespace retape::detail
