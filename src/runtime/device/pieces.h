// Cuts a step whose tensors are too large for a device into steps on parts of them.
#pragma once

#include <optional>
#include <vector>

#include "plan/problem.h"

namespace nybble::runtime {

// The same operation on smaller operands, and where each of those starts in the whole one.
struct Piece {
  Problem problem;
  std::vector<Shape> input_starts;
  std::vector<Shape> output_starts;
};

// Leaving out packed weights, which have pieces of their own.
int64_t largest_operand_bytes(const Problem& problem);

// Pieces that make up the outputs, and whose operands are each at most `largest_bytes`. Nothing if there are none such.
std::optional<std::vector<Piece>> cut_into_pieces(const Problem& problem, int64_t largest_bytes);

}  // namespace nybble::runtime
