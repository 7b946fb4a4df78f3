// Casts to and from float32, with the results of base/elements.h. The plain loops are left to the vectoriser.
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

void cast_from_booleans(const std::byte* source, int64_t count, std::byte* target) {
  const auto* __restrict x = reinterpret_cast<const uint8_t*>(source);
  auto* __restrict y = reinterpret_cast<float*>(target);
  for (int64_t i = 0; i < count; ++i) y[i] = static_cast<float>(smaller<int>(x[i], 1));
}

// It saturates, rounds towards zero, and takes NaN for 0.
template <int Lowest>
void cast_to_bytes(const std::byte* source, int64_t count, std::byte* target) {
  using Bytes [[gnu::vector_size(kLanes)]] = uint8_t;
  for_each_vector(count, [=](int64_t i, auto access) {
    const Floats x = access.read(reinterpret_cast<const float*>(source) + i);
    const Floats limited = clamp(is_nan(x) ? Floats{} : x, splat(Lowest), splat(Lowest + 255));
    const Bytes bytes = __builtin_convertvector(__builtin_convertvector(limited, Ints), Bytes);
    if (i + kLanes <= count) return store(target + i, bytes);
    __builtin_memcpy(target + i, &bytes, count - i);
  });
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
              .from_uint8 = cast_plainly<uint8_t, float>,
              .from_int8 = cast_plainly<int8_t, float>,
              .from_int16 = cast_plainly<int16_t, float>,
              .from_int32 = cast_plainly<int32_t, float>,
              .from_int64 = cast_plainly<int64_t, float>,
              .from_halves = cast_floats<Halves, SingleElements>,
              .to_uint8 = cast_to_bytes<0>,
              .to_int8 = cast_to_bytes<-128>,
              .to_halves = cast_floats<SingleElements, Halves>};
}

}  // namespace nybble::cpu::NYBBLE_ISA
