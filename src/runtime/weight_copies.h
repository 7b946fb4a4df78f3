#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "base/fork_safe_mutex.h"
#include "compile/bind.h"

namespace nybble::runtime {

// Dequantised or transformed copies of weights, on the host or a device, which all of a model's sessions share. A step
// without its copy works in scratch, with the same result, so a copy may be refused or taken back at any time.
class WeightCopies {
 public:
  // Throws if there is no memory.
  using Make = FunctionRef<std::shared_ptr<const void>(const BoundStep& step, const Tensor& packed)>;

  explicit WeightCopies(MemoryMode mode) : mode_(mode) {}

  // What `attach` would come to hold for this segment alone.
  int64_t forecast(const Program& program, const BoundSegment& bound, int64_t room) const;

  // Gives the steps that want a copy one, as far as the room and the system allow.
  void attach(const Program& program, const Plan& plan, BoundSegment& bound, Make make);
  // Lets go of copies until the rest fit, and gives whether it had to. The room never grows again.
  bool shrink_room(int64_t room);
  void release_all();

 private:
  // The packed weights, the method and the form.
  using Key = std::tuple<const std::byte*, std::string_view, std::string>;

  struct Copy {
    std::shared_ptr<const void> memory;
    int64_t bytes;
  };

  int64_t wanted_bytes(const BoundStep& step) const;
  static Key key_of(const BoundStep& step, const Tensor& packed);

  MemoryMode mode_;
  mutable ForkSafeMutex mutex_;
  std::map<Key, Copy> copies_;
  int64_t bytes_ = 0;
  int64_t room_ = INT64_MAX;
};

}  // namespace nybble::runtime
