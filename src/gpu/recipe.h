// One step at one size as plain data: which kernels to launch, and on which of the step's buffers.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <type_traits>
#include <vector>

#include "gpu/code_library.h"

namespace nybble::gpu {

// A kernel's buffer, before anything has memory.
struct Place {
  enum class Kind : uint8_t {
    none,
    input,    // Of the step, by index. One that is absent is a pointer that must not be followed.
    output,   // Likewise.
    weights,  // A WeightPiece, by index.
    scratch,
    derived,     // See Recipe.
    fault,       // Three ints; see kernels/fault.cl.
    kv_pages,    // All pages of the step's layer of the KV cache, each KvLayout::layer_page_bytes.
    page_table,  // Ints. Page p of the run's sequence s is the table[table[s] + p]-th of those.
  };

  Kind kind = Kind::none;
  int index = 0;
  // Only scratch has parts.
  int64_t offset = 0;
  int64_t bytes = 0;
  Texel texel = Texel::none;
  int steps_back = 0;  // In the recipe of joined steps, it is that of so many steps before the last.

  static Place input(size_t index) { return {Kind::input, static_cast<int>(index)}; }
  static Place output(size_t index = 0) { return {Kind::output, static_cast<int>(index)}; }

  bool operator==(const Place&) const = default;
};

struct Dispatch {
  Source source;
  int64_t groups = 0;  // With none, it is left out.
  std::vector<Place> buffers;
  std::vector<int32_t> params;
  // What its SHARED arrays take, so that one that cannot fit is not even compiled.
  int64_t local_bytes = 0;

  bool operator==(const Dispatch&) const = default;
};

// What a kernel makes of the weights alone, such as a dequantised copy. The model keeps it where the memory mode and
// the device allow. Otherwise it is made in scratch before each run, with the same result.
struct Derived {
  std::string form;  // Steps with the same weights and form may share it.
  int64_t bytes = 0;
  std::vector<Dispatch> dispatches;  // They may use only the weights and this.
};

struct Recipe {
  std::vector<Dispatch> dispatches;
  int64_t scratch_bytes = 0;
  Derived derived;
  // The relative error with which it rounds operands to 16 bits, for matrix units. Sums are fp32 all the same.
  double rounding = 0;
  // Throws the error for an index that a kernel has reported. Without it, a fault is a value that overflows fp16.
  std::function<void(int64_t index)> explain_fault;

  // `alignment` is the device's. The contents are left over from other steps.
  Place add_scratch(int64_t bytes, int64_t alignment) {
    const int64_t offset = (scratch_bytes + alignment - 1) / alignment * alignment;
    scratch_bytes = offset + bytes;
    return {Place::Kind::scratch, 0, offset, bytes};
  }
};

// `Params` is a kernel's struct.
template <class Params>
std::vector<int32_t> words_of(const Params& params) {
  static_assert(std::is_trivially_copyable_v<Params> && alignof(Params) == 4 && sizeof(Params) <= 512);
  std::vector<int32_t> words(sizeof(Params) / 4);
  std::memcpy(words.data(), &params, sizeof(Params));
  return words;
}

}  // namespace nybble::gpu
