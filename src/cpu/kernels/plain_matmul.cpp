// Products of float64 and of integers. The loops are left to the compiler's vectoriser.
#include <algorithm>

#include "base/elements.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"
#include "cpu/kernels/matmul_batches.h"

namespace nybble::cpu {
namespace {

// So many rows of y share each few rows of b while those are in the cache.
constexpr int64_t kSharingRows = 16;
constexpr int kDepthStep = 4;

template <int Depth, class T>
void add_scaled_rows(const T* __restrict a, const T* __restrict b, int64_t columns, T* __restrict y) {
  for (int64_t column = 0; column < columns; ++column) {
    T sum = y[column];
    for (int k = 0; k < Depth; ++k) sum += a[k] * b[k * columns + column];
    y[column] = sum;
  }
}

template <class T>
void multiply_rows(const T* a, const T* b, int64_t rows, int64_t depth, int64_t columns, T* y) {
  std::fill_n(y, rows * columns, T{0});
  for (int64_t k = 0; k < depth;) {
    const bool is_whole_step = k + kDepthStep <= depth;
    const auto add = is_whole_step ? add_scaled_rows<kDepthStep, T> : add_scaled_rows<1, T>;
    for (int64_t row = 0; row < rows; ++row) add(a + row * depth + k, b + k * columns, columns, y + row * columns);
    k += is_whole_step ? kDepthStep : 1;
  }
}

template <class T>
LaunchPtr bind_plain_matmul_of(const Problem& problem) {
  const MatMulBatches batches(problem);
  const int64_t rows = problem.outputs[0].shape.end()[-2];
  const int64_t columns = problem.outputs[0].shape.back();
  const int64_t depth = problem.inputs[0].shape.back();
  const int64_t strips = divide_up(rows, kSharingRows);
  const Ranges ranges(batches.count() * strips, std::min(rows, kSharingRows) * depth * columns, problem.threads);
  return make_launch([=](const Arguments& arguments) {
    ranges.run([&](int64_t first, int64_t count, int) {
      for (int64_t strip = first; strip < first + count; ++strip) {
        const int64_t batch = strip / strips;
        const int64_t row = strip % strips * kSharingRows;
        const auto [a, b] = batches.offsets(batch);
        multiply_rows(arguments.input<T>(0) + a + row * depth, arguments.input<T>(1) + b,
                      std::min(kSharingRows, rows - row), depth, columns,
                      arguments.output<T>() + (batch * rows + row) * columns);
      }
    });
  });
}

}  // namespace

bool supports_plain_matmul(const Step& step, const Target& /*target*/) {
  if (!std::holds_alternative<MatMul>(step.op)) return false;
  const DType dtype = step.reads[0].type.dtype;
  return dtype == DType::float64 || (!is_float(dtype) && size_of(dtype) >= sizeof(int32_t));
}

// Integers wrap, so their sign makes no difference.
LaunchPtr bind_plain_matmul(const Problem& problem, const Target& /*target*/) {
  const DType dtype = problem.inputs[0].dtype;
  if (dtype == DType::float64) return bind_plain_matmul_of<double>(problem);
  return size_of(dtype) == sizeof(uint32_t) ? bind_plain_matmul_of<uint32_t>(problem)
                                            : bind_plain_matmul_of<uint64_t>(problem);
}

}  // namespace nybble::cpu
