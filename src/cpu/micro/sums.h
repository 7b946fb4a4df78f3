// Sums along a row. Long ones go in blocks of a fixed size, combined in order in more precision.
#pragma once

#include "cpu/micro/combine.h"

namespace nybble::cpu::NYBBLE_ISA {

constexpr int kChains = 4;
constexpr int64_t kSumBlock = 1024;

// Combines term(index, access) over `count` floats, in several chains to hide the latency of each.
template <class Combiner, class Term>
[[gnu::always_inline, gnu::flatten]] inline float combine_run(int64_t first, int64_t count, Combiner combine,
                                                              Term term) {
  Floats chain[kChains];
  NYBBLE_UNROLL
  for (Floats& value : chain) value = splat(Combiner::kNeutral);
  const int64_t end = first + count;
  for (; first + kChains * kLanes <= end; first += kChains * kLanes) {
    NYBBLE_UNROLL
    for (int c = 0; c < kChains; ++c) chain[c] = combine(chain[c], term(first + c * kLanes, WholeVector{}));
  }
  Floats total = combine(combine(chain[0], chain[1]), combine(chain[2], chain[3]));
  for_each_vector(end - first, [&](int64_t i, auto access) {
    total = combine(total, access.keep(term(first + i, access), Combiner::kNeutral));
  });
  return across_lanes(total, combine)[0];
}

template <class Term>
NYBBLE_INLINE double sum_run(int64_t count, Term term) {
  double total = 0;
  for (int64_t first = 0; first < count; first += kSumBlock)
    total += combine_run(first, smaller(kSumBlock, count - first), Sum(), term);
  return total;
}

}  // namespace nybble::cpu::NYBBLE_ISA
