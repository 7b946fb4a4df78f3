// Weights whose codes no backend has kernels for.
#pragma once

#include "compile/harness.h"
#include "quant/bit_stream.h"
#include "quant/quantize.h"

namespace nybble::test {

inline std::vector<WeightCode> codes_without_kernels() {
  return {{.bits = 1}, {.bits = 7}, {.bits = 3, .table = CodeTable{-90, -40, -9, -1, 2, 11, 50, 127}}};
}

// Row r's weight k is (r + 1) / 64 * value((r + k) % codes).
inline Graph layer_with(const WeightCode& code) {
  constexpr int64_t kRows = 5;
  Weights weights = blank_weights({{kRows, 1, 64}, code, {}});
  for (int64_t row = 0; row < kRows; ++row) {
    std::vector<uint8_t> codes(64);
    for (int64_t k = 0; k < 64; ++k) codes[k] = (row + k) % (1 << code.bits);
    write_bit_stream(codes, code.bits, weights.data.mutable_data(), row * weights.row_stride);
    weights.scales.mutable_values<float>()[row] = static_cast<float>(row + 1);
    weights.row_factors.at(row) = 1.0f / 64;
  }
  TestBuilder b;
  const ValueId x = b.float_input("x", {3, 64});
  b.output("y", b.add(Conv{}, {x, b.graph().add_weights(weights, {kRows, 64})}));
  return b.graph();
}

}  // namespace nybble::test
