#pragma once

#include "conformance/attention.h"
#include "conformance/layers.h"
#include "conformance/mixture_cases.h"
#include "conformance/random_blocks.h"
#include "gpu/packing.h"

namespace nybble::conformance {

// With the format that its weights have once they are packed for a GPU.
inline Step packed_step(const Case& test) {
  Step step = make_step(test);
  if (!test.weights) return step;
  const Weights& matrix = test.weights->stack.empty() ? *test.weights : test.weights->stack.front();
  step.weights =
      gpu::pack_weights(matrix, test.weights->stack.empty() ? group_count(test.op) : 1, Precision::normal, 1).format;
  step.weights->shape = test.weights->format.shape;
  return step;
}

// Together they reach every row of the table but those for a Conv.
inline std::vector<Case> tiny_cases_of_other_steps() {
  const Tensor x = random_floats({2, 5, 7}, 1);
  const Tensor row = random_floats({7}, 2);
  const Tensor integers = random_integers(DType::int32, {5, 5}, 1, -4, 4);
  const std::vector<Tensor> saved = run_reference({Norm{}, {x}});
  const Heads heads = {"", 5, 2, 1, 6, 2};
  return {
      {heads.plain(), random_inputs(heads, {1, heads.length}, 1)},
      {MatMul{}, {x, random_floats({7, 9}, 2)}},
      {MatMul{}, {integers, integers}},
      {Pool{Pool::Kind::average, window({3}, {2}, {1}, {1})}, {x}},
      {Norm{}, {x, row, row}},
      {NormGradient{}, {x, x, row, saved[Norm::kMean], saved[Norm::kInverseDeviation]}},
      {Softmax{}, {x}},
      {Reduce{Reduce::Kind::first_argmax, 1}, {x}},
      {Elementwise{Function::add}, {x, row}},
      {Elementwise{Function::modulo}, {integers, integers}},
      {Elementwise{Function::less}, {x, row}},
      {Elementwise{Function::select}, {random_integers(DType::boolean, {5, 1}, 1, 0, 1), x, row}},
      {Cast{DType::int8}, {x}},
      {Transpose{{0, 2, 1}}, {x}},
      {Concat{1}, {x, x}},
      {Pad{Pad::Mode::reflect, {0, 2, 1}, {1, 0, 3}}, {x}},
      {Gather{1}, {x, integers}},
      {Lookup{}, {Tensor::from<int32_t>({4, 0}, {2}), {}}, random_blocks(*find_block_type("Q4_K"), {5, 1, 256}, 1)},
      {Route{2}, {random_floats({3, 5}, 1), random_floats({3, 5}, 2)}},
      experts_case(
          {3, 3, 2, 32, 5},
          [](const WeightShape& shape, uint32_t seed) { return random_blocks(*find_block_type("MXFP4"), shape, seed); },
          1),
      short_conv_case(5, 2, 7, 3, 2),
      recurrence_case({.has_delta_rule = true}, 5, 2, {1, 2, 4, 5}, 1),
      {Iota{3}, {}},
      {Sizes{{3, -1}, {2}, DType::int64}, {}},
  };
}

}  // namespace nybble::conformance
