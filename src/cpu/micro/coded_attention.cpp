// Attention over a span of a coded KV cache, whose layout plan/kv_cache.h gives. Queries, and then the keys' weights,
// are rounded to 16 bits and multiplied by the codes as integers. Those sums are exact, so a row's result does not
// depend on the rows beside it.
#include "cpu/micro/key_weights.h"
#include "cpu/micro/parts.h"
#include "cpu/micro/small_product.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

constexpr int kCodedColumns = kFloatTileVectors * kLanes;
constexpr int kLargestShort = 32767;
// Below this, dividing by a vector's largest element could overflow. It rounds to zero.
constexpr float kSmallestExtreme = 1e-30f;

enum class Field : uint8_t { whole, low, high };

template <int Distance = 1>
NYBBLE_INLINE Floats butterflies_within(Floats x) {
  constexpr auto kEveryLane = std::make_integer_sequence<int, kLanes>();
  x = swap_lanes<Distance>(x, kEveryLane) + ((lane_numbers(kEveryLane) & Distance) != 0 ? -x : x);
  if constexpr (2 * Distance < kLanes) return butterflies_within<2 * Distance>(x);
  return x;
}

void rotate(float* x, int64_t size) {
  for (int64_t i = 0; i < size; i += kLanes) store(x + i, butterflies_within(load(x + i)));
  for (int64_t distance = kLanes; distance < (size & -size); distance *= 2) {
    for (int64_t i = 0; i < size; i += kLanes) {
      if ((i & distance) != 0) continue;
      const Floats first = load(x + i);
      const Floats second = load(x + i + distance);
      store(x + i, first + second);
      store(x + i + distance, first - second);
    }
  }
}

// As integers, NaN's bits are the largest of all, so it reaches the scale.
NYBBLE_INLINE float largest_magnitude(const float* x, int64_t count) {
  const auto larger = [](Ints a, Ints b) { return a > b ? a : b; };
  Ints largest{};
  for (int64_t i = 0; i < count; i += kLanes) largest = larger(largest, as<Ints>(abs(load(x + i))));
  return as<Floats>(across_lanes(largest, larger))[0];
}

// Gives the scale. `shorts` may be x.
NYBBLE_INLINE float round_to_shorts(const float* x, int64_t count, float most, void* shorts) {
  using Narrow = int16_t __attribute__((vector_size(kVectorBytes / 2)));
  const float largest = largest_magnitude(x, count);
  const float gain = largest >= kSmallestExtreme ? most / largest : 0;
  for (int64_t i = 0; i < count; i += kLanes)
    store(static_cast<std::byte*>(shorts) + 2 * i, __builtin_convertvector(round_to_ints(load(x + i) * gain), Narrow));
  return largest / most;
}

// The shorts take the floats' place, filled up with zeros to all that a row of codes holds. The scale follows them.
void round_query(float* x, int64_t size, KvCodes codes) {
  rotate(x, size);
  const auto most = static_cast<float>(smaller<int64_t>(kLargestShort, __INT32_MAX__ / 128 / size - 1));
  const float scale = round_to_shorts(x, size, most, x);
  for (int64_t pair = size / 2; pair < codes.row_bytes * 4 / codes.bits; ++pair) x[pair] = 0;
  x[codes.row_bytes * 4 / codes.bits] = scale;
}

// Byte i goes to `first[i / 2 * pair_stride + i % 2 * byte_stride]`. Gives the scale.
float store_codes(float* x, int64_t size, KvCodes codes, std::byte* first, int64_t pair_stride, int64_t byte_stride) {
  rotate(x, size);
  const float largest = largest_magnitude(x, size);
  Ints is_negative{};
  for (int64_t i = 0; i < size; i += kLanes) is_negative |= load(x + i) == -largest;
  const auto lowest = static_cast<float>(-(1 << (codes.bits - 1)));
  const float extreme = sum_lanes(is_negative) != 0 ? -largest : largest;
  const auto codes_at = [&](int64_t i) {
    const bool is_zero = i >= size || !(largest >= kSmallestExtreme);
    return is_zero ? Ints{} : round_to_ints(min(load(x + i) / (extreme / lowest), splat(-lowest - 1)));
  };
  for (int64_t i = 0; i < codes.row_bytes; i += kLanes) {
    const Ints bytes = codes.bits == 8 ? codes_at(i) : (codes_at(i) & 15) | (codes_at(i + codes.row_bytes) & 15) << 4;
    for (int lane = 0; lane < kLanes; ++lane)
      first[(i + lane) / 2 * pair_stride + lane % 2 * byte_stride] = static_cast<std::byte>(bytes[lane]);
  }
  return extreme / lowest / static_cast<float>(size & -size);
}

template <Field Part>
NYBBLE_INLINE Ints read_code_pairs(const std::byte* address) {
  const Ints pairs = load_int8_pairs(address);
  if constexpr (Part == Field::low) return as<Ints>(as<Shorts>(as<UnsignedShorts>(pairs) << 12) >> 12);
  return Part == Field::high ? as<Ints>(as<Shorts>(pairs) >> 4) : pairs;
}

// A lane is a column, and takes two steps of the depth at once. Strides are in bytes.
struct PairProduct {
  const std::byte* shorts;
  int64_t shorts_stride;
  const std::byte* codes;
  int64_t codes_stride;
  int64_t pairs;
  const std::byte* upcoming;
};

