// Takes each choice's products from its slot, and adds its expert's bias. A work-item moves four of them.
#include "experts_groups_params.h"
#include "storage.cl"

KERNEL(experts_unsort, GLOBAL const float* products, GLOBAL const int* choices, GLOBAL const int* choice_slots,
       GLOBAL const float* bias, GLOBAL float* y, PARAMS(ExpertsGroupsParams) p) {
  const int fours = (p.outputs + 3) / 4;
  const int choice = GLOBAL_ID / fours;
  const int channel = GLOBAL_ID % fours * 4;
  if (choice >= p.choices) return;
  const int expert = choices[choice];
  if (expert < 0 || expert >= p.experts) return;
  float4 v = load_in_row(f32, products, choice_slots[choice] * p.outputs + channel, p.outputs - channel);
  if (p.has_bias != 0) v += load_in_row(f32, bias, expert * p.outputs + channel, p.outputs - channel);
  store_in_row(f32, y, choice * p.outputs + channel, p.outputs - channel, v);
}
