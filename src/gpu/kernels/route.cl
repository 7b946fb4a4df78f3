// A work-group chooses one row's experts. Each turn finds the first in order after the one that the last turn found.
#include "route_params.h"
#include "team.cl"

KERNEL(route, GLOBAL const float* ranks, GLOBAL const float* scores, GLOBAL int* choices, GLOBAL float* chosen_scores,
       PARAMS(RouteParams) p) {
  DECLARE_TEAM(team);
  const int first = GROUP_ID * p.experts;
  float last_rank = INFINITY;
  int last = -1;
  for (int turn = 0; turn < p.chosen; ++turn) {
    float best_rank = -INFINITY;
    int best = p.experts;
    for (int expert = LOCAL_ID; expert < p.experts; expert += GROUP_SIZE) {
      const float rank = isnan(ranks[first + expert]) ? -INFINITY : ranks[first + expert];
      const bool is_left = rank < last_rank || (rank == last_rank && expert > last);
      if (is_left && (rank > best_rank || best == p.experts)) {
        best_rank = rank;
        best = expert;
      }
    }
    last_rank = team_max(team, best_rank);
    last = -(int)team_max(team, (float)-(best_rank == last_rank ? best : p.experts));
    if (LOCAL_ID == 0) {
      choices[GROUP_ID * p.chosen + turn] = last;
      chosen_scores[GROUP_ID * p.chosen + turn] = scores[first + last];
    }
  }
}
