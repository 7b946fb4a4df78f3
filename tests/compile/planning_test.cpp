// Memory planning, and the choice of bits for each layer.
#include "compile/harness.h"
#include "compile/memory_planner.h"
#include "compile/odd_codes.h"
#include "compile/recipe.h"
#include "support/files.h"

namespace nybble::test {
namespace {

void expect_apart(std::span<const Lifetime> blocks, int64_t arena) {
  for (const Lifetime& a : blocks) {
    ASSERT_EQ(a.offset % 64, 0);
    ASSERT_LE(a.offset + a.bytes, arena);
    for (const Lifetime& b : blocks) {
      const bool together = &a != &b && a.first_step <= b.last_step && b.first_step <= a.last_step;
      ASSERT_FALSE(together && std::max(a.offset, b.offset) < std::min(a.offset + a.bytes, b.offset + b.bytes));
    }
  }
}

TEST(MemoryPlanner, KeepsLiveBlocksApartAndStaysNearTheLowerBound) {
  constexpr int32_t kSteps = 60;
  std::mt19937 random(1);
  int64_t arenas = 0;
  int64_t bounds = 0;
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<Lifetime> blocks;
    Shape alive(kSteps);
    for (int32_t step = 0; step < kSteps; ++step) {
      const auto length = static_cast<int32_t>(random() % (random() % 8 == 0 ? 30 : 3));
      const auto bytes = static_cast<int64_t>(random() % 10 == 0 ? 0 : random() % 100'000);
      blocks.push_back({bytes, step, std::min(step + length, kSteps - 1)});
      for (int32_t time = step; time <= blocks.back().last_step; ++time) alive[time] += bytes;
    }
    const int64_t arena = plan_memory(blocks);
    expect_apart(blocks, arena);
    arenas += arena;
    bounds += std::ranges::max(alive);
  }
  EXPECT_LE(arenas, bounds + bounds / 10);
}

TEST(MemoryPlanner, PlacesThousandsThatAreAliveAtOnce) {
  constexpr int32_t kCount = 3000;
  std::mt19937 random(1);
  std::vector<Lifetime> blocks(kCount);
  int64_t total = 0;
  for (int32_t step = 0; step < kCount; ++step) {
    blocks[step] = {static_cast<int64_t>(64 * (1 + random() % 100)), step, kCount};
    total += blocks[step].bytes;
  }
  EXPECT_EQ(plan_memory(blocks), total);
  expect_apart(blocks, total);

  constexpr int64_t kBuffer = 1 << 16;
  expect_apart(blocks, plan_memory(blocks, {.buffer_bytes = kBuffer}));
  for (const Lifetime& block : blocks) ASSERT_EQ(block.offset / kBuffer, (block.offset + block.bytes - 1) / kBuffer);
}

TEST(MemoryPlanner, AChainOfMapsWorksInOneBuffer) {
  TestBuilder b;
  ValueId x = b.float_input("x", {1024});
  for (int i = 0; i < 10; ++i) x = b.add(Softmax{}, {b.apply(Function::tanh, {x})});
  b.output("y", x);
  const Compiled compiled(b.graph());
  EXPECT_EQ(bind_segment(compiled.program().plan, 0, {}, compiled.backends(), 1).arena_bytes, 4096);
}

TEST(Recipe, GivesSensitiveLayersMoreBitsUnlessUniform) {
  const WeightFormat large = {.shape = {256, 9, 256}};
  const WeightFormat small = {.shape = {64, 1, 64}};
  const WeightFormat depthwise = {.shape = {8192, 9, 1}};
  const WeightFormat coded = {small.shape, {4}, {.group = 32}};
  const struct {
    const char* why;
    WeightFormat stored;
    bool is_output_layer;
    Options options;
    const char* expected;
  } cases[] = {
      {"no bits asked for", large, false, {}, "as stored"},
      {"an ordinary layer", large, false, {.bits = 3}, "q3/32"},
      {"eight bits", large, false, {.bits = 8}, "q8/128"},
      {"the last layer", large, true, {.bits = 3}, "q6/32"},
      {"a small layer", small, false, {.bits = 3}, "q8/32"},
      {"few channels", depthwise, false, {.bits = 3}, "q8/row"},
      {"uniform", small, true, {.bits = 2, .uniform = true}, "q2/32"},
      {"uniform with few channels", depthwise, false, {.bits = 2, .uniform = true}, "q2/row"},
      {"a group", large, false, {.bits = 4, .group = 64, .symmetric = true}, "q4/64 symmetric"},
      {"per channel", large, false, {.bits = 4, .group = Options::kPerChannel}, "q4/row"},
      {"already coded", coded, false, {.bits = 2}, "as stored"},
      {"requantised, gaining no bits", coded, false, {.bits = 2, .requantize = true}, "q4/32"},
  };
  for (const auto& c : cases) {
    const std::optional<Quantization> q = recipe_for(c.stored, c.is_output_layer, c.options);
    const std::string got =
        q ? WeightFormat{{}, {q->bits}, {.group = q->group, .symmetric = q->symmetric}}.text() : "as stored";
    EXPECT_EQ(got, c.expected) << c.why;
  }
}

TEST(Recipe, TheLastLayerGetsMoreBitsUnlessItIsMostOfTheModel) {
  for (const auto& [classes, bits] : {std::pair{100, 6}, std::pair{400, 3}}) {
    TestBuilder builder;
    const ValueId hidden =
        builder.add(Conv{}, {builder.float_input("x", {1, 512}), builder.random_weights({512, 512})});
    const ValueId scores = builder.add(Conv{}, {builder.relu(hidden), builder.random_weights({classes, 512})});
    builder.output("y", builder.add(Softmax{}, {scores}));
    const Compiled compiled(builder.graph(), {.bits = 3});
    const std::vector<Step>& steps = compiled.program().plan.segments[0].steps;
    EXPECT_EQ(steps.at(0).weights.value().code.bits, 3);
    EXPECT_EQ(steps.at(1).weights.value().code.bits, bits);
  }
}

TEST(Recipe, SaysSoWhenNoLayerGetsTheBitsAskedFor) {
  TestBuilder builder;
  builder.output("y", builder.add(Conv{}, {builder.float_input("x", {1, 32}), builder.random_weights({32, 32})}));
  EXPECT_THAT(Compiled(builder.graph(), {.bits = 2}).program().notices,
              testing::ElementsAre(testing::HasSubstr("--uniform")));
  EXPECT_THAT(Compiled(builder.graph(), {.bits = 2, .uniform = true}).program().notices, testing::IsEmpty());
}

TEST(Binding, ThreadsThatCanGetNoTaskGetNoScratch) {
  TestBuilder builder;
  builder.output("y", builder.add(Conv{square_window(2, 3, 1)},
                                  {builder.float_input("x", {1, 12, 12, 32}), builder.random_weights({32, 32, 3, 3})}));
  const Compiled compiled(builder.graph());
  const auto arena_with = [&](int threads) {
    return bind_segment(compiled.program().plan, 0, {}, compiled.backends(), threads).arena_bytes;
  };
  EXPECT_EQ(arena_with(256), arena_with(64));
}

TEST(WeightStore, LayersThatShareWeightsShareOnePackedCopy) {
  for (const int bits : {0, 4}) {
    const auto graph_with = [](int uses, bool last_is_transposed) {
      TestBuilder builder;
      const ValueId weights = builder.random_weights({48, 48});
      ValueId x = builder.float_input("x", {2, 48});
      for (int i = 1; i <= uses; ++i) {
        x = builder.add(MatMul{}, {x, i == uses && last_is_transposed ? builder.transpose(weights, {1, 0}) : weights});
      }
      builder.output("y", x);
      return builder.graph();
    };
    const Options options = {.bits = bits, .uniform = true, .precision = Precision::high};
    const Compiled once(graph_with(1, false), options);
    const Compiled thrice(graph_with(3, false), options);
    EXPECT_EQ(thrice.program().weights.size(), 1);
    EXPECT_EQ(thrice.program().weight_bytes, once.program().weight_bytes);

    Compiled mixed(graph_with(3, true), options);
    EXPECT_EQ(mixed.program().weights.size(), 2);
    const std::vector<NamedTensor> inputs = {{"x", random_tensor({2, 48}, 1)}};
    EXPECT_LT(relative_error(mixed.run(inputs)[0].tensor, run_as_written(graph_with(3, true), inputs)[0].tensor),
              bits == 0 ? 1e-5 : 0.25);
  }
}

TEST(Recipe, RefusesWidthsAndGroupsThatDoNotExist) {
  for (const int bits : {-4, 1, 7, 16}) {
    EXPECT_THAT([&] { check_quantization_options({.bits = bits}); }, fails_with("--bits"));
  }
  for (const int group : {-2, 15}) {
    EXPECT_THAT([&] { check_quantization_options({.bits = 4, .group = group}); }, fails_with("--group"));
  }
}

TEST(Lowering, CodesWithNoKernelsRunDecoded) {
  const Tensor x = Tensor::zeros(DType::float32, {3, 64});
  for (const int64_t row : {0, 1, 2}) x.mutable_values<float>()[row * 64 + 31 * row] = 64;
  for (const WeightCode& code : codes_without_kernels()) {
    std::vector<float> want;
    for (const int k : {0, 31, 62}) {
      for (int row = 0; row < 5; ++row) {
        const int stored = (row + k) % (1 << code.bits);
        const int value = code.table ? code.table->at(stored) : stored - (1 << code.bits) / 2;
        want.push_back(static_cast<float>((row + 1) * value));
      }
    }
    EXPECT_EQ(floats(Compiled(layer_with(code), {.no_fallback = true}).run({{"x", x}})[0].tensor), want) << code.bits;
  }
}

}  // namespace
}  // namespace nybble::test
