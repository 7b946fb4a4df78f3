// Comparisons, selection and integer arithmetic. The plain loops are left to the compiler's vectoriser.
#include <type_traits>

#include "cpu/micro/parts.h"
#include "cpu/simd/simd.h"

// A result may take the place of its own operand, but of no other.
#ifdef __clang__
#define NYBBLE_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define NYBBLE_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace nybble::cpu::NYBBLE_ISA {
namespace {

template <class T>
struct Advancing {
  const T* first;
  NYBBLE_INLINE T operator[](int64_t index) const { return first[index]; }
};

template <class T>
struct Repeating {
  T value;
  NYBBLE_INLINE T operator[](int64_t /*index*/) const { return value; }
};

template <class T>
NYBBLE_INLINE const T* run_of(const MapRuns::Operand& operand, int64_t row) {
  return reinterpret_cast<const T*>(operand.first + row * operand.stride);
}

template <class T, class Visit>
NYBBLE_INLINE void with_run(const MapRuns::Operand& operand, int64_t row, const Visit& visit) {
  const T* const first = run_of<T>(operand, row);
  operand.repeats ? visit(Repeating<T>{*first}) : visit(Advancing<T>{first});
}

template <class T>
NYBBLE_INLINE T negated(T a) {
  return static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(a));
}

// Floats divide in vectors, and exactly while they have a few digits to spare. `Fits` is a type that holds both.
template <class Fits, class T>
NYBBLE_INLINE T quotient(T a, T b) {
  using Real = std::conditional_t<sizeof(Fits) <= 2, float, double>;
  const bool is_minus_one = std::is_signed_v<T> && b == static_cast<T>(-1);
  const T divisor = b + static_cast<T>(b == 0) + static_cast<T>(2 * is_minus_one);
  T result;
  if constexpr (sizeof(Fits) == sizeof(int64_t)) {
    result = a / divisor;
  } else {
    result = static_cast<Fits>(static_cast<Real>(static_cast<Fits>(a)) / static_cast<Real>(static_cast<Fits>(divisor)));
  }
  const T with_sign = is_minus_one ? negated(result) : result;
  return with_sign & negated(static_cast<T>(b != 0));
}

// Integers wrap on overflow, and dividing one by zero gives zero.
template <Function Kind, class Fits, class T>
NYBBLE_INLINE auto exact_result(T a, T b) {
  if constexpr (Kind == Function::equal) {
    return static_cast<uint8_t>(a == b);
  } else if constexpr (Kind == Function::less) {
    return static_cast<uint8_t>(a < b);
  } else if constexpr (Kind == Function::less_equal) {
    return static_cast<uint8_t>(a <= b);
  } else {
    using Bits = std::make_unsigned_t<decltype(+a)>;
    constexpr Bits kWidth = 8 * sizeof(T);
    const auto x = static_cast<Bits>(+a);
    const auto y = static_cast<Bits>(+b);
    if constexpr (Kind == Function::abs) return a > 0 || std::is_unsigned_v<T> ? a : negated(a);
    if constexpr (Kind == Function::negate) return negated(a);
    if constexpr (Kind == Function::add) return static_cast<T>(x + y);
    if constexpr (Kind == Function::subtract) return static_cast<T>(x - y);
    if constexpr (Kind == Function::multiply) return static_cast<T>(x * y);
    if constexpr (Kind == Function::divide) return quotient<Fits>(a, b);
    if constexpr (Kind == Function::modulo || Kind == Function::remainder) {
      const auto rest = static_cast<T>((x - static_cast<Bits>(quotient<Fits>(a, b)) * y) & (Bits{0} - (b != 0)));
      const bool has_other_sign = Kind == Function::modulo && std::is_signed_v<T> && rest != 0 && (rest ^ b) < 0;
      return static_cast<T>(static_cast<Bits>(rest) + (has_other_sign ? y : 0));
    }
    if constexpr (Kind == Function::min) return a < b ? a : b;
    if constexpr (Kind == Function::max) return a > b ? a : b;
    if constexpr (Kind == Function::bit_and) return static_cast<T>(x & y);
    if constexpr (Kind == Function::bit_or) return static_cast<T>(x | y);
    if constexpr (Kind == Function::bit_xor) return static_cast<T>(x ^ y);
    if constexpr (Kind == Function::shift_left) return static_cast<T>(y < kWidth ? x << y : 0);
    if constexpr (Kind == Function::shift_right)
      return static_cast<T>(y < kWidth ? a >> y : std::is_signed_v<T> ? a >> (kWidth - 1) : 0);
  }
}

