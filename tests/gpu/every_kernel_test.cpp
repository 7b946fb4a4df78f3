// Tiny, awkward cases that together reach every row of the table, and that a simulator can afford. A kernel that is
// added to the table fails here until some case reaches it.
#include "conformance/layers.h"
#include "gpu/harness.h"
#include "gpu/tiny_cases.h"
#include "quant/quantize.h"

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
  for (const char* method : {"conv", "conv_of_inputs"}) expect_every_kernel_to_have_run(method);
}

TEST(GpuEveryKernel, OfOtherSteps) {
  for (const Case& test : tiny_cases_of_other_steps()) {
    SCOPED_TRACE(name_of(test.op));
    expect_matches_reference(test, kFewRoundings, kFewRoundings);
  }
  for (const gpu::Method& method : gpu::methods()) {
    if (!method.name.starts_with("conv")) expect_every_kernel_to_have_run(method.name);
  }
}

}  // namespace
}  // namespace nybble::test
