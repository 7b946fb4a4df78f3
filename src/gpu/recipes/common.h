// What recipes of every kind use.
#pragma once

#include <algorithm>
#include <string>

#include "base/error.h"
#include "base/shape.h"
#include "gpu/methods.h"

namespace nybble::gpu {

inline bool any_request(const Request& /*request*/) { return true; }
inline double no_cost(const Request& /*request*/) { return 0; }

// A size for a kernel's parameters. Operands are small enough, but a product of sizes or an attribute may not be.
inline int to_int(int64_t value) {
  if (value < INT32_MIN || value > INT32_MAX) throw DeviceError("its sizes are beyond a kernel's 32-bit indices");
  return static_cast<int>(value);
}

// The work-groups that hold this many work-items.
inline int64_t groups_for(int64_t items, const Request& request) { return divide_up(items, request.group_size); }

// For kernels with a work-item for each element, or so.
constexpr int kPlainGroup = 128;

// For such a kernel beside the main one. A CPU's groups of one work-item would be too small for it.
inline int plain_group_size(const Request& request) {
  const bool is_serial = request.device().is_cpu && request.group_size == 1;
  return is_serial ? std::min(kPlainGroup, request.device().largest_group) : request.group_size;
}

inline std::string flag(bool holds) { return holds ? "1" : "0"; }

// The `fault` of a kernel that watches the range of what it stores in this type.
inline Place overflow_fault(DType stored) { return stored == DType::float16 ? Place{Place::Kind::fault} : Place(); }

// As kernels/storage.cl names it.
inline std::string storage_of(DType dtype) {
  if (dtype == DType::float16) return "f16";
  return dtype == DType::bfloat16 ? "bf16" : "f32";
}

}  // namespace nybble::gpu
