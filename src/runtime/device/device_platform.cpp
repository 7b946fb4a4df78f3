#include "runtime/device/device_platform.h"

#include <algorithm>

#include "base/error.h"
#include "base/mapped_file.h"
#include "compile/pieces.h"
#include "compile/placer.h"
#include "runtime/device/device_binder.h"
#include "runtime/device/device_session.h"
#include "runtime/device/device_trial.h"
#include "runtime/device/step_joiner.h"

namespace nybble::runtime {

DevicePlatform::DevicePlatform(const Options& options, const gpu::GpuBackend& backend, Backends backends,
                               Tuner::Store store)
    : Platform(options, backends, std::move(store),
               [this](const Program& program, const Plan& plan, const BoundStep& bound) {
                 return make_device_trial(*this, program, plan, bound);
               }),
      backend_(backend),
      memory_(backend.device_memory().value()),
      usable_bytes_(memory_.bytes) {}

bool DevicePlatform::load(const Program& program) {
  const int64_t earlier_bytes = weight_bytes_;
  const int64_t room = room_for_weights();
  try {
    for_each_step(program, [&](const Plan& plan, const Step& step) {
      for (size_t input = 0; step.backend == backend_.name() && input < step.reads.size(); ++input) {
        if (!is_kept_on_device(plan, step, input, {.bytes = room, .largest_buffer = memory_.largest_buffer})) continue;
        const Tensor& weights = *constant_of(program, plan, step.reads[input]);
        if (step.weights && input == kWeightsInput) {
          packed_weights(step, weights);
        } else {
          constant(weights);
        }
      }
    });
    return true;
  } catch (const DeviceError& error) {
    if (options_.no_fallback)
      fail("{}. Leave out --no-fallback to move layers to the CPU, or use fewer --bits.", error.what());
  }
  // Other programs have the rest. Fixed steps keep the cache from getting an entry for each amount.
  do {
    usable_bytes_ = usable_bytes_ / 4 * 3;
  } while (usable_bytes_ > weight_bytes_);
  usable_bytes_ = std::max<int64_t>(usable_bytes_, earlier_bytes);
  const std::scoped_lock lock(mutex_);
  for (const Tensor& weights : program.weights) resident_.erase({weights.data(), weights.byte_size()});
  weight_bytes_ = earlier_bytes;
  return false;
}

std::vector<gpu::Region> DevicePlatform::resident(const Tensor& tensor,
                                                  FunctionRef<std::vector<gpu::Region>()> upload) {
  const std::scoped_lock lock(mutex_);
  std::vector<gpu::Region>& regions = resident_[{tensor.data(), tensor.byte_size()}];
  if (regions.empty()) {
    regions = upload();
    weight_bytes_ += static_cast<int64_t>(tensor.byte_size());
    if (!device().info().is_cpu) release_mapped_pages(tensor);
  }
  return regions;
}

std::vector<gpu::Region> DevicePlatform::packed_weights(const Step& step, const Tensor& packed) {
  return resident(packed, [&] { return backend_.upload(step, packed); });
}

gpu::Region DevicePlatform::constant(const Tensor& tensor) {
  const auto share = [&] {
    const std::span bytes(tensor.data(), tensor.byte_size());
    return std::vector{gpu::Region::whole(device().share(bytes, std::make_shared<Tensor>(tensor)))};
  };
  return resident(tensor, share).front();
}

std::shared_ptr<const void> DevicePlatform::make_copy(const BoundStep& step, const Tensor& packed) {
  const gpu::DeviceLaunch* const launch = step.kernel.launch->on_device();
  if (launch == nullptr) return Platform::make_copy(step, packed);
  const gpu::StepRegions regions = {.weights = packed_weights(*step.step, packed),
                                    .derived = gpu::Region::whole(device().allocate(launch->copy_bytes()))};
  device().make_queue(false)->run(launch->deriving_calls(regions));
  return regions.derived.memory;
}

int64_t DevicePlatform::room_for_session() const {
  int64_t room = room_for_weights();
  for (const KvPool& pool : kv_pools_) room -= pool.bytes();
  return std::min<int64_t>(room, session_limit_);
}

// Ever smaller tensors stay on the host, until the rest fit. If they never do, the largest pieces that need about the
// least memory are tried.
BoundSegment DevicePlatform::bind_steps(const Plan& plan, size_t segment, std::span<const int64_t> symbols, int threads,
                                        std::optional<Reconsider> reconsider) {
  const int64_t room = room_for_session();
  constexpr int kMostHalvings = 8;
  struct Attempt {
    BoundSegment bound;
    DeviceBinding binding;
    int64_t needed = 0;
  };
  std::optional<Attempt> best;
  int64_t largest = largest_whole_operand({.bytes = usable_bytes_, .largest_buffer = memory_.largest_buffer});
  for (int halvings = 0; halvings <= kMostHalvings && !(best && best->bound.device.fits); ++halvings) {
    std::vector<BoundStep> steps = pose_steps(plan, segment, symbols, backends_, threads);
    DeviceBinding binding = bind_with_device(*this, plan, segment, steps, largest);
    if (reconsider) (*reconsider)(steps);
    join_steps(backend_, plan, segment, steps);
    BoundSegment bound = lay_out(plan, segment, symbols, std::move(steps), arena_rules());
    const int64_t needed = bound.device.arena_bytes + binding.piece_bytes + DeviceSession::table_bytes(*this, bound);
    bound.device.piece_bytes = binding.piece_bytes;
    bound.device.fits = needed <= std::max<int64_t>(room, 0);
    largest = std::min(largest, binding.largest_operand) / 2;
    if (!best || bound.device.fits || needed < best->needed / 8 * 7)
      best = Attempt{std::move(bound), std::move(binding), needed};
  }
  for (const auto& [index, cause] : best->binding.moved) notify(best->bound.steps[index], cause);
  shrink_room_for_copies(room - best->needed - memory_.bytes / kSpareShare);
  return std::move(best->bound);
}

void DevicePlatform::notify(const BoundStep& bound, std::string_view cause) {
  std::unique_lock lock(mutex_);
  const bool is_new = notified_.insert(bound.step).second;
  lock.unlock();
  if (!is_new || !options_.on_notice) return;
  options_.on_notice(
      fmt::format("node '{}' runs on the {} backend: {}.", printable(bound.step->name), bound.backend->name(), cause));
}

KvStore* DevicePlatform::keep_caches(std::shared_ptr<const CacheLayout> layout, int64_t context, int64_t chunk) {
  cache_layout_ = std::move(layout);
  for (const KvLayout& kind : cache_layout_->kinds) {
    CacheLayout alone = *cache_layout_;
    alone.kinds = {kind};
    kv_pools_.emplace_back(device(), kind, alone.bytes_for(context, chunk) / std::max<int64_t>(kind.page_bytes(), 1));
  }
  return this;
}

std::shared_ptr<void> DevicePlatform::new_page(size_t kind, const void* original) {
  KvPool& pool = kv_pools_[kind];
  const auto turn = take_turn<std::unique_lock>();
  if (!pool.has_free_page()) {
    const std::scoped_lock lock(mutex_);
    for (DeviceSession* session : sessions_) session->release_kv_pool();
    const bool is_frugal = options_.memory == MemoryMode::low || options_.memory_limit != 0;
    pool.grow(is_frugal ? 0 : room_for_session() / kSpareShare);
  }
  return pool.take_page(original);
}

std::unique_ptr<StepRunner> DevicePlatform::make_runner() { return std::make_unique<DeviceSession>(*this); }

void DevicePlatform::add_session(DeviceSession& session) {
  const std::scoped_lock lock(mutex_);
  sessions_.insert(&session);
}

void DevicePlatform::remove_session(DeviceSession& session) {
  const std::scoped_lock lock(mutex_);
  sessions_.erase(&session);
}

void DevicePlatform::release_sessions() {
  const auto turn = take_turn<std::unique_lock>();
  const std::scoped_lock lock(mutex_);
  for (DeviceSession* session : sessions_) session->release_everything();
}

}  // namespace nybble::runtime
