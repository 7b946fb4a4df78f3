// A template is a program from a stranger, so its time, memory and stack are all counted.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace nybble::text::jinja {

struct Limits {
  int64_t steps = 50'000'000;  // A step is about the cost of evaluating one operator.
  int64_t bytes = int64_t{256} << 20;
};

// While it lives, this thread's work counts against `limits`, and the functions below throw once they are passed.
class Budget {
 public:
  explicit Budget(const Limits& limits);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();
};

void spend(size_t steps);
inline void spend_on_copy(size_t bytes) { spend(1 + bytes / 128); }
inline void spend_on_scan(size_t bytes) { spend(1 + bytes / 16); }

// To be called before allocating `count` times `size` bytes, where the template chooses the numbers.
void require_room(size_t count, size_t size);

// The memory of the object that has this as a member.
class Lease {
 public:
  Lease() = default;
  Lease(const Lease& other) { resize(other.bytes_); }
  Lease(Lease&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
  Lease& operator=(Lease other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Lease();

  void resize(size_t bytes);

 private:
  size_t bytes_ = 0;
};

// One level of a recursion whose depth the template controls.
class Nesting {
 public:
  Nesting();
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting();
};

}  // namespace nybble::text::jinja
