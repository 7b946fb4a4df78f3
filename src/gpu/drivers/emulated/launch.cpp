#include "gpu/drivers/emulated/launch.h"

#include <algorithm>
#include <bit>
#include <boost/context/detail/fcontext.hpp>
#include <cstring>

#include "base/error.h"
#include "base/memory.h"
#include "gpu/drivers/emulated/host_code.h"

namespace nybble::gpu::emulated {
namespace {

// Boost's bare switch. Its fibers unwind when they are dropped, which a kernel that has faulted cannot.
namespace fibers = boost::context::detail;

constexpr size_t kStackBytes = 128 << 10;
constexpr int kUnwritten = 0xff;

struct Range {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  Range(const void* start, int64_t bytes) : begin(reinterpret_cast<uintptr_t>(start)), end(begin + bytes) {}
  bool holds(const Range& other) const { return begin <= other.begin && other.end <= end; }
};

// Who has touched each byte of local memory since the last barrier.
class RaceDetector {
 public:
  explicit RaceDetector(int64_t bytes) : bytes_(bytes) {}

  void pass_barrier() { ++epoch_; }

  // Whether the access races with an earlier one.
  bool races(int item, size_t first, size_t count, bool is_write) {
    for (Uses& uses : std::span(bytes_).subspan(first, count)) {
      if (uses.epoch != epoch_) uses = {epoch_};
      const auto is_other = [item](int user) { return user != kNobody && user != item; };
      if (is_other(uses.writer) || (is_write && is_other(uses.reader))) return true;
      if (is_write) uses.writer = item;
      if (!is_write) uses.reader = is_other(uses.reader) ? kSeveral : item;
    }
    return false;
  }

 private:
  static constexpr int kNobody = -1;
  static constexpr int kSeveral = -2;

  struct Uses {
    uint64_t epoch = 0;
    int writer = kNobody;
    int reader = kNobody;
  };

  std::vector<Uses> bytes_;
  uint64_t epoch_ = 0;
};

class GroupRunner {
 public:
  explicit GroupRunner(const Call& call)
      : code_(static_cast<const HostCode&>(*call.code)),
        local_(code_.kernel().local_begin, code_.local_bytes()),
        detector_(code_.local_bytes()),
        items_(call.group_size),
        stacks_(allocate(call.group_size * kStackBytes)) {
    for (const Region& region : call.regions) {
      addresses_.push_back(HostMemory::address_of(region));
      regions_.emplace_back(addresses_.back(), region.bytes);
    }
    for (std::byte*& address : addresses_) arguments_.push_back(static_cast<void*>(&address));
    arguments_.push_back(const_cast<int32_t*>(call.params.data()));
    *code_.kernel().machine = &machine_;
    t_current = this;
  }

  void run_group(int group) {
    machine_.group_id = group;
    std::fill(code_.kernel().local_begin, code_.kernel().local_end, kUnwritten);
    for (size_t i = 0; i < items_.size(); ++i)
      items_[i] = {fibers::make_fcontext(stacks_.get() + (i + 1) * kStackBytes, kStackBytes, start_item)};
    while (true) {
      detector_.pass_barrier();
      for (size_t first = 0; first < items_.size(); first += kSubgroupLanes)
        run_subgroup(std::span(items_).subspan(first, std::min<size_t>(items_.size(), kSubgroupLanes)));
      const auto waiting = std::ranges::count(items_, State::at_barrier, &Item::state);
      if (waiting == 0) return;
      if (waiting != std::ssize(items_)) throw fault("some work-items end without reaching a barrier");
    }
  }

 private:
  enum class State : uint8_t { running, at_barrier, at_exchange, done, failed };

  struct Item {
    fibers::fcontext_t context = nullptr;
    State state = State::running;
    // Of an exchange.
    const void* own = nullptr;
    void* all = nullptr;
    int bytes = 0;
  };

  DeviceError fault(std::string_view cause) const {
    return DeviceError(fmt::format("in the kernel {}, {} (work-item {} of group {})", code_.entry(), cause,
                                   machine_.local_id, machine_.group_id));
  }

