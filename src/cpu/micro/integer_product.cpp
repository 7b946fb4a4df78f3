// Rounded activations times coded weights. For each block, with d the integer sum of activation * (code - zero):
//
//   total += d * (weight scale * activation scale);  and unless it is symmetric,  total += activation sum * offset
#include "cpu/micro/codes.h"
#include "cpu/micro/outliers.h"
#include "cpu/micro/parts.h"
#include "cpu/micro/tile_sums.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

constexpr int kVectors = kCodedPanelVectors;
// As many as leave registers for the codes and the activations.
#ifdef NYBBLE_BYTE_QUAD_DOT
constexpr int kUnpackedTileRows = 6;
#else
constexpr int kUnpackedTileRows = kRegisters == 32 ? 6 : 4;
#endif
constexpr int kPackedTileRows = 4;
// Far enough ahead to cover the latency of memory at one stream's share of its bandwidth.
constexpr int kStreamAhead = kVectorBytes == 64 ? 2048 : 1024;
// Blocks of 32 are by far the most common, and then those of 16. Both get straight-line code.
constexpr int kUsualUnits = 2;
constexpr int kAnyUnits = 0;

// Codes and levels as they are stored, unpacked in registers.
template <class Coding, class Dot>
class PackedBlocks {
 public:
  template <int Rows>
  using Sums = PackedSums<Dot, Rows>;

  explicit PackedBlocks(const CodedFormat& format) : codes_(format), format_(format) {}

  NYBBLE_INLINE bool has_offsets() const { return !format_.symmetric; }
  NYBBLE_INLINE void begin_block(const std::byte* panel, const BlockPlace* place) {
    panel_ = panel;
    place_ = place;
    unit_ = panel + place->codes;
  }
  NYBBLE_INLINE Ints codes(int vector) const { return Dot::prepare(reader_.read(codes_, unit_, vector)); }

  NYBBLE_INLINE void end_unit() {
    NYBBLE_UNROLL
    for (int byte = 0; byte < kMostUnitBytes; byte += kCacheLine) __builtin_prefetch(unit_ + kStreamAhead + byte);
    unit_ += codes_.unit_bytes();
  }

  NYBBLE_INLINE PanelLevels end_block() {
    __builtin_prefetch(unit_ + kStreamAhead);  // The levels that lie between blocks.
    return read_levels(panel_, *place_, format_);
  }

 private:
  static constexpr int kMostUnitBytes = Coding::kBits * kVectorBytes;

  Coding codes_;
  mutable UnitReader<Coding> reader_;
  CodedFormat format_;
  const std::byte* panel_ = nullptr;
  const BlockPlace* place_ = nullptr;
  const std::byte* unit_ = nullptr;
};

// What PackedBlocks gives, written out in order: each block's codes, then its levels.
template <class Dot>
class UnpackedBlocks {
 public:
  template <int Rows>
  using Sums = SlabSums<Dot, Rows>;

  UnpackedBlocks(const std::byte* slab, bool has_offsets, Prefetcher& prefetcher)
      : next_(slab), has_offsets_(has_offsets), prefetcher_(prefetcher), shared_prefetcher_(prefetcher) {}
  UnpackedBlocks(const UnpackedBlocks&) = delete;
  UnpackedBlocks& operator=(const UnpackedBlocks&) = delete;
  NYBBLE_INLINE ~UnpackedBlocks() { shared_prefetcher_ = prefetcher_; }

  NYBBLE_INLINE bool has_offsets() const { return has_offsets_; }
  NYBBLE_INLINE Ints codes(int vector) const { return load<Ints>(next_ + vector * kVectorBytes); }

  NYBBLE_INLINE void end_unit() {
    prefetcher_.turn();
    next_ += kUnitVectors * kVectorBytes;
  }

  NYBBLE_INLINE PanelLevels end_block() {
    const auto vector = [this](int index) { return load(next_ + index * kVectorBytes); };
    const PanelLevels levels = {{vector(0), vector(1)}, {vector(2), vector(3)}};
    next_ += sizeof levels;
    return levels;
  }

 private:
  const std::byte* next_;
  bool has_offsets_;
  Prefetcher prefetcher_;
  Prefetcher& shared_prefetcher_;
};

template <bool HasOffsets, class Sums, int Rows>
NYBBLE_INLINE void add_block(const Sums& sums, const PanelLevels& levels, const std::byte* const (&x)[Rows],
                             int64_t block, Floats (&totals)[Rows][kVectors]) {
  NYBBLE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    const Floats scale = splat(load<float>(x[r] + block + offsetof(BlockHeader, scale)));
    const Floats sum = splat(load<float>(x[r] + block + offsetof(BlockHeader, sum)));
    NYBBLE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Floats total = fma(to_floats(sums.total(r, v)), scale * levels.scale[v], totals[r][v]);
      totals[r][v] = HasOffsets ? fma(sum, levels.offset[v], total) : total;
    }
  }
}

