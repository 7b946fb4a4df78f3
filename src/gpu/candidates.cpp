#include "gpu/candidates.h"

#include <algorithm>
#include <bit>

#include "gpu/recipes/layer.h"

namespace nybble::gpu {
namespace {

constexpr int kLargestTriedGroup = 512;
constexpr std::string_view kImageSuffixes[] = {"", ".weight_image", ".input_image", ".images"};

Request request_for(const Candidate& candidate, const Problem& problem, const Target& target) {
  return {problem, target, candidate.kernel->tile, candidate.group_size, candidate.images};
}

// Adreno's level-1 cache serves only images. Mali's loads are as fast from buffers, and so are those of desktop GPUs.
uint8_t usual_images(const DeviceInfo& device) { return device.vendor == Vendor::adreno ? kBothImages : kNoImages; }

// Powers of two, by their distance from `usual`; the smaller first, since it is likelier to fit.
std::vector<int> groups_around(int usual, const DeviceInfo& device) {
  const int largest = std::min(device.largest_group, std::max(kLargestTriedGroup, usual));
  std::vector<int> sizes;
  for (int size = 1; size <= largest; size *= 2) sizes.push_back(size);
  const auto exponent = [](int size) { return std::countr_zero(static_cast<unsigned>(size)); };
  std::ranges::stable_sort(sizes, {}, [&](int size) { return std::abs(exponent(size) - exponent(usual)); });
  return sizes;
}

}  // namespace

bool is_within_limits(const Recipe& recipe, const DeviceInfo& device) {
  const auto fits = [&](const Dispatch& dispatch) {
    return dispatch.local_bytes <= device.local_bytes && dispatch.source.dynamic_bytes <= device.dynamic_bytes &&
           dispatch.source.group_size <= device.largest_group;
  };
  return std::ranges::all_of(recipe.dispatches, fits) && std::ranges::all_of(recipe.derived.dispatches, fits) &&
         round_up(recipe.scratch_bytes, device.alignment) + recipe.derived.bytes <= device.largest_buffer;
}

Variant Candidate::variant() const { return {std::string(kernel->name).append(kImageSuffixes[images]), group_size}; }

std::optional<Recipe> Candidate::recipe(const Problem& problem, const Target& target) const {
  const Request request = request_for(*this, problem, target);
  if (group_size > target.device.largest_group || !kernel->supports(request)) return std::nullopt;
  if (images != kNoImages && (images & ~(kernel->images & possible_images(problem, target.device))) != 0)
    return std::nullopt;
  Recipe made = kernel->make(request);
  if (!is_within_limits(made, target.device)) return std::nullopt;
  return made;
}

std::vector<Candidate> ranked_candidates(const Method& method, const Problem& problem, const Target& target,
                                         size_t most) {
  const uint8_t images = usual_images(target.device) & possible_images(problem, target.device);
  std::vector<std::pair<double, Candidate>> costed;
  for (const Kernel* kernel : method.kernels()) {
    const auto largest = static_cast<int>(std::bit_floor(static_cast<unsigned>(target.device.largest_group)));
    Candidate candidate = {kernel, std::min(kernel->usual_group, largest),
                           static_cast<uint8_t>(images & kernel->images)};
    if (candidate.images != kNoImages && !kernel->supports(request_for(candidate, problem, target)))
      candidate.images &= kWeightImages;
    if (!kernel->supports(request_for(candidate, problem, target))) continue;
    if (kernel->best_group != nullptr)
      candidate.group_size = std::min(kernel->best_group(request_for(candidate, problem, target)), largest);
    costed.emplace_back(kernel->cost(request_for(candidate, problem, target)), candidate);
  }
  std::ranges::stable_sort(costed, {}, [](const auto& entry) { return entry.first; });

  // A recipe takes far longer to make than an estimate.
  std::vector<Candidate> ranked;
  const auto add_if_possible = [&](Candidate candidate) {
    for (const int size : groups_around(candidate.group_size, target.device)) {
      candidate.group_size = size;
      if (candidate.recipe(problem, target)) return ranked.push_back(candidate);
    }
  };
  for (const auto& [cost, candidate] : costed) {
    if (ranked.empty() && !candidate.kernel->is_unproven) add_if_possible(candidate);
  }
  for (const auto& [cost, candidate] : costed) {
    if (!ranked.empty() && ranked.size() < most && candidate.kernel != ranked.front().kernel)
      add_if_possible(candidate);
  }
  return ranked;
}

std::vector<Candidate> other_images(const Candidate& candidate, const Problem& problem, const Target& target) {
  std::vector<Candidate> others;
  for (const uint8_t images : {kBothImages, kNoImages, kWeightImages, kActivationImages}) {
    const Candidate other = {candidate.kernel, candidate.group_size, images};
    if (images != candidate.images && other.recipe(problem, target)) others.push_back(other);
  }
  return others;
}

std::vector<Candidate> other_groups(const Candidate& candidate, const Problem& problem, const Target& target) {
  std::vector<Candidate> others;
  for (const int size : groups_around(candidate.group_size, target.device)) {
    const Candidate other = {candidate.kernel, size, candidate.images};
    if (size != candidate.group_size && other.recipe(problem, target)) others.push_back(other);
  }
  return others;
}

std::optional<Candidate> candidate_for(const Variant& variant, const Method& method, const Problem& problem,
                                       const Target& target) {
  if (variant.threads < 1 || !std::has_single_bit(static_cast<unsigned>(variant.threads))) return std::nullopt;
  for (const Kernel* kernel : method.kernels()) {
    if (!variant.kernel.starts_with(kernel->name)) continue;
    for (const uint8_t images : {kNoImages, kWeightImages, kActivationImages, kBothImages}) {
      const Candidate candidate = {kernel, variant.threads, images};
      if (candidate.variant() == variant && candidate.recipe(problem, target)) return candidate;
    }
  }
  return std::nullopt;
}

}  // namespace nybble::gpu
