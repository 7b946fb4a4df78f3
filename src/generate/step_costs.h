// What guessing tokens costs, in units of a step that reads one row.
#pragma once

#include <algorithm>
#include <cstdint>

namespace nybble::generate {

// The costs depend on the model, the machine and the text's length, so they follow the clock.
class StepCosts {
 public:
  // Of each further row, and of a step of the draft model.
  double row() const { return row_; }
  double draft() const { return draft_; }

  // A step of one sequence, with logits for all its rows.
  void note_step(int64_t rows, double seconds) {
    if (rows == 1) {
      step_seconds_ = step_seconds_ == 0 ? seconds : nearer(step_seconds_, seconds);
      row_ += (kUsualRow - row_) * kForgetting;
    } else if (step_seconds_ > 0) {
      row_ = std::clamp(nearer(row_, (seconds / step_seconds_ - 1) / static_cast<double>(rows - 1)), kLeastRow, 1.0);
    }
  }

  void note_draft(double seconds) {
    if (step_seconds_ > 0) draft_ = nearer(draft_, seconds / step_seconds_);
  }

 private:
  static constexpr double kUsualRow = 0.2;
  static constexpr double kLeastRow = 0.02;
  // Otherwise a cost that once looked too high would never be measured again.
  static constexpr double kForgetting = 0.002;

  // One step that was interrupted, or was the first of its size, moves an estimate only a little.
  static double nearer(double estimate, double sample) {
    return estimate + (std::clamp(sample, 0.0, 2 * estimate) - estimate) / 4;
  }

  double step_seconds_ = 0;
  double row_ = kUsualRow;
  double draft_ = kUsualRow;
};

// The tokens that a step is expected to give, and its cost. A guess pays if it raises their ratio.
struct Outlook {
  double tokens = 0;
  double cost = 0;

  bool pays(double chance, double its_cost) const { return chance * cost > its_cost * tokens; }
};

}  // namespace nybble::generate
