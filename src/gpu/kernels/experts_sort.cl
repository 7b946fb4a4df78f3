// CUDA only. A work-group gives one expert's choices their slots, in any order. It writes each slot's row of x, each
// choice's slot and each tile's expert. The first and the last are -1 where they are not used.
#include "experts_groups_params.h"
#include "fault.cl"

KERNEL(experts_sort, GLOBAL const int* choices, GLOBAL int* slot_rows, GLOBAL int* choice_slots,
       GLOBAL int* tile_experts, GLOBAL int* fault, PARAMS(ExpertsGroupsParams) p) {
  SHARED int counts[MOST_SORTED_EXPERTS];
  SHARED int first_tile;
  SHARED int taken;
  const int own = GROUP_ID;
  for (int expert = LOCAL_ID; expert <= own; expert += GROUP_SIZE) counts[expert] = 0;
  if (LOCAL_ID == 0) first_tile = taken = 0;
  group_barrier();
  for (int choice = LOCAL_ID; choice < p.choices; choice += GROUP_SIZE) {
    const int expert = choices[choice];
    if (expert >= 0 && expert <= own) atomicAdd(counts + expert, 1);
    if (own > 0 || (expert >= 0 && expert < p.experts)) continue;
    report_fault(fault, (int64)expert);
  }
  group_barrier();
  for (int expert = LOCAL_ID; expert < own; expert += GROUP_SIZE)
    atomicAdd(&first_tile, (counts[expert] + p.tile_rows - 1) / p.tile_rows);
  group_barrier();

  const int first_slot = first_tile * p.tile_rows;
  const int end_tile = first_tile + (counts[own] + p.tile_rows - 1) / p.tile_rows;
  for (int choice = LOCAL_ID; choice < p.choices; choice += GROUP_SIZE) {
    if (choices[choice] != own) continue;
    const int slot = first_slot + atomicAdd(&taken, 1);
    slot_rows[slot] = choice / p.choices_per_row;
    choice_slots[choice] = slot;
  }
  // The last expert also marks the tiles that none needs.
  const int marked_tiles = own == p.experts - 1 ? p.tiles : end_tile;
  for (int slot = first_slot + counts[own] + LOCAL_ID; slot < marked_tiles * p.tile_rows; slot += GROUP_SIZE)
    slot_rows[slot] = -1;
  for (int tile = first_tile + LOCAL_ID; tile < marked_tiles; tile += GROUP_SIZE)
    tile_experts[tile] = tile < end_tile ? own : -1;
}
