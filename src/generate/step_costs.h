// What guessing tokens costs, in units of a step that reads one row.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace nybble::generate {

// The tokens that a step is expected to give, and its cost.
struct Outlook {
  double tokens = 0;
  double cost = 0;
};

// The costs depend on the model, the machine and the text's length, so they follow the clock.
class StepCosts {
 public:
  // From the share of the model's bytes that the draft model has. Small models get less of the memory's bandwidth.
  explicit StepCosts(double draft_share = 0) : draft_(kLeastRow + 1.25 * draft_share) {}

  // Of each further row, and of a step of the draft model.
  double row() const { return row_; }
  double draft() const { return draft_; }

  // By how much guessing has lately sped up the steps. A guess pays if it gives tokens faster than they do.
  double gain() const { return recent_.tokens / recent_.cost; }
  // The unit itself must be measured now and then.
  bool needs_plain_step() const { return plain_steps_ < kFirstPlainSteps || steps_since_plain_ >= kMostBetweenPlain; }

  // Relative to the same step without guesses.
  void note_outlook(Outlook step) {
    recent_ = {recent_.tokens * kFading + step.tokens, recent_.cost * kFading + step.cost};
  }

  // A step of one sequence, with logits for all its rows.
  void note_step(int64_t rows, double seconds) {
    if (rows == 1) {
      step_seconds_ =
          ++plain_steps_ <= kFirstPlainSteps ? std::min(step_seconds_, seconds) : nearer(step_seconds_, seconds);
      steps_since_plain_ = 0;
      row_ += (kUsualRow - row_) * kForgetting;
    } else if (plain_steps_ > 0) {
      ++steps_since_plain_;
      row_ = std::clamp(nearer(row_, (seconds / step_seconds_ - 1) / static_cast<double>(rows - 1)), kLeastRow, 1.0);
    }
  }

  void note_draft(double seconds) {
    if (plain_steps_ > 0) draft_ = nearer(draft_, seconds / step_seconds_);
  }

 private:
  static constexpr int64_t kFirstPlainSteps = 2;
  static constexpr int64_t kMostBetweenPlain = 48;
  static constexpr double kFading = 0.9;
  static constexpr double kUsualRow = 0.2;
  static constexpr double kLeastRow = 0.02;
  // Otherwise a cost that once looked too high would never be measured again.
  static constexpr double kForgetting = 0.002;

  // One step that was interrupted, or was the first of its size, moves an estimate only a little.
  static double nearer(double estimate, double sample) {
    return estimate + (std::clamp(sample, 0.0, 2 * estimate) - estimate) / 4;
  }

  double step_seconds_ = std::numeric_limits<double>::infinity();
  int64_t plain_steps_ = 0;
  int64_t steps_since_plain_ = 0;
  Outlook recent_ = {1 / (1 - kFading), 1 / (1 - kFading)};
  double row_ = kUsualRow;
  double draft_;
};

}  // namespace nybble::generate
