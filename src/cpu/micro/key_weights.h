#pragma once

#include "cpu/micro/routines.h"

namespace nybble::cpu::NYBBLE_ISA {

// From the first key that any of these rows sees to the last; it ends at 0 if there is none. Their results are cleared.
KeyRange keys_to_walk(const AttentionSpan& span, int64_t first_row, int rows);

// For one tile of a span's rows, turns the scores of the keys in `walked` into exp(score - largest), or 0 where a row
// does not see the key, and writes the rows' statistics. `scores` is [rows][kSpanKeys].
void weigh_keys(const AttentionSpan& span, int64_t first_row, int rows, KeyRange walked, float* scores);

}  // namespace nybble::cpu::NYBBLE_ISA
