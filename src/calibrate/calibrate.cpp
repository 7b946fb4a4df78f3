#include "calibrate/calibrate.h"

#include <algorithm>
#include <numeric>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/output_guard.h"
#include "calibrate/generated_text.h"
#include "calibrate/passes.h"
#include "calibrate/sensitivity.h"
#include "calibrate/weight_reader.h"
#include "compile/recipe.h"
#include "measure/timing.h"
#include "runtime/input_shapes.h"

namespace nybble::calibration {
namespace {

// Activations may take this much, or a few times the largest layer's floats if that is more.
constexpr int64_t kActivationBytes = 400 << 20;
constexpr int64_t kTimesLargestLayer = 4;

constexpr SampleLimits kLimits = {.tokens = 24'576, .window = 512, .items = 96, .adds_crops = true};
constexpr int64_t kFewestTokens = 32;
constexpr int64_t kAmpleTokens = 4'096;
constexpr int64_t kSurveyShare = 4;
constexpr int64_t kProbeTokens = 128;
constexpr int64_t kTextProbes = 4;
constexpr int64_t kOtherProbes = 8;

// Turns the progress of the phases into that of the whole.
class Phases {
 public:
  Phases(const QuantizeProgress& report, int64_t total_weight) : report_(report), total_(total_weight * kSteps) {}

  auto next(int64_t weight) {
    const int64_t start = std::exchange(end_, end_ + weight * kSteps);
    return [this, start, weight](double share) {
      if (report_) report_(start + static_cast<int64_t>(share * static_cast<double>(weight * kSteps)), total_);
    };
  }

 private:
  static constexpr int64_t kSteps = 1000;

  const QuantizeProgress& report_;
  int64_t total_;
  int64_t end_ = 0;
};

// Gives the sum of the squares of the layer's weights.
double checked_square(const Subject& subject) {
  const Weights& weights = *subject.weights;
  return in_context(fmt::format("tensor '{}'", weights.origin->tensor->name), [&] {
    const WeightReader reader(weights);
    std::vector<float> values(weights.format.shape.depth());
    double square = 0;
    for (int64_t row = 0; row < weights.format.shape.rows; ++row) {
      reader.read(row, values);
      check_quantizable(values, row);
      const double factor = weights.row_factor(row);
      for (const double value : values) square += factor * factor * value * value;
    }
    return square;
  });
}

// An expert sees too few of the samples' rows to be fitted, and a block that reads another's keys cannot run alone.
void refuse_unsupported_layers(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    const auto* const attention = std::get_if<CachedAttention>(&node.op);
    const bool shares_keys = attention != nullptr && attention->shared_key_heads != 0;
    if (shares_keys || std::holds_alternative<Experts>(node.op)) {
      fail("'{}' has {}, which cannot be calibrated. Give --bits, without --calibrate or --size.", printable(node.name),
           shares_keys ? "another layer's keys" : "experts");
    }
  }
}

class Calibrator {
 public:
  Calibrator(const ModelSource& source, const Options& options, const Calibration& calibration)
      : source_(source),
        options_(options),
        calibration_(calibration),
        has_tables_as_layers_(has_budget() && source.kind == ModelSource::Kind::onnx),
        model_(runtime::import_for_saving(source, options, {.has_tables_as_layers = has_tables_as_layers_})),
        recipe_(model_.graph, options),
        plan_(plan_blocks(model_.graph, recipe_)) {}

  QuantizeResult run(const std::filesystem::path& output, const ImageOptions& images,
                     const QuantizeProgress& progress) {
    Passes passes(model_.graph, plan_, options_, output);
    in_context(source_.name, [&] {
      if (model_.decoder && model_.decoder->encoder)
        fail("a model with an encoder and a decoder cannot be calibrated. Give --bits, without --calibrate or --size.");
      refuse_unsupported_layers(model_.graph);
      if (has_budget()) budget_.emplace(model_.graph, plan_, options_, calibration_.size, has_tables_as_layers_);
      for (const Subject& subject : plan_.subjects) squares_.push_back(checked_square(subject));
    });

    // These weights are the phases' usual shares of the time.
    const int64_t generating = calibration_.data.empty() && model_.decoder ? 12 : 0;
    const int64_t surveying = has_budget() ? 15 : 3;
    const int64_t probing = has_budget() ? 30 : 0;
    constexpr int64_t kRounding = 45;
    Phases phases(progress, generating + surveying + probing + kRounding + 1);

    std::vector<Sample> samples = gather_samples(images, phases.next(generating));
    runtime::FinishedMatrices finished = in_context(running_context(), [&] {
      limit_samples(samples, passes);
      const Survey survey =
          passes.survey(states_of(spread(samples, std::max(kOtherProbes, std::ssize(samples) / kSurveyShare))),
                        budget_ ? &*budget_ : nullptr, phases.next(surveying));
      const auto probe_progress = phases.next(probing);
      const std::vector<Choice> choices =
          budget_ ? budget_->choose(losses_of(survey, samples, passes, probe_progress)) : choices_by_recipe();
      return passes.quantize(states_of(std::exchange(samples, {})), choices, phases.next(kRounding));
    });
    if (budget_) finished.insert(budget_->towers().begin(), budget_->towers().end());
    note_starved(passes.starved_layers());

    const auto saving = phases.next(1);
    QuantizeResult result = runtime::save_imported(source_, std::move(model_), finished, output, options_, {});
    saving(1);
    result.notices.insert(result.notices.begin(), notices_.begin(), notices_.end());
    return result;
  }

