#include "conformance/products.h"
#include "gpu/harness.h"

namespace nybble::test {
namespace {

void expect_right_layer(const Case& test, const Weights& weights) {
  const Tensor want = run_reference(test)[0];
  for_each_method(test, [&](const MethodResult& result) {
    const double bound = error_bound(test, weights, result.method);
    EXPECT_TRUE(is_close(result.outputs.at(0), want, [=](int64_t, double) { return bound; }));
  });
}

TEST(GpuLookup, GivesTheRowsOfEveryFormat) {
  int turn = 0;
  for (const Weights& table : lookup_tables()) {
    if (turn++ % 9 == 0 || !is_sample_run()) expect_right_rows(table);
  }
}

TEST(GpuLookup, RefusesAnIndexOutsideTheTable) { expect_bad_indices_refused(); }

TEST(GpuMatMul, BatchesBroadcast) {
  for (const auto& [a, b] : matmul_shapes()) expect_right_product(a, b);
}

TEST(GpuInputWeights, EveryKindOfLayer) {
  for_each_layer(1, [&](const Layer& layer, uint32_t seed) {
    if (layer.groups > 1 && layer.weight_shape().channels == 1) return;
    Weights weights = float_weights(layer, DType::float32, seed);
    weights.row_factors.clear();
    expect_right_layer(input_weights_case(layer, weights, seed), weights);
  });
}

TEST(GpuInputWeights, AnEmptyDepthLeavesTheBias) {
  expect_matches_reference({Conv{}, {random_floats({3, 0}, 1), random_floats({5, 0}, 2), random_floats({5}, 3)}});
}

}  // namespace
}  // namespace nybble::test
