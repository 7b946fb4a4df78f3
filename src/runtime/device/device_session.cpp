#include "runtime/device/device_session.h"

#include <algorithm>
#include <bit>

#include "base/cancellation.h"
#include "base/error.h"

namespace nybble::runtime {
namespace {

constexpr uint64_t kSmallestTable = 1024;

template <class Element>
gpu::Region first_part(const gpu::Region& region, const std::vector<Element>& elements) {
  return region.part(0, static_cast<int64_t>(elements.size() * sizeof(Element)));
}

// The device must be done with the host's memory before an error frees that.
void finish_quietly(gpu::Queue& queue) {
  try {
    queue.finish();
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): the first error is the one to report.
  }
}

// The last of joined steps has the time of all. Each gets its share, by the elements that it reads.
void share_time(std::span<const BoundStep> joined, double* seconds) {
  const auto elements = [](const BoundStep& bound) {
    double count = 1;
    for (const Operand& input : bound.problem.inputs) count += static_cast<double>(input.size);
    return count;
  };
  const double all_seconds = seconds[joined.size() - 1];
  double all_elements = 0;
  for (const BoundStep& bound : joined) all_elements += elements(bound);
  for (const BoundStep& bound : joined) *seconds++ = all_seconds * elements(bound) / all_elements;
}

// A turn at the device, alone or not.
class Turn {
 public:
  Turn(DevicePlatform& platform, bool is_alone) {
    if (is_alone) {
      alone_ = platform.take_turn<std::unique_lock>();
    } else {
      shared_ = platform.take_turn<std::shared_lock>();
    }
  }

 private:
  std::unique_lock<std::shared_mutex> alone_;
  std::shared_lock<std::shared_mutex> shared_;
};

}  // namespace

DeviceSession::DeviceSession(DevicePlatform& platform) : platform_(platform) { platform_.add_session(*this); }

DeviceSession::~DeviceSession() { platform_.remove_session(*this); }

int64_t DeviceSession::table_bytes(const DevicePlatform& platform, const BoundSegment& bound) {
  const auto may_fault = [](const BoundStep& step) {
    return step.is_on_device() && step.kernel.launch->on_device()->uses(gpu::Place::Kind::fault);
  };
  return std::ranges::count_if(bound.steps, may_fault) * platform.device().info().alignment +
         std::ranges::count(platform.cache_layout().kinds, true, &KvLayout::is_on_device) * int64_t{kSmallestTable};
}

template <class Visit>
void DeviceSession::for_each_replay(const Visit& visit) {
  for (const std::weak_ptr<Replay>& known : replays_) {
    if (const std::shared_ptr<Replay> replay = known.lock()) visit(*replay);
  }
}

void DeviceSession::release_everything() {
  for_each_replay([](Replay& replay) { replay = {}; });
  arena_.clear();
  arena_bytes_ = 0;
}

void DeviceSession::release_kv_pool() {
  std::set<const gpu::Memory*> pool;
  for (const auto [kind, index] : platform_.cache_layout().layers)
    pool.insert(platform_.kv_pools()[kind].layer(index).memory.get());
  for_each_replay([&](Replay& replay) {
    replay.is_current = false;
    for (Replay::RecordedStage& stage : replay.stages) {
      for (gpu::Call& call : stage.calls) {
        std::ranges::replace_if(
            call.regions, [&](const gpu::Region& region) { return pool.contains(region.memory.get()); }, gpu::Region());
      }
      stage.timed_steps.clear();
      if (stage.recording) stage.recording->update(stage.calls);
    }
  });
}

std::vector<gpu::Region> DeviceSession::allocate_buffers(int64_t bytes) const {
  const int64_t each = platform_.arena_rules().buffer_bytes;
  std::vector<gpu::Region> buffers;
  for (int64_t left = bytes; left > 0; left -= each)
    buffers.push_back(gpu::Region::whole(platform_.device().allocate(std::min(left, each))));
  return buffers;
}

void DeviceSession::reserve_arena(int64_t bytes) {
  if (bytes <= arena_bytes_) return;
  release_everything();  // First, so that the two are never held together.
  arena_ = allocate_buffers(bytes);
  arena_bytes_ = bytes;
}

bool DeviceSession::reserve(const BoundSegment& bound) {
  try {
    platform_.make_way_for([&] {
      const Turn turn(platform_, /*is_alone=*/false);
      reserve_arena(bound.device.arena_bytes);
      allocate_buffers(bound.device.piece_bytes);
    });
    return true;
  } catch (const DeviceError& error) {
    if (!bound.device.fits) fail("{}. Use smaller inputs or a shorter text, or --backend cpu.", error.what());
    platform_.limit_sessions_to((bound.device.arena_bytes + bound.device.piece_bytes) / 4 * 3);
    return false;
  }
}

