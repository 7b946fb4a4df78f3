// The ways to run a problem that a method's table offers, before anything is compiled.
#pragma once

#include <optional>
#include <vector>

#include "gpu/methods.h"
#include "plan/backend.h"

namespace nybble::gpu {

struct Candidate {
  const Kernel* kernel = nullptr;
  int group_size = 1;
  uint8_t images = kNoImages;

  // Its `threads` are the work-group's.
  Variant variant() const;
  // Nothing if the kernel does not support the request, or if it is beyond what the device says of itself.
  std::optional<Recipe> recipe(const Problem& problem, const Target& target) const;
};

// Of what the device says of itself.
bool is_within_limits(const Recipe& recipe, const DeviceInfo& device);

// Each kernel that can run the problem, the likeliest first. It has its usual work-group, or the nearest that is
// possible, and the images that suit the device.
std::vector<Candidate> ranked_candidates(const Method& method, const Problem& problem, const Target& target,
                                         size_t most = SIZE_MAX);

// The same kernel with each other choice of images, and with each other size of work-group, the nearest first.
std::vector<Candidate> other_images(const Candidate& candidate, const Problem& problem, const Target& target);
std::vector<Candidate> other_groups(const Candidate& candidate, const Problem& problem, const Target& target);

// Nothing unless the variant can run the problem.
std::optional<Candidate> candidate_for(const Variant& variant, const Method& method, const Problem& problem,
                                       const Target& target);

}  // namespace nybble::gpu
