#pragma once

#include "base/error.h"

namespace nybble {

// For a float32 value that was to be stored as fp16, to save memory or time.
[[noreturn]] inline void fail_half_overflow(std::string_view what) {
  fail("{} is beyond 65504, the range of the fp16 that it is stored in. Set --precision high.", what);
}

}  // namespace nybble
