#include "cpu/kernels/map.h"

#include "base/elements.h"

namespace nybble::cpu {
namespace {

NumberType number_type(DType dtype) {
  using enum NumberType::Kind;
  const bool is_signed =
      dtype == DType::int8 || dtype == DType::int16 || dtype == DType::int32 || dtype == DType::int64;
  return {is_float(dtype) ? real : is_signed ? signed_integer : unsigned_integer, static_cast<int>(size_of(dtype))};
}

// Null unless there is a vector routine.
CastRoutines::Cast cast_routine(const CastRoutines& casts, DType from, DType to) {
  if (from == DType::float32) {
    switch (to) {
      case DType::uint8: return casts.to_uint8;
      case DType::int8: return casts.to_int8;
      case DType::int32: return casts.to_int32;
      case DType::int64: return casts.to_int64;
      case DType::float16: return casts.to_halves;
      default: return nullptr;
    }
  }
  if (to != DType::float32) return nullptr;
  switch (from) {
    case DType::boolean: return casts.from_booleans;
    case DType::uint8: return casts.from_uint8;
    case DType::int8: return casts.from_int8;
    case DType::int16: return casts.from_int16;
    case DType::int32: return casts.from_int32;
    case DType::int64: return casts.from_int64;
    case DType::float16: return casts.from_halves;
    default: return nullptr;
  }
}

// The bytes of its results would have to be 0 or 1.
bool suits_booleans(Function function) {
  return function == Function::min || function == Function::max || function == Function::bit_xor ||
         function >= Function::equal;
}

}  // namespace

std::optional<Map> Map::find(const Formula::Part& part, DType dtype, const Routines& routines) {
  Map map;
  map.from_ = dtype;
  if (const auto* cast = std::get_if<Cast>(&part.op)) {
    map.to_ = cast->to;
    map.cast_ = cast_routine(routines.casts, dtype, cast->to);
    return map;
  }
  map.op_ = std::get<Elementwise>(part.op);
  const Function function = map.op_.function;
  if (dtype == DType::float32 && function < Function::bit_and) {
    map.of_floats_ = routines.rows.elementwise;
    return map;
  }
  if (dtype == DType::boolean && !suits_booleans(function)) return std::nullopt;
  map.exact_ = routines.rows.find_exact_map(function, number_type(dtype));
  return map.exact_ != nullptr ? std::optional(map) : std::nullopt;
}

void Map::operator()(const MapRuns& runs) const {
  if (exact_ != nullptr) return exact_(runs);
  const MapRuns::Operand& a = runs.operands[0];
  const MapRuns::Operand& b = runs.operands[1];
  if (of_floats_ != nullptr) {
    constexpr int64_t kFloatBytes = sizeof(float);
    return of_floats_(op_, {.rows = runs.rows,
                            .count = runs.count,
                            .y = reinterpret_cast<float*>(runs.y),
                            .y_stride = runs.y_stride / kFloatBytes,
                            .a = reinterpret_cast<const float*>(a.first),
                            .a_stride = a.stride / kFloatBytes,
                            .a_step = a.repeats ? 0 : 1,
                            .b = reinterpret_cast<const float*>(b.first),
                            .b_stride = b.stride / kFloatBytes,
                            .b_step = b.repeats ? 0 : 1});
  }
  for (int64_t row = 0; row < runs.rows; ++row) {
    const std::byte* const from = a.first + row * a.stride;
    std::byte* const to = runs.y + row * runs.y_stride;
    cast_ != nullptr ? cast_(from, runs.count, to) : convert_elements(from_, from, to_, to, runs.count);
  }
}

}  // namespace nybble::cpu
