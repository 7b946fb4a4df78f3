#include "nybble/dtype.h"

#include <array>

namespace nybble {
namespace {

struct Traits {
  std::string_view name;
  size_t size;
};

constexpr auto kTraits = std::to_array<Traits>({
    {"float32", 4},
    {"float16", 2},
    {"bfloat16", 2},
    {"float64", 8},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"bool", 1},
});
static_assert(kTraits.size() == static_cast<size_t>(DType::boolean) + 1);

}  // namespace

size_t size_of(DType dtype) { return kTraits[static_cast<size_t>(dtype)].size; }

std::string_view name_of(DType dtype) { return kTraits[static_cast<size_t>(dtype)].name; }

}  // namespace nybble
