// One operation with its inputs, and the reference's answer.
#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "plan/backend.h"

namespace nybble::conformance {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

inline Tensor floats(const std::vector<float>& values) { return Tensor::from(values, {std::ssize(values)}); }
Tensor random_floats(const Shape& shape, uint32_t seed, float low = -1, float high = 1);
Tensor random_integers(DType dtype, const Shape& shape, uint32_t seed, int low, int high);

struct Case {
  Op op;
  std::vector<std::optional<Tensor>> inputs;
  std::optional<Weights> weights;  // The weights of a Conv or a Lookup, in place of its second input.
};

// A case that keeps a state has this many sequences, and each starts at position 0.
constexpr int32_t kCaseSequences = 2;
// Of a CachedConv or a Recurrence, and otherwise 0.
int64_t state_floats_of(const Problem& problem);

Step make_step(const Case& test);
Problem problem_of(const Step& step, int threads);

// On the host. Every buffer ends at a page that cannot be touched, and scratch starts as NaN. The first output takes
// the memory of input `overwritten`, if there is one. A launch whose size is not its own estimate gets its dequantised
// copy.
std::vector<Tensor> run_launch(const Launch& launch, const Problem& problem,
                               const std::vector<std::optional<Tensor>>& inputs,
                               std::optional<size_t> overwritten = {});

std::vector<Tensor> run_reference(const Case& test);

using Bound = std::function<double(int64_t index, double want)>;
inline double exactly(int64_t /*index*/, double /*want*/) { return 0; }

// Empty if each element is within its bound, or is the same infinity, or both are NaN.
std::string difference(const Tensor& got, const Tensor& want, const Bound& bound);

constexpr double kEpsilon = 0x1p-24;  // The relative error of one float32 rounding.

}  // namespace nybble::conformance
