// Winograd's F(TILE x TILE, 3 x 3) for a TILE of 2 or 4, at the points 0, 1, -1, 2, -2 and infinity. Each transform is
// along one axis of a square: it reads and writes elements that are `step` apart.
#include "winograd_params.h"

#define SIDE (TILE + 2)
#define POINTS (SIDE * SIDE)

struct WinogradTile {
  int image;
  int row;
  int column;
};

FUNCTION struct WinogradTile winograd_tile(const struct WinogradParams p, int tile) {
  const struct WinogradTile at = {tile / p.tiles_across / p.tiles_down, tile / p.tiles_across % p.tiles_down * TILE,
                                  tile % p.tiles_across * TILE};
  return at;
}

#if TILE == 2

FUNCTION void transform_inputs(PRIVATE float4* v, int step) {
  const float4 d[SIDE] = {v[0], v[step], v[2 * step], v[3 * step]};
  v[0] = d[0] - d[2];
  v[step] = d[1] + d[2];
  v[2 * step] = d[2] - d[1];
  v[3 * step] = d[1] - d[3];
}

FUNCTION void transform_weights(PRIVATE float4* v, int step) {
  const float4 g[3] = {v[0], v[step], v[2 * step]};
  v[step] = (g[0] + g[2] + g[1]) * 0.5f;
  v[2 * step] = (g[0] + g[2] - g[1]) * 0.5f;
  v[3 * step] = g[2];
}

FUNCTION void transform_sums(PRIVATE float4* v, int step) {
  v[0] += v[step] + v[2 * step];
  v[step] -= v[2 * step] + v[3 * step];
}

#else

FUNCTION void transform_inputs(PRIVATE float4* v, int step) {
  const float4 d[SIDE] = {v[0], v[step], v[2 * step], v[3 * step], v[4 * step], v[5 * step]};
  const float4 even_at_one = d[4] - 4.0f * d[2];
  const float4 odd_at_one = d[3] - 4.0f * d[1];
  const float4 even_at_two = d[4] - d[2];
  const float4 odd_at_two = 2.0f * (d[3] - d[1]);
  v[0] = 4.0f * d[0] - 5.0f * d[2] + d[4];
  v[step] = even_at_one + odd_at_one;
  v[2 * step] = even_at_one - odd_at_one;
  v[3 * step] = even_at_two + odd_at_two;
  v[4 * step] = even_at_two - odd_at_two;
  v[5 * step] = 4.0f * d[1] - 5.0f * d[3] + d[5];
}

FUNCTION void transform_weights(PRIVATE float4* v, int step) {
  const float4 g[3] = {v[0], v[step], v[2 * step]};
  const float4 even_at_two = g[0] + 4.0f * g[2];
  v[0] = g[0] * 0.25f;
  v[step] = (g[0] + g[2] + g[1]) * (-1.0f / 6.0f);
  v[2 * step] = (g[0] + g[2] - g[1]) * (-1.0f / 6.0f);
  v[3 * step] = (even_at_two + 2.0f * g[1]) * (1.0f / 24.0f);
  v[4 * step] = (even_at_two - 2.0f * g[1]) * (1.0f / 24.0f);
  v[5 * step] = g[2];
}

FUNCTION void transform_sums(PRIVATE float4* v, int step) {
  const float4 even_at_one = v[step] + v[2 * step];
  const float4 odd_at_one = v[step] - v[2 * step];
  const float4 even_at_two = v[3 * step] + v[4 * step];
  const float4 odd_at_two = v[3 * step] - v[4 * step];
  v[0] += even_at_one + even_at_two;
  v[step] = odd_at_one + 2.0f * odd_at_two;
  v[2 * step] = even_at_one + 4.0f * even_at_two;
  v[3 * step] = odd_at_one + 8.0f * odd_at_two + v[5 * step];
}

#endif
