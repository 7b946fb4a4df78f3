// The library as an application sees it.
#include <unistd.h>

#include <thread>

#include "api/allocation_count.h"
#include "api/sample_models.h"

namespace nybble::test {
namespace {

using testing::ElementsAre;

TEST_F(Api, TheDocumentedExampleRuns) {
  const TemporaryFolder folder;
  folder.write("resnet50.onnx", file_);
  folder.write("weights.bin", bytes_of(weights_));
  const std::filesystem::path previous = std::filesystem::current_path();
  std::filesystem::current_path(folder.path());
  const Tensor image = rows(2);

  auto model = nybble::Model::load("resnet50.onnx", {.bits = 4});
  auto session = model.session();
  auto outputs = session.run({{"x", image}});

  std::filesystem::current_path(previous);
  EXPECT_EQ(floats(outputs["y"]), floats(load({.bits = 4}).session().run({{"x", image}})[0]));
}

TEST_F(Api, DescribesItsInputsOutputsAndMemory) {
  const Model model = load();
  ASSERT_EQ(model.inputs().size(), 1);
  EXPECT_THAT(model.inputs()[0].shape, ElementsAre(-1, kWidth));
  EXPECT_THAT(model.inputs()[0].dimension_names, ElementsAre("batch", ""));
  EXPECT_EQ(model.optional_inputs().at(0).name, "bias");
  EXPECT_EQ(model.outputs().at(1).name, "hidden");
  EXPECT_EQ(model.weight_bytes(), kWeightBytes + kWidth * 4);
  EXPECT_LT(load({.bits = 4, .uniform = true}).weight_bytes(), kWeightBytes / 6);

  // An input, two outputs and one value in between, then some scratch.
  constexpr int64_t kTensorBytes = 1000 * kWidth * 4;
  const int64_t peak = model.peak_bytes({{"x", {1000, kWidth}}});
  EXPECT_GE(peak, kWeightBytes + 4 * kTensorBytes);
  EXPECT_LT(peak, kWeightBytes + 5 * kTensorBytes);
  EXPECT_EQ(model.peak_bytes(), model.peak_bytes({{"x", {1, kWidth}}}));
  EXPECT_THAT([&] { model.peak_bytes({{"z", {1}}}); }, fails_with("no input 'z'"));
  EXPECT_THAT([&] { model.peak_bytes({{"x", {-1, kWidth}}}); }, fails_with("'x'", "[-1, 256]"));
}

TEST_F(Api, AnOptionalInputReplacesItsDefaultForOneRun) {
  Session session = load().session();
  const Tensor sevens = Tensor::from(std::vector<float>(kWidth, 7), {kWidth});
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(floats(session.run({{"x", blank(1)}})["hidden"]), waves(kWidth));
    EXPECT_EQ(floats(session.run({{"bias", sevens}, {"x", blank(1)}})["hidden"]), floats(sevens));
  }
  const int64_t before = live_allocations();
  EXPECT_THROW(session.run({{"bias", sevens}, {"bias", sevens}, {"x", blank(1)}}), Error);
  EXPECT_EQ(live_allocations(), before) << "a refused run leaves nothing behind";
}

TEST_F(Api, ARunAtASeenShapeIntoTheCallersBuffersAllocatesNothing) {
  for (const int bits : {0, 4}) {
    Session session = load({.bits = bits, .threads = 2}).session();
    const std::vector<NamedTensor> one = {{"x", rows(1)}};
    const std::vector<NamedTensor> many = {{"x", rows(40)}};
    const std::vector<NamedTensor> for_one = {{"y", blank(1)}};
    const std::vector<NamedTensor> for_many = {{"hidden", blank(40)}, {"y", blank(40)}};
    const auto allocations_of_both = [&] {
      const int64_t before = allocation_count();
      session.run(one, for_one);
      session.run(many, for_many);
      return allocation_count() - before;
    };
    EXPECT_GT(allocations_of_both(), 0);
    EXPECT_EQ(allocations_of_both(), 0);
    EXPECT_EQ(floats(for_one[0].tensor), floats(session.run(one)["y"]));
    EXPECT_EQ(floats(for_many[0].tensor), floats(session.run(many)["hidden"]));
  }
}

TEST_F(Api, SessionsOnManyThreadsShareAModelAndAgreeToTheBit) {
  const std::vector<NamedTensor> inputs = {{"x", rows(9)}, {"bias", rows(1).reshaped({kWidth})}};
  for (const int bits : {0, 3}) {
    const Model model = load({.bits = bits});
    std::vector<std::vector<float>> results(4);
    std::vector<std::jthread> threads(results.size());
    for (int i = 0; i < std::ssize(threads); ++i) {
      threads[i] = std::jthread([&, i] {
        Session session = model.session({.threads = i + 1});
        for (int run = 0; run < 5; ++run) results[i] = floats(session.run(inputs)["y"]);
      });
    }
    threads.clear();
    EXPECT_THAT(results, testing::Each(floats(model.session().run(inputs)["y"])));
  }
}

TEST_F(Api, ASecondSessionReadsNoWeights) {
  int reads = 0;
  const Model model = Model::load(std::as_bytes(std::span(file_)), {}, [&](const std::string&) {
    ++reads;
    return std::optional(std::as_bytes(std::span(weights_)));
  });
  ASSERT_GT(std::exchange(reads, 0), 0);
  for (int i = 0; i < 2; ++i) model.session().run({{"x", rows(1)}});
  EXPECT_EQ(reads, 0);
}

TEST_F(Api, RunsInAForkedChild) {
  Session session = load({.threads = 3}).session();
  const std::vector<float> want = floats(session.run({{"x", rows(64)}})["y"]);
  EXPECT_EXIT(_exit(floats(session.run({{"x", rows(64)}})["y"]) == want ? 0 : 1), testing::ExitedWithCode(0), "");
}

TEST_F(Api, WrongTensorsGetAMessageAndLeaveTheSessionUsable) {
  file_ = model_file("skip");
  Session session = load().session();
  const NamedTensor x = {"x", rows(2)};
  const NamedTensor skip = {"skip", rows(2)};
  const Tensor y = blank(2);
  const Tensor spare = blank(3);
  const struct {
    std::vector<NamedTensor> inputs;
    std::vector<NamedTensor> outputs;
    const char* message;
  } cases[] = {
      {{x}, {}, "the input 'skip' is missing"},
      {{x, skip, {"z", y}}, {}, "no input 'z'. The inputs are 'x' float32 [batch, 256], 'skip'"},
      {{x, skip, x}, {}, "'x' is given twice"},
      {{{"x", y.to(DType::float64)}, skip}, {}, "'x' is float64, but the model needs float32"},
      {{{"x", y.reshaped({4, 128})}, skip}, {}, "[4, 128], but the model needs [batch, 256]"},
      {{{"x", y.reshaped({512})}, skip}, {}, "[512], but the model needs [batch, 256]"},
      {{{"x", rows(3)}, skip}, {}, "another input has made batch 3"},
      {{{"x", Tensor::borrow(DType::float32, y.shape(), spare.data() + 1)}, skip}, {}, "'x' is not aligned"},
      {{x, skip}, {{"z", y}}, "no output 'z'"},
      {{x, skip}, {{"y", y}, {"y", blank(2)}}, "'y' is given twice"},
      {{x, skip}, {{"y", y.to(DType::int32)}}, "'y' is int32"},
      {{x, skip}, {{"y", spare}}, "[3, 256], but the result has [2, 256]"},
      {{x, skip}, {{"y", x.tensor}}, "'y' overlaps 'x'"},
      {{x, skip}, {{"y", y}, {"hidden", y}}, "'y' overlaps 'hidden'"},
      {{x, skip}, {{"y", Tensor::borrow(DType::float32, y.shape(), y.data())}}, "read-only"},
  };
  const Outputs before = session.run({x, skip});
  for (const auto& c : cases) {
    EXPECT_THAT([&] { session.run(c.inputs, c.outputs); }, fails_with("the model in memory: ", c.message));
  }
  EXPECT_EQ(floats(session.run({skip, x})["y"]), floats(before["y"]));
  EXPECT_THAT([&] { before["z"]; }, fails_with("no output 'z'"));
  EXPECT_THAT([&] { before[2]; }, fails_with("no output 2"));
}

TEST_F(Api, WrongOptionsAndMissingCompanionsGetAMessage) {
  EXPECT_THAT([&] { load({.bits = 7}); }, fails_with("--bits"));
  EXPECT_THAT([&] { load({.backend = "abacus"}); }, fails_with("abacus", "--backend"));
  EXPECT_THAT([&] { load({.isa = "mmx"}); }, fails_with("mmx"));
  EXPECT_THAT([&] { load({.threads = -1}); }, fails_with("--threads"));
  EXPECT_THAT([&] { load().session({.threads = -1}); }, fails_with("--threads"));
  EXPECT_THAT([&] { Model::load(std::as_bytes(std::span(file_))); }, fails_with("weights.bin"));
}

}  // namespace
}  // namespace nybble::test
