// Casts to and from float32, with the results of base/elements.h. The plain loops are left to the vectoriser.
#include <type_traits>

#include "cpu/micro/float_types.h"
#include "cpu/micro/parts.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

template <class From, class To>
void cast_plainly(const std::byte* source, int64_t count, std::byte* target) {
  const auto* __restrict x = reinterpret_cast<const From*>(source);
  auto* __restrict y = reinterpret_cast<To*>(target);
  for (int64_t i = 0; i < count; ++i) y[i] = static_cast<To>(x[i]);
}

// The vectoriser would widen them in two stages.
template <class Byte>
void cast_from_bytes(const std::byte* source, int64_t count, std::byte* target) {
  int64_t done = 0;
  for (; done + 4 * kLanes <= count; done += 4 * kLanes) {
    NYBBLE_UNROLL
    for (int64_t i = done; i < done + 4 * kLanes; i += kLanes)
      store(target + i * sizeof(float),
            to_floats(std::is_signed_v<Byte> ? load_int8(source + i) : load_uint8(source + i)));
  }
  cast_plainly<Byte, float>(source + done, count - done, target + done * sizeof(float));
}

void cast_from_booleans(const std::byte* source, int64_t count, std::byte* target) {
  const auto* __restrict x = reinterpret_cast<const uint8_t*>(source);
  auto* __restrict y = reinterpret_cast<float*>(target);
  for (int64_t i = 0; i < count; ++i) y[i] = static_cast<float>(smaller<int>(x[i], 1));
}

// Most instruction sets convert only 32-bit integers in vectors, so the quick loop is for when all are that small.
void cast_from_int64(const std::byte* source, int64_t count, std::byte* target) {
  const auto* __restrict x = reinterpret_cast<const int64_t*>(source);
  auto* __restrict y = reinterpret_cast<float*>(target);
  uint64_t high_bits = 0;
  for (int64_t i = 0; i < count; ++i) {
    high_bits |= static_cast<uint64_t>(x[i]) + (uint64_t{1} << 31);
    y[i] = static_cast<float>(static_cast<int32_t>(x[i]));
  }
  if (high_bits >> 32 != 0) cast_plainly<int64_t, float>(source, count, target);
}

// It saturates, rounds towards zero, and takes NaN for 0.
template <int Lowest>
[[gnu::flatten]] void cast_to_bytes(const std::byte* source, int64_t count, std::byte* target) {
  const auto narrowed = [](const std::byte* floats) {
    const auto steps = [=](int vector) {
      const Floats x = load(floats + vector * kVectorBytes);
      return __builtin_convertvector(clamp(is_nan(x) ? Floats{} : x, splat(Lowest), splat(Lowest + 255)), Ints) -
             Lowest;
    };
    return as<Bytes>(pack_bytes(steps(0), steps(1), steps(2), steps(3))) + static_cast<uint8_t>(Lowest);
  };
  int64_t done = 0;
  for (; done + kVectorBytes <= count; done += kVectorBytes)
    store(target + done, narrowed(source + done * sizeof(float)));
  if (done == count) return;
  std::byte last[kVectorBytes * sizeof(float)] = {};
  __builtin_memcpy(last, source + done * sizeof(float), (count - done) * sizeof(float));
  const Bytes bytes = narrowed(last);
  __builtin_memcpy(target + done, &bytes, count - done);
}

// As above. The quick loop is for when all are well within int32's range.
template <class Integer>
void cast_to_integers(const std::byte* source, int64_t count, std::byte* target) {
  const auto* __restrict x = reinterpret_cast<const float*>(source);
  auto* __restrict y = reinterpret_cast<Integer*>(target);
  Ints is_large{};
  for_each_vector(count, [&](int64_t i, auto access) { is_large |= ~(abs(access.read(x + i)) < 0x1p31f); });
  if (sum_lanes(is_large) == 0) {
    for (int64_t i = 0; i < count; ++i) y[i] = static_cast<int32_t>(x[i]);
    return;
  }
  constexpr auto kHighest = static_cast<Integer>(~uint64_t{0} >> (65 - 8 * sizeof(Integer)));
  constexpr auto kLimit = static_cast<float>(kHighest);
  for (int64_t i = 0; i < count; ++i) {
    if (__builtin_fabsf(x[i]) < kLimit) {
      y[i] = static_cast<Integer>(x[i]);
    } else {
      y[i] = x[i] > 0 ? kHighest : x[i] < 0 ? -kHighest - 1 : 0;
    }
  }
}

template <class From, class To>
void cast_floats(const std::byte* source, int64_t count, std::byte* target) {
  const auto* const x = reinterpret_cast<const typename From::Stored*>(source);
  auto* const y = reinterpret_cast<typename To::Stored*>(target);
  for_each_vector(count, [=](int64_t i, auto access) { To::write(y + i, From::read(x + i, access), access); });
}

}  // namespace

void add_casts(CastRoutines& routines) {
  using Halves = NarrowElements<FloatType::half>;
  routines = {.from_booleans = cast_from_booleans,
              .from_uint8 = cast_from_bytes<uint8_t>,
              .from_int8 = cast_from_bytes<int8_t>,
              .from_int16 = cast_plainly<int16_t, float>,
              .from_int32 = cast_plainly<int32_t, float>,
              .from_int64 = cast_from_int64,
              .from_halves = cast_floats<Halves, SingleElements>,
              .to_uint8 = cast_to_bytes<0>,
              .to_int8 = cast_to_bytes<-128>,
              .to_int32 = cast_to_integers<int32_t>,
              .to_int64 = cast_to_integers<int64_t>,
              .to_halves = cast_floats<SingleElements, Halves>};
}

}  // namespace nybble::cpu::NYBBLE_ISA
