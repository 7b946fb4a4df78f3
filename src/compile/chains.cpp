#include "compile/chains.h"

#include <algorithm>

#include "compile/bind.h"
#include "plan/chain.h"

namespace nybble {
namespace {

// Of each buffer: whether it is in an arena, written by one step and read by one.
std::vector<bool> find_private_buffers(const Plan& plan) {
  std::vector<int> uses(plan.buffers.size());
  const auto count = [&](const Step& step) {
    for (const std::vector<Use>* side : {&step.reads, &step.writes}) {
      for (const Use& use : *side) {
        if (use.buffer != kAbsent) ++uses[use.buffer];
      }
    }
  };
  for (const Segment& segment : plan.segments) {
    std::ranges::for_each(segment.steps, count);
    if (segment.ending) count(*segment.ending);
  }
  std::vector<bool> is_private(uses.size());
  for (size_t id = 0; id < uses.size(); ++id) is_private[id] = uses[id] == 2 && plan.buffers[id].space == Space::arena;
  return is_private;
}

// The longest that begins with the first of the steps.
std::optional<Step> first_chain(std::span<const Step> steps, const std::vector<bool>& is_private, Backends backends) {
  const auto hands_over = [&](const Step& layer) { return is_private[layer.writes[0].buffer]; };
  for (size_t count = std::min(kLongestChain, steps.size()); count > 1; --count) {
    std::optional<Step> chain = chain_of(steps.first(count));
    if (!chain || !std::ranges::all_of(steps.first(count - 1), hands_over)) continue;
    if (const std::optional<Choice> choice = backend_named(chain->backend, backends).choose(*chain)) {
      chain->method = choice->method;
      return chain;
    }
  }
  return std::nullopt;
}

}  // namespace

void fuse_chains(Plan& plan, Backends backends) {
  const std::vector<bool> is_private = find_private_buffers(plan);
  for (Segment& segment : plan.segments) {
    std::vector<Step> steps = std::exchange(segment.steps, {});
    for (std::span rest = steps; !rest.empty(); rest = rest.subspan(segment.steps.back().parts().size())) {
      std::optional<Step> chain = first_chain(rest, is_private, backends);
      // A third layer does better at the head of the next pair, as in MobileNetV1.
      const bool has_third = chain && chain->layers.size() == kLongestChain;
      if (has_third && first_chain(rest.subspan(kLongestChain - 1), is_private, backends))
        chain = first_chain(rest.first(kLongestChain - 1), is_private, backends);
      segment.steps.push_back(std::move(chain ? *chain : rest.front()));
    }
  }
}

}  // namespace nybble
