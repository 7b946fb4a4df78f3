#include "gpu/recipes/panels.h"

#include <bit>

namespace nybble::gpu {
namespace {

constexpr int64_t kShortestSegment = 16;
// That a compute unit holds at once. This leaves each work-item 128 registers.
constexpr int kResidentWarps = 16;

}  // namespace

bool MmaPanel::is_possible(const Target& target) const {
  const WeightFormat& format = layout_.format;
  return target.device.capability > 0 && target.device.has_warps && target.precision != Precision::high &&
         format.is_coded() && layout_.span % kShortestSegment == 0 && format.shape.channels % kQuad == 0 &&
         layout_.depth > 0;
}

int64_t MmaPanel::round_depth() const { return 8 / rows_ * (layout_.span % kChunk == 0 ? kChunk : kShortestSegment); }

// About eight loads should be under way in each lane.
int64_t MmaPanel::batch_rounds() const {
  const int bits = layout_.format.code.bits;
  const int64_t loads = round_depth() / kChunk * (bits == 2 || bits == 4 ? 1 : 2);
  return loads <= 4 ? 2 : 1;
}

// As many warps as let all the panels be summed at once, so that none is left for a last, half-empty wave.
int MmaPanel::team_size(int64_t panels, const DeviceInfo& device) const {
  constexpr int kFewestWarps = 2;
  constexpr int kMostWarps = 16;
  const auto batches = static_cast<uint64_t>(divide_up(layout_.depth, batch_rounds() * round_depth()));
  int warps = kMostWarps;
  while (warps > kFewestWarps && panels > int64_t{device.compute_units} * (kResidentWarps / warps)) warps /= 2;
  return kWarpLanes * std::min(warps, static_cast<int>(std::bit_ceil(batches)));
}

Constants MmaPanel::format_constants() const { return {{"ROUNDS", std::to_string(batch_rounds())}}; }

Constants MmaPanel::kernel_constants(int group_size, const DeviceInfo& device) {
  return {{"OPERAND", "f16"},
          {"HAS_SM80", flag(device.capability >= kAmpere)},
          {"IS_LINEAR", "1"},
          {"SCALED_ROWS", "0"},
          {"RESIDENT_GROUPS", std::to_string(std::max(kResidentWarps * kWarpLanes / std::max(group_size, 64), 1))}};
}

}  // namespace nybble::gpu
