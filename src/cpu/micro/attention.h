// What attention's micro-kernels are given.
#pragma once

#include <cstddef>
#include <cstdint>

namespace nybble::cpu {

// A span is one head's keys and values in a page of a KV cache, laid out as plan/kv_cache.h says.
constexpr int kSpanKeys = 256;
constexpr int kKeysPerTile = 64;

// A query's result over some keys is the sum of their values, each weighted by exp(score - largest), and then these.
// A total of 0 means that it saw no key, and then nothing else in it is valid.
constexpr int kLargestScore = 0;
constexpr int kTotalWeight = 1;
constexpr int kStatisticsFloats = 16;

struct KeyRange {
  int32_t first;
  int32_t end;
};

// Of a coded cache. For floats, both are 0.
struct KvCodes {
  int bits = 0;
  int64_t row_bytes = 0;
};

struct AttentionSpan {
  int64_t rows = 0;
  int64_t head_size = 0;
  int64_t value_stride = 0;
  float softcap = 0;
  const float* queries = nullptr;  // Turned and scaled. For codes, as `round_query` leaves them.
  int64_t query_stride = 0;
  const KeyRange* visible = nullptr;     // For each row. The keys between any two that rows see must have been stored.
  const float* const* biases = nullptr;  // Optional. For each row, one for each key up to the last that it sees.
  const std::byte* keys = nullptr;
  const std::byte* values = nullptr;
  const std::byte* upcoming_keys = nullptr;  // Only to be prefetched.
  bool is_half = false;
  KvCodes codes;
  float* results = nullptr;  // [rows][value_stride + kStatisticsFloats]
};

// One head of one query, over keys and values that stay where they are.
struct LoneQuery {
  const float* query = nullptr;
  int64_t head_size = 0;
  float scale = 1;
  int64_t key_count = 0;
  int64_t stride = 0;  // Between keys, and between values.
  const float* keys = nullptr;
  const float* values = nullptr;
  const float* biases = nullptr;  // Optional.
  float* scores = nullptr;        // Scratch for each key, filled up to whole vectors.
  float* y = nullptr;
};

// One token's angles.
struct Rope {
  const float* cosines = nullptr;
  const float* sines = nullptr;
  int64_t pairs = 0;
  bool turns_neighbours = false;
};

// Each `size` is a head's, filled up with zeros to a value's stride. All but `attend` overwrite x.
struct CodedAttentionRoutines {
  void (*rotate)(float* x, int64_t size);
  // There must be room for kStatisticsFloats more.
  void (*round_query)(float* x, int64_t size, KvCodes);
  float (*store_codes)(float* x, int64_t size, KvCodes, std::byte* first, int64_t pair_stride, int64_t byte_stride);
  // The results' sums are still rotated.
  void (*attend)(const AttentionSpan&);
};

struct AttentionRoutines {
  // y = gain * x, turned.
  void (*turn)(const float* x, const Rope&, int64_t head_size, float gain, float* y);
  // Each gives whether the numbers are within the range of their type.
  bool (*store_key)(const float* key, int64_t head_size, bool is_half, std::byte* column);
  bool (*store_value)(const float* value, int64_t head_size, int64_t value_stride, bool is_half, std::byte* row);
  void (*attend)(const AttentionSpan&);
  // Adds results over further keys to those in `merged`.
  void (*merge)(const float* results, int64_t rows, int64_t value_stride, float* merged);
  // Divides one row's sum by its total.
  void (*finish)(const float* merged, int64_t value_stride, int64_t head_size, float* y);
  void (*attend_alone)(const LoneQuery&);
  CodedAttentionRoutines coded;
};

}  // namespace nybble::cpu
