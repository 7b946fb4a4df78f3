// What happens to tensors of uint8 codes between one layer and the next.
#include "cpu/micro/grid_codes.h"
#include "cpu/micro/parts.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

// As many as one vector of codes holds.
constexpr int kRecodedTogether = kVectorBytes;

constexpr int64_t bytes_on(ByteGrid grid) { return grid.unit != 0 ? 1 : sizeof(float); }

NYBBLE_INLINE Floats read_values(const std::byte* x, ByteGrid grid, int vector) {
  if (grid.unit == 0) return load(x + vector * kVectorBytes);
  return (to_floats(load_uint8(x + vector * kLanes)) - grid.zero) * grid.unit;
}

[[gnu::flatten]] void recode(const std::byte* a, ByteGrid a_grid, const std::byte* b, ByteGrid b_grid, int64_t count,
                             std::byte* y, ByteGrid y_grid) {
  const GridEncoder encode(y_grid);
  const auto recode_some = [&](const std::byte* from_a, const std::byte* from_b, std::byte* to) {
    Floats sums[4];
    NYBBLE_UNROLL
    for (int v = 0; v < 4; ++v) sums[v] = read_values(from_a, a_grid, v);
    NYBBLE_UNROLL
    for (int v = 0; v < 4; ++v) sums[v] = b != nullptr ? sums[v] + read_values(from_b, b_grid, v) : sums[v];
    if (y_grid.unit != 0)
      return store(to, pack_bytes(encode(sums[0]), encode(sums[1]), encode(sums[2]), encode(sums[3])));
    NYBBLE_UNROLL
    for (int v = 0; v < 4; ++v) store(to + v * kVectorBytes, sums[v]);
  };
  const auto b_at = [&](int64_t index) { return b != nullptr ? b + index * bytes_on(b_grid) : nullptr; };
  int64_t done = 0;
  for (; done + kRecodedTogether <= count; done += kRecodedTogether)
    recode_some(a + done * bytes_on(a_grid), b_at(done), y + done * bytes_on(y_grid));
  if (done == count) return;
  std::byte last[3][kRecodedTogether * sizeof(float)] = {};
  __builtin_memcpy(last[0], a + done * bytes_on(a_grid), (count - done) * bytes_on(a_grid));
  if (b != nullptr) __builtin_memcpy(last[1], b_at(done), (count - done) * bytes_on(b_grid));
  recode_some(last[0], last[1], last[2]);
  __builtin_memcpy(y + done * bytes_on(y_grid), last[2], (count - done) * bytes_on(y_grid));
}

// One instruction looks up 16 entries, and each higher bit of a code chooses between two such results.
template <int Entries>
NYBBLE_INLINE Bytes look_up_among(const std::byte* table, Bytes codes) {
  if constexpr (Entries == 16) {
    return as<Bytes>(look_up_bytes(load_byte_table(table), as<Ints>(codes & 15)));
  } else {
    constexpr uint8_t kHalf = Entries / 2;
    const Bytes low = look_up_among<kHalf>(table, codes);
    const Bytes high = look_up_among<kHalf>(table + kHalf, codes);
    return (codes & kHalf) == kHalf ? high : low;
  }
}

void translate(const std::byte* x, int64_t count, const std::byte* table, std::byte* y) {
  int64_t done = 0;
  if constexpr (kVectorBytes > 16) {
    for (; done + kVectorBytes <= count; done += kVectorBytes)
      store(y + done, look_up_among<256>(table, load<Bytes>(x + done)));
  }
  for (; done < count; ++done) y[done] = table[static_cast<uint8_t>(x[done])];
}

[[gnu::flatten]] void max_pool_codes(const PoolRuns& shared_runs) {
  const PoolRuns runs = shared_runs;
  for (int64_t run = 0; run < runs.runs; ++run) {
    for_each_vector(runs.count, [&](int64_t i, auto access) {
      Bytes largest{};
      for (int64_t tap = 0; tap < runs.taps; ++tap) {
        const auto codes =
            as<Bytes>(access.read(reinterpret_cast<const float*>(runs.sources[tap]) + run * runs.source_stride + i));
        largest = codes > largest ? codes : largest;
      }
      access.write(runs.y + run * runs.count + i, as<Floats>(largest));
    });
  }
}

}  // namespace

void add_recoding(CodeRoutines& routines) { routines = {recode, translate, max_pool_codes}; }

}  // namespace nybble::cpu::NYBBLE_ISA
