// Checks of look-ups and matrix products that every backend must pass.
#pragma once

#include "conformance/layers.h"

namespace nybble::test {

// Of 71 rows each, in every format.
std::vector<Weights> lookup_tables();
void expect_right_rows(const Weights& table);
void expect_bad_indices_refused();

// The shapes of both operands.
std::vector<std::pair<Shape, Shape>> matmul_shapes();
void expect_right_product(const Shape& a, const Shape& b);

// A conv_case whose weights are an input. They must be dense fp32, with no row factors.
Case input_weights_case(const Layer& layer, const Weights& weights, uint32_t seed);

// Q4, at both extremes.
void expect_no_saturation(int bits);
void expect_nan_to_stay_in_its_row();

}  // namespace nybble::test
