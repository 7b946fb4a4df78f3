// Binding to sizes, sizes that depend on data, branches, and the same bits however a run is split.
#include <array>

#include "compile/harness.h"
#include "reference/backend.h"
#include "support/files.h"

namespace nybble::test {
namespace {

using testing::ElementsAre;

// Runs the reference kernels, and counts how often one is bound.
class CountingBackend final : public Backend {
 public:
  std::string_view name() const override { return "counting"; }
  std::optional<Choice> choose(const Step& step) const override { return inner().choose(step); }
  PackedWeights pack(const Step& step, const Weights& weights, int threads) const override {
    return inner().pack(step, weights, threads);
  }
  BoundKernel bind(std::string_view method, const Problem& problem) const override {
    ++binds;
    return inner().bind(method, problem);
  }

  mutable int binds = 0;

 private:
  static const Backend& inner() { return reference::backend(); }
};

Tensor flag(bool value) { return Tensor::from<uint8_t>({value}, {}).to(DType::boolean); }

TEST(Runner, RebindsForNewSizesAndRemembersOnlyRecentOnes) {
  TestBuilder b;
  const ValueId x = b.float_input("x", {b.new_length("n", 1)});
  b.output("y", b.plus(b.relu(x), x));
  const CountingBackend backend;
  const std::array<const Backend*, 1> backends = {&backend};
  const Program program = compile(b.graph(), {.backends = backends});
  runtime::Platform platform(backends);
  runtime::Runner runner(program, platform, 1);
  const auto rebinds = [&](int64_t length) {
    const std::vector<NamedTensor> inputs = {{"x", Tensor::from(std::vector<float>(length, 3), {length})}};
    backend.binds = 0;
    EXPECT_EQ(floats(runner.run(inputs)[0].tensor), std::vector<float>(length, 6));
    return backend.binds > 0;
  };
  EXPECT_TRUE(rebinds(1));
  for (int64_t length = 2; length < 100; ++length) {
    EXPECT_TRUE(rebinds(length));
    EXPECT_FALSE(rebinds(1));
  }
  EXPECT_FALSE(rebinds(90));
  EXPECT_TRUE(rebinds(2));
}

TEST(Runner, SizesMayDependOnData) {
  TestBuilder b;
  const ValueId x = b.float_input("x", {6});
  const ValueId wanted = b.input("shape", {DType::int64, {2}});
  const ValueId doubled = b.plus(x, x);
  b.output("early", b.times(x, x));
  const Dims shape = b.read_sizes(wanted);
  b.name_nodes("to_matrix");
  b.output("sums", b.add(Reduce{Reduce::Kind::sum, 1}, {b.relu(b.reshape(doubled, shape))}));

  Compiled compiled(b.graph());
  const auto run = [&](const Shape& sizes) {
    return compiled.run({{"x", Tensor::from<float>({1, 2, 3, -4, 5, 6}, {6})}, {"shape", Tensor::from(sizes, {2})}});
  };
  EXPECT_THAT(floats(run({2, 3})[1].tensor), ElementsAre(12, 22));
  EXPECT_THAT([&] { run({4, 2}); }, fails_with("to_matrix", "[6] cannot be reshaped to [4, 2]"));
  EXPECT_THAT([&] { run({-1, -6}); }, fails_with("negative"));
  EXPECT_THROW(run({INT64_MAX, INT64_MAX}), Error);
  EXPECT_THAT(floats(run({3, 2})[1].tensor), ElementsAre(6, 6, 22));
  EXPECT_THAT(floats(run({3, 2})[0].tensor), ElementsAre(1, 4, 9, 16, 25, 36));
}

TEST(Runner, NestedBranchesMayGiveDifferentSizes) {
  TestBuilder b;
  const Type vector = {DType::float32, {b.new_length("n", 1)}};
  const Type boolean = {DType::boolean, {}};
  const ValueId x = b.input("x", vector);
  const ValueId outer = b.input("outer", boolean);
  const ValueId inner = b.input("inner", boolean);
  const ValueId doubled = b.plus(x, x);
  const auto either_or_nine = [&](Subgraph& first, bool holds) -> Values {
    Builder& n = first.builder();
    if (!holds) return {n.constant(Tensor::from<float>({9}, {1}))};
    const auto twice_or_as_a_pair = [&](Subgraph& second, bool repeats) -> Values {
      const ValueId v = second.capture(first.capture(doubled));
      return {repeats ? second.builder().add(Concat{0}, {v, v}) : second.builder().reshape(v, {2})};
    };
    return {n.apply(Function::multiply,
                    {add_if(n, first.capture(inner), twice_or_as_a_pair)[0], n.scalar(10, DType::float32)})};
  };
  b.output("y", b.add(Concat{0}, {add_if(b, outer, either_or_nine)[0], doubled}));

  Compiled compiled(b.graph());
  const auto run = [&](const std::vector<float>& values, bool first, bool second) {
    const Tensor tensor = Tensor::from(values, {std::ssize(values)});
    return floats(compiled.run({{"x", tensor}, {"outer", flag(first)}, {"inner", flag(second)}})[0].tensor);
  };
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(run({1, 2}, true, false), ElementsAre(20, 40, 2, 4));
    EXPECT_THAT(run({1, 2}, true, true), ElementsAre(20, 40, 20, 40, 2, 4));
    EXPECT_THAT(run({1, 2}, false, true), ElementsAre(9, 2, 4));
    EXPECT_THAT(run({3}, true, true), ElementsAre(60, 60, 6)) << "the branch not taken asks nothing of the sizes";
    EXPECT_THAT([&] { run({3}, true, false); }, fails_with("[1] cannot be reshaped to [2]"));
  }
}

TEST(Runner, OutputsMayRepeatOrBeInputsOrConstants) {
  TestBuilder b;
  const ValueId x = b.float_input("x", {2});
  const ValueId y = b.relu(x);
  for (const ValueId value : {x, y, b.reshape(y, {2, 1}), y, b.numbers({5, 6}, {2})}) {
    b.output(std::to_string(b.graph().outputs.size()), value);
  }
  std::vector<float> all;
  for (const NamedTensor& output : Compiled(b.graph()).run({{"x", Tensor::from<float>({-1, 2}, {2})}})) {
    for (const float value : floats(output.tensor)) all.push_back(value);
  }
  EXPECT_THAT(all, ElementsAre(-1, 2, 0, 2, 0, 2, 0, 2, 5, 6));
}

TEST(Runner, AStepWithNoKernelMovesWithANoticeUnlessThatIsForbidden) {
  TestBuilder b;
  b.name_nodes("wide");
  b.output("y", b.add(Softmax{}, {b.input("x", {DType::float64, {2}})}));
  EXPECT_THAT(Compiled(b.graph()).program().notices, ElementsAre(testing::HasSubstr("'wide' runs on the reference")));
  EXPECT_THAT([&] { Compiled(b.graph(), {.no_fallback = true}); }, fails_with("wide", "float64", "--no-fallback"));
}

// Convolutions of every kind, then attention over the pixels.
Graph mixed_network() {
  TestBuilder b;
  const Dim batch = b.new_length("batch", 1);
  ValueId x = b.float_input("x", {batch, 12, 12, 3});
  x = b.relu(b.add(Conv{square_window(2, 3, 1)}, {x, b.random_weights({40, 3, 3, 3})}));
  x = b.plus(x, b.add(Conv{square_window(2, 3, 1)}, {x, b.random_weights({40, 40, 3, 3})}));
  x = b.add(Conv{square_window(2, 3, 1, 2), 40}, {x, b.random_weights({40, 1, 3, 3})});
  x = b.add(Norm{}, {b.reshape(b.add(Conv{}, {x, b.random_weights({72, 40})}), {batch, 36, 72})});
  x = b.add(MatMul{}, {b.add(Softmax{}, {b.add(MatMul{}, {x, b.transpose(x, {0, 2, 1})})}), x});
  b.output("y", b.add(Conv{}, {b.add(Reduce{Reduce::Kind::mean, 1}, {x}), b.random_weights({50, 72})}));
  return b.graph();
}

TEST(Runner, GivesTheSameBitsForAnyBatchAndThreadCount) {
  constexpr int64_t kBatch = 5;
  const Graph graph = mixed_network();
  const Tensor batch = random_tensor({kBatch, 12, 12, 3}, 1);
  for (const Options& options : std::vector<Options>{{},
                                                     {.bits = 4, .uniform = true},
                                                     {.bits = 3, .group = 17, .symmetric = true, .uniform = true},
                                                     {.bits = 8, .precision = Precision::high}}) {
    Compiled compiled(graph, options);
    runtime::Runner threaded(compiled.program(), compiled.platform(), 4);
    const std::vector<NamedTensor> inputs = {{"x", batch}};
    const std::vector<float> together = floats(threaded.run(inputs)[0].tensor);
    std::vector<float> apart;
    for (int64_t i = 0; i < kBatch; ++i) {
      const Tensor one = Tensor::borrow(&batch.values<float>()[i * batch.size() / kBatch], {1, 12, 12, 3});
      for (const float value : floats(compiled.run({{"x", one}})[0].tensor)) apart.push_back(value);
    }
    EXPECT_EQ(together, apart) << options.bits << " bits";
  }
}

}  // namespace
}  // namespace nybble::test