 private:
  bool has_budget() const { return calibration_.size != 0; }

  std::string running_context() const {
    return calibration_.data.empty() ? source_.name : fmt::format("{}, on {}", source_.name, calibration_.data);
  }

  std::vector<Sample> gather_samples(const ImageOptions& images, FunctionRef<void(double)> progress) {
    if (calibration_.data.empty() && !model_.decoder) {
      notices_.emplace_back(
          "with no data, formats were chosen and weights rounded by the weights' own error alone. Give --calibrate "
          "typical inputs for a better model.");
      return {};
    }
    SampleLimits limits = kLimits;
    if (model_.decoder) limits.window = std::min(limits.window, model_.decoder->context);
    if (calibration_.data.empty()) {
      // Text from a somewhat rounded model is as good, and takes far less memory.
      const Options options = {.bits = 5, .isa = options_.isa, .threads = options_.threads, .cache = CacheMode::off};
      return generate_samples(std::make_shared<const runtime::Model>(source_, options), limits.tokens, progress);
    }
    std::vector<TensorInfo> inputs;
    inputs.reserve(model_.graph.inputs.size());
    for (const Port& port : model_.graph.inputs)
      inputs.push_back(runtime::describe({port.name, {.type = model_.graph.type(port.value)}}));
    const SampleSet set = read_samples(calibration_.data, {source_, inputs, model_.decoder, images}, limits);
    if (set.tokens && *set.tokens < kFewestTokens)
      fail("{}: it has only {} tokens, too few to calibrate on. Give a few thousand words.", calibration_.data,
           *set.tokens);
    if (set.tokens && *set.tokens < kAmpleTokens) {
      notices_.push_back(fmt::format("{} has only {} tokens. More, up to {}, would give a better model.",
                                     printable(calibration_.data), *set.tokens, kLimits.tokens));
    }
    return set.samples;
  }

  std::vector<State> states_of(const std::vector<Sample>& samples) const {
    std::vector<State> states;
    states.reserve(samples.size());
    for (const Sample& sample : samples)
      states.push_back(
          State::entering(model_.graph, model_.decoder ? decoder_inputs(*model_.decoder, tokens_of(sample)) : sample));
    return states;
  }

  int64_t activation_room() const {
    int64_t room = kActivationBytes;
    for (const Subject& subject : plan_.subjects) {
      if (subject.is_looked_up || subject.blocks.front() + 1 == plan_.blocks.size()) continue;
      room = std::max(room, kTimesLargestLayer * subject.weights->format.shape.size() * int64_t{sizeof(float)});
    }
    return room;
  }

  // The last pass holds each sample twice: exact, and as the quantised layers leave it.
  void limit_samples(std::vector<Sample>& samples, Passes& passes) {
    if (samples.empty()) return;
    const State largest = std::ranges::max(states_of(samples), {}, &State::bytes);
    growth_ =
        static_cast<double>(passes.measure_state(largest)) / static_cast<double>(std::max<int64_t>(largest.bytes(), 1));
    const double each = 2 * growth_ * static_cast<double>(largest.bytes());
    samples = spread(
        samples,
        std::max<int64_t>(static_cast<int64_t>(static_cast<double>(activation_room()) / std::max(each, 1.0)), 1));
  }

