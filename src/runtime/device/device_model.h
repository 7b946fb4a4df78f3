#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "compile/bind.h"
#include "gpu/backend.h"
#include "runtime/device/kv_pool.h"
#include "runtime/device/stand_in.h"

namespace nybble::runtime {

class DeviceSession;

// What one model keeps on its device, which all of its sessions share: weights, what kernels derive from them, and KV
// caches. Any thread may use it.
class DeviceModel final : public KvStore {
 public:
  // The arguments must outlive it. `fallbacks` are the host's backends.
  DeviceModel(const gpu::GpuBackend& backend, Backends fallbacks, const Options& options,
              const CacheLayout& cache_layout);

  const gpu::GpuBackend& backend() const { return backend_; }
  const gpu::Device& device() const { return backend_.device(); }
  const Options& options() const { return options_; }
  StandIns& stand_ins() { return stand_ins_; }

  // Tells the user that a step runs on another backend, once for each step.
  void notify(const BoundStep& bound, std::string_view cause);

  // The most that one operand may take.
  int64_t largest_operand() const;
  ArenaRules arena_rules() const;

  // Promises room for a tensor of weights, if that leaves `spare` for everything else. Otherwise it gives the cause.
  std::optional<std::string> admit(const Tensor& weights, int64_t spare);
  // A region for each of a step's packed weights' pieces, and one for any other constant. They are uploaded once.
  std::vector<gpu::Region> packed_weights(const Step& step, const Tensor& packed);
  gpu::Region constant(const Tensor& tensor);

  // What the launch derives from `packed`, made once. Empty where there is no room, and the launch must use scratch.
  gpu::Region derived(const gpu::DeviceLaunch& launch, const Tensor& packed, const gpu::StepRegions& regions);
  // What those of one segment would come to.
  static int64_t forecast_derived(const Program& program, const BoundSegment& bound, int64_t room);
  // It never grows again.
  void shrink_derived_room(int64_t room);

  // Memory for a session's arena.
  std::vector<gpu::Region> allocate_arena(int64_t bytes);

  // After the device has failed to find memory: gives up the derived weights, or else plans for a smaller device, so
  // that more steps go to the CPU. Throws, with the remedy, if there is nothing left to give up.
  void retreat(const DeviceError& error);
  // A segment that was bound before the last of the second kind of retreat must be bound again.
  uint64_t retreats() const { return retreats_; }
  // Changes whenever memory that recordings may refer to is replaced or let go of.
  uint64_t version() const { return version_; }

  // Otherwise attention with a cache runs on the host, and so the pages are there.
  bool keeps_kv() const { return kv_refusal_.empty(); }
  const std::string& kv_refusal() const { return kv_refusal_; }
  void refuse_kv(std::string cause) { kv_refusal_ = std::move(cause); }
  // Drivers do not promise anything of one buffer that two queues write, so runs that use the pool take turns.
  std::mutex& kv_mutex() { return kv_mutex_; }
  const CacheLayout& cache_layout() const { return cache_layout_; }
  // One for each kind of layer.
  const std::deque<KvPool>& kv_pools() const { return kv_pools_; }
  std::shared_ptr<void> new_page(size_t kind, const void* original) override;

  void add_session(DeviceSession& session);
  void remove_session(DeviceSession& session);

 private:
  using Bytes = std::pair<const std::byte*, size_t>;

  int64_t kv_bytes() const;

  enum class Release : uint8_t { kv_pool, everything };
  // Sessions that are running on other threads follow when they next look at the version.
  void make_sessions_release(Release what);
  bool drop_derived();

  const gpu::GpuBackend& backend_;
  const Options& options_;
  StandIns stand_ins_;
  std::string kv_refusal_;
  std::atomic<uint64_t> retreats_ = 0;
  std::atomic<uint64_t> version_ = 0;

  // A thread that holds several locks took them in this order: its session's, and then these.
  std::mutex kv_mutex_;
  const CacheLayout& cache_layout_;
  std::deque<KvPool> kv_pools_;

  std::mutex sessions_mutex_;
  std::set<DeviceSession*> sessions_;

  mutable std::mutex mutex_;
  int64_t usable_bytes_;
  std::set<Bytes> admitted_;
  int64_t admitted_bytes_ = 0;
  int64_t largest_arena_ = 0;
  std::map<Bytes, std::vector<gpu::Region>> resident_;
  std::map<std::pair<const std::byte*, std::string>, gpu::Region> derived_;
  int64_t derived_bytes_ = 0;
  int64_t derived_room_ = INT64_MAX;
  std::set<const Step*> notified_;
};

const gpu::DeviceLaunch& device_launch_of(const BoundStep& step);

}  // namespace nybble::runtime
