// Products of a few rows, which would not repay packing the right side.
#include "cpu/micro/parts.h"
#include "cpu/micro/small_product.h"
#include "cpu/micro/sums.h"
#include "cpu/simd/math.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

constexpr int kBytesAhead = 4096;

template <int Rows, int Vectors>
void multiply_columns(const SmallProduct& whole, int64_t& column, int64_t columns) {
  for (; column + Vectors * kLanes <= columns; column += Vectors * kLanes) {
    SmallProduct part = whole;
    part.b += column * FloatCache::kBytes;
    part.c += column;
    multiply_small<FloatCache, Rows, Vectors>(part, part.b + kBytesAhead, part.b_stride * FloatCache::kBytes);
  }
}

void multiply_in_place(const SmallProduct& product, int64_t rows, int64_t columns) {
  for_each_tile<kFloatTileRows>(rows, [&]<int Rows>(Constant<Rows>, int64_t row) {
    SmallProduct tile = product;
    tile.a += row * tile.a_stride;
    tile.c += row * tile.c_stride;
    int64_t column = 0;
    if constexpr (Rows == 1) multiply_columns<Rows, 8>(tile, column, columns);
    if constexpr (Rows <= 2) multiply_columns<Rows, 4>(tile, column, columns);
    multiply_columns<Rows, 2>(tile, column, columns);
    multiply_columns<Rows, 1>(tile, column, columns);
    if (column == columns) return;
    column = columns - kLanes;  // A last vector overlaps the one before it.
    multiply_columns<Rows, 1>(tile, column, columns);
  });
}

// Those of keys past the last are minus infinity. Gives the largest.
Floats score_keys(const LoneQuery job) {
  Floats largest = splat(-__FLT_MAX__);
  for (int64_t first = 0; first < job.key_count; first += kLanes) {
    const auto count = static_cast<int>(smaller<int64_t>(job.key_count - first, kLanes));
    Floats products[kLanes] = {};
    for_each_vector(job.head_size, [&](int64_t i, auto access) {
      const Floats query = access.read(job.query + i);
      NYBBLE_UNROLL
      for (int key = 0; key < kLanes; ++key)
        products[key] =
            fma(query, access.read(job.keys + (first + smaller(key, count - 1)) * job.stride + i), products[key]);
    });
    Floats scores = across_lanes_of_each([&](int key) { return products[key]; }, Sum()) * job.scale;
    if (job.biases != nullptr) scores += load_first(job.biases + first, count);
    scores = keep_first(scores, count, -kInf);
    store(job.scores + first, scores);
    largest = max(scores, largest);
  }
  return across_lanes(largest, [](Floats a, Floats b) { return max(a, b); });
}

// The head is at least a vector.
void attend_alone(const LoneQuery& job) {
  const Floats largest = score_keys(job);
  float* const scores = job.scores;
  const auto total = static_cast<float>(sum_run(job.key_count, [=](int64_t key, auto /*access*/) {
    const Floats weights = exp_of_negative(load(scores + key) - largest);
    store(scores + key, weights);
    return weights;
  }));
  multiply_in_place({scores, 0, reinterpret_cast<const std::byte*>(job.values), job.stride, job.key_count, job.y, 0}, 1,
                    job.head_size);
  const Floats gain = splat(1 / total);
  for_each_vector(job.head_size, [&](int64_t i, auto access) {
    access.write(job.y + i, total == 0 ? Floats{} : access.read(job.y + i) * gain);
  });
}

}  // namespace

void add_in_place_products(FloatRoutines& routines) { routines.multiply_in_place = multiply_in_place; }
void add_lone_query(AttentionRoutines& routines) { routines.attend_alone = attend_alone; }

}  // namespace nybble::cpu::NYBBLE_ISA
