// Rotary position embeddings. Each pair of a head's elements turns by its frequency times the token's position.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/builder.h"

namespace nybble::families {

struct Yarn {
  double factor = 1;
  double original_context = 0;
  // Pairs that turn this often within the original context keep their frequency, or are slowed by the whole factor.
  double fast_turns = 32;
  double slow_turns = 1;
  bool truncates = true;

  double attention_factor(double weight = 1) const;
};

// Far into a text, Ministral 3 multiplies its queries by 1 + rate * log(1 + floor(position / period)).
struct QueryGrowth {
  double rate = 0;
  int64_t period = 1;

  bool operator==(const QueryGrowth&) const = default;
};

// The arithmetic is fp32, as it is in transformers: at late positions the last bit of a frequency shows.
struct Rope {
  // `turned` elements of each head turn.
  static Rope plain(double theta, int64_t turned);

  void slow_down(double factor);
  void slow_down(std::span<const float> factors);
  void apply_yarn(const Yarn& yarn);
  void apply_llama3(double factor, double original_context, double slow_turns, double fast_turns);
  void apply_longrope(std::span<const float> short_factors, std::span<const float> long_factors,
                      int64_t original_context);

  bool operator==(const Rope&) const = default;

  double theta = 0;
  std::vector<float> frequencies;
  float attention_factor = 1;  // Multiplies the cosines and sines.
  int64_t reach = 0;           // The context that the scaling is for, where that can exceed the model's stated one.

  // A sequence that is longer than this takes the long frequencies, or with a dynamic factor, a larger theta.
  int64_t short_length = 0;
  std::vector<float> long_frequencies;
  float dynamic_factor = 0;

  QueryGrowth query_growth = {};
};

// Each [rows, turned / 2].
struct Rotation {
  ValueId cosines = kAbsent;
  ValueId sines = kAbsent;
};

// `positions` and `lengths` are a decoder's inputs. The first may also have a position for each pair, [rows, pairs].
Rotation add_rotation(Builder& builder, const Rope& rope, ValueId positions, ValueId lengths);

}  // namespace nybble::families
