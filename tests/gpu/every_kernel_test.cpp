// Tiny, awkward cases that together reach every row of the table, and that a simulator can afford. A kernel that is
// added to the table fails here until some case reaches it.
#include "conformance/attention.h"
#include "conformance/layers.h"
#include "gpu/harness.h"
#include "quant/quantize.h"
#include "support/blocks.h"

namespace nybble::test {
namespace {

constexpr double kFewRoundings = 64 * kEpsilon;

TEST(GpuEveryKernel, OfLayers) {
  const Window padded = window({3, 3}, {}, {1, 1}, {1, 0});
  const std::vector<Layer> cases = {
      {"", {1, 100}, 12},
      {"", {2, 37}, 7},
      {"", {3, 36}, 36},
      {"", {7, 20}, 5},
      {"", {9, 20}, 4},
      {"", {1, 3, 6, 8}, 6, padded},
      {"", {1, 3, 6, 8}, 8, padded, 8},
      {"", {1, 3, 3, 6}, 6, window({2, 2}), 2},
  };
  uint32_t seed = 0;
  for (const int bits : is_sample_run() ? std::vector{3} : std::vector{0, 2, 3, 4, 5, 6, 8}) {
    for (const Layer& layer : cases) {
      Weights weights = float_weights(layer, DType::float32, ++seed);
      if (bits != 0) weights = quantize(weights, {bits, layer.x.back() > 16 ? 16 : kWholeRow, seed % 3 == 0}, 1);
      SCOPED_TRACE(fmt::format("{} with {}", shape_text(layer.x), weights.format.text()));
      expect_right_layer(conv_case(layer, weights, seed), weights);
    }
  }
  Weights floats = float_weights(cases[1], DType::float32, 1);
  floats.row_factors.clear();
  expect_right_layer(input_weights_case(cases[1], floats, 1), floats);
  const Weights blocks = random_blocks(*find_block_type("Q4_K"), {5, 1, 256}, 1);
  expect_matches_reference({Lookup{}, {Tensor::from<int32_t>({4, 0}, {2}), {}}, blocks}, 0, kFewRoundings);
  for (const char* method : {"conv", "conv_of_inputs", "lookup"}) expect_every_kernel_to_have_run(method);
}

TEST(GpuEveryKernel, OfOtherSteps) {
  const Tensor x = random_floats({2, 5, 7}, 1);
  const Tensor row = random_floats({7}, 2);
  const Tensor integers = random_integers(DType::int32, {5, 5}, 1, -4, 4);
  const std::vector<Tensor> saved = run_reference({Norm{}, {x}});
  const Heads heads = {"", 5, 2, 1, 6, 2};
  const std::vector<Case> cases = {
      {heads.op(Attention::kNoCache), random_inputs(heads, {1, heads.length}, 1)},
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
      {Iota{3}, {}},
      {Sizes{{3, -1}, {2}, DType::int64}, {}},
  };
  for (const Case& test : cases) {
    SCOPED_TRACE(name_of(test.op));
    expect_matches_reference(test, kFewRoundings, kFewRoundings);
  }
  for (const gpu::Method& method : gpu::methods()) {
    if (!method.name.starts_with("conv") && method.name != "lookup") expect_every_kernel_to_have_run(method.name);
  }
}

}  // namespace
}  // namespace nybble::test
