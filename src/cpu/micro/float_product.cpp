// Float activations times float weights. Lanes are output channels, so no horizontal sum follows.
#include "cpu/micro/float_tiles.h"
#include "cpu/micro/parts.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

// With more rows than this, widening 16-bit weights once into the cache is faster.
constexpr int kNarrowTileRows = 4;

struct HalfWeights : FloatWeights {
  static constexpr int kBytes = 2;
  static constexpr int kRows = kNarrowTileRows;
  NYBBLE_INLINE static Floats read(const std::byte* address) { return load_half(address); }
};

struct BfloatWeights : FloatWeights {
  static constexpr int kBytes = 2;
  static constexpr int kRows = kNarrowTileRows;
  NYBBLE_INLINE static Floats read(const std::byte* address) { return load_bfloat(address); }
};

template <class Weights>
void widen(const std::byte* weights, int64_t count, float* widened) {
  for (int64_t i = 0; i < count; i += kLanes) store(widened + i, Weights::read(weights + i * Weights::kBytes));
}

}  // namespace

void add_float_products(FloatRoutines& routines) {
  routines.panel_width = kFloatTileVectors * kLanes;
  routines.tile_rows = kFloatTileRows;
  routines.multiply = multiply_floats<FloatWeights>;
  routines.multiply_half = multiply_floats<HalfWeights>;
  routines.multiply_bfloat = multiply_floats<BfloatWeights>;
  routines.widen_half = widen<HalfWeights>;
  routines.widen_bfloat = widen<BfloatWeights>;
}

}  // namespace nybble::cpu::NYBBLE_ISA
