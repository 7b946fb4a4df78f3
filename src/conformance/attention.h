// The heads on which every backend's attention is tested.
#pragma once

#include <cmath>

#include "conformance/cases.h"

namespace nybble::conformance {

struct Heads {
  const char* why;
  int64_t length;
  int64_t queries;
  int64_t keys;
  int64_t size;
  int64_t pairs = 0;
  bool turns_neighbours = false;
  int64_t window = 0;
  float softcap = 0;
  int64_t block = 0;  // Unless 0, a row sees to the end of its block of this many positions.
  bool has_biases = false;
  bool has_sinks = false;

  int32_t end_of(int64_t position) const {
    return static_cast<int32_t>(std::min((position / block + 1) * block, length));
  }
  Tensor biases() const { return random_floats({queries, length + 3}, 99); }
  Tensor sinks() const { return random_floats({queries}, 98, -3, 6); }
  Attention plain() const { return {{size, 3 / std::sqrt(static_cast<float>(size)), softcap, turns_neighbours}}; }
  CachedAttention cached(int64_t layer) const { return {plain().heads, layer, window}; }
};

// Lengths are below, at and past the edges of vectors, key tiles (64) and spans (256).
inline constexpr Heads kHeads[] = {
    {"one of everything", 1, 1, 1, 1},
    {"small heads in pairs", 70, 8, 4, 8, 4, true},
    {"three queries to a key", 64, 9, 3, 64, 32},
    {"neighbours, partly turned", 33, 2, 2, 80, 21, true},
    {"halves, partly turned, odd size", 17, 7, 1, 37, 11},
    {"a capped score", 40, 2, 1, 128, 64, false, 0, 1.5f},
    {"three spans", 520, 2, 1, 6, 3},
    {"a window that leaves spans behind", 530, 1, 1, 20, 0, false, 7},
    {"a window wider than a span", 600, 1, 1, 4, 2, true, 300},
};

// With the inputs that only CachedAttention has.
inline constexpr Heads kCachedHeads[] = {
    {"blocks that see ahead", 70, 4, 2, 16, 8, false, 0, 0, 9},
    {"blocks across spans, under a window", 290, 2, 1, 6, 0, false, 20, 0, 50},
    {"everything sees everything", 270, 1, 1, 8, 0, false, 0, 0, 270},
    {"biases by distance", 67, 3, 3, 12, 0, false, 0, 0, 0, true},
    {"biases over two spans, for shared keys", 262, 4, 2, 4, 0, false, 0, 0, 0, true},
    {"sinks, under a window", 150, 4, 2, 16, 8, false, 40, 0, 0, false, true},
};

// Tensor cores take whole blocks of 16 elements, and turn eight at a time.
inline constexpr Heads kTensorCoreHeads[] = {
    {"more queries to a key than a warp takes", 21, 20, 1, 16, 8},
    {"three pages", 530, 1, 1, 16, 8, true},
    {"neighbours, partly turned, in ten units", 66, 2, 2, 80, 20, true},
    {"halves, partly turned, under a window", 140, 3, 1, 48, 8, false, 70},
    {"the largest head", 9, 2, 1, 256, 128},
    {"blocks that see ahead, across tiles", 100, 2, 1, 32, 0, false, 0, 0, 45},
    {"biases by distance, on whole blocks", 67, 2, 2, 16, 0, false, 0, 0, 0, true},
};

// A query and each weight are rounded once, and values are at most 1.
constexpr double kAttentionRoundings = 3;

inline std::vector<Heads> heads_with_a_cache() {
  std::vector<Heads> heads(std::begin(kHeads), std::end(kHeads));
  heads.insert(heads.end(), std::begin(kCachedHeads), std::end(kCachedHeads));
  return heads;
}

// q, k, v, cosines and sines, with `rows` as their leading axes.
inline std::vector<std::optional<Tensor>> random_inputs(const Heads& heads, const Shape& rows, uint32_t seed) {
  const auto random_rows = [&](int64_t width) {
    Shape shape = rows;
    shape.push_back(width);
    return random_floats(shape, seed++);
  };
  std::vector<std::optional<Tensor>> inputs = {random_rows(heads.queries * heads.size),
                                               random_rows(heads.keys * heads.size),
                                               random_rows(heads.keys * heads.size)};
  inputs.resize(Attention::kInputCount);
  if (heads.pairs > 0) {
    inputs[Attention::kCosines] = random_rows(heads.pairs);
    inputs[Attention::kSines] = random_rows(heads.pairs);
  }
  return inputs;
}

// Values are at most 1, and an error in a score is a relative error in its weight. Scores are sums of `size` products.
inline double error_bound(const Heads& heads, double epsilon) {
  return 8 * epsilon * std::sqrt(heads.size) + kEpsilon * (16 + std::sqrt(heads.length));
}

// Feeds one sequence to layer 1 of a cache on the host, `chunk` tokens at a time, or the whole blocks that hold them.
Tensor run_cached(const Backend& backend, const Heads& heads, const std::vector<std::optional<Tensor>>& inputs,
                  DType dtype, int64_t chunk, int threads, int code_bits = 0);

}  // namespace nybble::conformance
