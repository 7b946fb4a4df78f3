#include "gpu/recipes/strided.h"

#include <numeric>

namespace nybble::gpu {

StridedParams strided_params(const Shape& shape, const std::vector<Shape>& strides) {
  StridedParams params = {.count = to_int(element_count(shape))};
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    const int last = params.axes - 1;
    bool goes_on = last >= 0;
    for (size_t array = 0; goes_on && array < strides.size(); ++array)
      goes_on = strides[array][axis] == int64_t{params.strides[array][last]} * params.sizes[last];
    if (goes_on) {
      params.sizes[last] *= to_int(shape[axis]);
      continue;
    }
    if (params.axes == STRIDED_AXES) throw DeviceError("it has too many axes");
    for (size_t array = 0; array < strides.size(); ++array)
      params.strides[array][params.axes] = to_int(strides[array][axis]);
    params.sizes[params.axes++] = to_int(shape[axis]);
  }
  return params;
}

StridedParams broadcast_params(const Problem& problem) {
  const Shape& shape = problem.outputs[0].shape;
  std::vector<Shape> strides = {dense_strides(shape)};
  for (const Operand& input : problem.inputs) strides.push_back(broadcast_strides(input.shape, shape.size()));
  return strided_params(shape, strides);
}

int64_t common_run(const StridedParams& params, size_t arrays, bool allows_repeats) {
  if (params.axes == 0) return 1;
  int run = params.sizes[0];
  for (size_t array = 0; array < arrays; ++array) {
    if (params.strides[array][0] == 0 && allows_repeats) continue;
    if (params.strides[array][0] != 1) return 1;
    run = std::gcd(run, params.starts[array]);
    for (int axis = 1; axis < params.axes; ++axis) run = std::gcd(run, params.strides[array][axis]);
  }
  return run;
}

void take_together(StridedParams& params, int64_t count) {
  params.count /= to_int(count);
  params.sizes[0] /= to_int(count);
  for (auto& strides : params.strides) strides[0] *= to_int(count);
}

}  // namespace nybble::gpu
