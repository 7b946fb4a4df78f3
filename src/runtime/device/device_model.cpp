#include "runtime/device/device_model.h"

#include <algorithm>

#include "base/byte_count.h"
#include "base/error.h"
#include "base/mapped_file.h"
#include "compile/trial.h"
#include "runtime/device/device_session.h"

namespace nybble::runtime {
namespace {

// The share of a device that weights leave to the driver, the arenas and growing caches.
constexpr int64_t kSpareShare = 8;

}  // namespace

const gpu::DeviceLaunch& device_launch_of(const BoundStep& step) {
  NYBBLE_ASSERT(step.is_on_device());
  return static_cast<const gpu::DeviceLaunch&>(*step.kernel.launch);
}

DeviceModel::DeviceModel(const gpu::GpuBackend& backend, Backends fallbacks, const Options& options,
                         const CacheLayout& cache_layout)
    : backend_(backend),
      options_(options),
      stand_ins_(fallbacks),
      cache_layout_(cache_layout),
      usable_bytes_(backend.device().info().memory_bytes) {
  for (const KvLayout& kind : cache_layout.kinds) kv_pools_.emplace_back(backend.device(), kind);
}

void DeviceModel::notify(const BoundStep& bound, std::string_view cause) {
  std::unique_lock lock(mutex_);
  const bool is_new = notified_.insert(bound.step).second;
  lock.unlock();
  if (!is_new || !options_.on_notice) return;
  options_.on_notice(
      fmt::format("node '{}' runs on the {} backend: {}.", printable(bound.step->name), bound.backend->name(), cause));
}

int64_t DeviceModel::largest_operand() const {
  // An input, a residual and an output may be there together, beside the weights.
  constexpr int64_t kOperandsTogether = 4;
  const std::scoped_lock lock(mutex_);
  return std::min(arena_rules().buffer_bytes, usable_bytes_ / kOperandsTogether);
}

ArenaRules DeviceModel::arena_rules() const {
  const gpu::DeviceInfo& info = device().info();
  return {info.alignment, info.largest_buffer / info.alignment * info.alignment};
}

std::optional<std::string> DeviceModel::admit(const Tensor& weights, int64_t spare) {
  const std::scoped_lock lock(mutex_);
  const Bytes key = {weights.data(), weights.byte_size()};
  if (admitted_.contains(key)) return std::nullopt;
  const int64_t reserve = options_.no_fallback ? 0 : std::max(spare, usable_bytes_ / kSpareShare);
  const auto bytes = static_cast<int64_t>(weights.byte_size());
  if (admitted_bytes_ + bytes + kv_bytes() + reserve > usable_bytes_)
    return fmt::format("the {} that the device has for it cannot hold all the weights", bytes_text(usable_bytes_));
  admitted_.insert(key);
  admitted_bytes_ += bytes;
  return std::nullopt;
}

std::vector<gpu::Region> DeviceModel::packed_weights(const Step& step, const Tensor& packed) {
  const std::scoped_lock lock(mutex_);
  std::vector<gpu::Region>& regions = resident_[{packed.data(), packed.byte_size()}];
  if (regions.empty()) {
    regions = backend_.upload(step, packed);
    if (!device().info().is_cpu) release_mapped_pages(packed);
  }
  return regions;
}

gpu::Region DeviceModel::constant(const Tensor& tensor) {
  const std::scoped_lock lock(mutex_);
  std::vector<gpu::Region>& regions = resident_[{tensor.data(), tensor.byte_size()}];
  if (regions.empty()) {
    regions = {
        gpu::Region::whole(device().share({tensor.data(), tensor.byte_size()}, std::make_shared<Tensor>(tensor)))};
    if (!device().info().is_cpu) release_mapped_pages(tensor);
  }
  return regions.front();
}

gpu::Region DeviceModel::derived(const gpu::DeviceLaunch& launch, const Tensor& packed,
                                 const gpu::StepRegions& regions) {
  const int64_t bytes = launch.copy_bytes();
  const std::pair key = {packed.data(), launch.recipe().derived.form};
  const std::scoped_lock lock(mutex_);
  if (const auto found = derived_.find(key); found != derived_.end()) return found->second;
  const int64_t free_bytes = usable_bytes_ - usable_bytes_ / kSpareShare - admitted_bytes_ - kv_bytes();
  if (derived_bytes_ + bytes > std::min(derived_room_, free_bytes)) return {};
  try {
    const gpu::StepRegions making = {.weights = regions.weights,
                                     .derived = gpu::Region::whole(device().allocate(bytes))};
    device().make_queue(false)->run(launch.deriving_calls(making));
    derived_bytes_ += bytes;
    return derived_[key] = making.derived;
  } catch (const DeviceError&) {
    derived_room_ = derived_bytes_;
    return {};
  }
}

int64_t DeviceModel::forecast_derived(const Program& program, const BoundSegment& bound, int64_t room) {
  std::set<std::pair<const Tensor*, std::string>> counted;
  int64_t total = 0;
  for (const BoundStep& step : bound.steps) {
    const int64_t bytes = step.is_on_device() ? step.kernel.launch->copy_bytes() : 0;
    if (bytes == 0 || bytes > room - total) continue;
    const Tensor* packed = constant_of(program, program.plan, step.step->reads[kWeightsInput]);
    if (counted.emplace(packed, device_launch_of(step).recipe().derived.form).second) total += bytes;
  }
  return total;
}

void DeviceModel::shrink_derived_room(int64_t room) {
  std::unique_lock lock(mutex_);
  derived_room_ = std::min(derived_room_, room);
  const bool is_over = derived_bytes_ > derived_room_ && drop_derived();
  lock.unlock();
  if (is_over) make_sessions_release(Release::everything);
}

bool DeviceModel::drop_derived() {
  derived_.clear();
  return std::exchange(derived_bytes_, 0) > 0;
}

std::vector<gpu::Region> DeviceModel::allocate_arena(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  largest_arena_ = std::max(largest_arena_, bytes);
  const int64_t each = arena_rules().buffer_bytes;
  std::vector<gpu::Region> buffers;
  for (int64_t left = bytes; left > 0; left -= each)
    buffers.push_back(gpu::Region::whole(device().allocate(std::min(left, each))));
  return buffers;
}

void DeviceModel::retreat(const DeviceError& error) {
  constexpr int64_t kSmallestDevice = 1 << 10;
  std::unique_lock lock(mutex_);
  derived_room_ = 0;
  if (!drop_derived()) {
    if (options_.no_fallback) {
      fail(
          "{}. Leave out --no-fallback to move steps to the CPU, or use fewer --bits, smaller inputs or a shorter "
          "text.",
          error.what());
    }
    if (usable_bytes_ < kSmallestDevice)
      fail("{}. Use smaller inputs or a shorter text, or --backend cpu.", error.what());
    // The device's own figure may be far too large, so the first retreat starts from what was asked of it.
    const int64_t asked = admitted_bytes_ + kv_bytes() + largest_arena_;
    usable_bytes_ = std::min(usable_bytes_, asked) / 4 * 3;
    admitted_.clear();
    admitted_bytes_ = 0;
    resident_.clear();
    ++retreats_;
  }
  lock.unlock();
  make_sessions_release(Release::everything);
}

int64_t DeviceModel::kv_bytes() const {
  int64_t bytes = 0;
  for (const KvPool& pool : kv_pools_) bytes += pool.bytes();
  return bytes;
}

std::shared_ptr<void> DeviceModel::new_page(size_t kind, const void* original) {
  KvPool& pool = kv_pools_[kind];
  const std::scoped_lock lock(kv_mutex_);
  while (!pool.has_free_page()) {
    make_sessions_release(Release::kv_pool);
    try {
      pool.grow();
    } catch (const DeviceError& error) {
      retreat(error);
    }
  }
  return pool.take_page(original);
}

void DeviceModel::add_session(DeviceSession& session) {
  const std::scoped_lock lock(sessions_mutex_);
  sessions_.insert(&session);
}

void DeviceModel::remove_session(DeviceSession& session) {
  const std::scoped_lock lock(sessions_mutex_);
  sessions_.erase(&session);
}

void DeviceModel::make_sessions_release(Release what) {
  ++version_;
  const std::scoped_lock lock(sessions_mutex_);
  for (DeviceSession* session : sessions_) {
    const std::unique_lock is_idle(session->mutex(), std::try_to_lock);
    if (is_idle) what == Release::kv_pool ? session->release_kv_pool() : session->release_everything();
  }
}

}  // namespace nybble::runtime
