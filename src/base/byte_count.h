#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace nybble {

// A number with an optional unit: K, M, G and T are powers of 1000, and Ki, Mi, Gi and Ti of 1024. A B may follow.
std::optional<int64_t> parse_bytes(std::string_view text);

// "97.5 MiB"
std::string bytes_text(int64_t bytes);

}  // namespace nybble
