// The tuner, on a backend whose variants take scripted times on a clock of the test's own.
#include "compile/tuner.h"

#include <array>

#include "compile/harness.h"
#include "reference/backend.h"
#include "support/files.h"

namespace nybble::test {
namespace {

using testing::ElementsAre;

struct Script {
  std::string name;
  std::vector<double> seconds;  // Of its runs, round and round.
  enum class Answer : uint8_t { right, wrong, none } answer = Answer::right;
  int64_t scratch = 0;
  size_t runs = 0;
};

class ScriptedLaunch final : public Launch {
 public:
  ScriptedLaunch(Script& script, double& now, BoundKernel real) : script_(script), now_(now), real_(std::move(real)) {}

  int64_t scratch_bytes() const override { return script_.scratch; }

  void run(const Arguments& arguments) const override {
    now_ += script_.seconds[script_.runs++ % script_.seconds.size()];
    if (script_.answer != Script::Answer::none) real_.launch->run(arguments);
    if (script_.answer == Script::Answer::wrong) arguments.output<float>()[1] += 1e-3f;
  }

 private:
  Script& script_;
  double& now_;
  BoundKernel real_;
};

class ScriptedBackend final : public Backend {
 public:
  std::string_view name() const override { return "scripted"; }
  std::optional<Choice> choose(const Step& step) const override { return reference::backend().choose(step); }
  PackedWeights pack(const Step& step, const Weights& weights, int threads) const override {
    return reference::backend().pack(step, weights, threads);
  }
  BoundKernel bind(std::string_view method, const Problem& problem) const override {
    return bind_variant(method, problem, {scripts[0].name});
  }
  std::vector<Variant> variants(std::string_view /*method*/, const Problem& /*problem*/) const override {
    std::vector<Variant> all(scripts.size());
    std::ranges::transform(scripts, all.begin(), [](const Script& script) { return Variant{script.name}; });
    return all;
  }
  BoundKernel bind_variant(std::string_view method, const Problem& problem, const Variant& variant) const override {
    Script& script = *std::ranges::find(scripts, variant.kernel, &Script::name);
    return {script.name, std::make_unique<ScriptedLaunch>(script, now, reference::backend().bind(method, problem))};
  }

  mutable std::vector<Script> scripts = {{"estimate", {1e-3}}, {"rival", {0.5e-3}}};
  mutable double now = 0;
};

// Two small layers of one shape, and then a larger.
class Tuning : public testing::Test {
 protected:
  Tuning() {
    TestBuilder b;
    ValueId x = b.float_input("x", {b.new_length("rows", 1), 2});
    for (const int64_t outputs : {2, 2, 9}) x = b.add(Conv{}, {x, b.random_weights({outputs, 2})});
    b.output("y", x);
    program_ = compile(b.graph(), {.backends = backends_});
  }

  // As a new process would.
  void start(Options options) {
    options_ = std::move(options);
    tuner_.emplace(options_,
                   Tuner::Store{[this] { return stored_; }, [this](std::string_view text) { stored_ = text; }}, nullptr,
                   [this] { return backend_.now; });
  }

  std::vector<std::string> kernels(int64_t rows = 3) {
    const auto tune = [&](std::span<BoundStep> steps) { tuner_->choose(program_, program_.plan, steps); };
    std::vector<std::string> names;
    for (const BoundStep& step : bind_segment(program_.plan, 0, std::array{rows}, backends_, 1, tune).steps)
      names.push_back(step.kernel.name);
    return names;
  }

  std::string winner(std::vector<Script> scripts, Options options = {}) {
    backend_.scripts = std::move(scripts);
    stored_.reset();
    options.tune = TuneMode::full;
    start(options);
    return kernels()[2];
  }

