// How far one model's results are from another's, summed over any number of runs.
#pragma once

#include <cstdint>
#include <span>

#include "nybble/tensor.h"

namespace nybble {

// Of one tensor.
struct Difference {
  double error_square = 0;
  double baseline_square = 0;
  double own_square = 0;
  double product = 0;
  int64_t elements = 0;            // That were compared.
  int64_t overflows = 0;           // Elements that are not finite where the baseline's are.
  int64_t baseline_overflows = 0;  // The baseline's NaNs, and its infinities that ours do not share.
  int64_t rows = 0;                // Along the last axis, where the baseline has no NaN.
  int64_t agreeing_rows = 0;       // Whose largest element is in the same place.
  int64_t mismatched_runs = 0;     // In which the shapes differed.

  void add(const Tensor& own, const Tensor& baseline);

  // The root mean square of the error, over the baseline's. It is infinite after an overflow.
  // These are NaN where there is nothing to go by.
  double error() const;
  double cosine() const;
  double agreement() const;
};

// Of a language model's predictions of the next token.
struct Divergence {
  double kl = 0;  // From the baseline's distribution, in nats.
  double surprise = 0;
  double baseline_surprise = 0;
  int64_t positions = 0;
  int64_t known_positions = 0;  // Whose next token is known.
  int64_t agreeing_positions = 0;

  // `next` is the token that follows, or -1.
  void add(std::span<const float> own, std::span<const float> baseline, int32_t next);
  Divergence& operator+=(const Divergence& other);

  double mean_kl() const;
  double perplexity() const;
  double baseline_perplexity() const;
  double agreement() const;
};

}  // namespace nybble
