#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu {
namespace {

// Elements are dealt to threads in whole cache lines of codes.
constexpr int64_t kCodesTogether = 64;
constexpr int64_t kCyclesTogether = 12;

// Calls body(arguments, first, count) for ranges of the output.
template <class Body>
LaunchPtr launch_over_codes(const Problem& problem, Body body) {
  const int64_t size = problem.outputs[0].size;
  const Ranges ranges(divide_up(size, kCodesTogether), kCyclesTogether, problem.threads);
  return make_launch([=](const Arguments& arguments) {
    ranges.run([&](int64_t first, int64_t count, int) {
      body(arguments, first * kCodesTogether, std::min(count * kCodesTogether, size - first * kCodesTogether));
    });
  });
}

}  // namespace

LaunchPtr bind_recode(const Problem& problem, const Target& target) {
  const Recode op = std::get<Recode>(problem.op);
  const int64_t a_bytes = problem.inputs[0].element_bytes();
  const int64_t b_bytes = problem.has_input(1) ? problem.inputs[1].element_bytes() : 0;
  const int64_t y_bytes = problem.outputs[0].element_bytes();
  return launch_over_codes(problem, [=, &target](const Arguments& arguments, int64_t first, int64_t count) {
    const std::byte* const b = b_bytes != 0 ? arguments.inputs[1] + first * b_bytes : nullptr;
    target.routines.codes.recode(arguments.inputs[0] + first * a_bytes, op.a, b, op.b, count,
                                 arguments.outputs[0] + first * y_bytes, op.y);
  });
}

LaunchPtr bind_translate(const Problem& problem, const Target& target) {
  return launch_over_codes(problem, [&target](const Arguments& arguments, int64_t first, int64_t count) {
    target.routines.codes.translate(arguments.inputs[0] + first, count, arguments.inputs[1],
                                    arguments.outputs[0] + first);
  });
}

}  // namespace nybble::cpu
