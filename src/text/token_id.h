#pragma once

#include <cstdint>

namespace nybble::text {

using TokenId = int32_t;

}  // namespace nybble::text
