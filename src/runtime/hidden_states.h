#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace nybble::runtime {

// The output layer's inputs at a sequence's latest positions, which a prediction head reads. Those from the sequence's
// first unread token on are stale.
class HiddenStates {
 public:
  // It has at least so many of those that were stored in a row.
  static constexpr int64_t kKept = 256;

  int64_t first() const { return first_; }
  int64_t end() const { return first_ + std::ssize(values_) / width_; }
  std::span<const float> between(int64_t first, int64_t end) const {
    return std::span(values_).subspan((first - first_) * width_, (end - first) * width_);
  }

  // Those after `position` are forgotten, and all if it would leave a gap.
  void store(int64_t position, std::span<const float> rows, int64_t width) {
    if (position < first_ || position > end()) first_ = position;
    width_ = width;
    values_.resize((position - first_) * width_);
    values_.insert(values_.end(), rows.begin(), rows.end());
    if (end() - first_ <= 2 * kKept) return;
    first_ = end() - kKept;
    values_.erase(values_.begin(), values_.end() - kKept * width_);
  }

 private:
  int64_t first_ = 0;
  int64_t width_ = 1;
  std::vector<float> values_;
};

}  // namespace nybble::runtime
