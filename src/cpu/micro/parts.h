// Each of the micro-kernels' source files fills in its part of one instruction set's Routines.
#pragma once

#include "cpu/micro/routines.h"

namespace nybble::cpu::NYBBLE_ISA {

void add_float_products(FloatRoutines& routines);
void add_bfloat_products(FloatRoutines& routines);
void add_few_outputs(FloatRoutines& routines);
void add_in_place_products(FloatRoutines& routines);
void add_byte_products(ByteProductRoutines& routines);
void add_quantizing(ByteProductRoutines& routines);
void add_widening(ByteProductRoutines& routines);
void add_recoding(CodeRoutines& routines);
void add_integer_products(CodedRoutines& routines);
void add_rounding(CodedRoutines& routines);
void add_decoding(CodedRoutines& routines);
void add_depthwise_and_pooling(WindowRoutines& routines);
void add_winograd(WindowRoutines& routines);
void add_elementwise(RowRoutines& routines);
void add_exact_maps(RowRoutines& routines);
void add_blending(RowRoutines& routines);
void add_reductions(RowRoutines& routines);
void add_extremes(RowRoutines& routines);
void add_copying(RowRoutines& routines);
void add_casts(CastRoutines& routines);
void add_norms(NormRoutines& routines);
void add_attention(AttentionRoutines& routines);
void add_coded_attention(CodedAttentionRoutines& routines);
void add_lone_query(AttentionRoutines& routines);
void add_recurrences(RecurrenceRoutines& routines);

Routines make_routines();

}  // namespace nybble::cpu::NYBBLE_ISA
