#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "plan/plan.h"

namespace nybble {

struct Operand {
  bool present = false;
  DType dtype = DType::float32;
  Shape shape;
  int64_t size = 0;

  int64_t element_bytes() const { return static_cast<int64_t>(size_of(dtype)); }
  // The product of the sizes of axes [first, last).
  int64_t span_size(size_t first, size_t last) const;
};

struct ChainLayer;

// A step with numbers for its Dims.
struct Problem {
  Op op;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::optional<WeightFormat> weights;
  int threads = 1;
  // The most rows in a task or a work-group; 0 leaves it to the kernel.
  int block_rows = 0;
  // Of the KV cache that a CachedAttention will be given.
  DType cache_dtype = DType::float32;
  std::vector<ChainLayer> layers;  // Of a ConvChain.

  bool has_input(size_t index) const { return index < inputs.size() && inputs[index].present; }
  bool writes_nothing() const;
  // Of either kind of attention.
  int64_t key_heads() const;
};

struct ChainLayer {
  std::string_view method;
  Problem problem;
};

// It must not outlive the step.
Problem make_problem(const Step& step, DimEvaluator& evaluate, int threads);
// At the symbols' typical values.
Problem typical_problem(const Step& step);

}  // namespace nybble