  // What the model's outputs lose for each unit of a subject's error.
  std::vector<double> measure_sensitivities(const Survey& survey, const std::vector<Sample>& samples,
                                            const Passes& passes, FunctionRef<void(double)> progress) const {
    // From the end, so that they are not those of the survey.
    const bool is_text = std::ranges::count(samples.front(), kTokenInput, &NamedTensor::name) > 0;
    std::vector<Sample> few =
        spread(std::vector(samples.rbegin(), samples.rend()), is_text ? kTextProbes : kOtherProbes);
    for (Sample& sample : few) {
      if (!model_.decoder) continue;
      std::vector<int32_t> tokens = tokens_of(sample);
      tokens.resize(std::min<size_t>(tokens.size(), kProbeTokens));
      sample = sample_of(tokens);
    }
    const std::vector<State> states = states_of(few);
    double stream_bytes = 1;
    for (const State& state : states) stream_bytes += growth_ * static_cast<double>(state.bytes());
    const auto most_streams = static_cast<int64_t>(static_cast<double>(activation_room()) / 2 / stream_bytes);

    std::vector<double> sensitivities = measure_losses(
        {passes.exact(), plan_, survey.probes, model_.decoder.has_value(), std::clamp<int64_t>(most_streams, 1, 4096)},
        states, progress);
    // A layer that the samples never reached is taken to matter a little, and not to be worthless.
    const double least = std::max(median(sensitivities) / 100, 1e-20);
    for (size_t subject = 0; subject < sensitivities.size(); ++subject) {
      const double error = survey.probe_errors[subject];
      sensitivities[subject] =
          std::max(sensitivities[subject], least) / std::max(error, 1e-12 * squares_[subject] + 1e-60);
    }
    return sensitivities;
  }

  std::vector<std::vector<double>> losses_of(const Survey& survey, const std::vector<Sample>& samples,
                                             const Passes& passes, FunctionRef<void(double)> progress) const {
    std::vector<double> sensitivities(squares_.size());
    if (samples.empty() || squares_.empty()) {
      std::ranges::transform(squares_, sensitivities.begin(),
                             [](double square) { return square > 0 ? 1 / square : 0; });
    } else {
      sensitivities = measure_sensitivities(survey, samples, passes, progress);
    }
    std::vector<std::vector<double>> losses(sensitivities.size());
    for (size_t subject = 0; subject < losses.size(); ++subject) {
      for (const OutputError& error : survey.errors[subject]) {
        losses[subject].push_back(sensitivities[subject] *
                                  (options_.precision == Precision::high ? error.of_weights : error.total()));
      }
    }
    return losses;
  }

  std::vector<Choice> choices_by_recipe() const {
    std::vector<Choice> choices;
    choices.reserve(plan_.subjects.size());
    for (const Subject& subject : plan_.subjects) choices.push_back(recipe_.quantization_of(*subject.weights));
    return choices;
  }

  void note_starved(const std::vector<std::string>& layers) {
    if (layers.empty()) return;
    notices_.push_back(
        fmt::format("the data gave {} layer{}, first '{}', only inputs that are zero or not finite, so plain rounding "
                    "was used there. Check that the data is typical.",
                    layers.size(), layers.size() == 1 ? "" : "s", printable(layers.front())));
  }

  const ModelSource& source_;
  const Options& options_;
  const Calibration& calibration_;
  bool has_tables_as_layers_;
  ImportedModel model_;
  GraphRecipe recipe_;
  BlockPlan plan_;
  std::optional<Budget> budget_;
  std::vector<double> squares_;
  double growth_ = 1;  // A sample's largest state, over its inputs' size.
  std::vector<std::string> notices_;
};

}  // namespace

QuantizeResult save_calibrated(const ModelSource& source, const std::filesystem::path& output, const Options& options,
                               const Calibration& calibration, const ImageOptions& images,
                               const QuantizeProgress& progress) {
  check_quantization_options(options);
  if (calibration.size < 0) fail("weights cannot take {} bytes. Set --size to a positive number.", calibration.size);
  if ((calibration.size == 0) == (options.bits == 0)) fail("calibration needs one goal. Give either --size or --bits.");
  if (calibration.size != 0 && options.uniform)
    fail("--size chooses each layer's bits, so they cannot be uniform. Leave out --uniform, or give --bits.");
  if (output.empty()) fail("the output's name is empty. Name a file, such as model.nyb.");
  const OutputGuard guard(is_model_file(source, output) ? "" : output);
  check_against_output(source);
  // So that an output which cannot be written is known before the work, and not after it.
  static_cast<void>(AtomicFile(output));
  return Calibrator(source, options, calibration).run(output, images, progress);
}

}  // namespace nybble::calibration
