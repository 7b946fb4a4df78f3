// One operation with its inputs, and the reference's answer. Each backend's tests link their own `for_each_method`.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <vector>

#include "plan/backend.h"

namespace nybble::cpu {
struct Routines;
}

namespace nybble::test {

// Whether to run only a fixed part of the longer tables, as the sanitizer build and the GPU's quick tests do.
bool is_sample_run();

inline const float kNan = std::numeric_limits<float>::quiet_NaN();

inline Tensor floats(const std::vector<float>& values) { return Tensor::from(values, {std::ssize(values)}); }
Tensor random_floats(const Shape& shape, uint32_t seed, float low = -1, float high = 1);
Tensor random_integers(DType dtype, const Shape& shape, uint32_t seed, int low, int high);

struct Case {
  Op op;
  std::vector<std::optional<Tensor>> inputs;
  std::optional<Weights> weights;  // The weights of a Conv or a Lookup, in place of its second input.
};

Step make_step(const Case& test);
Problem problem_of(const Step& step, int threads);

// On the host. Every buffer ends at a page that cannot be touched, and scratch starts as NaN. The first output takes
// the memory of input `overwritten`, if there is one. A launch whose size is not its own estimate gets its dequantised
// copy.
std::vector<Tensor> run_launch(const Launch& launch, const Problem& problem,
                               const std::vector<std::optional<Tensor>>& inputs,
                               std::optional<size_t> overwritten = {});

std::vector<Tensor> run_reference(const Case& test);

struct MethodResult {
  std::string_view method;  // On a GPU, the kernel.
  std::vector<Tensor> outputs;
  const cpu::Routines* routines = nullptr;  // On the CPU.
};

// Calls `check` for each way that the backend under test has to run the case, and fails if there is none.
void for_each_method(const Case& test, const std::function<void(const MethodResult&)>& check);

bool is_offered(const Case& test);
bool is_gpu_under_test();

// Each element is within its bound, or is the same infinity, or both are NaN.
testing::AssertionResult is_close(const Tensor& got, const Tensor& want,
                                  const std::function<double(int64_t index, double want)>& bound);

// Expects every method's outputs within `relative` of the reference's size, plus `absolute`.
inline void expect_matches_reference(const Case& test, double relative = 0, double absolute = 0) {
  const std::vector<Tensor> want = run_reference(test);
  for_each_method(test, [&](const MethodResult& result) {
    for (size_t i = 0; i < want.size(); ++i) {
      EXPECT_TRUE(is_close(result.outputs.at(i), want[i],
                           [=](int64_t, double value) { return relative * std::abs(value) + absolute; }))
          << "output " << i;
    }
  });
}

constexpr double kEpsilon = 0x1p-24;  // The relative error of one float32 rounding.

// For the rarer types, which a backend may leave to another.
inline void expect_matches_reference_if_offered(const Case& test) {
  if (is_offered(test)) expect_matches_reference(test);
}

// On a GPU, the relative error of so many units in the last place. Its sums are fp32 throughout, and its divisions,
// roots and C functions are only as exact as OpenCL requires.
inline double gpu_ulps(double count) { return is_gpu_under_test() ? 2 * kEpsilon * count : 0; }

}  // namespace nybble::test
