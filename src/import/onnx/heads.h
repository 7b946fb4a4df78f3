// The parts that attention operators share. Heads are [batch, heads, length, size].
#pragma once

#include "import/onnx/node.h"

namespace nybble::onnx {

struct Heads {
  Term queries;
  Term keys;
  Term values;
};

// An `x` of three axes has its heads side by side. One of four is heads already.
Term split_heads(const Term& x, int64_t count);
Term merge_heads(const Term& heads);

// Of each query head with its key head's matrix.
Term multiply_heads(const Term& rows, const Term& matrices);

// Scaled by the node's scale, or else by the usual one. A scale of 0 may stand for the usual one.
Term scaled_queries(const Call& call, const Term& queries, bool zero_is_usual);
Term scores_of(const Term& scaled_queries, const Term& keys);
Term soft_capped(const Call& call, const Term& scores);

// What is added to the scores, summed first so that the whole can be fused.
class ScoreBias {
 public:
  void add(const Term& term) { sum_ = sum_ ? sum_->cast(term.dtype()) + term : term; }
  void hide_unless(const Term& is_seen, double penalty = -kInfinity) { add(where(is_seen, 0.0, penalty)); }
  // Each row sees at most `reach` keys after or before its own. The first row's is at `past`.
  void hide_later_keys(const Dims& scores, const Term& past, int64_t reach = 0);
  void hide_earlier_keys(const Dims& scores, const Term& past, int64_t reach);
  Term applied_to(const Term& scores) const { return sum_ ? scores + sum_->cast(scores.dtype()) : scores; }
  // With zeros in the rows that see no key, where a softmax gives NaN.
  Term without_blind_rows(const Term& rows) const;

 private:
  std::optional<Term> sum_;
};

struct Rotation {
  Term cosines;  // These are [batch, length, pairs].
  Term sines;
  Dim turned;  // The elements after this many stay as they are.
  bool pairs_neighbours;
};

// From tables with a row for each position. `places` is [batch, length].
Rotation rotation_at(const Term& places, const Term& cosines, const Term& sines, bool pairs_neighbours);
Term turned_heads(const Term& heads, const Rotation& rotation);

}  // namespace nybble::onnx
