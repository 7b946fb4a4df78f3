#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace nybble {

// The instruction sets that kernels are compiled for, slowest first.
enum class Isa : uint8_t { portable, avx2, avx512, avx512_vnni };

inline constexpr std::array kAllIsas = {Isa::portable, Isa::avx2, Isa::avx512, Isa::avx512_vnni};

std::string_view name_of(Isa isa);

// What this CPU and system lack to run `isa`, such as "avx512f, avx512bw". Empty if they can run it.
std::string missing_features(Isa isa);

Isa best_isa();

// Reads an --isa value, "best" included. Throws if it is unknown or this CPU cannot run it.
Isa choose_isa(std::string_view name);

std::string cpu_name();

// The bytes of level-2 cache that one core has.
int64_t level2_cache_bytes();

}  // namespace nybble