void DeviceSession::list_pages(size_t kind, std::span<const KvCache* const> caches) {
  std::vector<int32_t> entries(caches.size());
  for (size_t i = 0; i < caches.size(); ++i) {
    entries[i] = static_cast<int32_t>(entries.size());
    const bool is_recurrent = platform_.cache_layout().kinds[kind].is_recurrent();
    for (const PageSet& pages : is_recurrent ? std::span(&caches[i]->state(), 1) : caches[i]->pages())
      entries.push_back(KvPool::number_of(pages[kind].get()));
  }
  PageTable& table = page_tables_[kind];
  const uint64_t bytes = entries.size() * sizeof(int32_t);
  if (static_cast<int64_t>(bytes) > table.on_device.bytes) {
    const auto size = static_cast<int64_t>(std::max(std::bit_ceil(bytes), kSmallestTable));
    table.on_device = gpu::Region::whole(platform_.device().allocate(size));
    table.is_sent = false;
    for_each_replay([](Replay& replay) { replay.is_current = false; });
  }
  table.is_sent = table.is_sent && entries == table.entries;
  table.entries = std::move(entries);
}

gpu::Region DeviceSession::in_arena(int64_t offset, int64_t bytes) const {
  const int64_t each = platform_.arena_rules().buffer_bytes;
  return bytes == 0 ? gpu::Region() : arena_.at(offset / each).part(offset % each, bytes);
}

gpu::Region DeviceSession::region_of(const DeviceSchedule& schedule, BufferId buffer) const {
  const auto found = schedule.places.find(buffer);
  return found == schedule.places.end() ? gpu::Region() : in_arena(found->second.offset, found->second.bytes);
}

gpu::StepRegions DeviceSession::regions_for(const Frame& frame, const BoundSegment& bound, const BoundStep& step) {
  const gpu::DeviceLaunch& launch = *step.kernel.launch->on_device();
  gpu::StepRegions regions = {.scratch = in_arena(step.scratch_offset, launch.scratch_bytes())};
  for (size_t i = 0; i < step.step->reads.size(); ++i) {
    const Use& use = step.step->reads[i];
    const Tensor* constant = constant_of(frame.program, frame.plan, use);
    if (i == kWeightsInput && step.step->weights) {
      regions.weights = platform_.packed_weights(*step.step, *constant);
      regions.inputs.emplace_back();
    } else {
      regions.inputs.push_back(constant != nullptr ? platform_.constant(*constant)
                                                   : region_of(bound.device, use.buffer));
    }
  }
  for (const Use& use : step.step->writes) regions.outputs.push_back(region_of(bound.device, use.buffer));
  regions.derived = gpu::Region::whole(std::static_pointer_cast<const gpu::Memory>(step.weights_copy.lock()));
  if (launch.uses(gpu::Place::Kind::kv_pages)) {
    const auto [kind, index] = platform_.cache_layout().layers[*cache_layer_of(step.step->op)];
    regions.kv_pages = platform_.kv_pools()[kind].layer(index);
    regions.page_table = page_tables_[kind].on_device;
  }
  return regions;
}

void DeviceSession::record(Replay::RecordedStage& recorded, const Frame& frame, const BoundSegment& bound,
                           const Stage& stage) {
  const int64_t slot_bytes = platform_.device().info().alignment;
  if (!recorded.recording) {
    recorded = {};
    for (size_t index = stage.first_step; index < stage.end_step; ++index) {
      if (bound.steps[index].kernel.launch->on_device()->uses(gpu::Place::Kind::fault))
        recorded.faulting_steps.push_back(index);
    }
    const int64_t bytes = std::ssize(recorded.faulting_steps) * slot_bytes;
    if (bytes > 0) recorded.faults = gpu::Region::whole(platform_.device().allocate(bytes));
    recorded.host_faults.resize(bytes / sizeof(int32_t));
    recorded.recording = queue_->make_recording(true);
  }
  recorded.calls.clear();
  recorded.first_calls = {0};
  recorded.timed_steps.clear();
  int64_t slot = 0;
  std::vector<gpu::StepRegions> regions;
  for (size_t index = stage.first_step; index < stage.end_step; ++index) {
    const gpu::DeviceLaunch& launch = *bound.steps[index].kernel.launch->on_device();
    regions.push_back(regions_for(frame, bound, bound.steps[index]));
    if (launch.uses(gpu::Place::Kind::fault))
      regions.back().fault = recorded.faults.part(slot++ * slot_bytes, gpu::kFaultBytes);
    launch.add_calls(regions, recorded.calls);
    recorded.first_calls.push_back(recorded.calls.size());
  }
  recorded.recording->update(recorded.calls);
}

