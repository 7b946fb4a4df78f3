#include "quant/weight_format.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/shape.h"

namespace nybble {

float float8_value(uint8_t code) {
  const int exponent = code >> 3 & 15;
  const int mantissa = (code & 7) + (exponent != 0 ? 8 : 0);
  const float size = static_cast<float>(mantissa << std::max(exponent, 1)) / 1024;
  return (code & 0x80) != 0 ? -size : size;
}

int WeightCode::value_bits() const {
  if (!table) return bits;
  int largest = 0;
  for (const int8_t entry : *table) largest = std::max(largest, std::abs(entry));
  if (largest > 63) return 8;
  return largest > 15 || bits == 3 ? 6 : 4;
}

bool WeightCode::has_kernels() const {
  if (bits == 0) return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::bfloat16;
  if (is_float8) return bits == 8 && !table;
  if (table) return bits >= 2 && bits <= 4 && value_bits() <= 2 * bits;
  return std::ranges::count(kCodeWidths, bits) == 1;
}

int64_t WeightFormat::groups_per_row() const {
  return scale.group == kWholeRow ? 1 : shape.taps * divide_up(shape.channels, scale.group);
}

int64_t WeightFormat::group_of(int64_t tap, int64_t channel) const {
  return scale.group == kWholeRow ? 0 : tap * divide_up(shape.channels, scale.group) + channel / scale.group;
}

std::string WeightFormat::text() const {
  if (is_coded()) {
    return fmt::format("{}{}/{}{}{}{}", code.is_float8 ? "fp" : "q", code.bits,
                       scale.group == kWholeRow ? "row" : std::to_string(scale.group),
                       scale.symmetric ? " symmetric" : "", scale.has_two_levels() ? " two-level" : "",
                       code.codebook != Codebook::none ? " codebook"
                       : code.table                    ? " table"
                                                       : "");
  }
  if (code.dtype == DType::bfloat16) return "bf16";
  return code.dtype == DType::float16 ? "fp16" : "fp32";
}

}  // namespace nybble
