#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <shared_mutex>
#include <vector>

#include "gpu/backend.h"
#include "runtime/device/kv_pool.h"
#include "runtime/platform.h"

namespace nybble::runtime {

class DeviceSession;

// The host with a GPU beside it, which holds the weights and KV caches of the steps that were placed there.
class DevicePlatform final : public Platform, public KvStore {
 public:
  // `backend` is the first of the backends.
  DevicePlatform(const Options& options, const gpu::GpuBackend& backend, Backends backends, Tuner::Store store);

  int64_t room_for_weights() const override { return usable_bytes_ - weight_bytes_; }
  bool load(const Program& program) override;
  KvStore* keep_caches(std::shared_ptr<const CacheLayout> layout, int64_t context, int64_t chunk) override;
  std::unique_ptr<StepRunner> make_runner() override;
  std::shared_ptr<void> new_page(size_t kind, const void* original) override;

  const gpu::GpuBackend& backend() const { return backend_; }
  const gpu::Device& device() const { return backend_.device(); }
  Backends host_backends() const { return backends_.subspan(1); }
  ArenaRules arena_rules() const { return {device().info().alignment, memory_.largest_buffer}; }

  // A region for each of a step's packed weights' pieces, and one for any other constant. They are uploaded once.
  std::vector<gpu::Region> packed_weights(const Step& step, const Tensor& packed);
  gpu::Region constant(const Tensor& tensor);

  // After an allocation has failed, for later bindings.
  void limit_sessions_to(int64_t bytes) { session_limit_ = std::min<int64_t>(session_limit_, bytes); }

  const CacheLayout& cache_layout() const { return *cache_layout_; }
  // One for each kind of layer. That of a kind on the host stays empty.
  const std::deque<KvPool>& kv_pools() const { return kv_pools_; }

  // A session has a turn while it uses the device, and others change its state only while they have one alone. Runs
  // that use the KV pools are alone too, since drivers promise nothing of a buffer that two queues write.
  template <template <class> class Lock>
  Lock<std::shared_mutex> take_turn() {
    const std::scoped_lock in_line(gate_);
    return Lock<std::shared_mutex>(turns_);
  }
  void add_session(DeviceSession& session);
  void remove_session(DeviceSession& session);

 private:
  using Bytes = std::pair<const std::byte*, size_t>;

  BoundSegment bind_steps(const Plan& plan, size_t segment, std::span<const int64_t> symbols, int threads,
                          std::optional<Reconsider> reconsider) override;
  std::shared_ptr<const void> make_copy(const BoundStep& step, const Tensor& packed) override;
  void release_sessions() override;

  int64_t room_for_session() const;
  std::vector<gpu::Region> resident(const Tensor& tensor, FunctionRef<std::vector<gpu::Region>()> upload);
  // Tells the user that a step runs on the host, once for each step.
  void notify(const BoundStep& bound, std::string_view cause);

  const gpu::GpuBackend& backend_;
  DeviceMemory memory_;
  std::atomic<int64_t> usable_bytes_;
  std::atomic<int64_t> weight_bytes_ = 0;
  std::atomic<int64_t> session_limit_ = INT64_MAX;
  std::shared_ptr<const CacheLayout> cache_layout_ = std::make_shared<CacheLayout>();
  std::deque<KvPool> kv_pools_;
  std::shared_mutex turns_;
  std::mutex gate_;  // Otherwise sessions that share their turns could keep out for ever one that must be alone.

  std::mutex mutex_;  // Of the rest. It is taken after `turns_`.
  std::map<Bytes, std::vector<gpu::Region>> resident_;
  std::set<DeviceSession*> sessions_;
  std::set<const Step*> notified_;
};

}  // namespace nybble::runtime
