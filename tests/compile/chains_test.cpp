#include <fmt/core.h>

#include <set>

#include "compile/harness.h"
#include "support/files.h"

namespace nybble::test {
namespace {

constexpr int64_t kSide = 12;
constexpr int64_t kChannels = 96;

enum class Also : uint8_t { nothing, outputs_middle, reads_middle_later, adds_middle, adds_input };

// A pointwise layer and a depthwise one, with a step on each side so that their values lie in the arena.
Graph block(Also also) {
  TestBuilder b;
  const ValueId x = b.apply(Function::tanh, {b.float_input("x", {2, kSide, kSide, kChannels})});
  const ValueId middle = b.relu(b.add(Conv{square_window(2, 1)}, {x, b.random_weights({kChannels, kChannels, 1, 1})}));
  ValueId y = b.add(Conv{square_window(2, 3, 1), kChannels}, {middle, b.random_weights({kChannels, 1, 3, 3})});
  if (also == Also::adds_middle) y = b.plus(y, middle);
  if (also == Also::adds_input) y = b.plus(y, x);
  y = b.add(Softmax{}, {y});
  if (also == Also::reads_middle_later) y = b.times(y, middle);
  b.output("y", b.add(Conv{}, {y, b.random_weights({3, kChannels})}));
  if (also == Also::outputs_middle) b.output("middle", middle);
  return b.graph();
}

BoundSegment bound(const Compiled& compiled) {
  return bind_segment(compiled.program().plan, 0, {}, compiled.backends(), 1);
}

TEST(Chains, TakeOnlyAValueThatNothingElseUses) {
  const std::vector<NamedTensor> inputs = {{"x", random_tensor({2, kSide, kSide, kChannels}, 1)}};
  for (const Also also :
       {Also::nothing, Also::outputs_middle, Also::reads_middle_later, Also::adds_middle, Also::adds_input}) {
    SCOPED_TRACE(static_cast<int>(also));
    Compiled compiled(block(also));
    const auto is_chain = [](const BoundStep& step) { return !step.step->layers.empty(); };
    EXPECT_EQ(std::ranges::count_if(bound(compiled).steps, is_chain), also == Also::nothing ? 1 : 0);
    const std::vector<NamedTensor> got = compiled.run(inputs);
    const std::vector<NamedTensor> want = run_as_written(block(also), inputs);
    for (size_t i = 0; i < want.size(); ++i) EXPECT_LT(relative_error(got.at(i).tensor, want[i].tensor), 1e-5);
  }
}

TEST(Chains, TheValueBetweenTakesNoMemory) {
  constexpr int64_t kWide = 512;
  TestBuilder b;
  const ValueId x = b.float_input("x", {1, 40, 40, 8});
  const ValueId wide = b.add(Conv{square_window(2, 1)}, {x, b.random_weights({kWide, 8, 1, 1})});
  b.output("y", b.add(Conv{square_window(2, 3, 1), kWide}, {wide, b.random_weights({kWide, 1, 3, 3})}));
  EXPECT_LT(bound(Compiled(b.graph())).arena_bytes, kWide * 40 * 40 * 4 / 4);
}

// With `is_observed`, the values between the layers are outputs, so nothing is chained.
Graph inverted_residuals(int64_t side, bool is_observed, bool is_size_open = false) {
  TestBuilder b;
  const Dim height = is_size_open ? b.new_length("height", side) : side;
  const Dim width = is_size_open ? b.new_length("width", side) : side + 3;
  ValueId x = b.apply(Function::tanh, {b.float_input("x", {2, height, width, 32})});
  for (const int64_t stride : {1, 2}) {
    const ValueId wide = b.relu(b.add(Conv{square_window(2, 1)}, {x, b.random_weights({208, 32, 1, 1})}));
    const ValueId filtered = b.apply(
        Function::silu, {b.add(Conv{square_window(2, 3, 1, stride), 208}, {wide, b.random_weights({208, 1, 3, 3})})});
    const ValueId narrow = b.add(Conv{square_window(2, 1)}, {filtered, b.random_weights({32, 208, 1, 1})});
    x = stride == 1 ? b.plus(narrow, x) : narrow;
    if (!is_observed) continue;
    b.output(fmt::format("wide{}", stride), wide);
    b.output(fmt::format("filtered{}", stride), filtered);
  }
  b.output("y", x);
  return b.graph();
}

TEST(Chains, AWholeInvertedResidualBlockGivesTheBitsOfItsLayers) {
  for (const auto& [side, bits] : {std::pair{19, 8}, {44, 4}}) {
    const std::vector<NamedTensor> inputs = {{"x", random_tensor({2, side, side + 3, 32}, 1)}};
    const Options options = {.bits = bits, .uniform = true};
    const Tensor want = Compiled(inverted_residuals(side, true), options).run(inputs).back().tensor;
    for (const int threads : {1, 3}) {
      Options threaded = options;
      threaded.threads = threads;
      Compiled compiled(inverted_residuals(side, false), threaded);
      EXPECT_EQ(floats(compiled.run(inputs).back().tensor), floats(want)) << threads << " threads";
      if (bits == 8) {
        EXPECT_EQ(bound(compiled).steps.at(1).step->layers.size(), 3);
      }
    }
  }
}

TEST(Chains, EachKernelGivesTheBitsOfTheLayersWhateverTheImageSize) {
  std::set<std::string> kernels;
  for (const int bits : {0, 8}) {
    const Options options = {.bits = bits, .uniform = true, .threads = 3};
    Compiled apart(inverted_residuals(20, true, true), options);
    Compiled chained(inverted_residuals(20, false, true), options);
    for (const Shape& size : {Shape{1, 1}, Shape{3, 4}, Shape{7, 23}, Shape{30, 19}, Shape{5, 2500}}) {
      const std::vector<NamedTensor> inputs = {{"x", random_tensor({2, size[0], size[1], 32}, 1)}};
      EXPECT_TRUE(floats(chained.run(inputs).back().tensor) == floats(apart.run(inputs).back().tensor)) << size[0];
      const std::string name =
          bind_segment(chained.program().plan, 0, size, chained.backends(), 3).steps[1].kernel.name;
      kernels.insert(name.substr(0, name.find('.', 5)));
    }
  }
  EXPECT_THAT(kernels, testing::ElementsAre("conv.inverted_residual", "conv.layer_by_layer", "conv.with_depthwise"));
}

// Otherwise a smaller batch could need more memory than a larger one.
TEST(Chains, HappenHoweverLittleWorkEachThreadGets) {
  TestBuilder b;
  const ValueId x = b.float_input("x", {1, 14, 14, 16});
  const ValueId wide = b.add(Conv{square_window(2, 1)}, {x, b.random_weights({32, 16, 1, 1})});
  b.output("y", b.add(Conv{square_window(2, 3, 1), 32}, {wide, b.random_weights({32, 1, 3, 3})}));
  const Compiled compiled(b.graph());
  for (const int threads : {1, 64})
    EXPECT_EQ(bind_segment(compiled.program().plan, 0, {}, compiled.backends(), threads).steps.size(), 1);
}

}  // namespace
}  // namespace nybble::test
