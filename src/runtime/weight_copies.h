#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "base/fork_safe_mutex.h"
#include "compile/bind.h"

namespace nybble::runtime {

// The dequantised copies of MemoryMode::high, which all of a model's sessions share. A step without its copy
// dequantises into scratch, with the same result, so a copy may be refused or taken back at any time.
class WeightCopies {
 public:
  // What `attach` would come to hold for this segment alone.
  static int64_t forecast(const Program& program, const Plan& plan, const BoundSegment& bound, int64_t room);

  // Gives the steps that want a copy one, as far as the room and the system allow.
  void attach(const Program& program, const Plan& plan, BoundSegment& bound);
  // Lets go of copies until the rest fit. The room never grows again.
  void shrink_room(int64_t room);
  // Whether there was any to let go of.
  bool release_all();

 private:
  // The packed weights, and the method.
  using Key = std::pair<const std::byte*, std::string_view>;

  struct Copy {
    std::shared_ptr<const std::byte> memory;
    int64_t bytes;
  };

  static Key key_of(const Program& program, const Plan& plan, const Step& step);

  ForkSafeMutex mutex_;
  std::map<Key, Copy> copies_;
  int64_t bytes_ = 0;
  int64_t room_ = INT64_MAX;
};

}  // namespace nybble::runtime
