// Attention over one span of keys. Each score is summed along the head and each output along the keys, in order, and a
// key that a row does not see adds an exact zero. So a row's result does not depend on the rows beside it.
#include "cpu/micro/key_weights.h"
#include "cpu/micro/parts.h"
#include "cpu/micro/small_product.h"
#include "cpu/simd/math.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

constexpr int kProductColumns = kFloatTileVectors * kLanes;
static_assert(kKeysPerTile % kProductColumns == 0);

template <class Cache, int Rows>
void attend_tile(const AttentionSpan& span, int64_t row) {
  const KeyRange walked = keys_to_walk(span, row, Rows);
  if (walked.end == 0) return;
  const int64_t stride = span.value_stride + kStatisticsFloats;
  float* const results = span.results + row * stride;
  alignas(kCacheLine) float scores[Rows * kSpanKeys];
  for (int key = walked.first / kProductColumns * kProductColumns; key < walked.end; key += kProductColumns) {
    const int64_t first_element = key / kKeysPerTile * span.head_size * kKeysPerTile + key % kKeysPerTile;
    multiply_small<Cache, Rows, kFloatTileVectors>(
        {span.queries + row * span.query_stride, span.query_stride, span.keys + first_element * Cache::kBytes,
         kKeysPerTile, span.head_size, scores + key, kSpanKeys},
        span.values + key * span.value_stride * Cache::kBytes);
  }
  weigh_keys(span, row, Rows, walked, scores);
  for (int64_t column = 0; column < span.value_stride; column += kProductColumns) {
    const SmallProduct product = {scores + walked.first,
                                  kSpanKeys,
                                  span.values + (walked.first * span.value_stride + column) * Cache::kBytes,
                                  span.value_stride,
                                  walked.end - walked.first,
                                  results + column,
                                  stride};
    with_constant<kFloatTileVectors>((span.value_stride - column) / kLanes, [&]<int Vectors>(Constant<Vectors>) {
      multiply_small<Cache, Rows, Vectors>(product, span.upcoming_keys + column * product.depth * Cache::kBytes);
    });
  }
}

void attend(const AttentionSpan& span) {
  for_each_tile<kFloatTileRows>(span.rows, [&]<int Rows>(Constant<Rows>, int64_t row) {
    span.is_half ? attend_tile<HalfCache, Rows>(span, row) : attend_tile<FloatCache, Rows>(span, row);
  });
}

void merge(const float* results, int64_t rows, int64_t value_stride, float* merged) {
  const int64_t stride = value_stride + kStatisticsFloats;
  for (const float* const end = results + rows * stride; results != end; results += stride, merged += stride) {
    const float* const added = results + value_stride;
    float* const so_far = merged + value_stride;
    if (added[kTotalWeight] == 0) continue;
    if (so_far[kTotalWeight] == 0) {
      for (int64_t i = 0; i < stride; i += kLanes) store(merged + i, load(results + i));
      continue;
    }
    const Floats largest = max(splat(so_far[kLargestScore]), splat(added[kLargestScore]));
    const Floats old_gain = exp_of_negative(so_far[kLargestScore] - largest);
    const Floats new_gain = exp_of_negative(added[kLargestScore] - largest);
    for (int64_t i = 0; i < value_stride; i += kLanes)
      store(merged + i, fma(load(results + i), new_gain, load(merged + i) * old_gain));
    so_far[kTotalWeight] = added[kTotalWeight] * new_gain[0] + so_far[kTotalWeight] * old_gain[0];
    so_far[kLargestScore] = largest[0];
  }
}

void finish(const float* merged, int64_t value_stride, int64_t head_size, float* y) {
  const float total = merged[value_stride + kTotalWeight];
  const Floats gain = splat(1 / total);
  for_each_vector(
      head_size, [&](int64_t i, auto vector) { vector.write(y + i, total == 0 ? Floats{} : load(merged + i) * gain); });
}

template <int... Lane>
NYBBLE_INLINE Floats each_twice(Floats x, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(x, x, (Lane / 2)...);
}

void turn(const float* x, const Rope& rope, int64_t head_size, float gain, float* y) {
  constexpr auto kEveryLane = std::make_integer_sequence<int, kLanes>();
  const int64_t pairs = rope.pairs;
  if (rope.turns_neighbours) {
    const Floats signs = (lane_numbers(kEveryLane) & 1) == 0 ? splat(-1) : splat(1);
    for_each_vector(2 * pairs, [&](int64_t i, auto vector) {
      const auto count = static_cast<int>(smaller<int64_t>(pairs - i / 2, kLanes));
      const Floats cosine = each_twice(load_first(rope.cosines + i / 2, count), kEveryLane);
      const Floats sine = each_twice(load_first(rope.sines + i / 2, count), kEveryLane) * signs;
      const Floats value = vector.read(x + i);
      vector.write(y + i, fma(swap_lanes<1>(value, kEveryLane), sine, value * cosine) * gain);
    });
  } else {
    for_each_vector(pairs, [&](int64_t i, auto vector) {
      const Floats cosine = vector.read(rope.cosines + i);
      const Floats sine = vector.read(rope.sines + i);
      const Floats first = vector.read(x + i);
      const Floats second = vector.read(x + pairs + i);
      vector.write(y + i, fma(second, -sine, first * cosine) * gain);
      vector.write(y + pairs + i, fma(first, sine, second * cosine) * gain);
    });
  }
  for_each_vector(head_size - 2 * pairs, [&](int64_t i, auto vector) {
    vector.write(y + 2 * pairs + i, vector.read(x + 2 * pairs + i) * gain);
  });
}

NYBBLE_INLINE void store_cached(void* address, Floats x, bool is_half) {
  is_half ? store_half(address, x) : store(address, x);
}

NYBBLE_INLINE bool fits_halves(const float* x, int64_t count) {
  constexpr float kLargestHalf = 65504;
  Ints overflows{};
  for_each_vector(count, [&](int64_t i, auto vector) { overflows |= abs(vector.read(x + i)) > kLargestHalf; });
  return sum_lanes(overflows) == 0;
}

template <class Element>
NYBBLE_INLINE void scatter_key(const float* key, int64_t head_size, std::byte* column) {
  for_each_vector(head_size, [&](int64_t first, auto vector) {
    Element elements[kLanes];
    store_cached(elements, vector.read(key + first), sizeof(Element) == 2);
    for (int64_t i = 0; i < smaller<int64_t>(head_size - first, kLanes); ++i)
      store(column + (first + i) * kKeysPerTile * int64_t{sizeof(Element)}, elements[i]);
  });
}

bool store_key(const float* key, int64_t head_size, bool is_half, std::byte* column) {
  is_half ? scatter_key<uint16_t>(key, head_size, column) : scatter_key<float>(key, head_size, column);
  return !is_half || fits_halves(key, head_size);
}

bool store_value(const float* value, int64_t head_size, int64_t value_stride, bool is_half, std::byte* row) {
  for (int64_t i = 0; i < value_stride; i += kLanes) {
    const Floats part =
        i < head_size ? load_first(value + i, static_cast<int>(smaller<int64_t>(head_size - i, kLanes))) : Floats{};
    store_cached(row + i * (is_half ? 2 : 4), part, is_half);
  }
  return !is_half || fits_halves(value, head_size);
}

}  // namespace

void add_attention(AttentionRoutines& routines) {
  routines = {.turn = turn,
              .store_key = store_key,
              .store_value = store_value,
              .attend = attend,
              .merge = merge,
              .finish = finish};
}

}  // namespace nybble::cpu::NYBBLE_ISA
