#include "cpu/micro/parts.h"

namespace nybble::cpu {

#ifdef NYBBLE_BASE_ISA
namespace NYBBLE_BASE_ISA {
Routines make_routines();
}
#endif

Routines NYBBLE_ISA::make_routines() {
#ifdef NYBBLE_BASE_ISA
  Routines routines = NYBBLE_BASE_ISA::make_routines();
  add_widening(routines.bytes);
#else
  Routines routines = {.lanes = NYBBLE_VECTOR_BYTES / 4};
  add_float_products(routines.floats);
  add_few_outputs(routines.floats);
  add_in_place_products(routines.floats);
  add_decoding(routines.coded);
  add_depthwise_and_pooling(routines.windows);
  add_winograd(routines.windows);
  add_elementwise(routines.rows);
  add_exact_maps(routines.rows);
  add_blending(routines.rows);
  add_reductions(routines.rows);
  add_extremes(routines.rows);
  add_copying(routines.rows);
  add_casts(routines.casts);
  add_recoding(routines.codes);
  add_norms(routines.norms);
  add_attention(routines.attention);
  add_coded_attention(routines.attention.coded);
  add_lone_query(routines.attention);
  add_recurrences(routines.recurrences);
#endif
  routines.isa = NYBBLE_ISA_NAME;
  add_integer_products(routines.coded);
  add_rounding(routines.coded);
  add_byte_products(routines.bytes);
  add_quantizing(routines.bytes);
  return routines;
}

}  // namespace nybble::cpu
