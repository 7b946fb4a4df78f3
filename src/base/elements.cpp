#include "base/elements.h"

#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "base/half.h"

namespace nybble {
namespace {

struct Half {
  uint16_t bits;
};
struct Bfloat {
  uint16_t bits;
};
struct Boolean {
  uint8_t byte;
};

template <class Visitor>
void visit_dtype(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::float32: return visitor(float{});
    case DType::float16: return visitor(Half{});
    case DType::bfloat16: return visitor(Bfloat{});
    case DType::float64: return visitor(double{});
    case DType::int8: return visitor(int8_t{});
    case DType::int16: return visitor(int16_t{});
    case DType::int32: return visitor(int32_t{});
    case DType::int64: return visitor(int64_t{});
    case DType::uint8: return visitor(uint8_t{});
    case DType::uint16: return visitor(uint16_t{});
    case DType::uint32: return visitor(uint32_t{});
    case DType::uint64: return visitor(uint64_t{});
    case DType::boolean: return visitor(Boolean{});
  }
}

template <class Stored>
auto as_number(Stored value) {
  if constexpr (std::is_same_v<Stored, Half>) {
    return half_to_float(value.bits);
  } else if constexpr (std::is_same_v<Stored, Bfloat>) {
    return bfloat_to_float(value.bits);
  } else if constexpr (std::is_same_v<Stored, Boolean>) {
    return static_cast<int>(value.byte != 0);
  } else {
    return value;
  }
}

// A float that narrows to 16 bits as `value` would in one step. Rounding to nearest twice could turn a near tie into a
// tie, so this rounds towards zero and marks any loss in the lowest bit.
template <class Number>
float round_to_odd(Number value) {
  const auto exact = static_cast<double>(value);
  const auto nearest = static_cast<float>(exact);
  if (nearest == exact || std::isnan(nearest)) return nearest;
  const uint32_t overshot = std::abs(nearest) > std::abs(exact) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - overshot) | 1);
}

template <class Stored, class Number>
Stored as_stored(Number value) {
  if constexpr (std::is_same_v<Stored, Half>) {
    return {float_to_half(round_to_odd(value))};
  } else if constexpr (std::is_same_v<Stored, Bfloat>) {
    return {float_to_bfloat(round_to_odd(value))};
  } else if constexpr (std::is_same_v<Stored, Boolean>) {
    return {static_cast<uint8_t>(value != 0)};
  } else if constexpr (std::is_integral_v<Stored> && std::is_floating_point_v<Number>) {
    using Limits = std::numeric_limits<Stored>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<Number>(Limits::min())) return Limits::min();
    if (value >= static_cast<Number>(Limits::max())) return Limits::max();
    return static_cast<Stored>(value);
  } else {
    return static_cast<Stored>(value);
  }
}

template <class Stored, class Number>
Number load_as(const void* elements, int64_t index) {
  return as_stored<Number>(
      as_number(load_unaligned<Stored>(static_cast<const std::byte*>(elements) + index * sizeof(Stored))));
}

template <class From, class To>
void convert(const void* source, std::byte* target, int64_t count) {
  for (int64_t i = 0; i < count; ++i) store_unaligned(target + i * sizeof(To), load_as<From, To>(source, i));
}

template <class Number>
Number load(DType dtype, const void* elements, int64_t index) {
  Number result{};
  visit_dtype(dtype, [&]<class Stored>(Stored) { result = load_as<Stored, Number>(elements, index); });
  return result;
}

template <class Number>
void store(DType dtype, void* elements, int64_t index, Number value) {
  visit_dtype(dtype, [&]<class Stored>(Stored) {
    store_unaligned(static_cast<std::byte*>(elements) + index * sizeof(Stored), as_stored<Stored>(value));
  });
}

}  // namespace

void convert_elements(DType from, const void* source, DType to, void* target, int64_t count) {
  if (count == 0) return;
  if (from == to) {
    std::memcpy(target, source, count * size_of(from));
    return;
  }
  visit_dtype(from, [&]<class From>(From) {
    visit_dtype(to, [&]<class To>(To) { convert<From, To>(source, static_cast<std::byte*>(target), count); });
  });
}

double load_double(DType dtype, const void* elements, int64_t index) { return load<double>(dtype, elements, index); }

int64_t load_integer(DType dtype, const void* elements, int64_t index) { return load<int64_t>(dtype, elements, index); }

void store_double(DType dtype, void* elements, int64_t index, double value) { store(dtype, elements, index, value); }

void store_integer(DType dtype, void* elements, int64_t index, int64_t value) { store(dtype, elements, index, value); }

}  // namespace nybble
