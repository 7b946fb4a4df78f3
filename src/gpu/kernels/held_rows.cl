// For a device with warps. TEAM work-items share a row, and each holds HELD fours of it in its registers.
#include "storage.cl"

#define TEAMS (GROUP_SIZE / TEAM)
#define TEAM_WARPS ((TEAM + 31) / 32)

// Where a work-item's n-th four starts in the row.
#define held_start(n) (4 * ((n) * TEAM + LOCAL_ID % TEAM))

// Every work-item must ask. Two sums in a row need `parts` of their own, with a float for each warp.
FUNCTION float row_sum(LOCAL float* parts, int local_id, float4 values) {
  float sum = sum_of(values);
  UNROLL for (int distance = 1; distance < min(TEAM, 32); distance *= 2) sum += warp_xor(sum, distance);
#if TEAM > 32
  if (local_id % 32 == 0) parts[local_id / 32] = sum;
  group_barrier();
  sum = parts[local_id / TEAM * TEAM_WARPS + local_id % TEAM_WARPS];
  UNROLL for (int distance = 1; distance < TEAM_WARPS; distance *= 2) sum += warp_xor(sum, distance);
#endif
  return sum;
}

// With zeros past the row's end.
#define load_held(storage, values, first, n)                                                                  \
  (held_start(n) < p.length ? load_in_row(storage, values, (first) + held_start(n), p.length - held_start(n)) \
                            : splat4(0.0f))
#define within_held(v, n) \
  (held_start(n) >= p.length ? splat4(0.0f) : RAGGED ? first_members(v, p.length - held_start(n), 0.0f) : (v))
