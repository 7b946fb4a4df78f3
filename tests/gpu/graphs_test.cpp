// Whole graphs on the device, and on devices that lack room or kernels for parts of them.
#include <cstdlib>

#include "compile/odd_codes.h"
#include "gpu/on_device.h"

namespace nybble::test {
namespace {

TEST(GpuGraphs, RandomOnesAgreeWithTheReferenceOnAnyDevice) {
  const uint32_t count = std::getenv("NYBBLE_TEST_SAMPLE") != nullptr ? 6 : 200;
  for (uint32_t seed = 1; seed <= count; ++seed) {
    RandomGraph random(seed);
    for (const char* limits : {"", "buffer=640", "broken=map", "broken=c", "memory=3000"}) {
      SCOPED_TRACE(fmt::format("seed {} with '{}'", seed, limits));
      OnDevice device(random.graph(), limits, {.no_fallback = *limits == '\0'});
      for (const Shape& symbols : {Shape{1, 2}, Shape{2, 0}, Shape{0, 1}})
        expect_as_written(device, random.graph(), random.inputs(symbols));
    }
  }
}

ValueId layer(TestBuilder& b, ValueId x, int64_t outputs) {
  return b.add(Conv{}, {x, b.random_weights({outputs, b.shape(x).back().value()})});
}

TEST(GpuGraphs, TensorsAboveTheLargestBufferGoInPieces) {
  TestBuilder b;
  const Window padded = {{3, 3}, {2, 1}, {1, 2}, {4, 1}, {3, 2}};
  ValueId x = b.channels_first(Conv{padded}, {b.float_input("x", {1, 4, 61, 30}), b.random_weights({8, 4, 3, 3})});
  x = b.channels_first(Pool{Pool::Kind::average_with_pads, square_window(2, 3, 1, 2), true}, {b.times(x, x)});
  b.output("y", b.add(Softmax{}, {x}));
  OnDevice device(b.graph(), "buffer=8192", {.no_fallback = true});
  expect_as_written(device, b.graph(), {{"x", random_tensor({1, 4, 61, 30}, 1)}});
  EXPECT_THAT(device.bound().steps.at(1).kernel.name, testing::ContainsRegex("(conv|gemm|simd).* in [0-9]+ pieces"));
}

TEST(GpuGraphs, AStepThatTheDeviceLacksMovesWithANoticeOrIsAnError) {
  TestBuilder b;
  b.output("y", layer(b, b.add(Softmax{}, {layer(b, b.float_input("x", {3, 8}), 8)}), 8));
  const std::vector<NamedTensor> inputs = {{"x", random_tensor({3, 8}, 1)}};
  OnDevice device(b.graph(), "broken=softmax");
  expect_as_written(device, b.graph(), inputs);
  EXPECT_EQ(device.sides(), "linear:device softmax:host linear:device");
  EXPECT_THAT(device.notices,
              testing::ElementsAre(testing::ContainsRegex("node .* cpu backend: .*softmax did not build")));
  EXPECT_THAT([&] { OnDevice(b.graph(), "broken=softmax", {.no_fallback = true}).run(inputs); },
              fails_with("softmax did not build", "--no-fallback"));
}

TEST(GpuGraphs, ALayerWhoseKernelsDoNotBuildIsPackedForTheHost) {
  TestBuilder b;
  const ValueId x =
      b.add(Conv{square_window(2, 3), 2}, {b.float_input("x", {1, 5, 5, 8}), b.random_weights({8, 4, 3, 3})});
  b.output("y", layer(b, x, 8));
  OnDevice device(b.graph(), "broken=conv");
  EXPECT_EQ(device.sides(), "conv:host linear:device");
  EXPECT_THAT(device.notices, testing::ElementsAre(testing::HasSubstr("did not build")));
  expect_as_written(device, b.graph(), {{"x", random_tensor({1, 5, 5, 8}, 1)}});
}

TEST(GpuGraphs, ADeviceThatCompilesNothingIsAnError) {
  TestBuilder b;
  // That kernel is the compiler's test.
  b.output("y", b.add(Iota{b.shape(b.float_input("x", {b.new_length("length", 1)}))[0]}, {}));
  EXPECT_THAT([&] { OnDevice(b.graph(), "broken=iota").bound(3); }, fails_with("can compile nothing", "--backend cpu"));
}

TEST(GpuGraphs, FromTheFirstLayerThatDoesNotFitAllRunsOnTheHost) {
  TestBuilder b;
  ValueId x = b.float_input("x", {3, 64});
  for (const int64_t outputs : {64, 64, 64, 1}) x = b.add(Softmax{}, {layer(b, x, outputs)});
  b.output("y", x);
  const std::vector<NamedTensor> inputs = {{"x", random_tensor({3, 64}, 1)}};
  OnDevice device(b.graph(), "memory=45000");
  expect_as_written(device, b.graph(), inputs);
  EXPECT_EQ(
      device.sides(),
      "linear:device softmax:device linear:device softmax:device linear:host softmax:host linear:host softmax:host");
  EXPECT_THAT(device.notices,
              testing::ElementsAre(testing::ContainsRegex("cannot hold all the weights.*all that follow")));
  EXPECT_THAT([&] { OnDevice(b.graph(), "memory=45000", {.no_fallback = true}).run(inputs); },
              fails_with("cannot hold all the weights", "--no-fallback"));
}

TEST(GpuGraphs, InputsFarLargerThanThePlacementExpectedGoInPieces) {
  TestBuilder b;
  ValueId x = b.float_input("x", {b.new_length("rows", 1), 64});
  for (int i = 0; i < 2; ++i) x = b.plus(layer(b, x, 64), x);
  b.output("y", x);
  OnDevice device(b.graph(), "memory=45000", {.no_fallback = true});
  for (const int64_t rows : {1, 12, 40, 700, 2})
    expect_as_written(device, b.graph(), {{"x", random_tensor({rows, 64}, 1)}});
}

TEST(GpuGraphs, CodesWithNoKernelsRunDecoded) {
  for (const WeightCode& code : codes_without_kernels()) {
    const Graph graph = layer_with(code);
    OnDevice device(graph, "", {.no_fallback = true});
    expect_as_written(device, graph, {{"x", random_tensor({3, 64}, 1)}});
  }
}

TEST(GpuGraphs, AnIndexOutOfRangeSpoilsOnlyItsOwnRun) {
  TestBuilder b;
  b.output("y", b.add(Gather{0}, {b.random({5, 4}), b.input("i", {DType::int64, {2}})}));
  OnDevice device(b.graph());
  const auto indices = [](int64_t last) {
    return std::vector<NamedTensor>{{"i", Tensor::from<int64_t>({-5, last}, {2})}};
  };
  for (const int64_t bad : {5, -77}) {
    EXPECT_THAT([&] { device.run(indices(bad)); }, fails_with("node", fmt::format("index {}", bad)));
    expect_as_written(device, b.graph(), indices(4));
  }
}

TEST(GpuGraphs, LowPrecisionStoresHalvesButNotInAResidualStream) {
  TestBuilder b;
  const ValueId stream = layer(b, b.float_input("x", {3, 8}), 8);
  const ValueId inner = b.relu(layer(b, b.add(Norm{}, {stream}), 8));
  b.output("y", layer(b, b.add(Norm{}, {b.plus(stream, layer(b, inner, 8))}), 8));
  OnDevice device(b.graph(), "", {.precision = Precision::low, .no_fallback = true});
  std::string types;
  for (const BoundStep& step : device.bound().steps)
    types += step.problem.outputs[0].dtype == DType::float16 ? 'h' : 'f';
  EXPECT_EQ(types, "fhhfff");  // The last norm works in the stream's own buffer.
  // The stream is far beyond fp16. A few roundings of 2^-11 are all that is lost.
  expect_as_written(device, b.graph(), {{"x", random_tensor({3, 8}, 1, 1e7)}}, 16 * 0x1p-11f);
}

}  // namespace
}  // namespace nybble::test
