// Strided copies. The plain loops are left to the compiler's vectoriser, which is why their steps are constants.
#include "cpu/micro/parts.h"
#include "cpu/micro/tile.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

// Shorter rows are not worth a vector loop.
constexpr int64_t kShortestVectorRow = 16;

template <class Element>
struct CopiedBlock {
  using Any [[gnu::may_alias]] = Element;

  StridedCopy sizes;
  const Any* source;
  Any* target;
};

template <int Step, class Element>
void copy_rows_with_step(const CopiedBlock<Element>& block) {
  const StridedCopy sizes = block.sizes;
  for (int64_t row = 0; row < sizes.rows; ++row) {
    const auto* __restrict source = block.source + row * sizes.source_row;
    auto* __restrict target = block.target + row * sizes.target_row;
    for (int64_t i = 0; i < sizes.count; ++i) target[i] = source[i * Step];
  }
}

// Planes to pixels of `Count` channels.
template <int Count, class Element>
void interleave(const CopiedBlock<Element>& block) {
  const StridedCopy sizes = block.sizes;
  const auto* __restrict source = block.source;
  auto* __restrict target = block.target;
  for (int64_t row = 0; row < sizes.rows; ++row) {
    NYBBLE_UNROLL
    for (int i = 0; i < Count; ++i) target[row * Count + i] = source[row + i * sizes.source_step];
  }
}

template <int Half, class Vector, int... Lane>
NYBBLE_INLINE Vector zip(Vector a, Vector b, std::integer_sequence<int, Lane...> /*lanes*/) {
  constexpr int kSide = sizeof...(Lane);
  return __builtin_shufflevector(a, b, (Half * kSide / 2 + Lane / 2 + Lane % 2 * kSide)...);
}

// Zipping the upper half of a square's lines with the lower half, once for each bit of its side, transposes it.
template <int Side, class Element>
void transpose_in_squares(const CopiedBlock<Element>& block) {
  using Line [[gnu::vector_size(Side * sizeof(Element))]] = Element;
  constexpr auto kEveryLane = std::make_integer_sequence<int, Side>();
  const StridedCopy sizes = block.sizes;
  for (int64_t next_row = 0; next_row < sizes.rows; next_row += Side) {
    for (int64_t next_column = 0; next_column < sizes.count; next_column += Side) {
      // A last square overlaps the one before it.
      const int64_t row = smaller(next_row, sizes.rows - Side);
      const int64_t column = smaller(next_column, sizes.count - Side);
      Line lines[2][Side];
      NYBBLE_UNROLL
      for (int i = 0; i < Side; ++i) lines[0][i] = load<Line>(block.source + row + (column + i) * sizes.source_step);
      constexpr int kRounds = __builtin_ctz(Side);
      NYBBLE_UNROLL
      for (int round = 0; round < kRounds; ++round) {
        const Line* const from = lines[round % 2];
        Line* const to = lines[1 - round % 2];
        NYBBLE_UNROLL
        for (int i = 0; i < Side / 2; ++i) {
          to[2 * i] = zip<0>(from[i], from[i + Side / 2], kEveryLane);
          to[2 * i + 1] = zip<1>(from[i], from[i + Side / 2], kEveryLane);
        }
      }
      NYBBLE_UNROLL
      for (int i = 0; i < Side; ++i) store(block.target + (row + i) * sizes.target_row + column, lines[kRounds % 2][i]);
    }
  }
}

// Gives whether the block is large enough for a square.
template <int Side, class Element>
bool transpose_if_large(const CopiedBlock<Element>& block) {
  if (block.sizes.rows >= Side && block.sizes.count >= Side) {
    transpose_in_squares<Side>(block);
    return true;
  }
  if constexpr (Side * sizeof(Element) > 16) return transpose_if_large<Side / 2>(block);
  return false;
}

// The longer axis goes innermost: an image's three channels would make a poor loop.
template <class Element>
[[gnu::noinline]] void copy_one_by_one(const CopiedBlock<Element>& block) {
  StridedCopy sizes = block.sizes;
  if (sizes.count < kShortestVectorRow && sizes.rows > sizes.count)
    sizes = {sizes.count, sizes.rows, sizes.source_step, sizes.source_row, sizes.target_step, sizes.target_row};
  for (int64_t row = 0; row < sizes.rows; ++row) {
    const auto* source = block.source + row * sizes.source_row;
    auto* target = block.target + row * sizes.target_row;
    for (int64_t i = 0; i < sizes.count; ++i) target[i * sizes.target_step] = source[i * sizes.source_step];
  }
}

template <class Element>
void copy_elements(const StridedCopy& sizes, const std::byte* source, std::byte* target) {
  using Any = typename CopiedBlock<Element>::Any;
  const CopiedBlock<Element> block = {sizes, reinterpret_cast<const Any*>(source), reinterpret_cast<Any*>(target)};
  if (sizes.target_step != 1) return copy_one_by_one(block);
  if (sizes.count >= kShortestVectorRow) {
    switch (sizes.source_step) {
      case -1: return copy_rows_with_step<-1>(block);
      case 0: return copy_rows_with_step<0>(block);
      case 2: return copy_rows_with_step<2>(block);
      case 3: return copy_rows_with_step<3>(block);
      case 4: return copy_rows_with_step<4>(block);
      default: break;
    }
  }
  if (sizes.source_row != 1) return copy_one_by_one(block);
  if (sizes.target_row == sizes.count) {
    switch (sizes.count) {
      case 2: return interleave<2>(block);
      case 3: return interleave<3>(block);
      case 4: return interleave<4>(block);
      default: break;
    }
  }
  // Only from four bytes up can x86 zip whole wide vectors.
  constexpr int kSide = (sizeof(Element) >= 4 ? kVectorBytes : 16) / sizeof(Element);
  if (!transpose_if_large<kSide>(block)) copy_one_by_one(block);
}

void copy(int element_bytes, const StridedCopy& sizes, const std::byte* source, std::byte* target) {
  switch (element_bytes) {
    case 1: return copy_elements<uint8_t>(sizes, source, target);
    case 2: return copy_elements<uint16_t>(sizes, source, target);
    case 4: return copy_elements<uint32_t>(sizes, source, target);
    default: return copy_elements<uint64_t>(sizes, source, target);
  }
}

}  // namespace

void add_copying(RowRoutines& routines) { routines.copy = copy; }

}  // namespace nybble::cpu::NYBBLE_ISA
