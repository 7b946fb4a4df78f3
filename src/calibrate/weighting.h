// How much an error in a layer's weights costs. With H the second moments of the layer's inputs, a row's error e adds
// e * H * transpose(e) to the mean square of its output.
#pragma once

#include <vector>

#include "calibrate/matrix.h"

namespace nybble::calibration {

// How far H is drawn away from what the samples gave, beyond what their number calls for.
struct Shrinkage {
  float isotropy = 0;  // Adds this many times the identity, in units of the mean input's square.
  // How channels go together differs from one kind of text to the next, so it is trusted less than their sizes.
  bool is_of_text = false;
};

// H, factored for rounding. A *column* is a place along a row of the weights, or one more for the bias, whose input is
// always 1. A *position* is a column's place in the factor. Rounding goes from the last position to the first, so the
// strongest inputs go first, and the bias takes up what is left.
struct Weighting {
  int64_t depth = 0;
  std::vector<int64_t> columns;    // At each position. Empty if nothing is known of the inputs; then H is the identity.
  Matrix factor;                   // As Algebra::factor leaves it.
  std::vector<float> error_sizes;  // At each position, the root of what an error costs when levels are chosen.

  bool is_known() const { return !columns.empty(); }
  bool has_bias() const { return std::ssize(columns) > depth; }

  // `moments` is the lower triangle of H, by column, from `samples` inputs. The fewer those are, the more it is drawn
  // towards its diagonal, so a singular H is safe. If H is all zero or not finite, nothing is known.
  static Weighting of(const View& moments, int64_t depth, int64_t samples, Shrinkage shrinkage, Algebra& algebra);
};

}  // namespace nybble::calibration
