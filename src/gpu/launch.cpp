#include "gpu/launch.h"

#include <algorithm>

#include "base/error.h"
#include "base/half_overflow.h"
#include "base/shape.h"

namespace nybble::gpu {
namespace {

std::vector<std::shared_ptr<const Code>> compile_all(std::vector<Dispatch>& dispatches, CodeLibrary& library) {
  std::erase_if(dispatches, [](const Dispatch& dispatch) { return dispatch.groups == 0; });
  std::vector<std::shared_ptr<const Code>> codes;
  for (const Dispatch& dispatch : dispatches) {
    if (dispatch.groups > INT32_MAX / dispatch.source.group_size)
      throw DeviceError("it needs more work-items than a kernel can count");
    codes.push_back(library.get(dispatch.source));
  }
  return codes;
}

Region region_at(const Place& place, const StepRegions& regions) {
  const auto nth = [&](const std::vector<Region>& list) {
    return place.index < std::ssize(list) ? list[place.index] : Region();
  };
  switch (place.kind) {
    case Place::Kind::input: return nth(regions.inputs);
    case Place::Kind::output: return nth(regions.outputs);
    case Place::Kind::weights: return regions.weights.at(place.index);
    case Place::Kind::scratch: return regions.scratch.part(place.offset, place.bytes);
    case Place::Kind::derived: return regions.derived;
    case Place::Kind::fault: return regions.fault;
    case Place::Kind::kv_pages: return regions.kv_pages;
    case Place::Kind::page_table: return regions.page_table;
    case Place::Kind::none: break;
  }
  return {};
}

void add_resolved(std::span<const Dispatch> dispatches, std::span<const std::shared_ptr<const Code>> codes,
                  std::span<const StepRegions> steps, std::vector<Call>& calls) {
  for (size_t i = 0; i < dispatches.size(); ++i) {
    const Dispatch& dispatch = dispatches[i];
    Call call = {codes[i], dispatch.groups, dispatch.source.group_size,
                 {},       dispatch.params, dispatch.source.dynamic_bytes};
    for (const Place& place : dispatch.buffers)
      call.regions.emplace_back(region_at(place, steps[steps.size() - 1 - place.steps_back])).texel = place.texel;
    calls.push_back(std::move(call));
  }
}

}  // namespace

DeviceLaunch::DeviceLaunch(Recipe recipe, CodeLibrary& library, const Target& target, bool keeps_derived)
    : recipe_(std::move(recipe)),
      codes_(compile_all(recipe_.dispatches, library)),
      deriving_codes_(compile_all(recipe_.derived.dispatches, library)),
      derived_offset_(round_up(recipe_.scratch_bytes, recipe_.derived.bytes > 0 ? target.device.alignment : 1)),
      keeps_derived_(keeps_derived) {}

bool DeviceLaunch::fits(const DeviceInfo& device) const {
  const auto allows = [&](const std::shared_ptr<const Code>& code, const Dispatch& dispatch) {
    return dispatch.source.group_size <= code->largest_group() &&
           code->local_bytes() <= device.most_local_bytes(dispatch.source.dynamic_bytes > 0);
  };
  return std::ranges::equal(codes_, recipe_.dispatches, allows) &&
         std::ranges::equal(deriving_codes_, recipe_.derived.dispatches, allows);
}

bool DeviceLaunch::uses(Place::Kind kind) const {
  return std::ranges::any_of(recipe_.dispatches, [kind](const Dispatch& dispatch) {
    return std::ranges::count(dispatch.buffers, kind, &Place::kind) > 0;
  });
}

void DeviceLaunch::run(const Arguments& /*arguments*/) const {
  assertion_failed("a device's step is recorded, and not run on host memory", __FILE_NAME__, __LINE__);
}

void DeviceLaunch::add_calls(std::span<const StepRegions> steps, std::vector<Call>& calls) const {
  if (recipe_.derived.bytes == 0 || steps.back().derived.memory)
    return add_resolved(recipe_.dispatches, codes_, steps, calls);
  StepRegions in_scratch = steps.back();
  in_scratch.derived = in_scratch.scratch.part(derived_offset_, recipe_.derived.bytes);
  add_resolved(recipe_.derived.dispatches, deriving_codes_, {&in_scratch, 1}, calls);
  add_resolved(recipe_.dispatches, codes_, {&in_scratch, 1}, calls);
}

std::vector<Call> DeviceLaunch::deriving_calls(const StepRegions& regions) const {
  std::vector<Call> calls;
  add_resolved(recipe_.derived.dispatches, deriving_codes_, {&regions, 1}, calls);
  return calls;
}

void DeviceLaunch::check_fault(std::span<const int32_t> fault) const {
  if (fault[0] == 0) return;
  if (!recipe_.explain_fault) fail_half_overflow("a value");
  recipe_.explain_fault(static_cast<int64_t>(static_cast<uint64_t>(fault[2]) << 32 | static_cast<uint32_t>(fault[1])));
  assertion_failed("a reported index is out of range", __FILE_NAME__, __LINE__);
}

}  // namespace nybble::gpu
