#include "cpu/instruction_sets.h"

#include "base/error.h"

namespace nybble::cpu {

// The copies of micro/routines.cpp.
namespace portable {
Routines make_routines();
}
namespace avx2 {
Routines make_routines();
}
namespace avx_vnni {
Routines make_routines();
}
namespace avx512 {
Routines make_routines();
}
namespace avx512_vnni {
Routines make_routines();
}
namespace avx512_bf16 {
void add_bfloat_products(FloatRoutines& routines);
}
namespace neon {
Routines make_routines();
}
namespace neon_dotprod {
Routines make_routines();
}
namespace neon_i8mm {
Routines make_routines();
}

Routines routines_for(Isa isa) {
  NYBBLE_ASSERT(missing_features(isa).empty());
#if defined(__x86_64__)
  if (isa == Isa::avx2) return avx2::make_routines();
  if (isa == Isa::avx_vnni) return avx_vnni::make_routines();
  if (isa == Isa::avx512) return avx512::make_routines();
  if (isa == Isa::avx512_vnni) {
    Routines routines = avx512_vnni::make_routines();
    if (has_avx512_bf16()) avx512_bf16::add_bfloat_products(routines.floats);
    return routines;
  }
#elif defined(__aarch64__)
  if (isa == Isa::neon) return neon::make_routines();
  if (isa == Isa::neon_dotprod) return neon_dotprod::make_routines();
  if (isa == Isa::neon_i8mm) return neon_i8mm::make_routines();
#endif
  return portable::make_routines();
}

}  // namespace nybble::cpu
