// Plans come back from their bytes equal, and the verifier passes the compiler's plans and refuses broken ones.
#include <functional>

#include "base/error.h"
#include "compile/random_graph.h"
#include "plan/fields.h"
#include "plan/verify.h"
#include "support/files.h"

namespace nybble::test {
namespace {

// Compares member by member, with no help from the format.
struct DeepEquality {
  template <class T>
  static bool same(const T& a, const T& b) {
    if constexpr (field_count<T>() >= 0) {
      return std::apply(
          [&](const auto&... left) {
            return std::apply([&](const auto&... right) { return (same(left, right) && ...); }, fields_of(b));
          },
          fields_of(a));
    } else {
      return a == b;
    }
  }

  template <class T>
  static bool same(const std::vector<T>& a, const std::vector<T>& b) {
    bool is_same = a.size() == b.size();
    for (size_t i = 0; is_same && i < a.size(); ++i) is_same = same(a[i], b[i]);
    return is_same;
  }

  template <class T>
  static bool same(const std::optional<T>& a, const std::optional<T>& b) {
    return a && b ? same(*a, *b) : !a && !b;
  }

  template <class... Records>
  static bool same(const std::variant<Records...>& a, const std::variant<Records...>& b) {
    return a.index() == b.index() && std::visit([&]<class T>(const T& op) { return same(op, std::get<T>(b)); }, a);
  }

  static bool same(const Dim& a, const Dim& b) {
    return a == b && a.text() == b.text() && a.typical() == b.typical() && a.is_at_least(1) == b.is_at_least(1);
  }

  static bool same(const Tensor& a, const Tensor& b) {
    return a.dtype() == b.dtype() && a.shape() == b.shape() && a.data() == b.data();
  }
};

CompiledModel read_back(const Serialized& stored, std::string_view records) {
  size_t next = 0;
  return deserialize(records, [&](DType dtype, const Shape& shape) {
    if (next == stored.tensors.size() || stored.tensors[next].byte_size() != element_count(shape) * size_of(dtype))
      fail("there is no such tensor");
    return Tensor::borrow(dtype, shape, static_cast<const void*>(stored.tensors[next++].data()));
  });
}

CompiledModel round_trip(const CompiledModel& model) {
  const Serialized stored = serialize(model);
  return read_back(stored, stored.records);
}

// Gives every member of a record a random value, whether or not the whole makes sense.
class RandomFiller {
 public:
  template <class T>
  void fill(T& value) {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(pick(static_cast<int>(last_value(T())) + 1));
    } else if constexpr (std::is_same_v<T, bool>) {
      value = pick(2) == 0;
    } else if constexpr (std::is_integral_v<T>) {
      const std::array<T, 3> choices = {std::numeric_limits<T>::min(), std::numeric_limits<T>::max(),
                                        static_cast<T>(random_() >> pick(64))};
      value = choices[std::min(pick(6), 2)];
    } else if constexpr (std::is_floating_point_v<T>) {
      value = pick(4) == 0 ? -kInfinity : std::ldexp(static_cast<float>(pick(1 << 24)), pick(200) - 150);
    } else {
      std::apply([this](auto&... fields) { (this->fill(fields), ...); }, fields_of(value));
    }
  }

  template <class T>
  void fill(std::vector<T>& items) {
    // Branches are rare, so that the tree ends.
    items.resize(std::is_same_v<T, Plan> ? pick(3) / 2 : pick(3));
    for (T& item : items) fill(item);
  }

  template <class T>
  void fill(std::optional<T>& item) {
    if (pick(2) == 0) fill(item.emplace(T{}));
  }

  void fill(CodeTable& table) {
    for (int8_t& value : table) fill(value);
  }

  void fill(std::string& text) { text = std::string(pick(3) * 100, static_cast<char>(pick(256))); }
  void fill(Tensor& tensor) { tensor = Tensor::zeros(static_cast<DType>(pick(13)), {pick(3), 2}); }
  void fill(Dim& dim) { dim = formula(3); }

  void fill(Op& op) {
    fill_alternative(op, ops_made++ % std::variant_size_v<Op>, std::make_index_sequence<std::variant_size_v<Op>>());
  }

  template <class... Records>
  void fill(std::variant<Records...>& op) {
    fill_alternative(op, pick(sizeof...(Records)), std::index_sequence_for<Records...>());
  }

  size_t ops_made = 0;

