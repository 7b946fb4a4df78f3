#include "compile/tuner.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <new>

#include "compile/host_trial.h"
#include "plan/device_error.h"

namespace nybble {
namespace {

struct Effort {
  size_t most_variants;
  double seconds_each;  // After which a race stops, once it has had its fewest rounds.
  double budget;
};

constexpr Effort kQuickEffort = {4, 0.01, 3};
constexpr Effort kFullEffort = {16, 0.1, 30};

// A device's kernels must be compiled first.
constexpr double kDeviceBudgetFactor = 5;

constexpr size_t kFewestRounds = 3;
constexpr size_t kMostRounds = 31;
// A rival must be this much faster in three rounds out of four.
constexpr double kClearRatio = 0.96;
// Every model on a device shares one table. Past this size it starts afresh.
constexpr size_t kMostFindings = 5'000;

const Effort& effort_of(TuneMode mode) { return mode == TuneMode::full ? kFullEffort : kQuickEffort; }

double work_of(const std::vector<BoundStep*>& alike) {
  const Problem& problem = alike[0]->problem;
  const int64_t depth = problem.weights ? problem.weights->shape.depth() : 1;
  return static_cast<double>(problem.outputs[0].size) * static_cast<double>(depth * std::ssize(alike));
}

// Times launches in turns, so that a slow spell of the machine falls on all alike.
class Race {
 public:
  Race(Trial& trial, const std::function<double()>& clock, double seconds, double deadline)
      : trial_(trial), clock_(clock), seconds_(seconds), deadline_(deadline) {}

  // False if the deadline came first.
  bool run(std::span<const Launch* const> launches) {
    times_.assign(launches.size(), {});
    const double end = clock_() + seconds_;
    for (size_t round = 0; round < kMostRounds && (round < kFewestRounds || clock_() < end); ++round) {
      for (size_t i = 0; i < launches.size(); ++i) {
        trial_.cool_weights();
        const double start = clock_();
        if (start >= deadline_) return false;
        const std::optional<double> seconds = trial_.run(*launches[i]);
        times_[i].push_back(seconds ? *seconds : clock_() - start);
      }
    }
    return true;
  }

  // A quantile of one launch's time over the first's.
  double ratio(size_t launch, double quantile) const {
    std::vector<double> ratios = times_[launch];
    for (size_t round = 0; round < ratios.size(); ++round)
      ratios[round] = times_[0][round] > 0 ? ratios[round] / times_[0][round] : 1;
    std::ranges::sort(ratios);
    return ratios[static_cast<size_t>(quantile * static_cast<double>(ratios.size()))];
  }

