#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "base/fork_safe_mutex.h"
#include "compile/trial.h"
#include "compile/tuning_table.h"

namespace nybble {

struct TuningReport {
  // Kinds of step.
  int64_t measured = 0;
  int64_t changed = 0;   // For which a rival clearly beat the estimate's choice.
  int64_t left_out = 0;  // For want of time or memory.
  int64_t wrong_answers = 0;
  double seconds = 0;
};

double steady_seconds();

// Chooses among the variants that any backend offers, by what was measured before or is measured now. Any number of
// threads may share it.
class Tuner {
 public:
  // Where findings outlive the process.
  struct Store {
    std::function<std::optional<std::string>()> read;
    std::function<void(std::string_view)> write;
  };

  using DeviceTrials = std::function<std::unique_ptr<Trial>(const Program&, const Plan&, const BoundStep&)>;

  // The options must outlive it.
  Tuner(const Options& options, Store store, DeviceTrials device_trials = {},
        std::function<double()> clock = steady_seconds);

  // Gives each step its best kernel. Only a tuner that measures takes any time, and at most `room` bytes.
  void choose(const Program& program, const Plan& plan, std::span<BoundStep> steps, int64_t room = INT64_MAX);
  bool measures() const { return options_.tune == TuneMode::quick || options_.tune == TuneMode::full; }

  TuningReport report() const;

 private:
  using Alike = std::vector<BoundStep*>;

  bool is_too_large(const BoundKernel& rival, const BoundStep& bound) const;
  void measure_new(const Program& program, const Plan& plan, std::span<BoundStep> steps, int64_t room);
  std::optional<Variant> measure(const Program& program, const Plan& plan, const Alike& alike, double deadline);
  std::optional<Variant> race_of(std::span<const Variant> variants, const Program& program, const Plan& plan,
                                 const Alike& alike, double deadline);
  std::optional<Variant> measure_if_possible(const Program& program, const Plan& plan, const Alike& alike,
                                             double deadline);
  void save(const TuningTable& found) const;
  void apply(BoundStep& bound) const;

  const Options& options_;
  Store store_;
  DeviceTrials device_trials_;
  std::function<double()> clock_;
  // Taken only by a tuner that measures. Any other never changes.
  mutable ForkSafeMutex mutex_;
  TuningTable table_;
  TuningReport report_;
  std::set<std::string> left_out_;
};

}  // namespace nybble
