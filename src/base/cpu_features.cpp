#include "base/cpu_features.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <vector>

#include "base/error.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace nybble {
namespace {

struct Feature {
  std::string_view name;
  Isa first_needed_by;
  bool present;
};

#ifdef __x86_64__
struct Registers {
  uint32_t a = 0, b = 0, c = 0, d = 0;
};

Registers cpuid(uint32_t leaf) {
  Registers registers;
  __get_cpuid_count(leaf, 0, &registers.a, &registers.b, &registers.c, &registers.d);
  return registers;
}

// Which register files the system saves when it switches threads.
uint32_t saved_state() {
  if ((cpuid(1).c & bit_OSXSAVE) == 0) return 0;
  uint32_t low = 0;
  uint32_t high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

std::vector<Feature> detect_features() {
  const Registers basic = cpuid(1);
  const Registers extended = cpuid(7);
  const bool ymm = (saved_state() & 0x06) == 0x06;
  const bool zmm = (saved_state() & 0xe6) == 0xe6;
  return {
      {"avx2", Isa::avx2, ymm && (extended.b & bit_AVX2) != 0},
      {"fma", Isa::avx2, ymm && (basic.c & bit_FMA) != 0},
      {"f16c", Isa::avx2, ymm && (basic.c & bit_F16C) != 0},
      {"avx512f", Isa::avx512, zmm && (extended.b & bit_AVX512F) != 0},
      {"avx512bw", Isa::avx512, zmm && (extended.b & bit_AVX512BW) != 0},
      {"avx512dq", Isa::avx512, zmm && (extended.b & bit_AVX512DQ) != 0},
      {"avx512vl", Isa::avx512, zmm && (extended.b & bit_AVX512VL) != 0},
      {"avx512_vnni", Isa::avx512_vnni, zmm && (extended.c & bit_AVX512VNNI) != 0},
  };
}
#else
std::vector<Feature> detect_features() { return {{"x86-64", Isa::avx2, false}}; }
#endif

}  // namespace

std::string_view name_of(Isa isa) {
  constexpr std::array<std::string_view, kAllIsas.size()> kNames = {"portable", "avx2", "avx512", "avx512-vnni"};
  return kNames[static_cast<size_t>(isa)];
}

std::string missing_features(Isa isa) {
  static const std::vector<Feature> features = detect_features();
  std::string missing;
  for (const Feature& feature : features) {
    if (feature.present || feature.first_needed_by > isa) continue;
    if (!missing.empty()) missing += ", ";
    missing += feature.name;
  }
  return missing;
}

Isa best_isa() {
  return *std::find_if(kAllIsas.rbegin(), kAllIsas.rend(), [](Isa isa) { return missing_features(isa).empty(); });
}

Isa choose_isa(std::string_view name) {
  if (name == "best") return best_isa();
  for (const Isa isa : kAllIsas) {
    if (name != name_of(isa)) continue;
    if (const std::string missing = missing_features(isa); !missing.empty()) {
      fail("this CPU cannot run --isa {}: it lacks {}. Use --isa {}.", name, missing, name_of(best_isa()));
    }
    return isa;
  }
  fail("this build has no kernels for --isa {}. Use best, portable, avx2, avx512 or avx512-vnni.", printable(name));
}

std::string cpu_name() {
#ifdef __x86_64__
  const std::array brand = {cpuid(0x80000002), cpuid(0x80000003), cpuid(0x80000004), Registers{}};
  const std::string_view name(reinterpret_cast<const char*>(brand.data()));
  if (const size_t first = name.find_first_not_of(' '); first != std::string_view::npos) {
    return std::string(name.substr(first, name.find_last_not_of(' ') + 1 - first));
  }
#endif
  return "CPU";
}

int64_t level2_cache_bytes() {
  constexpr int64_t kUsual = 512 << 10;
#ifdef _SC_LEVEL2_CACHE_SIZE
  // A run may be the first to ask. An initialiser would take a lock, which a `fork` could leave held.
  static std::atomic<int64_t> reported = 0;
  if (reported == 0) reported = std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 1);
  if (reported > 1) return std::clamp<int64_t>(reported, 256 << 10, 2 << 20);
#endif
  return kUsual;
}

}  // namespace nybble