template <Field Part, int Rows, int Vectors>
NYBBLE_INLINE void add_pair_products(const PairProduct& product, Ints (&sums)[Rows][Vectors]) {
  const std::byte* codes = product.codes;
  for (int64_t pair = 0; pair < product.pairs; ++pair, codes += product.codes_stride) {
    if constexpr (Part != Field::high)
      fetch_ahead<Vectors * 2 * kLanes>(product.upcoming + pair * Vectors * 2 * kLanes);
    Ints columns[Vectors];
    NYBBLE_UNROLL
    for (int v = 0; v < Vectors; ++v) columns[v] = read_code_pairs<Part>(codes + v * 2 * kLanes);
    NYBBLE_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Ints both = Ints{} + load<int32_t>(product.shorts + r * product.shorts_stride + 4 * pair);
      NYBBLE_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] += multiply_short_pairs(both, columns[v]);
    }
  }
}

NYBBLE_INLINE const float* scales_after(const std::byte* codes, const AttentionSpan& span) {
  return reinterpret_cast<const float*>(codes + kSpanKeys * span.codes.row_bytes);
}

template <int Rows>
[[gnu::noinline]] void score_keys(const AttentionSpan& span, int64_t row, int key, float* scores) {
  const int64_t row_bytes = span.codes.row_bytes;
  const float* const queries = span.queries + row * span.query_stride;
  PairProduct product = {reinterpret_cast<const std::byte*>(queries),
                         span.query_stride * 4,
                         span.keys + key / kKeysPerTile * kKeysPerTile * row_bytes + key % kKeysPerTile * 2,
                         2 * kKeysPerTile,
                         row_bytes / 2,
                         span.values + key * row_bytes};
  fetch_ahead<kCodedColumns * 4>(span.values + kSpanKeys * row_bytes + key * 4);
  fetch_ahead<kCodedColumns * 4>(span.upcoming_keys + kSpanKeys * row_bytes + key * 4);
  Ints sums[Rows][kFloatTileVectors] = {};
  if (span.codes.bits == 8) {
    add_pair_products<Field::whole>(product, sums);
  } else {
    add_pair_products<Field::low>(product, sums);
    product.shorts += 2 * row_bytes;
    add_pair_products<Field::high>(product, sums);
  }
  const float* const query_scales = queries + row_bytes * 4 / span.codes.bits;
  NYBBLE_UNROLL
  for (int i = 0; i < Rows * kFloatTileVectors; ++i) {
    const int r = i / kFloatTileVectors;
    const int first = key + i % kFloatTileVectors * kLanes;
    const Floats scales = load(scales_after(span.keys, span) + first) * query_scales[r * span.query_stride];
    store(scores + r * kSpanKeys + first, to_floats(sums[r][i % kFloatTileVectors]) * scales);
  }
}

template <Field Part, int Rows, int Vectors>
[[gnu::noinline]] void sum_values(const PairProduct& product, const float* scales, float* results, int64_t stride) {
  Ints sums[Rows][Vectors] = {};
  add_pair_products<Part>(product, sums);
  NYBBLE_UNROLL
  for (int i = 0; i < Rows * Vectors; ++i)
    store(results + i / Vectors * stride + i % Vectors * kLanes,
          to_floats(sums[i / Vectors][i % Vectors]) * scales[i / Vectors]);
}

// A key that no row sees may never have been stored, so its scale may be anything.
NYBBLE_INLINE float round_weights(float* weights, const float* value_scales, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats weight = load(weights + i);
    store(weights + i, weight == 0 ? Floats{} : weight * load(value_scales + i));
  }
  return round_to_shorts(weights, count, kLargestShort, weights);
}

template <int Rows>
void attend_coded_tile(const AttentionSpan& span, int64_t row) {
  const KeyRange walked = keys_to_walk(span, row, Rows);
  if (walked.end == 0) return;
  alignas(kCacheLine) float scores[Rows * kSpanKeys];
  for (int key = walked.first / kCodedColumns * kCodedColumns; key < walked.end; key += kCodedColumns)
    score_keys<Rows>(span, row, key, scores);
  weigh_keys(span, row, Rows, walked, scores);

  const int first = walked.first / kLanes * kLanes;
  const int count = (walked.end - first + kLanes - 1) / kLanes * kLanes;
  float scales[Rows];
  for (int r = 0; r < Rows; ++r)
    scales[r] = round_weights(scores + r * kSpanKeys + first, scales_after(span.values, span) + first, count);

  const int64_t row_bytes = span.codes.row_bytes;
  const int64_t stride = span.value_stride + kStatisticsFloats;
  const auto sum_field = [&]<Field Part>(int64_t first_column, int64_t columns) {
    for (int64_t column = 0; column < columns; column += kCodedColumns) {
      const PairProduct product = {reinterpret_cast<const std::byte*>(scores + first),
                                   kSpanKeys * 4,
                                   span.values + first * row_bytes + 2 * column,
                                   2 * row_bytes,
                                   count / 2,
                                   span.upcoming_keys + column * count};
      with_constant<kFloatTileVectors>((columns - column) / kLanes, [&]<int Vectors>(Constant<Vectors>) {
        sum_values<Part, Rows, Vectors>(product, scales, span.results + row * stride + first_column + column, stride);
      });
    }
  };
  if (span.codes.bits == 8) return sum_field.template operator()<Field::whole>(0, row_bytes);
  sum_field.template operator()<Field::low>(0, row_bytes);
  sum_field.template operator()<Field::high>(row_bytes, span.value_stride - row_bytes);
}

void attend_coded(const AttentionSpan& span) {
  for_each_tile<kFloatTileRows>(span.rows,
                                [&]<int Rows>(Constant<Rows>, int64_t row) { attend_coded_tile<Rows>(span, row); });
}

}  // namespace

void add_coded_attention(CodedAttentionRoutines& routines) {
  routines = {.rotate = rotate, .round_query = round_query, .store_codes = store_codes, .attend = attend_coded};
}

}  // namespace nybble::cpu::NYBBLE_ISA
