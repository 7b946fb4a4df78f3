#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace nybble {

enum class Isa : uint8_t { portable, avx2, avx_vnni, avx512, avx512_vnni, neon, neon_dotprod, neon_i8mm };

inline constexpr std::array<std::string_view, 8> kIsaNames = {"portable",    "avx2", "avx-vnni",     "avx512",
                                                              "avx512-vnni", "neon", "neon-dotprod", "neon-i8mm"};

// Those that this build has kernels for, slowest first.
#if defined(__x86_64__)
inline constexpr std::array kAllIsas = {Isa::portable, Isa::avx2, Isa::avx_vnni, Isa::avx512, Isa::avx512_vnni};
#elif defined(__aarch64__)
inline constexpr std::array kAllIsas = {Isa::portable, Isa::neon, Isa::neon_dotprod, Isa::neon_i8mm};
#else
inline constexpr std::array kAllIsas = {Isa::portable};
#endif

std::string_view name_of(Isa isa);

// What this CPU and system lack to run `isa`, such as "avx512f, avx512bw". Empty if they can run it.
std::string missing_features(Isa isa);

// Some CPUs with avx512-vnni also multiply bf16.
bool has_avx512_bf16();

Isa best_isa();

// Reads an --isa value, "best" included. Throws if it is unknown or this CPU cannot run it.
Isa choose_isa(std::string_view name);

std::string cpu_name();

// The bytes of level-2 cache that one core has.
int64_t level2_cache_bytes();

}  // namespace nybble