template <class Sums, class Blocks, int Rows>
NYBBLE_INLINE void add_unit(Blocks& blocks, const std::byte* const (&x)[Rows], int64_t place, Sums& sums) {
  sums.add_unit(blocks, x, place);
  blocks.end_unit();
}

template <int Units, class Blocks, int Rows>
NYBBLE_INLINE void multiply_block(Blocks& blocks, const std::byte* const (&x)[Rows], int64_t block, int units,
                                  Floats (&totals)[Rows][kVectors]) {
  typename Blocks::template Sums<Rows> sums(x, block);
  const int64_t values = block + static_cast<int64_t>(sizeof(BlockHeader));
  if constexpr (Units != kAnyUnits) {
    add_unit(blocks, x, values, sums);
    if constexpr (Units == kUsualUnits) add_unit(blocks, x, values + kUnitDepth, sums);
  } else {
    for (int unit = 0; unit < units; ++unit) add_unit(blocks, x, values + unit * kUnitDepth, sums);
  }
  const PanelLevels levels = blocks.end_block();
  if (blocks.has_offsets()) {
    add_block<true>(sums, levels, x, block, totals);
  } else {
    add_block<false>(sums, levels, x, block, totals);
  }
}

// Counting up to zero from there saves the register that a bound would take.
template <int Rows>
NYBBLE_INLINE void point_past_runs(const Strip& strip, int64_t tap, int64_t row, int64_t run_bytes,
                                   const std::byte* (&x)[Rows]) {
  const std::byte* const* sources = strip.sources.entries + tap * strip.sources.stride + row;
  NYBBLE_UNROLL
  for (int r = 0; r < Rows; ++r) x[r] = sources[r] + strip.offset + run_bytes;
}

template <int Rows>
[[gnu::noinline]] void write_streams(const Strip& strip, const CodedFormat& format, int64_t row,
                                     Floats (&totals)[kMostStreams][Rows][kVectors]) {
  const int64_t stride = strip.destination.stride;
  for (int stream = 0; stream < strip.streams; ++stream) {
    if (strip.outliers.lists.first != nullptr) add_outlier_products(strip, format, stream, row, Rows, totals[stream]);
    Epilogue<kVectors>(strip.destination, stream * strip.stream_columns).write(totals[stream], row * stride, stride);
  }
}

// The streams take turns, a block at a time.
template <class Coding, class Dot, int Rows, int Units>
[[gnu::noinline]] void packed_tile(const Strip& strip, int64_t row, const CodedFormat& format,
                                   const BlockPlace* places) {
  const int units = Units == kAnyUnits ? format.units : Units;
  const int64_t block_bytes = static_cast<int64_t>(sizeof(BlockHeader)) + units * kUnitDepth;
  const int64_t run_bytes = strip.length * block_bytes;
  const int streams = strip.streams;
  const int64_t stream_bytes = strip.stream_bytes;
  PackedBlocks<Coding, Dot> blocks(format);

  Floats totals[kMostStreams][Rows][kVectors];
  for (int stream = 0; stream < streams; ++stream) {
    NYBBLE_UNROLL
    for (int i = 0; i < Rows * kVectors; ++i) totals[stream][i / kVectors][i % kVectors] = Floats{};
  }
  for (int64_t tap = 0; tap < strip.taps; ++tap) {
    const std::byte* x[Rows];
    point_past_runs(strip, tap, row, run_bytes, x);
    for (int64_t block = -run_bytes; block != 0; block += block_bytes, ++places) {
      const std::byte* panel = strip.weights;
      for (int stream = 0; stream < streams; ++stream, panel += stream_bytes) {
        blocks.begin_block(panel, places);
        multiply_block<Units>(blocks, x, block, units, totals[stream]);
      }
    }
  }
  write_streams(strip, format, row, totals);
}

template <class Dot, int Rows, int Units>
[[gnu::noinline]] void unpacked_tile(const Strip& strip, const Epilogue<kVectors>& epilogue, int64_t row,
                                     const CodedFormat& format, Prefetcher& prefetcher) {
  UnpackedBlocks<Dot> blocks(strip.weights, !format.symmetric, prefetcher);
  const int units = Units == kAnyUnits ? format.units : Units;
  const int64_t block_bytes = static_cast<int64_t>(sizeof(BlockHeader)) + units * kUnitDepth;
  const int64_t run_bytes = strip.length * block_bytes;

  Floats totals[Rows][kVectors];
  begin_tile(strip, epilogue, row, totals);
  // Where the registers cannot hold both, the totals are the ones to stay in memory: they change only once a block.
  constexpr bool kHasTotalsInMemory = SlabSums<Dot, Rows>::kRegistersUsed + Rows * kVectors + 6 > kRegisters;
  if constexpr (kHasTotalsInMemory) asm volatile("" : : "r"(totals) : "memory");

  for (int64_t tap = 0; tap < strip.taps; ++tap) {
    const std::byte* x[Rows];
    point_past_runs(strip, tap, row, run_bytes, x);
    for (int64_t block = -run_bytes; block != 0; block += block_bytes) {
      multiply_block<Units>(blocks, x, block, units, totals);
      if constexpr (kHasTotalsInMemory) asm volatile("" : "+m"(totals));
    }
  }
  if (strip.is_last_slab && strip.outliers.lists.first != nullptr) {
    Floats copy[Rows][kVectors];  // Passing `totals` itself would keep it out of registers all along.
    copy_tile(totals, copy);
    add_outlier_products(strip, format, 0, row, Rows, copy);
    copy_tile(copy, totals);
  }
  end_tile(strip, epilogue, row, totals);
}