 private:
  int pick(int count) { return static_cast<int>(random_() % count); }

  template <class Variant, size_t... Indices>
  void fill_alternative(Variant& op, size_t index, std::index_sequence<Indices...> /*all*/) {
    ((index == Indices ? fill(op.template emplace<Indices>()) : void()), ...);
  }

  Dim formula(int depth) {
    const int kind = pick(depth == 0 ? 3 : 9);
    if (kind == 0) return pick(20) - 5;
    if (kind < 3) return kind == 1 ? Dim::length_symbol(0, "batch", 7) : Dim::number_symbol(1, "?");
    const Dim a = formula(depth - 1);
    const Dim b = formula(depth - 1);
    if (kind < 5) return kind == 3 ? a + b : a * b;
    if (kind < 7) return kind == 5 ? min(a, b) : max(a, b);
    return kind == 7 ? broadcast(a, b) : floor_div(a, b == 0 ? 3 : b);
  }

  std::mt19937_64 random_{1};
};

TEST(StoredPlans, EveryMemberOfEveryOperationComesBack) {
  RandomFiller filler;
  while (filler.ops_made < 10 * std::variant_size_v<Op>) {
    CompiledModel model;
    filler.fill(model);
    ASSERT_TRUE(DeepEquality::same(round_trip(model), model)) << "after " << filler.ops_made << " operations";
  }
}

TEST(StoredPlans, OfRandomGraphsComeBackEqualPassTheVerifierAndGiveTheSameBits) {
  static uint32_t seed = 0;
  for (int count = 0; count < 120; ++count) {
    SCOPED_TRACE("seed " + std::to_string(++seed));
    RandomGraph random(seed);
    Compiled compiled(random.graph(),
                      seed % 3 == 0 ? Options{.backend = "reference"} : Options{.bits = seed % 2 ? 4 : 0});
    const CompiledModel model = {compiled.program()};
    const CompiledModel loaded = round_trip(model);
    ASSERT_TRUE(DeepEquality::same(loaded, model));
    ASSERT_NO_THROW(verify(loaded.program, compiled.backends())) << compiled.steps();

    const std::vector<NamedTensor> inputs = random.inputs({2, 1});
    const std::vector<NamedTensor> want = compiled.run(inputs);
    const std::vector<NamedTensor> got = runtime::Runner(loaded.program, compiled.platform(), 1).run(inputs);
    for (size_t i = 0; i < want.size(); ++i) ASSERT_EQ(floats(got[i].tensor), floats(want[i].tensor));
  }
}

TEST(StoredPlans, ListWhatSizesShareOnce) {
  // Written out, the last has 2^200 leaves.
  const Dim other = Dim::length_symbol(1, "other", 1);
  Dim size = Dim::length_symbol(0, "length", 1);
  for (int level = 0; level < 200; ++level) size = floor_div(size + other, other + 1) + floor_div(size + 3, other + 2);
  CompiledModel model;
  model.program.plan.buffers.assign(10, {.bytes = size});
  EXPECT_LT(serialize(model).records.size(), 200 * 200);
  const CompiledModel loaded = round_trip(model);
  for (const Shape& symbols : {Shape{1000, 1}, Shape{12345678, 2}})
    EXPECT_EQ(DimEvaluator(symbols)(loaded.program.plan.buffers[9].bytes), DimEvaluator(symbols)(size));
}

TEST(StoredPlans, NamedGraphsHoldASharedMatrixOnceAndEachRunsAsItDoesAlone) {
  const Weights table = Weights::from_floats(random_tensor({300, 256}, 1), {300, 1, 256});
  TestBuilder head;
  const ValueId x = head.float_input("x", {head.new_length("rows", 5), 256});
  head.output("y", head.add(Conv{}, {x, head.graph().add_weights(table, {300, 256})}));
  TestBuilder embed;
  const ValueId ids = embed.input("ids", {DType::int32, {embed.new_length("batch", 1), embed.new_length("length", 9)}});
  embed.output("rows", embed.relu(embed.add(Lookup{}, {ids, embed.graph().add_weights(table, {300, 256})})));
  Graph both = head.graph();
  both.companions.push_back({"embed", embed.graph()});

  const Options options = {.bits = 4, .uniform = true};
  Compiled compiled(both, options);
  const Program program = round_trip({compiled.program()}).program;
  verify(program, compiled.backends());
  EXPECT_EQ(program.weights.size(), 1);
  const auto expect_as_alone = [&](const Plan* plan, const Graph& alone, const std::vector<NamedTensor>& inputs) {
    EXPECT_EQ(floats(runtime::Runner(program, compiled.platform(), 1, plan).run(inputs)[0].tensor),
              floats(Compiled(alone, options).run(inputs)[0].tensor));
  };
  expect_as_alone(nullptr, head.graph(), {{"x", random_tensor({3, 256}, 2)}});
  expect_as_alone(&program.companion("embed"), embed.graph(), {{"ids", Tensor::from<int32_t>({7, 299}, {2, 1})}});
  EXPECT_THAT([&] { program.companion("vision"); }, fails_with("no graph 'vision'"));

  Program spoilt = program;
  spoilt.companions[0].plan.segments[0].steps.clear();
  EXPECT_THAT([&] { verify(spoilt, compiled.backends()); }, fails_with("never written"));
}

TEST(StoredPlans, AChainFailsTheVerifierUnlessItIsItsLayers) {
  TestBuilder b;
  const ValueId x = b.float_input("x", {1, 14, 14, 16});
  const ValueId wide = b.add(Conv{square_window(2, 1)}, {x, b.random_weights({32, 16, 1, 1})});
  const ValueId filtered = b.add(Conv{square_window(2, 3, 1), 32}, {wide, b.random_weights({32, 1, 3, 3})});
  b.output("y", b.add(Softmax{}, {filtered}));
  const Compiled compiled(b.graph());
  Program p = round_trip({compiled.program()}).program;
  verify(p, compiled.backends());
  const auto step = [&](size_t index) -> Step& { return p.plan.segments[0].steps[index]; };
  ASSERT_EQ(step(0).layers.size(), 2);
  const std::vector<std::pair<std::string, std::function<void()>>> faults = {
      {"not the chain", [&] { step(0).reads.pop_back(); }},
      {"not the chain", [&] { step(0).layers.pop_back(); }},
      {"by its method", [&] { step(0).method = "float"; }},
      {"by its method", [&] { step(0).layers[1].method = "wibble"; }},
      {"nothing has written", [&] { step(1).reads[0] = step(0).layers[0].writes[0]; }},
      {"has no layers", [&] { step(1).layers = step(0).layers; }},
  };
  for (const auto& [message, spoil] : faults) {
    p = compiled.program();
    spoil();
    EXPECT_THAT([&] { verify(p, compiled.backends()); }, fails_with(message));
  }
}

// Steps: linear, softmax, slice, concat | If | add.
class SamplePlan : public testing::Test {
 protected:
  static Graph graph() {
    TestBuilder b;
    const ValueId x = b.float_input("x", {b.new_length("batch", 2), 32});
    const ValueId linear = b.add(Conv{}, {x, b.random_weights({48, 32}), b.random({48})});
    const ValueId part = b.narrow(b.add(Softmax{}, {linear}), 1, 8, 16);
    const ValueId joined = b.add(Concat{1}, {part, part});
    const auto branch = [&](Subgraph& inner, bool holds) {
      return Values{inner.builder().apply(holds ? Function::exp : Function::tanh, {inner.capture(joined)})};
    };
    b.output("y", b.plus(joined, add_if(b, b.input("flag", {DType::boolean}), branch)[0]));
    return b.graph();
  }

