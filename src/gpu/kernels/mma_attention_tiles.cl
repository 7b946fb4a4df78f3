// CUDA only. A warp's attention for 16 queries, on its SLICE of a tile of fp16 keys and values in shared memory. Lane
// 4g + t has queries g and g + 8. Each float4 of its scores or sums has columns 2t and 2t + 1 of eight, for one query
// and then the other.
#include "attention_spans.cl"

#define HEAD_UNITS (HEAD_SIZE / 8)
#define SLICE (KEY_TILE / ACROSS)
#define LOG2_E 1.44269504f
// The weights are 2^10 times too large, and so are their totals. That keeps small ones from vanishing in fp16.
#define WEIGHT_EXPONENT 10

// Each row has one unit more, which puts eight rows in different banks.
struct Tile {
  uint4 keys[HEAD_SIZE][KEY_TILE / 8 + 1];
  uint4 values[KEY_TILE][HEAD_UNITS + 1];
};
typedef uint4 QueryRow[HEAD_UNITS + 1];

struct Softmax {
  float largest[2];
  float totals[2];  // The lane's own part.
  float4 sums[HEAD_UNITS];
};

// `head` is where it starts in its page. What was never written must not be multiplied, so values from `count` on are
// zeros.
FUNCTION void start_tile(LOCAL Tile& tile, GLOBAL const Half* head, const struct AttentionParams p, int place,
                         int count, int local_id) {
  GLOBAL const uint4* const keys = (GLOBAL const uint4*)(head + key_start(place)) + local_id;
  GLOBAL const uint4* const values = (GLOBAL const uint4*)(head + value_start(place)) + local_id;
  UNROLL for (int first = 0; first < KEY_TILE * HEAD_UNITS; first += GROUP_SIZE) {
    const uint i = first + local_id;
    if (KEY_TILE * HEAD_UNITS % GROUP_SIZE != 0 && i >= KEY_TILE * HEAD_UNITS) break;
    cp_async_or_zeros(&tile.keys[i / 8][i % 8], keys + first, (int)(i % 8 * 8) < count);
    cp_async_or_zeros(&tile.values[i / HEAD_UNITS][i % HEAD_UNITS], values + first, (int)(i / HEAD_UNITS) < count);
  }
}

// Adds 16x16 times the 16x16 whose rows the lanes name.
FUNCTION void multiply_block(uint4 a, LOCAL const uint4* row, PRIVATE float4* sums) {
  const uint4 b = load_transposed_matrices(row);
  mma_k16_f16(sums[0].x, sums[0].y, sums[0].z, sums[0].w, a.x, a.y, a.z, a.w, b.x, b.y);
  mma_k16_f16(sums[1].x, sums[1].y, sums[1].z, sums[1].w, a.x, a.y, a.z, a.w, b.z, b.w);
}

FUNCTION void find_scores(LOCAL const QueryRow* queries, LOCAL const Tile& tile, int slice, int lane,
                          PRIVATE float4* scores) {
  UNROLL for (int i = 0; i < SLICE / 8; ++i) scores[i] = splat4(0.0f);
  UNROLL for (int unit = 0; unit < HEAD_UNITS; unit += 2) {
    const uint4 query = load_matrices(&queries[lane % 16][unit + lane / 16]);
    UNROLL for (int i = 0; i < SLICE / 8; i += 2)
        multiply_block(query, &tile.keys[8 * unit + lane % 16][slice / 8 + i + lane / 16], scores + i);
  }
}

FUNCTION float4 by_query(float first, float second) { return make_float4(first, first, second, second); }

FUNCTION void add_values(Softmax& softmax, PRIVATE const float4* scores, LOCAL const Tile& tile, int slice, int lane) {
  float fadings[2];
  float shifts[2];
  UNROLL for (int j = 0; j < 2; ++j) {
    float largest = softmax.largest[j];
    UNROLL for (int i = 0; i < SLICE / 8; ++i) largest =
        fmax(largest, fmax(member_of(scores[i], 2 * j), member_of(scores[i], 2 * j + 1)));
    largest = fmax(largest, warp_xor(largest, 1));
    largest = fmax(largest, warp_xor(largest, 2));
    shifts[j] = largest == -INFINITY ? 0.0f : largest;
    fadings[j] = fast_exp2((softmax.largest[j] - shifts[j]) * LOG2_E);
    softmax.largest[j] = largest;
    softmax.totals[j] *= fadings[j];
  }
  UNROLL for (int unit = 0; unit < HEAD_UNITS; ++unit) softmax.sums[unit] *= by_query(fadings[0], fadings[1]);

  UNROLL for (int i = 0; i < SLICE / 8; i += 2) {
    uint pairs[4];
    UNROLL for (int pair = 0; pair < 4; ++pair) {
      const int j = pair % 2;
      const float4 four = scores[i + pair / 2];
      const float first = fast_exp2(fma(member_of(four, 2 * j) - shifts[j], LOG2_E, (float)WEIGHT_EXPONENT));
      const float second = fast_exp2(fma(member_of(four, 2 * j + 1) - shifts[j], LOG2_E, (float)WEIGHT_EXPONENT));
      softmax.totals[j] += first + second;
      pairs[pair] = half_pair(first, second);
    }
    const uint4 weights = make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
    UNROLL for (int unit = 0; unit < HEAD_UNITS; unit += 2)
        multiply_block(weights, &tile.values[slice + 8 * i + lane % 16][unit + lane / 16], softmax.sums + unit);
  }
}