// Calls visit(coding, dot policy).
template <class Visit>
NYBBLE_INLINE void with_codes_and_dot(const CodedFormat& format, const Visit& visit) {
  with_codes(format, [&]<class Coding>(const Coding& coding) {
    using Dot = DotFor<Coding::kValueBits>;
    using FullDot = FullDotFor<Coding::kValueBits>;
    if constexpr (!std::is_same_v<Dot, FullDot>) {
      if (format.has_low_codes) return visit(coding, LowCodesDot{});
      if (format.is_full_range) return visit(coding, FullDot{});
    }
    constexpr bool kIsPaired = std::is_same_v<Coding, Codes<5>> || std::is_same_v<Coding, Codes<6>>;
    visit(coding, std::conditional_t<kIsPaired, PairedDot, Dot>{});
  });
}

void multiply_packed(const Strip& strip, const CodedFormat& format, const BlockPlace* places) {
  with_codes_and_dot(format, [&]<class Coding, class Dot>(const Coding&, Dot) {
    if (strip.rows == 1 && format.units == kUsualUnits)
      return packed_tile<Coding, Dot, 1, kUsualUnits>(strip, 0, format, places);
    if (strip.rows == 1 && format.units == 1) return packed_tile<Coding, Dot, 1, 1>(strip, 0, format, places);
    for_each_tile<kPackedTileRows>(strip.rows, [&]<int Rows>(Constant<Rows>, int64_t row) {
      packed_tile<Coding, Dot, Rows, kAnyUnits>(strip, row, format, places);
    });
  });
}

template <class Dot>
void multiply_unpacked_with(const Strip& strip, const CodedFormat& format) {
  const int units = format.units;
  const Epilogue<kVectors> epilogue(strip.destination);
  Prefetcher prefetcher(strip, tile_count(strip.rows, kUnpackedTileRows) * strip.taps * strip.length * units);
  for_each_tile<kUnpackedTileRows>(strip.rows, [&]<int Rows>(Constant<Rows>, int64_t row) {
    if constexpr (Rows >= kUnpackedTileRows - 1) {
      if (units == kUsualUnits) return unpacked_tile<Dot, Rows, kUsualUnits>(strip, epilogue, row, format, prefetcher);
      if (units == 1) return unpacked_tile<Dot, Rows, 1>(strip, epilogue, row, format, prefetcher);
    }
    unpacked_tile<Dot, Rows, kAnyUnits>(strip, epilogue, row, format, prefetcher);
  });
}

void multiply_unpacked(const Strip& strip, const CodedFormat& format) {
  with_codes_and_dot(format, [&]<class Dot>(const auto&, Dot) { multiply_unpacked_with<Dot>(strip, format); });
}

void unpack(const std::byte* panel, const CodedFormat& format, const BlockPlace* places, int64_t count,
            std::byte* slab) {
  with_codes_and_dot(format, [&]<class Coding, class Dot>(const Coding&, Dot) {
    PackedBlocks<Coding, Dot> blocks(format);
    const int units = format.units;
    std::byte* next = slab;
    for (const BlockPlace* place = places; place != places + count; ++place) {
      blocks.begin_block(panel, place);
      for (int unit = 0; unit < units; ++unit) {
        Ints codes[kUnitVectors];
        NYBBLE_UNROLL
        for (int vector = 0; vector < kUnitVectors; ++vector) codes[vector] = blocks.codes(vector);
        next = store_slab_unit(codes, next);
        blocks.end_unit();
      }
      next = store_slab_levels(blocks.end_block(), next);
    }
  });
}

}  // namespace

void add_integer_products(CodedRoutines& routines) {
  routines.tile_rows = kUnpackedTileRows;
  routines.packed_tile_rows = kPackedTileRows;
  routines.longest_block = longest_exact_block;
  routines.speed_over_floats = speed_over_floats;
  routines.bounds_differences = kNegatesOddActivations<DotFor<8>>;
  routines.multiply_packed = multiply_packed;
  routines.unpack = unpack;
  routines.multiply_unpacked = multiply_unpacked;
}

}  // namespace nybble::cpu::NYBBLE_ISA