  // Until each of its lanes is done or at a barrier.
  void run_subgroup(std::span<Item> lanes) {
    while (true) {
      for (Item& lane : lanes) {
        machine_.local_id = static_cast<int>(&lane - items_.data());
        lane.context = fibers::jump_fcontext(lane.context, nullptr).fctx;
        if (lane.state == State::failed) throw fault(failure_);
      }
      const auto exchanging = std::ranges::count(lanes, State::at_exchange, &Item::state);
      if (exchanging == 0) return;
      if (exchanging != std::ssize(lanes)) throw fault("not every lane of a sub-group reaches a shuffle");
      for (const Item& lane : lanes) {
        for (size_t i = 0; i < lanes.size(); ++i)
          std::memcpy(static_cast<std::byte*>(lane.all) + i * lane.bytes, lanes[i].own, lane.bytes);
      }
    }
  }

  // The rest runs on a work-item's fiber.
  Item& item() { return items_[machine_.local_id]; }

  void pause(State state) {
    item().state = state;
    scheduler_ = fibers::jump_fcontext(scheduler_, nullptr).fctx;
  }

  void stop(const char* cause) {
    failure_ = cause;
    pause(State::failed);
  }

  static void start_item(fibers::transfer_t from) {
    t_current->scheduler_ = from.fctx;
    t_current->code_.kernel().run(t_current->arguments_.data());
    t_current->pause(State::done);
  }

  void exchange(const void* own, void* all, int bytes) {
    item() = {item().context, State::running, own, all, bytes};
    pause(State::at_exchange);
  }

  void check_access(const void* address, int bytes, bool is_write) {
    const Range access(address, bytes);
    if (Range(stacks_.get() + machine_.local_id * kStackBytes, kStackBytes).holds(access)) return;
    if (bytes <= 16 && std::has_single_bit(static_cast<unsigned>(bytes)) && access.begin % bytes != 0)
      return stop("an access is not aligned to its size");
    if (local_.holds(access)) {
      if (detector_.races(machine_.local_id, access.begin - local_.begin, bytes, is_write))
        stop("two work-items race in local memory");
      return;
    }
    if (std::ranges::any_of(regions_, [&](const Range& region) { return region.holds(access); })) return;
    if (is_write || !code_.has_constant_at(address))
      stop(is_write ? "a store is out of bounds" : "a load is out of bounds");
  }

  static inline thread_local GroupRunner* t_current = nullptr;

  const HostCode& code_;
  Range local_;
  RaceDetector detector_;
  std::vector<Item> items_;
  std::shared_ptr<std::byte> stacks_;
  std::vector<Range> regions_;
  std::vector<std::byte*> addresses_;
  std::vector<void*> arguments_;
  fibers::fcontext_t scheduler_ = nullptr;
  const char* failure_ = "";
  EmulatedMachine machine_ = {
      .barrier = [] { t_current->pause(State::at_barrier); },
      .exchange = [](const void* own, void* all, int bytes) { t_current->exchange(own, all, bytes); },
      .check_access = [](const void* address, int bytes,
                         bool is_write) { t_current->check_access(address, bytes, is_write); },
      .fail = [](const char* cause) { t_current->stop(cause); }};
};

void check_launch(const Call& call, const HostCode& code, const DeviceInfo& device) {
  const auto insist = [&](bool holds, std::string_view rule) {
    if (!holds) throw DeviceError(fmt::format("the launch of {} breaks a rule: {}", code.entry(), rule));
  };
  const EmulatedKernel& kernel = code.kernel();
  insist(call.group_size <= std::min(device.largest_group, code.largest_group()), "its work-group is too large");
  insist(call.groups > 0 && call.groups <= INT32_MAX, "its grid is empty or too large");
  insist(code.local_bytes() <= device.local_bytes, "it needs too much local memory");
  insist(kernel.argument_count == std::ssize(call.regions) + 1 &&
             kernel.argument_bytes[call.regions.size()] == std::ssize(call.params) * 4,
         "its arguments are not the kernel's");
  for (const Region& region : call.regions)
    insist(region.offset % device.alignment == 0 && region.texel == Texel::none,
           "a region is not a plain, aligned one");
}

}  // namespace

HostMemory::HostMemory(int64_t bytes) : Memory(bytes), bytes_(allocate(bytes)) {
  std::fill_n(bytes_.get(), bytes, std::byte{kUnwritten});
}

void launch(const Call& call, const DeviceInfo& device) {
  const auto& code = static_cast<const HostCode&>(*call.code);
  check_launch(call, code, device);
  const std::scoped_lock lock(code.mutex());
  GroupRunner runner(call);
  for (int group = 0; group < call.groups; ++group) runner.run_group(group);
}

}  // namespace nybble::gpu::emulated
