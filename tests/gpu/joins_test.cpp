// Linear layers that share a launch, or the conversion of their rows, with each other and with their norm.
#include "conformance/random_blocks.h"
#include "gpu/on_device.h"
#include "runtime/small_llama.h"

namespace nybble::test {
namespace {

// A CPU that poses as a device joins nothing.
constexpr const char* kAsGpu = "vendor=other";
// Matrix units round both operands to fp16.
constexpr float kJoinedTolerance = 4 * 0x1p-11f;
constexpr int64_t kJoinedWidth = 512;

class JoinedGraph : public TestBuilder {
 public:
  JoinedGraph() : x(float_input("x", {new_length("rows", 1), kJoinedWidth})) {}

  ValueId normed(ValueId value) { return add(Norm{.rms = true}, {value, random({kJoinedWidth})}); }
  ValueId product(ValueId value, const char* type, int64_t outputs, const Conv& op = {}, ValueId residual = kAbsent,
                  ValueId gate = kAbsent) {
    const Weights weights = conformance::random_blocks(*find_block_type(type), {outputs, 1, kJoinedWidth}, ++seed_);
    return add(
        op, {value, graph().add_weights(weights, {outputs, kJoinedWidth}), random({outputs}), residual, kAbsent, gate});
  }

  // Gives the number of launches for one row.
  size_t expect_right(const std::vector<int64_t>& row_counts = {1, 3, 20}) {
    OnDevice device(graph(), kAsGpu, {.no_fallback = true});
    for (const int64_t rows : row_counts) {
      SCOPED_TRACE(rows);
      expect_as_written(device, graph(), {{"x", random_tensor({rows, kJoinedWidth}, 1, 1e6)}}, kJoinedTolerance);
    }
    return launches_in(device.bound(1).steps);
  }

  static size_t launches_in(std::span<const BoundStep> steps) {
    size_t count = 0;
    for (const BoundStep& step : steps) count += step.kernel.launch->on_device()->recipe().dispatches.size();
    return count;
  }

  ValueId x;

 private:
  uint32_t seed_ = 0;
};

TEST(GpuJoins, ANormAndThreeLayersOfTheirOwnFormatsAreOneLaunch) {
  JoinedGraph b;
  const ValueId normed = b.normed(b.x);
  b.output("q", b.product(normed, "Q4_K", 70));
  b.output("k", b.product(normed, "IQ4_NL", 8, {.activation = kRelu}));
  b.output("v", b.product(normed, "Q6_K", 33));
  EXPECT_EQ(b.expect_right(), 1);
}

TEST(GpuJoins, AGateStaysInRegistersUnlessItIsNeededLater) {
  for (const bool is_needed : {false, true}) {
    JoinedGraph b;
    const ValueId normed = b.normed(b.x);
    const ValueId gate = b.product(normed, "Q4_K", 40);
    b.output("y", b.product(normed, "Q5_K", 40, {.activation = {Function::silu}}, kAbsent, gate));
    if (is_needed) b.output("gate", gate);
    EXPECT_EQ(b.expect_right({1}) == 1, !is_needed);
  }
}

TEST(GpuJoins, ANormWhoseResultIsNeededElsewhereStillGivesIt) {
  JoinedGraph b;
  const ValueId normed = b.normed(b.x);
  const ValueId first = b.product(normed, "Q4_K", 8);
  const ValueId second = b.product(normed, "Q4_K", 8);
  b.output("y", b.add(Concat{1}, {first, second, normed}));
  b.expect_right({1});
}

TEST(GpuJoins, ALayerThatOverwritesTheNormsInputRunsAfterTheNorm) {
  JoinedGraph b;
  const ValueId stream = b.relu(b.x);
  b.output("y", b.relu(b.add(Softmax{}, {b.product(b.normed(stream), "Q4_K", kJoinedWidth, {}, stream)})));
  OnDevice device(b.graph(), kAsGpu, {.no_fallback = true});
  EXPECT_THAT(device.bound(1).steps, testing::Each(testing::Field(&BoundStep::joined_steps, 0)));
}

TEST(GpuJoins, ALlamaLayerTakesAtMostSevenLaunchesForAToken) {
  const SharedModel model =
      load_llama({.bits = 4, .no_fallback = true, .cache = CacheMode::off}, "", device_under_test(kAsGpu));
  Decoder decoder(model);
  Sequence sequence(model);
  size_t launches = 0;
  decoder.observe([&](const BoundStep& step, double /*seconds*/) {
    if (step.step->name.find("layers.0.") != std::string::npos) launches += JoinedGraph::launches_in({&step, 1});
  });
  const Logits logits = feed(decoder, sequence, Tokens{3});
  EXPECT_THAT(launches, testing::AllOf(testing::Ge(5), testing::Le(7)));
  const SharedModel on_cpu = load_llama({.bits = 4, .precision = Precision::high, .cache = CacheMode::off});
  EXPECT_THAT(logits, testing::Pointwise(testing::FloatNear(0.01f), read_afresh(on_cpu, Tokens{3})));
}

}  // namespace
}  // namespace nybble::test
