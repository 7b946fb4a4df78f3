// Cuts a step whose tensors are too large for a device into steps on parts of them.
#pragma once

#include <vector>

#include "plan/backend.h"

namespace nybble {

// The same operation on smaller operands, and where each of those starts in the whole one.
struct Piece {
  Problem problem;
  std::vector<Shape> input_starts;
  std::vector<Shape> output_starts;
};

// Leaving out packed weights, which have pieces of their own.
int64_t largest_operand_bytes(const Problem& problem);

// A larger tensor stays on the host. An input, a residual and an output may be there together, beside the weights.
inline int64_t largest_whole_operand(const DeviceMemory& device) {
  return std::min(device.largest_buffer, device.bytes / 4);
}

// Pieces that make up the outputs, and whose operands are each at most `largest_bytes`. Throws a DeviceError if there
// are none such.
std::vector<Piece> cut_into_pieces(const Problem& problem, int64_t largest_bytes);

}  // namespace nybble
