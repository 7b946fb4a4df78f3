// Measures what this machine can do at best on some threads: read bandwidth, and the fp32 and int8 peaks.
// Usage: nybble-limits THREADS MEBIBYTES. Prints one JSON object.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstring>
#include <string_view>

#include "base/cpu_features.h"
#include "base/memory.h"
#include "base/thread_pool.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace nybble {
namespace {

#if defined(__aarch64__)
// Independent sums: enough to fill four units that take five cycles each.
constexpr int kSums = 24;
#else
// Enough for two such units, and few enough for 16 registers.
constexpr int kSums = 12;
#endif
constexpr int64_t kSteps = 2'000'000;
constexpr int kTrials = 15;
// One core reads faster from several places at once than from one.
constexpr int kStreams = 4;

// Makes a vector's value unknown to the compiler, at no cost, so that the work on it is neither merged nor dropped.
#if defined(__x86_64__)
#define NYBBLE_OPAQUE(vector) asm volatile("" : "+v"(vector))
#elif defined(__aarch64__)
#define NYBBLE_OPAQUE(vector) asm volatile("" : "+w"(vector))
#else
#define NYBBLE_OPAQUE(vector) asm volatile("" : "+m"(vector))
#endif

// A macro, since a template could not take its instruction set from its caller.
#define NYBBLE_REPEAT(Vector, step)                   \
  Vector sums[kSums] = {};                            \
  Vector a = {};                                      \
  for (int64_t i = 0; i < kSteps; ++i) {              \
    _Pragma("GCC unroll 24") for (auto& sum : sums) { \
      NYBBLE_OPAQUE(a);                               \
      sum = (step);                                   \
    }                                                 \
  }                                                   \
  _Pragma("GCC unroll 24") for (auto& sum : sums) NYBBLE_OPAQUE(sum);

template <class Vector>
[[gnu::always_inline]] inline uint64_t read_all(const std::byte* data, int64_t bytes) {
  const auto* vectors = reinterpret_cast<const Vector*>(data);
  const int64_t length = bytes / static_cast<int64_t>(sizeof(Vector)) / kStreams;
  Vector seen = {};
  for (int64_t i = 0; i < length; ++i) {
#pragma GCC unroll 4
    for (int stream = 0; stream < kStreams; ++stream) seen |= vectors[stream * length + i];
  }
  uint64_t result = 0;
  for (size_t lane = 0; lane < sizeof(Vector) / sizeof(uint64_t); ++lane) result |= seen[lane];
  return result;
}

using Floats = float __attribute__((vector_size(16)));
using Shorts = int16_t __attribute__((vector_size(16)));
using Words128 = uint64_t __attribute__((vector_size(16)));

uint64_t read_portable(const std::byte* data, int64_t bytes) { return read_all<Words128>(data, bytes); }
void fp32_portable() { NYBBLE_REPEAT(Floats, sum + a * a) }
void int8_portable() { NYBBLE_REPEAT(Shorts, sum + a * a) }

#if defined(__x86_64__)
using Words256 = uint64_t __attribute__((vector_size(32)));
using Words512 = uint64_t __attribute__((vector_size(64)));
// GCC copies a sum at every step unless its type has the lanes that are added.
using Shorts256 = int16_t __attribute__((vector_size(32)));
using Shorts512 = int16_t __attribute__((vector_size(64)));
using Ints256 = int32_t __attribute__((vector_size(32)));
using Ints512 = int32_t __attribute__((vector_size(64)));

[[gnu::target("avx2")]] uint64_t read_avx2(const std::byte* data, int64_t bytes) {
  return read_all<Words256>(data, bytes);
}
[[gnu::target("avx512f")]] uint64_t read_avx512(const std::byte* data, int64_t bytes) {
  return read_all<Words512>(data, bytes);
}

[[gnu::target("avx2,fma")]] void fp32_avx2() { NYBBLE_REPEAT(__m256, _mm256_fmadd_ps(a, a, sum)) }
[[gnu::target("avx512f")]] void fp32_avx512() { NYBBLE_REPEAT(__m512, _mm512_fmadd_ps(a, a, sum)) }

// Without VNNI the peak is that of 16-bit sums, which products of narrow codes can stay in for a whole group.
[[gnu::target("avx2")]] void int8_avx2() {
  NYBBLE_REPEAT(Shorts256, sum + Shorts256(_mm256_maddubs_epi16(__m256i(a), __m256i(a))))
}
[[gnu::target("avx2,avxvnni")]] void int8_avx_vnni() {
  NYBBLE_REPEAT(Ints256, Ints256(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(a), __m256i(a))))
}
[[gnu::target("avx512bw")]] void int8_avx512() {
  NYBBLE_REPEAT(Shorts512, sum + Shorts512(_mm512_maddubs_epi16(__m512i(a), __m512i(a))))
}
[[gnu::target("avx512vnni")]] void int8_vnni() {
  NYBBLE_REPEAT(Ints512, Ints512(_mm512_dpbusd_epi32(__m512i(sum), __m512i(a), __m512i(a))))
}
#elif defined(__aarch64__)
void fp32_neon() { NYBBLE_REPEAT(float32x4_t, vfmaq_f32(sum, a, a)) }
void int8_neon() { NYBBLE_REPEAT(int16x8_t, vmlal_high_s8(sum, int8x16_t(a), int8x16_t(a))) }
[[gnu::target("arch=armv8.2-a+dotprod")]] void int8_dotprod() {
  NYBBLE_REPEAT(int32x4_t, vdotq_s32(sum, int8x16_t(a), int8x16_t(a)))
}
[[gnu::target("arch=armv8.2-a+i8mm")]] void int8_i8mm() {
  NYBBLE_REPEAT(int32x4_t, vmmlaq_s32(sum, int8x16_t(a), int8x16_t(a)))
}
#endif

