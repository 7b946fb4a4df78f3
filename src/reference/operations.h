#pragma once

#include "ir/indexing.h"
#include "reference/array.h"

namespace nybble::reference {

// One element of a function of one or two floats.
double evaluate(const Elementwise& op, double a, double b = 0);

// Between a grid's codes and their values. With no grid, each is the other.
double value_of(double code, ByteGrid grid);
double code_of(double value, ByteGrid grid);

void run(const Elementwise& op, const Call& call);
void run(const Cast& op, const Call& call);
void run(const Formula& op, const Call& call);
void run(const Reshape& op, const Call& call);
void run(const StridedView& view, const Call& call);
void run(const Concat& op, const Call& call);
void run(const Pad& op, const Call& call);
void run(const Gather& op, const Call& call);
void run(const Blend& op, const Call& call);
void run(const Scatter& op, const Call& call);
void run(const Cumulate& op, const Call& call);
void run(const TopIndices& op, const Call& call);
void run(const Suppress& op, const Call& call);
void run(const Reinterpret& op, const Call& call);
void run(const Recode& op, const Call& call);
void run(const Translate& op, const Call& call);
void run(const Fourier& op, const Call& call);
void run(const Random& op, const Call& call);
void run(const Iota& op, const Call& call);
void run(const Sizes& op, const Call& call);
void run(const Reduce& op, const Call& call);
void run(const MatMul& op, const Call& call);
void run(const Conv& op, const Call& call);
void run(const Pool& op, const Call& call);
void run(const Norm& op, const Call& call);
void run(const NormGradient& op, const Call& call);
void run(const Softmax& op, const Call& call);
void run(const Lookup& op, const Call& call);
void run(const Attention& op, const Call& call);
void run(const CachedAttention& op, const Call& call);
void run(const CachedConv& op, const Call& call);
void run(const Recurrence& op, const Call& call);
void run(const Route& op, const Call& call);
void run(const Experts& op, const Call& call);

}  // namespace nybble::reference
