#include "cpu/micro/parts.h"

namespace nybble::cpu::NYBBLE_ISA {

Routines make_routines() {
  Routines routines = {.isa = NYBBLE_ISA_NAME, .lanes = NYBBLE_VECTOR_BYTES / 4};
  add_float_products(routines.floats);
  add_integer_products(routines.coded);
  add_conversions(routines.coded);
  add_depthwise_and_pooling(routines.windows);
  add_winograd(routines.windows);
  add_elementwise(routines.rows);
  add_reductions(routines.rows);
  add_norms(routines.norms);
  add_attention(routines.attention);
  return routines;
}

}  // namespace nybble::cpu::NYBBLE_ISA
