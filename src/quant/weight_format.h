// The canonical weight format: a matrix with a row for each output channel. Along a row, input channels run fastest
// and a convolution's taps slowest. A weight is a code times a scale:
//
//   weight = row_factor * (scale * value(code) + offset)      one scale and offset for each group in a row
//
// The format's third part, what a layer does to its input first, is in input_transform.h.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "nybble/dtype.h"

namespace nybble {

inline constexpr std::array kCodeWidths = {2, 3, 4, 5, 6, 8};
constexpr int64_t kSmallestGroup = 16;
constexpr int64_t kWholeRow = 0;
constexpr int kMostGroupsPerBlock = 16;

// The zero of weights that store none.
constexpr int middle_code(int bits) { return 1 << (bits - 1); }

struct WeightShape {
  int64_t rows = 0;
  int64_t taps = 1;
  int64_t channels = 0;

  int64_t depth() const { return taps * channels; }
  int64_t size() const { return rows * depth(); }
  bool operator==(const WeightShape&) const = default;
};

// The values of up to 16 codes that are not evenly spaced.
using CodeTable = std::array<int8_t, 16>;

// The floats of 4 bits (E2M1), doubled so that they are integers.
constexpr CodeTable kDoubledFloat4 = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// A float of 8 bits (E4M3). The two codes for NaN, which no weights have, give the next size up: 480.
float float8_value(uint8_t code);
// A power of two (E8M0), as the bits of a bf16.
constexpr uint16_t power_of_two_as_bfloat(uint8_t code) { return code == 0 ? 0x40 : code << 7; }

// Where not every run of codes occurs, a backend may hold an index for each run. `signs` has only one size.
enum class Codebook : uint8_t { none, signs, iq1_s, iq1_m, iq2_xxs, iq2_xs, iq2_s, iq3_xxs, iq3_s };

// What is stored for each weight: a float, an integer, an 8-bit float, or an index into a table.
struct WeightCode {
  int bits = 0;                   // 0 for a float, which has no scale.
  bool counts_from_zero = false;  // An integer counts from 0, and not from the middle code.
  std::optional<CodeTable> table;
  DType dtype = DType::float32;  // Of a float.
  bool is_float8 = false;
  Codebook codebook = Codebook::none;

  static WeightCode floats(DType dtype) { return {.dtype = dtype}; }

  int zero() const { return counts_from_zero ? 0 : middle_code(bits); }
  float value(uint8_t code) const {
    return is_float8 ? float8_value(code) : static_cast<float>(table ? (*table)[code] : code - zero());
  }
  // The integers that it stands for are as cheap to multiply as plain codes of this width.
  int value_bits() const;
  // Whether the backends' kernels read it. Weights with any other are decoded to floats as they load.
  bool has_kernels() const;
  bool operator==(const WeightCode&) const = default;
};

// What is stored for each group of codes.
struct WeightScale {
  DType dtype = DType::float32;  // Of the offsets too.
  int64_t group = kWholeRow;     // Groups start afresh at each tap, so the last of a tap may be short.
  bool symmetric = true;         // There are neither zeros nor offsets.
  // With two levels, these many groups share a scale and an offset, and each has integer multiples of them.
  int groups_per_block = 1;
  int multiple_bits = 0;

  bool has_two_levels() const { return groups_per_block > 1; }
  bool operator==(const WeightScale&) const = default;
};

// Everything about a matrix but its contents.
struct WeightFormat {
  WeightShape shape;
  WeightCode code;
  WeightScale scale;

  bool is_coded() const { return code.bits != 0; }
  // Of the floats that it stores: its scales, or else the weights themselves.
  DType float_type() const { return is_coded() ? scale.dtype : code.dtype; }
  int64_t groups_per_row() const;
  // How many scales it stores for a row: one for each group, or with two levels for each block.
  int64_t levels_per_row() const { return groups_per_row() / scale.groups_per_block; }
  // The group that holds a row's weight for this tap and channel.
  int64_t group_of(int64_t tap, int64_t channel) const;
  // "fp16", "q4/32" or "q8/row symmetric"
  std::string text() const;
  bool operator==(const WeightFormat&) const = default;
};

}  // namespace nybble
