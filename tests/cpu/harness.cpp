#include "cpu/harness.h"

#include <fmt/core.h>

#include "base/cpu_features.h"
#include "conformance/suites.h"

namespace nybble::cpu {
namespace emulated_avx_vnni {
Routines make_routines();
}
namespace emulated_avx512 {
Routines make_routines();
}
namespace emulated_avx512_bf16 {
void add_bfloat_products(FloatRoutines& routines);
}
namespace emulated_avx512_vnni {
Routines make_routines();
}
}  // namespace nybble::cpu

namespace nybble::test {
namespace {

std::vector<cpu::Routines> routines_to_test() {
  std::vector<cpu::Routines> list = native_routines();
#ifdef NYBBLE_HAS_EMULATED_X86
  const auto lacks = [](Isa isa) { return !missing_features(isa).empty(); };
  if (!lacks(Isa::avx2)) {
    if (lacks(Isa::avx_vnni)) list.insert(list.begin() + 1, cpu::emulated_avx_vnni::make_routines());
    if (lacks(Isa::avx512)) list.push_back(cpu::emulated_avx512::make_routines());
    if (lacks(Isa::avx512_vnni)) list.push_back(cpu::emulated_avx512_vnni::make_routines());
    // The last is AVX-512 with VNNI, real or not, whose panels these products read.
    if (list.back().floats.multiply_pairs == nullptr)
      cpu::emulated_avx512_bf16::add_bfloat_products(list.back().floats);
  }
#endif
  fmt::print("Instruction sets:");
  for (const cpu::Routines& routines : list) fmt::print(" {}", routines.isa);
  fmt::print("\n");
  return list;
}

const bool kHasSuites = register_suites(kSuiteFamilies, subject);

}  // namespace

CpuSubject& cpu_subject() {
  static CpuSubject instance(subject_options(), routines_to_test());
  return instance;
}

Subject& subject() { return cpu_subject(); }

}  // namespace nybble::test
