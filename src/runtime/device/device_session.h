#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/device/device_platform.h"

namespace nybble::runtime {

// One bound segment's recorded stages.
struct Replay {
  struct RecordedStage {
    std::vector<gpu::Call> calls;
    std::vector<size_t> first_calls;  // Of each of its steps, and then their end.
    std::unique_ptr<gpu::Recording> recording;
    std::vector<std::unique_ptr<gpu::Recording>> timed_steps;  // Made when they are first observed.
    std::vector<size_t> faulting_steps;                        // Each has a slot of `faults`.
    gpu::Region faults;
    std::vector<int32_t> host_faults;
    bool are_faults_clear = false;
  };

  std::vector<RecordedStage> stages;
  bool is_current = false;  // All the memory that its calls name is still there.
};

// One user's queue and arena on a model's device.
class DeviceSession final : public StepRunner {
 public:
  // The platform must outlive it.
  explicit DeviceSession(DevicePlatform& platform);
  ~DeviceSession() override;

  // What a segment takes beside its arena: slots for faults, and page tables.
  static int64_t table_bytes(const DevicePlatform& platform, const BoundSegment& bound);

  bool reserve(const BoundSegment& bound) override;
  void run(const BoundSegment& bound, const Frame& frame, std::shared_ptr<Replay>& replay) override;

  // For whoever holds the platform's turns alone. The first keeps the kernels and their other arguments.
  void release_kv_pool();
  void release_everything();

 private:
  struct PageTable {
    std::vector<int32_t> entries;  // As Place::Kind::page_table.
    gpu::Region on_device;
    bool is_sent = false;
  };

  template <class Visit>
  void for_each_replay(const Visit& visit);
  std::vector<gpu::Region> allocate_buffers(int64_t bytes) const;
  void reserve_arena(int64_t bytes);
  void list_pages(size_t kind, std::span<const KvCache* const> caches);
  gpu::Region in_arena(int64_t offset, int64_t bytes) const;
  gpu::Region region_of(const DeviceSchedule& schedule, BufferId buffer) const;
  gpu::StepRegions regions_for(const Frame& frame, const BoundSegment& bound, const BoundStep& step);
  void record(Replay::RecordedStage& recorded, const Frame& frame, const BoundSegment& bound, const Stage& stage);
  // Finds the memory and makes the recordings, unless they are current. Throws a DeviceError if it cannot.
  void prepare(const BoundSegment& bound, const Frame& frame, std::shared_ptr<Replay>& replay);
  // Uploads, replays, downloads and waits, once. With an observer it waits for each step.
  void run_stage(Replay::RecordedStage& recorded, const Frame& frame, const BoundSegment& bound, const Stage& stage);
  void time_steps(Replay::RecordedStage& recorded, std::span<const BoundStep> steps, const StepObserver& observer);
  void check_faults(Replay::RecordedStage& recorded, const BoundSegment& bound) const;

  DevicePlatform& platform_;
  std::unique_ptr<gpu::Queue> queue_;
  std::unique_ptr<gpu::Queue> timed_queue_;
  std::vector<gpu::Region> arena_;
  int64_t arena_bytes_ = 0;
  std::vector<PageTable> page_tables_;  // For each kind of layer.
  std::vector<std::weak_ptr<Replay>> replays_;
};

}  // namespace nybble::runtime
