// The conformance suites that layer_suites.cpp leaves.
#include "conformance/device/suites.h"
#include "conformance/suites.h"
#include "gpu/harness.h"

namespace nybble::test {

const bool kHasCommonSuites = register_suites(
    std::array{attention_suites, elementwise_suites, mixture_suites, movement_suites, row_suites}, subject);
const bool kHasDeviceSuites = register_suites(std::array{half_suites, cached_attention_suites}, gpu_subject);

}  // namespace nybble::test
