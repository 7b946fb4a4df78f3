// Where a product's sums go: through the epilogue, or with SPLIT into partial sums of [split][row][quad].
#include "epilogue.cl"
#include "product_params.h"

#if SPLIT

#define PRODUCT_BUFFERS WEIGHTS w, GLOBAL float4 *partials
#define PASS_PRODUCT_BUFFERS w, partials

typedef int Destination;

FUNCTION Destination destination_of(PRODUCT_BUFFERS, const struct ProductParams p, int split, int quad) {
  return split * p.rows * p.conv.layer.group_quads + p.conv.layer.first_quad + quad;
}

FUNCTION void emit_sums(PRODUCT_BUFFERS, const struct ProductParams p, const Destination to, int row, float4 sums) {
  partials[to + row * p.conv.layer.group_quads] = sums;
}

#else

#define PRODUCT_BUFFERS LAYER_BUFFERS
#define PASS_PRODUCT_BUFFERS PASS_LAYER_BUFFERS

typedef struct Epilogue Destination;

FUNCTION Destination destination_of(PRODUCT_BUFFERS, const struct ProductParams p, int split, int quad) {
  return begin_epilogue(PASS_LAYER_BUFFERS, p.conv.layer, quad);
}

FUNCTION void emit_sums(PRODUCT_BUFFERS, const struct ProductParams p, const Destination to, int row, float4 sums) {
  finish_outputs(PASS_LAYER_BUFFERS, p.conv.layer, to, row, sums);
}

#endif

// `sums` are [ROWS][QUADS]. Those past the layer's edges are dropped.
FUNCTION void emit_tile(PRODUCT_BUFFERS, const struct ProductParams p, int split, int first_row, int first_quad,
                        int quad_step, PRIVATE const float4* sums) {
  UNROLL for (int q = 0; q < QUADS; ++q) {
    const int quad = first_quad + q * quad_step;
    if (quad >= p.conv.layer.quads) continue;
    const Destination to = destination_of(PASS_PRODUCT_BUFFERS, p, split, quad);
    UNROLL for (int r = 0; r < ROWS; ++r) {
      if (first_row + r < p.rows) emit_sums(PASS_PRODUCT_BUFFERS, p, to, first_row + r, sums[r * QUADS + q]);
    }
  }
}