void DeviceSession::prepare(const BoundSegment& bound, const Frame& frame, std::shared_ptr<Replay>& replay) {
  if (!replay) {
    std::erase_if(replays_, [](const std::weak_ptr<Replay>& known) { return known.expired(); });
    replays_.push_back(replay = std::make_shared<Replay>());
  }
  if (bound.device.stages.empty()) return;
  if (!queue_) queue_ = platform_.device().make_queue(false);
  reserve_arena(bound.device.arena_bytes);
  page_tables_.resize(platform_.kv_pools().size());
  for (size_t kind = 0; kind < page_tables_.size(); ++kind) {
    if (platform_.cache_layout().kinds[kind].is_on_device) list_pages(kind, frame.caches);
  }
  if (replay->is_current) return;
  replay->stages.resize(bound.device.stages.size());
  for (size_t i = 0; i < replay->stages.size(); ++i) record(replay->stages[i], frame, bound, bound.device.stages[i]);
  replay->is_current = true;
}

void DeviceSession::run(const BoundSegment& bound, const Frame& frame, std::shared_ptr<Replay>& replay) {
  try {
    std::optional<Turn> turn;
    platform_.make_way_for([&] {
      Turn taken(platform_, !frame.caches.empty());
      prepare(bound, frame, replay);
      // Steps in pieces allocate as they run, when it is too late to make way for them.
      allocate_buffers(bound.device.piece_bytes);
      turn = std::move(taken);
    });
    const std::span steps = bound.steps;
    size_t next = 0;
    for (size_t index = 0; index < bound.device.stages.size(); ++index) {
      const Stage& stage = bound.device.stages[index];
      run_on_host(steps.subspan(next, stage.first_step - next), frame);
      Cancellation::current().check();
      run_stage(replay->stages[index], frame, bound, stage);
      next = stage.end_step;
    }
    turn.reset();
    run_on_host(steps.subspan(next), frame);
  } catch (const DeviceError& error) {
    fail("{}. Try again, or use --backend cpu.", error.what());
  }
}

void DeviceSession::time_steps(Replay::RecordedStage& recorded, std::span<const BoundStep> steps,
                               const StepObserver& observer) {
  queue_->finish();
  if (!timed_queue_) timed_queue_ = platform_.device().make_queue(true);
  std::vector<double> seconds(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    if (i == recorded.timed_steps.size()) {
      std::unique_ptr<gpu::Recording> recording = timed_queue_->make_recording(false);
      const size_t first = recorded.first_calls[i];
      recording->update(std::span(recorded.calls).subspan(first, recorded.first_calls[i + 1] - first));
      recorded.timed_steps.push_back(std::move(recording));
    }
    if (recorded.first_calls[i + 1] > recorded.first_calls[i]) seconds[i] = recorded.timed_steps[i]->time();
    share_time(steps.subspan(i - steps[i].joined_steps, steps[i].joined_steps + 1),
               &seconds[i - steps[i].joined_steps]);
  }
  for (size_t i = 0; i < steps.size(); ++i) observer(steps[i], seconds[i]);
}

void DeviceSession::check_faults(Replay::RecordedStage& recorded, const BoundSegment& bound) const {
  std::span<const int32_t> slots = recorded.host_faults;
  for (const size_t index : recorded.faulting_steps) {
    const BoundStep& step = bound.steps[index];
    if (slots[0] != 0)
      in_context(fmt::format("node '{}'", printable(step.step->name)),
                 [&] { step.kernel.launch->on_device()->check_fault(slots); });
    slots = slots.subspan(platform_.device().info().alignment / sizeof(int32_t));
  }
  recorded.are_faults_clear = true;
}

void DeviceSession::run_stage(Replay::RecordedStage& recorded, const Frame& frame, const BoundSegment& bound,
                              const Stage& stage) {
  auto* const host_faults = reinterpret_cast<std::byte*>(recorded.host_faults.data());
  try {
    if (!std::exchange(recorded.are_faults_clear, false)) {
      std::ranges::fill(recorded.host_faults, 0);
      queue_->write(recorded.faults, host_faults);
    }
    for (const auto& [entries, on_device, is_sent] : page_tables_) {
      if (!is_sent && !entries.empty())
        queue_->write(first_part(on_device, entries), reinterpret_cast<const std::byte*>(entries.data()));
    }
    for (const BufferId buffer : stage.uploads) queue_->write(region_of(bound.device, buffer), frame.addresses[buffer]);
    if (frame.observer) {
      time_steps(recorded, std::span(bound.steps).subspan(stage.first_step, stage.end_step - stage.first_step),
                 frame.observer);
    } else {
      recorded.recording->replay();
    }
    for (const BufferId buffer : stage.downloads)
      queue_->read(frame.addresses[buffer], region_of(bound.device, buffer));
    queue_->read(host_faults, recorded.faults);
    queue_->finish();
  } catch (...) {
    finish_quietly(*queue_);
    throw;
  }
  for (PageTable& table : page_tables_) table.is_sent = true;
  check_faults(recorded, bound);
}

}  // namespace nybble::runtime
