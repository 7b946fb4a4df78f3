// Fourier transforms and noise.
#include "base/elements.h"
#include "base/fourier.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"
#include "ir/random.h"

namespace nybble::cpu {

LaunchPtr bind_fourier(const Problem& problem, const Target& /*target*/) {
  const Operand& x = problem.inputs[0];
  const int64_t length = x.shape[1];
  const int64_t row_bytes = 2 * length * x.element_bytes();
  const FourierTransform transform(length, std::get<Fourier>(problem.op).inverse);
  const Ranges rows(x.shape[0], transform.cycles(), problem.threads);
  Scratch scratch(problem.threads);
  scratch.set_task_count(rows.tasks());
  const auto numbers = scratch.add_private<FourierTransform::Complex>(transform.work_size());
  const auto run = [=, dtype = x.dtype](const Arguments& arguments) {
    rows.run([&](int64_t first, int64_t count, int slot) {
      FourierTransform::Complex* const work = scratch.get(arguments, numbers, slot);
      for (int64_t row = first; row < first + count; ++row) {
        convert_elements(dtype, arguments.inputs[0] + row * row_bytes, DType::float64, work, 2 * length);
        convert_elements(DType::float64, transform.run(work), dtype, arguments.outputs[0] + row * row_bytes,
                         2 * length);
      }
    });
  };
  return make_launch(run, scratch.bytes());
}

LaunchPtr bind_random(const Problem& problem, const Target& /*target*/) {
  return make_launch([op = std::get<Random>(problem.op),
                      ranges = Ranges(problem.outputs[0].size, 4, problem.threads)](const Arguments& arguments) {
    const uint64_t seed = draw_seed(op);
    ranges.run([&](int64_t first, int64_t count, int) {
      for (int64_t index = first; index < first + count; ++index)
        arguments.output<float>()[index] = uniform_at(seed, index);
    });
  });
}

}  // namespace nybble::cpu
