#include <fmt/core.h>

#include <cmath>
#include <cstring>

#include "base/half.h"
#include "base/memory.h"
#include "base/shape.h"
#include "cpu/backend.h"
#include "cpu/harness.h"
#include "reference/backend.h"

namespace nybble::test {
namespace {

struct Heads {
  const char* why;
  int64_t length;
  int64_t queries;
  int64_t keys;
  int64_t size;
  int64_t pairs = 0;
  bool turns_neighbours = false;
  int64_t window = 0;
  float softcap = 0;

  Attention op(int64_t cache_layer) const {
    return {size, 3 / std::sqrt(static_cast<float>(size)), softcap, window, turns_neighbours, cache_layer};
  }
};

// Lengths are below, at and past the edges of vectors, key tiles (64) and spans (256).
constexpr Heads kHeads[] = {
    {"one of everything", 1, 1, 1, 1},
    {"small heads in pairs", 70, 8, 4, 8, 4, true},
    {"three queries to a key", 64, 9, 3, 64, 32},
    {"neighbours, partly turned", 33, 2, 2, 80, 21, true},
    {"halves, partly turned, odd size", 17, 7, 1, 37, 11},
    {"a capped score", 40, 2, 1, 128, 64, false, 0, 1.5f},
    {"three spans", 520, 2, 1, 6, 3},
    {"a window that leaves spans behind", 530, 1, 1, 20, 0, false, 7},
    {"a window wider than a span", 600, 1, 1, 4, 2, true, 300},
};

// q, k, v, cosines and sines, with `rows` as their leading axes.
std::vector<std::optional<Tensor>> random_inputs(const Heads& heads, const Shape& rows, uint32_t seed) {
  const auto random_rows = [&](int64_t width) {
    Shape shape = rows;
    shape.push_back(width);
    return random_floats(shape, seed++);
  };
  std::vector<std::optional<Tensor>> inputs = {random_rows(heads.queries * heads.size),
                                               random_rows(heads.keys * heads.size),
                                               random_rows(heads.keys * heads.size)};
  inputs.resize(Attention::kInputCount);
  if (heads.pairs > 0) {
    inputs[Attention::kCosines] = random_rows(heads.pairs);
    inputs[Attention::kSines] = random_rows(heads.pairs);
  }
  return inputs;
}

// Values are at most 1, and an error in a score is a relative error in its weight. Scores are sums of `size` products.
double error_bound(const Heads& heads, double epsilon) {
  return 8 * epsilon * std::sqrt(heads.size) + kEpsilon * (16 + std::sqrt(heads.length));
}

// Feeds one sequence to layer 1 of a cache, `chunk` tokens at a time.
Tensor run_cached(const Backend& backend, const Heads& heads, const std::vector<std::optional<Tensor>>& inputs,
                  DType dtype, int64_t chunk, int threads) {
  KvCache cache({2, heads.keys, heads.size, dtype});
  cache.prepare_to_write(0, heads.length);
  // What a truncated sequence left behind must not matter.
  for (int64_t page = 0; page * kPagePositions < heads.length; ++page)
    std::memset(cache.head(page, 0, 0).keys, 0xff, cache.layout().page_bytes());
  const KvCache* const caches[] = {nullptr, &cache};

  const Tensor y = Tensor::zeros(DType::float32, {heads.length, heads.queries * heads.size});
  for (int64_t first = 0; first < heads.length; first += chunk) {
    const int64_t rows = std::min(chunk, heads.length - first);
    std::vector<int32_t> positions(rows);
    for (int64_t row = 0; row < rows; ++row) positions[row] = static_cast<int32_t>(first + row);
    const std::vector<int32_t> sequences(rows, 1);

    Problem problem = {heads.op(1), std::vector<Operand>(Attention::kInputCount), {}, {}, threads};
    std::vector<const std::byte*> reads(Attention::kInputCount);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (const std::optional<Tensor>& input = inputs[i]) {
        const int64_t width = input->shape()[1];
        problem.inputs[i] = {true, DType::float32, {rows, width}, rows * width};
        reads[i] = input->data() + first * width * 4;
      }
    }
    problem.inputs[Attention::kPositions] = problem.inputs[Attention::kSequences] = {true, DType::int32, {rows}, rows};
    reads[Attention::kPositions] = reinterpret_cast<const std::byte*>(positions.data());
    reads[Attention::kSequences] = reinterpret_cast<const std::byte*>(sequences.data());
    problem.outputs = {problem.inputs[Attention::kQueries]};

    const BoundKernel kernel = backend.bind("attention", problem);
    const std::shared_ptr<std::byte> scratch = allocate(kernel.launch->scratch_bytes());
    std::memset(scratch.get(), 0xff, kernel.launch->scratch_bytes());
    std::byte* const writes[] = {y.mutable_data() + first * y.shape()[1] * 4};
    kernel.launch->run({reads, writes, scratch.get(), caches});
  }
  return y;
}

bool has_same_bits(const Tensor& a, const Tensor& b) { return std::memcmp(a.data(), b.data(), a.byte_size()) == 0; }

TEST(Attention, WithACacheMatchesTheReferenceAndKeepsItsBitsHoweverItIsFed) {
  uint32_t seed = 0;
  for (const Heads& heads : kHeads) {
    for (const DType dtype : {DType::float32, DType::float16}) {
      if (++seed % 5 != 4 && is_sample_run()) continue;
      const auto inputs = random_inputs(heads, {heads.length}, seed);
      const Tensor want = run_cached(reference::backend(), heads, inputs, dtype, heads.length, 1);
      // The reference rounds to fp16 too, but a key near a tie may round the other way.
      const double bound = error_bound(heads, kEpsilon) + (dtype == DType::float16 && heads.pairs > 0 ? 0x1p-11 : 0);
      for (const cpu::Routines& routines : all_routines()) {
        SCOPED_TRACE(fmt::format("{}, {} on {}", heads.why, name_of(dtype), routines.isa));
        const auto backend = cpu::make_backend({routines});
        const Tensor whole = run_cached(*backend, heads, inputs, dtype, heads.length, 1);
        EXPECT_TRUE(is_close(whole, want, [=](int64_t, double) { return bound; }));
        EXPECT_TRUE(has_same_bits(run_cached(*backend, heads, inputs, dtype, 1, 3), whole));
        EXPECT_TRUE(has_same_bits(run_cached(*backend, heads, inputs, dtype, 13, 2), whole));
      }
    }
  }
}

TEST(Attention, ThreadsShareMoreSpansThanOneWaveHolds) {
  if (is_sample_run()) GTEST_SKIP() << "Long.";
  const Heads heads = {"", 33 * kPagePositions + 2, 1, 1, 2};
  const auto inputs = random_inputs(heads, {heads.length}, 1);
  const auto backend = cpu::make_backend({all_routines()[0]});
  EXPECT_TRUE(has_same_bits(run_cached(*backend, heads, inputs, DType::float32, heads.length - 2, 2),
                            run_cached(*backend, heads, inputs, DType::float32, heads.length, 1)));
}

TEST(Attention, AnFp16CacheRoundsToEvenAndSaturates) {
  const std::vector<float> values = {1e9f,     -kInfinity, 1 + 0x1p-11f,       1 + 0x3p-11f,
                                     0x3p-25f, -0x5p-25f,  0x1p-14f - 0x1p-26f};
  const std::vector<float> stored = {kLargestHalf, -kLargestHalf, 1, 1 + 0x1p-9f, 0x1p-23f, -0x1p-23f, 0x1p-14f};
  const Heads heads = {"", 1, 1, 1, std::ssize(values)};
  auto inputs = random_inputs(heads, {1}, 1);
  inputs[Attention::kValues] = Tensor::from(values, {1, heads.size});
  for (const cpu::Routines& routines : all_routines()) {
    const Tensor y = run_cached(*cpu::make_backend({routines}), heads, inputs, DType::float16, 1, 1);
    EXPECT_TRUE(has_same_bits(y, Tensor::from(stored, y.shape()))) << routines.isa;
  }
}

TEST(Attention, WithoutACacheSeesEveryKeyThatTheMaskLeaves) {
  uint32_t seed = 0;
  for (const Heads& heads : kHeads) {
    if (heads.window != 0 || (++seed % 3 != 2 && is_sample_run())) continue;
    SCOPED_TRACE(heads.why);
    const int64_t batch = heads.length > 100 ? 2 : 3;
    Case test = {heads.op(Attention::kNoCache), random_inputs(heads, {batch, heads.length}, seed)};
    expect_matches_reference(test, 0, error_bound(heads, kEpsilon));

    const Tensor mask = random_integers(DType::boolean, {batch, heads.length}, seed, 0, 1);
    std::memset(mask.mutable_data(), 0, heads.length);  // The first entry has no key at all.
    test.inputs[Attention::kKeyMask] = mask;
    expect_matches_reference(test, 0, error_bound(heads, kEpsilon));
  }
}

TEST(Attention, HugeScoresPickOneKeyAndStayFinite) {
  const Heads heads = {"", 300, 1, 1, 1};
  Case test = {heads.op(Attention::kNoCache), random_inputs(heads, {1, heads.length}, 1)};
  test.inputs[Attention::kQueries] = random_floats({1, heads.length, 1}, 2, -1e30f, 1e30f);
  expect_matches_reference(test, kEpsilon);
}

}  // namespace
}  // namespace nybble::test