 private:
  Trial& trial_;
  const std::function<double()>& clock_;
  double seconds_;
  double deadline_;
  std::vector<std::vector<double>> times_;
};

// The fastest of many is partly the luckiest, so it must then beat the first in a race of their own.
std::optional<size_t> clear_winner(Race& race, std::span<const Launch* const> launches) {
  if (!race.run(launches)) return std::nullopt;
  size_t best = 0;
  for (size_t i = 1; i < launches.size(); ++i) {
    if (race.ratio(i, 0.5) < std::min(kClearRatio, race.ratio(best, 0.5))) best = i;
  }
  if (best == 0) return 0;
  const Launch* const finalists[] = {launches[0], launches[best]};
  if (!race.run(finalists)) return std::nullopt;
  return race.ratio(1, 0.75) < kClearRatio ? best : 0;
}

std::vector<Variant> variants_of(const BoundStep& bound) {
  return bound.backend->variants(bound.step->method, bound.problem);
}

// Nothing if a device turns out not to run it.
std::optional<BoundKernel> kernel_for(const BoundStep& bound, const Variant& variant) {
  try {
    return bound.backend->bind_variant(bound.step->method, bound.problem, variant);
  } catch (const DeviceError&) {
    return std::nullopt;
  }
}

}  // namespace

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Tuner::Tuner(const Options& options, Store store, DeviceTrials device_trials, std::function<double()> clock)
    : options_(options), store_(std::move(store)), device_trials_(std::move(device_trials)), clock_(std::move(clock)) {
  if (options.tune != TuneMode::off) table_ = parse_table(store_.read().value_or(""));
}

TuningReport Tuner::report() const {
  if (!measures()) return {};
  const std::scoped_lock lock(mutex_);
  TuningReport report = report_;
  report.left_out = std::ssize(left_out_);
  return report;
}

void Tuner::choose(const Program& program, const Plan& plan, std::span<BoundStep> steps, int64_t room) {
  std::unique_lock lock(mutex_, std::defer_lock);
  if (measures()) {
    lock.lock();
    measure_new(program, plan, steps, room);
  }
  if (table_.empty()) return;
  for (BoundStep& bound : steps) apply(bound);
}

// Where memory is short, what a model needs must not depend on a timing.
bool Tuner::is_too_large(const BoundKernel& rival, const BoundStep& bound) const {
  return (options_.memory == MemoryMode::low || options_.memory_limit != 0) &&
         rival.launch->scratch_bytes() != bound.kernel.launch->scratch_bytes();
}

void Tuner::apply(BoundStep& bound) const {
  const auto found = table_.find(tuning_key(bound));
  if (found == table_.end() || bound.is_makeshift) return;
  // A finding may be for other sizes in the bucket, which other variants suit.
  const Variant& variant = found->second.variant;
  if (!bound.backend->offers(bound.step->method, bound.problem, variant)) return;
  std::optional<BoundKernel> kernel = kernel_for(bound, variant);
  if (!kernel || is_too_large(*kernel, bound)) return;
  bound.kernel = *std::move(kernel);
  bound.tuned = variant;
}

void Tuner::measure_new(const Program& program, const Plan& plan, std::span<BoundStep> steps, int64_t room) {
  std::map<std::string, Alike> by_key;
  for (BoundStep& bound : steps) {
    std::string key = tuning_key(bound);
    if (const auto known = table_.find(key); known != table_.end() && known->second.effort >= options_.tune) continue;
    if (bound.is_makeshift || !can_be_tried(plan, bound)) continue;
    if (by_key.contains(key) || bound.is_on_device() || variants_of(bound).size() > 1)
      by_key[std::move(key)].push_back(&bound);
  }
  std::vector<std::pair<std::string, Alike>> kinds(by_key.begin(), by_key.end());
  std::ranges::stable_sort(kinds, std::greater(), [](const auto& kind) { return work_of(kind.second); });

  const double usual_budget = effort_of(options_.tune).budget * (device_trials_ ? kDeviceBudgetFactor : 1);
  const double budget = options_.tune_budget > 0 ? options_.tune_budget : usual_budget;
  const double start = clock_();
  const double deadline = start + budget - report_.seconds;
  TuningTable found;
  const auto show_progress = [&](int64_t done) {
    if (options_.on_tuning) options_.on_tuning(done, std::ssize(kinds));
  };
  const auto finish = [&] {
    report_.seconds += clock_() - start;
    report_.measured += std::ssize(found);
    for (const auto& [key, finding] : found) left_out_.erase(key);
    if (!found.empty()) save(found);
    show_progress(std::ssize(kinds));
  };

  for (const auto& [key, alike] : kinds) left_out_.insert(key);
  if (kinds.empty() || start >= deadline) return;
  try {
    for (int64_t done = 0; done < std::ssize(kinds) && clock_() < deadline; ++done) {
      show_progress(done);
      const auto& [key, alike] = kinds[done];
      if (trial_bytes(plan, *alike[0]) > room) continue;
      if (const std::optional<Variant> best = measure_if_possible(program, plan, alike, deadline))
        table_[key] = found[key] = {*best, options_.tune};
    }
  } catch (...) {
    finish();  // A cancelled run keeps what it has found.
    throw;
  }
  finish();
}

// The run itself may still fit in memory, and a real fault will show again there.
std::optional<Variant> Tuner::measure_if_possible(const Program& program, const Plan& plan, const Alike& alike,
                                                  double deadline) {
  try {
    return measure(program, plan, alike, deadline);
  } catch (const Error&) {
    return std::nullopt;
  } catch (const std::bad_alloc&) {
    return std::nullopt;
  }
}

std::optional<Variant> Tuner::measure(const Program& program, const Plan& plan, const Alike& alike, double deadline) {
  const BoundStep& bound = *alike[0];
  const size_t most_variants = effort_of(options_.tune).most_variants;
  std::vector<Variant> variants = variants_of(bound);
  const Variant estimated = variants.at(0);
  variants.resize(std::min(variants.size(), most_variants));
  const std::optional<Variant> best = race_of(variants, program, plan, alike, deadline);
  if (!best) return std::nullopt;

  variants = bound.backend->neighbours(bound.step->method, bound.problem, *best);
  variants.insert(variants.begin(), *best);
  variants.resize(std::min(variants.size(), most_variants));
  Variant refined = race_of(variants, program, plan, alike, deadline).value_or(*best);
  if (refined != estimated) ++report_.changed;
  return refined;
}

// The first of the variants, unless another clearly beats it. Nothing if the deadline comes first.
std::optional<Variant> Tuner::race_of(std::span<const Variant> variants, const Program& program, const Plan& plan,
                                      const Alike& alike, double deadline) {
  if (variants.size() == 1) return variants[0];
  const BoundStep& bound = *alike[0];
  std::vector<std::pair<Variant, BoundKernel>> kernels;
  int64_t scratch_bytes = 0;
  for (const Variant& variant : variants) {
    if (bound.is_on_device() && clock_() >= deadline) return std::nullopt;
    std::optional<BoundKernel> kernel = kernel_for(bound, variant);
    if (!kernel) continue;
    scratch_bytes = std::max(scratch_bytes, kernel->launch->scratch_bytes());
    kernels.emplace_back(variant, *std::move(kernel));
  }
  if (kernels.empty()) return std::nullopt;

  const std::unique_ptr<Trial> trial = bound.is_on_device()
                                           ? device_trials_(program, plan, bound)
                                           : std::make_unique<HostTrial>(program, plan, alike, scratch_bytes);
  std::vector<const Launch*> launches;
  std::vector<Variant> entrants;
  for (const auto& [variant, kernel] : kernels) {
    if (clock_() >= deadline) return std::nullopt;
    if (trial->agrees(*kernel.launch)) {
      launches.push_back(kernel.launch.get());
      entrants.push_back(variant);
    } else {
      ++report_.wrong_answers;
    }
  }
  Race race(*trial, clock_, effort_of(options_.tune).seconds_each, deadline);
  const std::optional<size_t> winner = clear_winner(race, launches);
  return winner ? std::optional(entrants[*winner]) : std::nullopt;
}

// Another process may have added findings meanwhile.
void Tuner::save(const TuningTable& found) const {
  TuningTable all = parse_table(store_.read().value_or(""));
  if (all.size() + found.size() > kMostFindings) all.clear();
  for (const auto& [key, finding] : found) all[key] = finding;
  store_.write(table_text(all));
}

}  // namespace nybble
