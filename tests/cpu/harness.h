// Runs one operation on every kernel of every instruction set, and on the reference.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cpu/methods.h"

namespace nybble::test {

// The instruction sets that this CPU runs, and emulations of the AVX-512 ones that it does not.
const std::vector<cpu::Routines>& all_routines();

// Whether to run only a fixed part of the longer tables, as the sanitizer build does.
bool is_sample_run();

Tensor random_floats(const Shape& shape, uint32_t seed, float low = -1, float high = 1);
Tensor random_integers(DType dtype, const Shape& shape, uint32_t seed, int low, int high);

struct Case {
  Op op;
  std::vector<std::optional<Tensor>> inputs;
  std::optional<Weights> weights;  // The weights of a Conv or a Lookup, in place of its second input.
};

std::vector<Tensor> run_reference(const Case& test);

struct MethodResult {
  const cpu::Routines& routines;
  std::string_view method;
  std::vector<Tensor> outputs;
};

// Calls `check` once for each method of each instruction set that supports the case, and fails if there is none.
//
// Before that, it runs each of the method's kernels at several thread counts, and in place where the method allows, and
// expects identical bits of them all. Every buffer ends at a page that cannot be touched, and scratch starts as NaN.
void for_each_method(const Case& test, const std::function<void(const MethodResult&)>& check);

// "method/kernel/isa" for every kernel that for_each_method has run.
const std::set<std::string>& kernels_run();

// Each element is within its bound, or is the same infinity, or both are NaN.
testing::AssertionResult is_close(const Tensor& got, const Tensor& want,
                                  const std::function<double(int64_t index, double want)>& bound);

// Expects every method's outputs within `relative` of the reference's size, plus `absolute`.
void expect_matches_reference(const Case& test, double relative = 0, double absolute = 0);

constexpr double kEpsilon = 0x1p-24;  // The relative error of one float32 rounding.

}  // namespace nybble::test
