#include <fmt/core.h>

#include <cmath>
#include <cstring>

#include "base/half.h"
#include "base/shape.h"
#include "conformance/attention.h"
#include "cpu/backend.h"
#include "cpu/harness.h"
#include "reference/backend.h"
#include "support/files.h"

namespace nybble::test {
namespace {

bool has_same_bits(const Tensor& a, const Tensor& b) { return std::memcmp(a.data(), b.data(), a.byte_size()) == 0; }

TEST(Attention, WithACacheMatchesTheReferenceAndKeepsItsBitsHoweverItIsFed) {
  uint32_t seed = 0;
  for (const Heads& heads : heads_with_a_cache()) {
    for (const DType dtype : {DType::float32, DType::float16}) {
      if (++seed % 5 != 4 && is_sample_run()) continue;
      const auto inputs = random_inputs(heads, {heads.length}, seed);
      const Tensor want = run_cached(reference::backend(), heads, inputs, dtype, heads.length, 1);
      // The reference rounds to fp16 too, but a key near a tie may round the other way.
      const double bound = error_bound(heads, kEpsilon) + (dtype == DType::float16 && heads.pairs > 0 ? 0x1p-11 : 0);
      for (const cpu::Routines& routines : cpu_subject().routines()) {
        SCOPED_TRACE(fmt::format("{}, {} on {}", heads.why, name_of(dtype), routines.isa));
        const auto backend = cpu::make_backend({routines});
        const Tensor whole = run_cached(*backend, heads, inputs, dtype, heads.length, 1);
        EXPECT_TRUE(is_close(whole, want, [=](int64_t, double) { return bound; }));
        EXPECT_TRUE(has_same_bits(run_cached(*backend, heads, inputs, dtype, 1, 3), whole));
        EXPECT_TRUE(has_same_bits(run_cached(*backend, heads, inputs, dtype, 13, 2), whole));
        EXPECT_TRUE(has_same_bits(run_cached(*backend, heads, inputs, dtype, 5, 64), whole));
      }
    }
  }
}

// Multiples of 1/64, whose rotation is exact, so that kernels and reference start from the same numbers.
void make_coarse(const Tensor& floats) {
  for (float& value : floats.mutable_values<float>()) value = std::round(value * 64) / 64;
}

TEST(Attention, ACodedCacheMatchesTheReferenceAndKeepsItsBitsHoweverItIsFed) {
  uint32_t seed = 0;
  for (Heads heads : heads_with_a_cache()) {
    for (const int bits : {8, 4}) {
      if (++seed % 5 != 4 && is_sample_run()) continue;
      heads.pairs = 0;
      const auto inputs = random_inputs(heads, {heads.length}, seed);
      for (const size_t input : {Attention::kKeys, Attention::kValues}) make_coarse(inputs[input].value());
      const auto run = [&](const Backend& backend, int64_t chunk, int threads) {
        return run_cached(backend, heads, inputs, DType::float32, chunk, threads, bits);
      };
      const Tensor want = run(reference::backend(), heads.length, 1);
      for (const cpu::Routines& routines : cpu_subject().routines()) {
        SCOPED_TRACE(fmt::format("{}, {} bits on {}", heads.why, bits, routines.isa));
        const auto backend = cpu::make_backend({routines});
        const Tensor whole = run(*backend, heads.length, 1);
        EXPECT_TRUE(is_close(whole, want, [&](int64_t, double) { return error_bound(heads, 0x1p-15); }));
        EXPECT_TRUE(has_same_bits(run(*backend, 1, 3), whole));
        EXPECT_TRUE(has_same_bits(run(*backend, 13, 2), whole));
      }
    }
  }
}

// One key's weight is 1, so the result is its value. The rotation keeps lengths, and a code is off by at most a step.
TEST(Attention, ACodedValueLosesNoMoreThanItsSteps) {
  for (const int64_t size : {5, 64, 80}) {
    for (const int bits : {8, 4}) {
      const Heads heads = {"", 1, 1, 1, size};
      const auto inputs = random_inputs(heads, {1}, 1);
      const std::span<float> value = inputs[Attention::kValues].value().mutable_values<float>();
      value[3] = 40;
      const Tensor y = run_cached(reference::backend(), heads, inputs, DType::float32, 1, 1, bits);
      double squared_error = 0;
      for (int64_t i = 0; i < size; ++i) squared_error += std::pow(y.values<float>()[i] - value[i], 2);
      const int64_t stride = round_up(size, kValueWidth);
      const auto block = static_cast<double>(stride & -stride);
      const double step = (40 + block) / std::sqrt(block) / (1 << (bits - 1));
      EXPECT_LT(squared_error, step * step * static_cast<double>(stride)) << size << ", " << bits << " bits";
    }
  }
}

TEST(Attention, ThreadsShareMoreSpansThanOneWaveHolds) {
  if (is_sample_run()) GTEST_SKIP() << "Long.";
  const Heads heads = {"", 33 * kPagePositions + 2, 1, 1, 2};
  const auto inputs = random_inputs(heads, {heads.length}, 1);
  const auto backend = cpu::make_backend({cpu_subject().routines()[0]});
  EXPECT_TRUE(has_same_bits(run_cached(*backend, heads, inputs, DType::float32, heads.length - 2, 2),
                            run_cached(*backend, heads, inputs, DType::float32, heads.length, 1)));
}

TEST(Attention, AnFp16CacheRoundsToEven) {
  const std::vector<float> values = {kLargestHalf, -kLargestHalf, 1 + 0x1p-11f,       1 + 0x3p-11f,
                                     0x3p-25f,     -0x5p-25f,     0x1p-14f - 0x1p-26f};
  const std::vector<float> stored = {kLargestHalf, -kLargestHalf, 1, 1 + 0x1p-9f, 0x1p-23f, -0x1p-23f, 0x1p-14f};
  const Heads heads = {"", 1, 1, 1, std::ssize(values)};
  auto inputs = random_inputs(heads, {1}, 1);
  inputs[Attention::kValues] = Tensor::from(values, {1, heads.size});
  for (const cpu::Routines& routines : cpu_subject().routines()) {
    const Tensor y = run_cached(*cpu::make_backend({routines}), heads, inputs, DType::float16, 1, 1);
    EXPECT_TRUE(has_same_bits(y, Tensor::from(stored, y.shape()))) << routines.isa;
  }
}

TEST(Attention, AKeyOrValueBeyondAnFp16CacheIsAnError) {
  const Heads heads = {"", 3, 2, 1, 22};
  for (const size_t input : {Attention::kKeys, Attention::kValues}) {
    const auto inputs = random_inputs(heads, {heads.length}, 1);
    inputs[input].value().mutable_values<float>().back() = -1e6f;
    for (const cpu::Routines& routines : cpu_subject().routines()) {
      const auto backend = cpu::make_backend({routines});
      EXPECT_THAT([&] { run_cached(*backend, heads, inputs, DType::float16, heads.length, 1); },
                  fails_with("--precision high"));
      EXPECT_NO_THROW(run_cached(*backend, heads, inputs, DType::float32, heads.length, 1));
    }
  }
}

}  // namespace
}  // namespace nybble::test