template <Function Kind, class T, class Fits = T>
void map_exactly(const MapRuns& shared_runs) {
  const MapRuns runs = shared_runs;  // The compiler knows that no store changes a local copy.
  for (int64_t row = 0; row < runs.rows; ++row) {
    auto* const y = reinterpret_cast<decltype(exact_result<Kind, Fits>(T(), T()))*>(runs.y + row * runs.y_stride);
    const auto map = [y, count = runs.count](auto a, auto b) {
      NYBBLE_INDEPENDENT
      for (int64_t i = 0; i < count; ++i) y[i] = exact_result<Kind, Fits>(a[i], b[i]);
    };
    const T* const a = run_of<T>(runs.operands[0], row);
    const T* const b = run_of<T>(runs.operands[1], row);
    if (Kind < Function::add || (!runs.operands[0].repeats && !runs.operands[1].repeats)) {
      map(Advancing<T>{a}, Advancing<T>{b});
    } else {
      runs.operands[0].repeats ? map(Repeating<T>{*a}, Advancing<T>{b}) : map(Advancing<T>{a}, Repeating<T>{*b});
    }
  }
}

// Most int64 values are indices, which are small.
template <Function Kind, class T>
void divide_exactly(const MapRuns& runs) {
  if constexpr (sizeof(T) == sizeof(int64_t)) {
    uint64_t bits = 0;
    for (int64_t index = 0; index < 2 * runs.rows; ++index) {
      const MapRuns::Operand& operand = runs.operands[index % 2];
      const auto* const run = run_of<uint64_t>(operand, index / 2);
      for (int64_t i = 0, count = operand.repeats ? 1 : runs.count; i < count; ++i) bits |= run[i];
    }
    if (bits >> 31 == 0) return map_exactly<Kind, uint64_t, int32_t>(runs);
  }
  map_exactly<Kind, T>(runs);
}

template <class Stored>
void select_elements(const MapRuns& shared_runs) {
  const MapRuns runs = shared_runs;
  for (int64_t row = 0; row < runs.rows; ++row) {
    auto* const y = reinterpret_cast<Stored*>(runs.y + row * runs.y_stride);
    with_run<uint8_t>(runs.operands[0], row, [&](auto condition) {
      with_run<Stored>(runs.operands[1], row, [&](auto a) {
        with_run<Stored>(runs.operands[2], row, [=, count = runs.count](auto b) {
          NYBBLE_INDEPENDENT
          for (int64_t i = 0; i < count; ++i) {
            const Stored mask = negated(static_cast<Stored>(condition[i] != 0));
            y[i] = (a[i] & mask) | (b[i] & ~mask);
          }
        });
      });
    });
  }
}

template <class T>
ExactMap comparison_of(Function function) {
  if (function == Function::less) return map_exactly<Function::less, T>;
  return function == Function::less_equal ? map_exactly<Function::less_equal, T> : nullptr;
}

template <class T>
ExactMap exact_map_of(Function function) {
  using enum Function;
  using Bits = std::make_unsigned_t<T>;  // For those to which the sign makes no difference.
  switch (function) {
    case negate: return map_exactly<negate, Bits>;
    case add: return map_exactly<add, Bits>;
    case subtract: return map_exactly<subtract, Bits>;
    case multiply: return map_exactly<multiply, Bits>;
    case bit_and: return map_exactly<bit_and, Bits>;
    case bit_or: return map_exactly<bit_or, Bits>;
    case bit_xor: return map_exactly<bit_xor, Bits>;
    case shift_left: return map_exactly<shift_left, Bits>;
    case equal: return map_exactly<equal, Bits>;
    case select: return select_elements<Bits>;
    case abs: return map_exactly<abs, T>;
    case divide: return divide_exactly<divide, T>;
    case modulo: return divide_exactly < std::is_signed_v<T> ? modulo : remainder, T > ;
    case remainder: return divide_exactly<remainder, T>;
    case min: return map_exactly<min, T>;
    case max: return map_exactly<max, T>;
    case shift_right: return map_exactly<shift_right, T>;
    default: return comparison_of<T>(function);
  }
}

ExactMap find_exact_map(Function function, NumberType type) {
  if (type.kind == NumberType::Kind::real && function != Function::select) {
    if (type.bytes != sizeof(float)) return nullptr;
    return function == Function::equal ? map_exactly<Function::equal, float> : comparison_of<float>(function);
  }
  const bool is_signed = type.kind == NumberType::Kind::signed_integer;
  switch (type.bytes) {
    case 1: return is_signed ? exact_map_of<int8_t>(function) : exact_map_of<uint8_t>(function);
    case 2: return is_signed ? exact_map_of<int16_t>(function) : exact_map_of<uint16_t>(function);
    case 4: return is_signed ? exact_map_of<int32_t>(function) : exact_map_of<uint32_t>(function);
    default: return is_signed ? exact_map_of<int64_t>(function) : exact_map_of<uint64_t>(function);
  }
}

}  // namespace

void add_exact_maps(RowRoutines& routines) { routines.find_exact_map = find_exact_map; }

}  // namespace nybble::cpu::NYBBLE_ISA