  ScriptedBackend backend_;
  std::array<const Backend*, 1> backends_ = {&backend_};
  Program program_;
  Options options_;
  std::optional<std::string> stored_;
  std::optional<Tuner> tuner_;
};

TEST_F(Tuning, KeepsTheEstimateUnlessARivalClearlyWins) {
  const Script estimate = {"estimate", {1e-3}};
  EXPECT_EQ(winner({estimate, {"good", {0.8e-3}}, {"best", {0.6e-3}}, {"slow", {2e-3}}}), "best");
  EXPECT_EQ(winner({estimate, {"close", {0.98e-3}}}), "estimate");
  EXPECT_EQ(winner({estimate, {"erratic", {0.5e-3, 0.5e-3, 0.5e-3, 1.2e-3, 1.2e-3}}}), "estimate");
}

TEST_F(Tuning, RejectsAWrongAnswerHoweverFast) {
  EXPECT_EQ(winner({{"estimate", {1e-3}},
                    {"wrong", {1e-6}, Script::Answer::wrong},
                    {"right", {0.5e-3}},
                    {"idle", {1e-6}, Script::Answer::none}}),
            "right");
  EXPECT_EQ(tuner_->report().wrong_answers, 4);
}

TEST_F(Tuning, TakesNoMoreMemoryWhereItIsShort) {
  const std::vector<Script> scripts = {{"estimate", {1e-3}}, {.name = "roomy", .seconds = {1e-4}, .scratch = 64}};
  EXPECT_EQ(winner(scripts), "roomy");
  EXPECT_EQ(winner(scripts, {.memory = MemoryMode::low}), "estimate");
  EXPECT_EQ(winner(scripts, {.memory_limit = 1 << 30}), "estimate");
}

TEST_F(Tuning, MeasuresOnlyWhenAskedAndThenOnlyOnce) {
  start({});
  EXPECT_THAT(kernels(), testing::Each("estimate"));
  EXPECT_EQ(backend_.now, 0);

  std::vector<int64_t> progress;
  start({.tune = TuneMode::quick,
         .on_tuning = [&](int64_t done, int64_t total) { progress.push_back(10 * done + total); }});
  EXPECT_THAT(kernels(), testing::Each("rival"));
  EXPECT_THAT(progress, ElementsAre(2, 12, 22));

  backend_.now = 0;
  for (const TuneMode mode : {TuneMode::cached, TuneMode::quick, TuneMode::off}) {
    start({.tune = mode});
    EXPECT_THAT(kernels(), testing::Each(mode == TuneMode::off ? "estimate" : "rival"));
  }
  EXPECT_EQ(backend_.now, 0);

  for (const int64_t measured : {2, 0}) {
    start({.tune = TuneMode::full});
    kernels();
    EXPECT_EQ(tuner_->report().measured, measured);
  }
}

TEST_F(Tuning, NewLengthsShareABucket) {
  start({.tune = TuneMode::quick});
  for (int64_t rows = 17; rows <= 32; ++rows) EXPECT_THAT(kernels(rows), testing::Each("rival"));
  EXPECT_EQ(tuner_->report().measured, 2);
  kernels(33);
  EXPECT_EQ(tuner_->report().measured, 4);
}

TEST_F(Tuning, KeepsToItsBudgetAndSpendsItOnTheLargestLayersFirst) {
  start({.tune = TuneMode::quick, .tune_budget = 0.03});
  EXPECT_THAT(kernels(), ElementsAre("estimate", "estimate", "rival"));
  kernels(100);
  EXPECT_LE(backend_.now, 0.03 + 1e-3);
  EXPECT_EQ(tuner_->report().left_out, 3);
}

TEST_F(Tuning, KeepsOtherProcessesFindingsAndIgnoresStrangeOnes) {
  start({.tune = TuneMode::quick});
  stored_ = "theirs\tkernel\t1 2 64\nnonsense\n";
  kernels();
  TuningTable table = parse_table(stored_.value());
  EXPECT_EQ(table.size(), 3);
  EXPECT_EQ(table["theirs"], (Finding{{"kernel", 2, 64}, TuneMode::full}));

  for (auto& [key, finding] : table) finding.variant.kernel = "unknown";
  stored_ = table_text(table);
  start({});
  EXPECT_THAT(kernels(), testing::Each("estimate"));
}

}  // namespace
}  // namespace nybble::test