  Compiled compiled_{graph(), {.bits = 4, .uniform = true}};
};

TEST_F(SamplePlan, IsRefusedWhenCutShortOrRunOn) {
  const Serialized stored = serialize({compiled_.program()});
  for (size_t size = 0; size < stored.records.size(); ++size)
    ASSERT_THROW(read_back(stored, std::string_view(stored.records).substr(0, size)), Error) << size;
  EXPECT_THROW(read_back(stored, stored.records + '\0'), Error);
}

TEST_F(SamplePlan, WithAnyByteChangedIsRefusedOrRuns) {
  const Serialized stored = serialize({compiled_.program()});
  const std::vector<NamedTensor> inputs = {{"x", random_tensor({2, 32}, 1)},
                                           {"flag", Tensor::zeros(DType::boolean, {})}};
  size_t refused = 0;
  for (size_t place = 0; place < stored.records.size(); ++place) {
    for (const int change : {2, 0x55}) {
      std::string records = stored.records;
      records[place] = static_cast<char>(records[place] ^ change);
      try {
        const CompiledModel model = read_back(stored, records);
        verify(model.program, compiled_.backends());
        runtime::Runner(model.program, compiled_.platform(), 1).run(inputs);
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  // Names and constants, for example, may be anything.
  EXPECT_GT(refused, stored.records.size());
}

TEST_F(SamplePlan, FailsTheVerifierWithEachFault) {
  ASSERT_EQ(compiled_.steps(), "linear softmax slice concat");
  Program p;
  const auto first = [&]() -> Segment& { return p.plan.segments[0]; };
  const auto step = [&](size_t index) -> Step& { return first().steps[index]; };
  const auto buffer = [&](const Use& use) -> Buffer& { return p.plan.buffers[use.buffer]; };
  const auto resize_weights = [&](int64_t change) {
    Buffer& packed = buffer(step(0).reads[1]);
    packed.bytes = packed.bytes + change;
    p.weights[packed.index] = Tensor::zeros(DType::uint8, {packed.bytes.value()});
  };
  const std::vector<std::pair<std::string, std::function<void()>>> faults = {
      {"no segment", [&] { p.plan.segments.clear(); }},
      {"unknown symbol", [&] { p.symbol_count = 0; }},
      {"buffer does not exist", [&] { step(1).reads[0].buffer = 1000; }},
      {"buffer does not exist", [&] { step(1).writes[0].buffer = -2; }},
      {"weights do not exist", [&] { p.weights.pop_back(); }},
      {"not the size of its weights", [&] { p.weights[0] = Tensor(); }},
      {"not the size of its buffer", [&] { buffer(step(2).writes[0]).bytes = 64; }},
      {"not the size of its buffer", [&] { step(3).reads[1].type.dtype = DType::float64; }},
      {"type that its inputs give", [&] { step(3).writes[0].type.dtype = DType::int32; }},
      {"type that its inputs give", [&] { std::get<Concat>(step(3).op).axis = 0; }},
      {"do not suit its operation", [&] { std::get<Concat>(step(3).op).axis = 2; }},
      {"do not suit its operation", [&] { step(0).reads.resize(1); }},
      {"out of bounds", [&] { std::get<Slice>(step(2).op).starts[1] = 33; }},
      {"nothing has written", [&] { std::swap(step(2), step(3)); }},
      {"has been freed", [&] { buffer(step(3).writes[0]).last_segment = 0; }},
      {"another segment", [&] { buffer(step(2).writes[0]).index = 1; }},
      {"may not", [&] { step(3).writes[0] = p.plan.inputs[0].use; }},
      {"may not", [&] { step(3).writes[0] = p.plan.outputs[0].use; }},
      {"may not",
       [&] {
         p.weights.push_back(Tensor::zeros(DType::float32, {2, 16}));
         buffer(step(2).writes[0]) = {Space::weights, static_cast<int32_t>(p.weights.size() - 1), 128};
       }},
      {"already in use", [&] { first().steps.insert(first().steps.begin(), Step(step(0))); }},
      {"still needs", [&] { step(1) = {"copy", "cpu", "copy", Transpose{{0, 1}}, step(1).reads, step(1).reads}; }},
      {"backend is not in use", [&] { step(1).backend = "cuda"; }},
      {"by its method", [&] { step(1).method = "wibble"; }},
      {"by its method", [&] { step(0).method = "float"; }},
      {"takes no weights", [&] { step(1).weights = step(0).weights; }},
      {"another shape", [&] { step(0).weights->shape.rows = 64; }},
      {"no known format", [&] { step(0).weights->code.bits = 7; }},
      {"wrong size", [&] { resize_weights(-64); }},
      {"wrong size", [&] { step(0).weights->code.bits = 5; }},
      {"wrong ending", [&] { first().ending.reset(); }},
      {"number of branches", [&] { first().branches.pop_back(); }},
      {"wrong inputs or outputs", [&] { first().ending->reads.pop_back(); }},
      {"one boolean", [&] { first().ending->reads[0].type.dtype = DType::int8; }},
      {"never written", [&] { first().branches[1].segments[0].steps.clear(); }},
      {"never written", [&] { p.plan.segments[1].steps.clear(); }},
  };
  verify(compiled_.program(), compiled_.backends());
  for (const auto& [message, spoil] : faults) {
    p = compiled_.program();
    spoil();
    EXPECT_THAT([&] { verify(p, compiled_.backends()); }, fails_with(message));
  }
}

}  // namespace
}  // namespace nybble::test
