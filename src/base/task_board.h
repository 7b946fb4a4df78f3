// How a team of threads shares out one job after another, with no lock and no meeting of all its members.
//
// Member 0 posts a job in one cache line, which the others poll. Each member owns a run of neighbouring tasks, and a
// line that says how many of those are taken and how many tasks it has finished. So a job costs a few writes for each
// member, and member 0 waits only for tasks that have begun: never for a thread that is asleep or has no core.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "base/memory.h"
#include "base/thread_pool.h"

namespace nybble {

struct Posting {
  // Each job's tickets lie past those of all earlier ones, so nothing needs resetting, and a late member takes nothing.
  uint64_t first_ticket = 0;
  int64_t tasks = 0;
  int members = 0;
};

// A test counts the writes through another `Counter`.
template <class Counter = std::atomic<uint64_t>>
class TaskBoard {
 public:
  // For member 0, once the last job is finished.
  Posting post(int64_t tasks, int members) {
    const Posting posting = {next_ticket_, tasks, members};
    next_ticket_ += tasks;
    for (int member = members; member < last_members_; ++member) due_ -= lines_[member].finished.load();
    for (int member = last_members_; member < members; ++member) due_ += lines_[member].finished.load();
    due_ += tasks;
    last_members_ = members;
    notice_.first_ticket.store(0, std::memory_order_release);
    notice_.sizes.store(static_cast<uint64_t>(tasks) << kMemberBits | members, std::memory_order_release);
    notice_.first_ticket.store(posting.first_ticket);
    return posting;
  }

  // The latest job, unless that is the one with this ticket.
  std::optional<Posting> posted_after(uint64_t seen_ticket) const {
    const uint64_t ticket = notice_.first_ticket.load();
    if (ticket <= seen_ticket) return std::nullopt;
    const uint64_t sizes = notice_.sizes.load();
    if (notice_.first_ticket.load() != ticket) return std::nullopt;
    return Posting{ticket, static_cast<int64_t>(sizes >> kMemberBits), static_cast<int>(sizes % (1U << kMemberBits))};
  }

  // Calls run(task) for a member's own tasks, and then for its neighbours', until `patience` of them in a row have
  // none left. The job cannot end during such a call.
  template <class Run>
  void work(const Posting& job, int member, int patience, const Run& run) {
    uint64_t finished = 0;
    for (int step = 0, in_vain = 0; step < job.members && in_vain <= patience; ++step) {
      const int owner = (member + step) % job.members;
      ++in_vain;
      while (const std::optional<int64_t> task = take(job, owner)) {
        run(*task);
        ++finished;
        in_vain = 0;
      }
    }
    Counter& total = lines_[member].finished;
    if (finished > 0) total.store(total.load() + finished);
  }

  // For member 0.
  bool is_finished() const {
    uint64_t finished = 0;
    for (int member = 0; member < last_members_; ++member) finished += lines_[member].finished.load();
    return finished == due_;
  }

 private:
  static constexpr int kMemberBits = 9;
  static_assert(kMostThreads < 1 << kMemberBits);

  struct alignas(kAlignment) Notice {
    Counter first_ticket = 0;  // 0 while the other changes.
    Counter sizes = 0;
  };

  struct alignas(kAlignment) Line {
    Counter next_ticket = 0;
    Counter finished = 0;
  };

  std::optional<int64_t> take(const Posting& job, int owner) {
    const uint64_t first = job.first_ticket + job.tasks * owner / job.members;
    const uint64_t end = job.first_ticket + job.tasks * (owner + 1) / job.members;
    Counter& next = lines_[owner].next_ticket;
    for (uint64_t seen = next.load(); std::max(seen, first) < end;) {
      const uint64_t ticket = std::max(seen, first);
      if (next.compare_exchange_weak(seen, ticket + 1)) return static_cast<int64_t>(ticket - job.first_ticket);
    }
    return std::nullopt;
  }

  Notice notice_;
  std::array<Line, kMostThreads> lines_;
  // Member 0's own.
  uint64_t next_ticket_ = 1;
  uint64_t due_ = 0;  // What the last job's members will have finished, in all.
  int last_members_ = 0;
};

}  // namespace nybble
