#include "quant/weight_format.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/shape.h"

namespace nybble {

bool WeightCode::has_kernels() const {
  if (bits == 0) return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::bfloat16;
  return table ? bits == 4 : std::ranges::count(kCodeWidths, bits) == 1;
}

int64_t WeightFormat::groups_per_row() const {
  return scale.group == kWholeRow ? 1 : shape.taps * divide_up(shape.channels, scale.group);
}

int64_t WeightFormat::group_of(int64_t tap, int64_t channel) const {
  return scale.group == kWholeRow ? 0 : tap * divide_up(shape.channels, scale.group) + channel / scale.group;
}

std::string WeightFormat::text() const {
  if (is_coded()) {
    return fmt::format("q{}/{}{}{}{}", code.bits, scale.group == kWholeRow ? "row" : std::to_string(scale.group),
                       scale.symmetric ? " symmetric" : "", scale.has_two_levels() ? " two-level" : "",
                       code.table ? " table" : "");
  }
  if (code.dtype == DType::bfloat16) return "bf16";
  return code.dtype == DType::float16 ? "fp16" : "fp32";
}

}  // namespace nybble
