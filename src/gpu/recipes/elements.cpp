#include "gpu/recipes/elements.h"

#include <algorithm>
#include <numeric>

#include "base/elements.h"

namespace nybble::gpu {

std::string raw_type(int64_t bytes) {
  switch (bytes) {
    case 1: return "uchar";
    case 2: return "ushort";
    case 4: return "uint";
    case 8: return "uint64";
    default: return "uint4";
  }
}

std::string integer_type(DType dtype) {
  switch (dtype) {
    case DType::int8: return "signed char";
    case DType::int16: return "short";
    case DType::int32: return "int";
    case DType::int64: return "int64";
    default: return raw_type(static_cast<int64_t>(size_of(dtype)));
  }
}

std::string integer_literal(DType dtype, double value) {
  uint64_t stored = 0;
  store_double(dtype, &stored, 0, dtype == DType::boolean ? std::max(value, 0.0) : value);
  return fmt::format("{:#x}ul", static_cast<uint64_t>(load_integer(dtype, &stored, 0)));
}

Constants number_constants(DType dtype) {
  if (is_float(dtype)) return {{"X", storage_of(dtype)}};
  return {{"ELEMENT", integer_type(dtype)}, {"IS_BOOLEAN", flag(dtype == DType::boolean)}};
}

Constants moved_constants(DType from, DType to, int64_t together) {
  if (from != to) return {{"X", storage_of(from)}, {"Y", storage_of(to)}};
  return {{"ELEMENT", raw_type(together * static_cast<int64_t>(size_of(from)))}};
}

int64_t elements_moved_together(DType from, DType to, int64_t run) {
  constexpr int64_t kWidestMove = 16;
  return from == to ? std::gcd(run, kWidestMove / static_cast<int64_t>(size_of(from))) : 1;
}

bool has_no_float64(const Step& step) {
  const auto is_float64 = [](const Use& use) { return use.type.dtype == DType::float64; };
  return std::ranges::none_of(step.reads, is_float64) && std::ranges::none_of(step.writes, is_float64);
}

}  // namespace nybble::gpu
