#pragma once

#include "import/term.h"

namespace nybble::onnx {

// The samples that values are blended from, along one axis of an image. Both have the positions' axes, behind one for
// the taps. An index is a whole float, and may lie outside.
struct Taps {
  Term index;
  Term weight;
};

// The `reach` whole numbers on each side of each position, with how far they are from it as their weights.
inline Taps neighbours(const Term& position, const Dim& reach) {
  const Term steps = positions(position.builder(), 2 * reach, 0, position.rank() + 1).cast(position.dtype());
  const Term index = position.apply(Function::floor) + (steps - steps.size(reach - 1));
  return {index, (index - position).apply(Function::abs)};
}

// Keys' cubic kernel, for a distance of up to 2.
inline Term cubic_weight(const Term& distance, double a) {
  return where(distance <= 1.0, (distance * (a + 2) - (a + 3)) * distance * distance + 1.0,
               ((distance * a - 5 * a) * distance + 8 * a) * distance - 4 * a);
}

inline Taps linear_taps(const Term& position) {
  const auto [index, distance] = neighbours(position, 1);
  return {index, 1.0 - distance};
}

inline Taps cubic_taps(const Term& position, double a) {
  const auto [index, distance] = neighbours(position, 2);
  return {index, cubic_weight(distance, a)};
}

inline Term is_within(const Term& position, const Dim& size) {
  return both(0.0 <= position, position <= position.size(size - 1));
}
inline Term nearest_index(const Term& index, const Dim& size) {
  return clamped(index, 0.0, index.size(size - 1)).cast(DType::int32);
}

}  // namespace nybble::onnx
