#pragma once

#include <cstdint>

#include "base/error.h"

namespace nybble::grammar {

// Bounds the time and memory that a stranger's schema or pattern can take. A step is about one state or edge.
class Budget {
 public:
  void spend(int64_t steps) {
    left_ -= steps;
    if (left_ < 0)
      fail("it is too complex. Lower its counts of repeats, or give fewer alternatives and combined patterns.");
  }

 private:
  int64_t left_ = 2'000'000;
};

}  // namespace nybble::grammar