struct Peak {
  void (*run)();
  int products;  // In one step of one sum.
};

struct Probes {
  Isa isa;
  uint64_t (*read)(const std::byte*, int64_t);
  Peak fp32;
  Peak int8;
};

constexpr Probes kProbes[] = {
    {Isa::portable, read_portable, {fp32_portable, 4}, {int8_portable, 8}},
#if defined(__x86_64__)
    {Isa::avx2, read_avx2, {fp32_avx2, 8}, {int8_avx2, 32}},
    {Isa::avx_vnni, read_avx2, {fp32_avx2, 8}, {int8_avx_vnni, 32}},
    {Isa::avx512, read_avx512, {fp32_avx512, 16}, {int8_avx512, 64}},
    {Isa::avx512_vnni, read_avx512, {fp32_avx512, 16}, {int8_vnni, 64}},
#elif defined(__aarch64__)
    {Isa::neon, read_portable, {fp32_neon, 4}, {int8_neon, 8}},
    {Isa::neon_dotprod, read_portable, {fp32_neon, 4}, {int8_dotprod, 16}},
    {Isa::neon_i8mm, read_portable, {fp32_neon, 4}, {int8_i8mm, 32}},
#endif
};

// Billions a second, in the best trial, when each thread does `amount`.
double best_rate(int threads, int64_t amount, TaskBody body) {
  double best = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    parallel_for(threads, threads, body);
    const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
    best = std::max(best, static_cast<double>(threads * amount) / elapsed.count());
  }
  return best;
}

// A product counts as two operations.
double peak_rate(int threads, const Peak& peak) {
  return best_rate(threads, 2 * kSteps * kSums * peak.products, [&](int64_t, int) { peak.run(); });
}

double read_rate(int threads, int64_t bytes, const Probes& probes) {
  const int64_t share = bytes / threads / (kStreams * kAlignment) * (kStreams * kAlignment);
  const auto memory = allocate(bytes);
  std::memset(memory.get(), 1, bytes);  // Pages that were never written would all be the same page.
  return best_rate(threads, share, [&](int64_t task, int) {
    [[maybe_unused]] const volatile uint64_t seen = probes.read(memory.get() + task * share, share);
  });
}

// Zero if it is not a number.
int parse_count(std::string_view text) {
  int count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  return end == text.end() ? count : 0;
}

}  // namespace
}  // namespace nybble

int main(int argc, char** argv) {
  using namespace nybble;
  const int threads = argc == 3 ? parse_count(argv[1]) : 0;
  const int64_t mebibytes = argc == 3 ? parse_count(argv[2]) : 0;
  if (threads < 1 || threads > kMostThreads || mebibytes < 1) {
    fmt::print(stderr, "Usage: nybble-limits THREADS MEBIBYTES, with 1 to {} threads and a size past the caches.\n",
               kMostThreads);
    return 2;
  }
  const auto* const found = std::ranges::find(kProbes, best_isa(), &Probes::isa);
  if (found == std::end(kProbes)) {
    fmt::print(stderr, "nybble-limits cannot measure {}. Add its probes to bench/limits.cpp.\n", name_of(best_isa()));
    return 1;
  }
  const Probes& probes = *found;
  fmt::print(R"({{"isa": "{}", "threads": {}, "read_gb_s": {:.1f}, "fp32_gflop_s": {:.1f}, "int8_gop_s": {:.1f}}})"
             "\n",
             name_of(probes.isa), threads, read_rate(threads, mebibytes << 20, probes), peak_rate(threads, probes.fp32),
             peak_rate(threads, probes.int8));
}
