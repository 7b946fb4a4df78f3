// Rows of a packed matrix. A work-item makes four channels of one row, if that row is in this piece of the weights.
// INDEX is the indices' type. With RAGGED, a row is not a whole number of fours.
#include "fault.cl"
#include "lookup_params.h"
#include "weights.cl"

KERNEL(lookup, GLOBAL const INDEX* indices, WEIGHTS w, OUTPUT(Y) y, GLOBAL int* fault, PARAMS(LookupParams) p) {
  const int fours = (p.channels + 3) / 4;
  const int item = GLOBAL_ID / fours;
  const int k = GLOBAL_ID % fours * 4;
  if (item >= p.count) return;

  const int64 index = indices[item];
  float4 values = splat4(0.0f);
  if (index < 0 || index >= p.layer.outputs) {
    report_fault(fault, index);
  } else {
    const int quad = (int)index / 4 - p.layer.first_quad;
    if (quad < 0 || quad >= p.layer.quads) return;
    const int column = weight_column(p.layer, quad);
    const int i = (int)index % 4;
    float4 weights[4];
    load_weights4(w, p.layer, column, k, weights);
    values = make_float4(member_of(weights[0], i), member_of(weights[1], i), member_of(weights[2], i),
                         member_of(weights[3], i)) *
             member_of(load_factors(w, p.layer, column), i);
  }
  store_in_row(Y, y, item * p.channels + k, p.channels - k, values);
}
