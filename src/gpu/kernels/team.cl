// A work-group that shares one row: its sums and maxima, through sub-groups if USES_SUBGROUPS. Every work-item must
// ask for each, and gets the result.
#include "storage.cl"

struct Team {
  LOCAL float* values;
  int lane;
#if USES_SUBGROUPS
  int subgroup;
  int subgroups;
  bool leads_subgroup;
#endif
};

// At the top of a kernel's body.
#if USES_SUBGROUPS
#define DECLARE_TEAM(team)              \
  SHARED float team_values[GROUP_SIZE]; \
  const struct Team team = {team_values, LOCAL_ID, SUBGROUP_ID, SUBGROUP_COUNT, SUBGROUP_LANE == 0}
#else
#define DECLARE_TEAM(team)              \
  SHARED float team_values[GROUP_SIZE]; \
  const struct Team team = {team_values, LOCAL_ID}
#endif

FUNCTION float team_join(float a, float b, bool is_max) { return is_max ? fmax(a, b) : a + b; }

FUNCTION float team_reduce(const struct Team team, float value, bool is_max) {
#if GROUP_SIZE > 1 && USES_SUBGROUPS
  value = is_max ? subgroup_max(value) : subgroup_sum(value);
  if (team.leads_subgroup) team.values[team.subgroup] = value;
  group_barrier();
  value = team.values[0];
  for (int i = 1; i < team.subgroups; ++i) value = team_join(value, team.values[i], is_max);
  group_barrier();
#elif GROUP_SIZE > 1
  UNROLL for (int distance = GROUP_SIZE / 2; distance > 0; distance /= 2) {
    if (team.lane >= distance && team.lane < 2 * distance) team.values[team.lane] = value;
    group_barrier();
    if (team.lane < distance) value = team_join(value, team.values[team.lane + distance], is_max);
  }
  if (team.lane == 0) team.values[0] = value;
  group_barrier();
  value = team.values[0];
#endif
  return value;
}

FUNCTION float team_sum(const struct Team team, float4 values) { return team_reduce(team, sum_of(values), false); }
FUNCTION float team_max(const struct Team team, float value) { return team_reduce(team, value, true); }

// A work-item's fours of a row. Those of one run are summed apart, which keeps a long row's rounding error small.
#define TEAM_STEP (4 * GROUP_SIZE)
#define TEAM_RUN (64 * TEAM_STEP)
#define FOR_FOURS(i, team, length) for (int i = 4 * (team).lane; i < (length); i += TEAM_STEP)
#define FOR_RUNS(start, team, length) for (int start = 4 * (team).lane; start < (length); start += TEAM_RUN)
#define FOR_FOURS_OF_RUN(i, start, length) for (int i = (start); i < min((start) + TEAM_RUN, length); i += TEAM_STEP)

// With `fill` past the row's end.
FUNCTION float4 within_row(float4 v, int count, float fill) { return RAGGED ? first_members(v, count, fill) : v; }
