// Up to three linear layers on the same few rows, and perhaps the RMS norm before them. Each part is a layer, and has
// the `sum_panel` of linear_panel.cl or mma_panel.cl. A work-group takes one panel of one layer. If IS_GATED, its
// halves take the same panel of two, and the first is only the gate of the second.
#include "fault.cl"
#include "few_rows_params.h"
#include "functions.cl"
#include "panel_sums.cl"

#include EACH_PART

#define TEAMS (IS_GATED ? 2 : 1)
#define TEAM_SIZE (GROUP_SIZE / TEAMS)

#define LAYER(n)                                                                          \
  GLOBAL const uint4 *w##n, GLOBAL const float *bias##n, INPUT(RESIDUAL_##n) residual##n, \
      GLOBAL const float *slopes##n, INPUT(GATE_##n) gate##n, OUTPUT(Y_##n) y##n
#define PASS_LAYER(n) w##n, bias##n, residual##n, slopes##n, gate##n, y##n, fault, p.products[n].conv.layer

#if PARTS == 1
#define ALL_LAYERS LAYER(0)
#define FOR_EACH_LAYER(action) action(0)
#elif PARTS == 2
#define ALL_LAYERS LAYER(0), LAYER(1)
#define FOR_EACH_LAYER(action) action(0) action(1)
#else
#define ALL_LAYERS LAYER(0), LAYER(1), LAYER(2)
#define FOR_EACH_LAYER(action) action(0) action(1) action(2)
#endif

#define SUM_LAYER(n) \
  if (part == n) sum_panel_##n(x, gains, w##n, p.products[n], panel, LOCAL_ID % TEAM_SIZE, found[team]);

#define FINISH_LAYER(n)                                                                                              \
  if ((IS_GATED || part == n) && quad < p.products[n].conv.layer.quads) {                                            \
    const struct Epilogue_##n e = begin_epilogue_##n(PASS_LAYER(n), quad);                                           \
    const float4 sums = quad_total(found[IS_GATED ? n : 0], row, item % 8) * inverse_deviation;                      \
    values = values * output_values_##n(p.products[n].conv.layer, e, load_addends_##n(PASS_LAYER(n), e, row), sums); \
    if (!IS_GATED || n == 1) store_outputs_##n(PASS_LAYER(n), e, row, values);                                       \
  }

EARLY_KERNEL(few_rows, INPUT(X) x, GLOBAL const float* gains, GLOBAL int* fault, ALL_LAYERS, PARAMS(FewRowsParams) p) {
  SHARED float4 found[TEAMS][PANEL_SUMS];
  const int team = LOCAL_ID / TEAM_SIZE;
  int part = team;
  int panel = GROUP_ID;
  UNROLL for (int n = 0; n < PARTS - TEAMS; ++n) {
    const int panels = (p.products[n].conv.layer.quads + 7) / 8;
    if (part == n && panel >= panels) {
      panel -= panels;
      ++part;
    }
  }
  FOR_EACH_LAYER(SUM_LAYER);
  group_barrier();

  for (int item = LOCAL_ID; item < 8 * p.products[0].rows; item += GROUP_SIZE) {
    const int row = item / 8;
    const int quad = 8 * panel + item % 8;
    const float inverse_deviation =
        HAS_NORM ? 1.0f / sqrt(squares_total(found[0], row) / (float)p.products[0].conv.channels + p.epsilon) : 1.0f;
    float4 values = splat4(1.0f);
    FOR_EACH_LAYER(FINISH_LAYER);
  }
}
