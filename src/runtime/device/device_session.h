#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/device/device_model.h"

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
  // The DeviceModel's version, when the calls were made. Nothing if they are out of date for another reason.
  std::optional<uint64_t> version;
};

// One user's queue and arena on a model's device. Its mutex must be held around every other use.
class DeviceSession {
 public:
  using Addresses = std::span<std::byte* const>;  // On the host, of each of the plan's buffers.
  using Observer = std::function<void(const BoundStep& step, double seconds)>;

  // The model must outlive it.
  explicit DeviceSession(DeviceModel& model);
  DeviceSession(const DeviceSession&) = delete;
  DeviceSession& operator=(const DeviceSession&) = delete;
  ~DeviceSession();

  DeviceModel& model() const { return model_; }
  // Recursive, since a run's own thread may come to make every session release its memory.
  std::recursive_mutex& mutex() { return mutex_; }

  // An empty one, which must not outlive the session.
  std::shared_ptr<Replay> make_replay();
  // Finds the memory and makes the recordings, unless they are up to date. Throws a DeviceError if it cannot.
  void prepare(Replay& replay, const Program& program, const Plan& plan, const BoundSegment& bound,
               std::span<const KvCache* const> caches);
  // Runs one stage: uploads, replays, downloads and waits, once. With an observer it waits for each step.
  void run(Replay& replay, const BoundSegment& bound, size_t index, Addresses addresses, const Observer& observer);

  // The first keeps the kernels and their other arguments.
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
  void reserve_arena(int64_t bytes);
  void list_pages(size_t kind, std::span<const KvCache* const> caches);
  gpu::Region in_arena(int64_t offset, int64_t bytes) const;
  gpu::Region region_of(const DeviceSchedule& schedule, BufferId buffer) const;
  gpu::StepRegions regions_for(const Program& program, const Plan& plan, const BoundSegment& bound,
                               const BoundStep& step);
  void record(Replay::RecordedStage& recorded, const Program& program, const Plan& plan, const BoundSegment& bound,
              const Stage& stage);
  void time_steps(Replay::RecordedStage& recorded, std::span<const BoundStep> steps, const Observer& observer);
  void check_faults(Replay::RecordedStage& recorded, const BoundSegment& bound) const;

  DeviceModel& model_;
  std::recursive_mutex mutex_;
  std::unique_ptr<gpu::Queue> queue_;
  std::unique_ptr<gpu::Queue> timed_queue_;
  std::vector<gpu::Region> arena_;
  int64_t arena_bytes_ = 0;
  std::vector<PageTable> page_tables_;  // For each kind of layer.
  std::vector<std::weak_ptr<Replay>> replays_;
};

}  // namespace nybble::runtime
