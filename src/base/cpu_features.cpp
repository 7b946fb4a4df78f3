#include "base/cpu_features.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <vector>

#include "base/error.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace nybble {
namespace {

struct Feature {
  std::string_view name;
  std::vector<Isa> needed_by;
  bool present;
};

#if defined(__x86_64__)
struct Registers {
  uint32_t a = 0, b = 0, c = 0, d = 0;
};

Registers cpuid(uint32_t leaf, uint32_t part = 0) {
  Registers registers;
  __get_cpuid_count(leaf, part, &registers.a, &registers.b, &registers.c, &registers.d);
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
  const bool has_second_part = extended.a >= 1;
  const std::vector with_avx2 = {Isa::avx2, Isa::avx_vnni, Isa::avx512, Isa::avx512_vnni};
  const std::vector with_avx512 = {Isa::avx512, Isa::avx512_vnni};
  return {
      {"avx2", with_avx2, ymm && (extended.b & bit_AVX2) != 0},
      {"fma", with_avx2, ymm && (basic.c & bit_FMA) != 0},
      {"f16c", with_avx2, ymm && (basic.c & bit_F16C) != 0},
      {"avx_vnni", {Isa::avx_vnni}, ymm && has_second_part && (cpuid(7, 1).a & bit_AVXVNNI) != 0},
      {"avx512f", with_avx512, zmm && (extended.b & bit_AVX512F) != 0},
      {"avx512bw", with_avx512, zmm && (extended.b & bit_AVX512BW) != 0},
      {"avx512dq", with_avx512, zmm && (extended.b & bit_AVX512DQ) != 0},
      {"avx512vl", with_avx512, zmm && (extended.b & bit_AVX512VL) != 0},
      {"avx512_vnni", {Isa::avx512_vnni}, zmm && (extended.c & bit_AVX512VNNI) != 0},
  };
}
#elif defined(__aarch64__)
#if defined(__APPLE__)
bool has_option(const char* name) {
  int value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 && value != 0;
}

bool has_dotprod() { return has_option("hw.optional.arm.FEAT_DotProd"); }
bool has_i8mm() { return has_option("hw.optional.arm.FEAT_I8MM"); }
#elif defined(__linux__)
// HWCAP_ASIMDDP and HWCAP2_I8MM, which older C libraries do not name.
bool has_dotprod() { return (getauxval(AT_HWCAP) >> 20 & 1) != 0; }
bool has_i8mm() { return (getauxval(AT_HWCAP2) >> 13 & 1) != 0; }
#else
bool has_dotprod() { return false; }
bool has_i8mm() { return false; }
#endif

// Every Arm64 CPU has NEON.
std::vector<Feature> detect_features() {
  return {{"dotprod", {Isa::neon_dotprod, Isa::neon_i8mm}, has_dotprod()}, {"i8mm", {Isa::neon_i8mm}, has_i8mm()}};
}
#else
std::vector<Feature> detect_features() { return {}; }
#endif

}  // namespace

std::string_view name_of(Isa isa) { return kIsaNames[static_cast<size_t>(isa)]; }

bool has_avx512_bf16() {
#if defined(__x86_64__)
  static const bool is_present = cpuid(7).a >= 1 && (cpuid(7, 1).a & bit_AVX512BF16) != 0;
  return is_present;
#else
  return false;
#endif
}

std::string missing_features(Isa isa) {
  static const std::vector<Feature> features = detect_features();
  std::string missing;
  for (const Feature& feature : features) {
    if (feature.present || std::ranges::count(feature.needed_by, isa) == 0) continue;
    if (!missing.empty()) missing += ", ";
    missing += feature.name;
  }
  return missing;
}

Isa best_isa() {
  Isa best = Isa::portable;
  for (const Isa isa : kAllIsas) {
    if (missing_features(isa).empty()) best = isa;
  }
  return best;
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
  std::string names;
  for (const Isa isa : kAllIsas) names += fmt::format("{} {}", isa == kAllIsas.back() ? " or" : ",", name_of(isa));
  fail("this build has no kernels for --isa {}. Use best{}.", printable(name), names);
}

std::string cpu_name() {
#if defined(__x86_64__)
  const std::array brand = {cpuid(0x80000002), cpuid(0x80000003), cpuid(0x80000004), Registers{}};
  const std::string_view name(reinterpret_cast<const char*>(brand.data()));
  if (const size_t first = name.find_first_not_of(' '); first != std::string_view::npos) {
    return std::string(name.substr(first, name.find_last_not_of(' ') + 1 - first));
  }
#elif defined(__aarch64__) && defined(__APPLE__)
  std::array<char, 128> brand{};
  size_t size = brand.size() - 1;
  if (sysctlbyname("machdep.cpu.brand_string", brand.data(), &size, nullptr, 0) == 0) return brand.data();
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
