// What a segment's steps on a device need: memory there, and transfers to and from the host.
#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "compile/bound_step.h"
#include "compile/memory_planner.h"

namespace nybble {

// Neighbouring steps on the device. The host waits once, after the downloads.
struct Stage {
  size_t first_step = 0;  // Among the bound ones.
  size_t end_step = 0;
  std::vector<BufferId> uploads;
  std::vector<BufferId> downloads;
};

struct DevicePlace {
  int64_t offset = 0;
  int64_t bytes = 0;
};

// Values pass from one segment to another by way of the host, so all segments can share the device's arena.
struct DeviceSchedule {
  std::vector<Stage> stages;
  std::map<BufferId, DevicePlace> places;  // Of every buffer that a stage uses, but weights and empty ones.
  std::set<BufferId> device_only;          // Those that need no memory on the host.
  int64_t arena_bytes = 0;
  int64_t piece_bytes = 0;  // The most that a step in pieces takes beside that.
  bool fits = true;         // In what the device was thought to have free.
};

// Also sets the scratch offsets of the steps on the device.
DeviceSchedule schedule_device(const Plan& plan, size_t segment, std::span<BoundStep> steps, const ArenaRules& rules);

// Whether the host needs a buffer's last value once the segment's steps have run.
bool outlives_steps(const Plan& plan, size_t segment, BufferId buffer);

}  // namespace nybble
