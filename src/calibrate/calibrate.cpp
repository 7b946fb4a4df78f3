#include "calibrate/calibrate.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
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
// A large model gets fewer tokens, since each costs in proportion to the weights that it goes through.
constexpr int64_t kWeightsTimesTokens = 12'000'000'000'000;
constexpr int64_t kLargeModelTokens = 8'192;
// Following the exact model takes nearly twice as long, for a few per cent less divergence.
constexpr int64_t kMostWeightsWithDrift = 500'000'000;
// A tiny model needs no more of its own text than this, for its deepest layer.
constexpr int64_t kTokensForEachChannel = 16;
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
double checked_square(const Weights& weights) {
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

// The calibrator wants only a language model's logits.
Graph without_hidden_output(const ImportedModel& model) {
  Graph graph = model.graph;
  if (model.decoder) graph.outputs.resize(1);
  return graph;
}

class Calibrator {
 public:
  Calibrator(const Job& job, const ImportedModel& model, Journal& journal)
      : job_(job),
        source_(job.source),
        options_(job.options),
        model_(model),
        graph_(without_hidden_output(model)),
        journal_(journal),
        recipe_(graph_, options_),
        plan_(plan_blocks(graph_, recipe_)) {}

  QuantizeResult run(runtime::Saving saving) {
    Passes passes(graph_, plan_, options_, saving.output, journal_);
    in_context(source_.name, [&] {
      if (model_.decoder && model_.decoder->encoder)
        fail("a model with an encoder and a decoder cannot be calibrated. Give --bits, without --calibrate or --size.");
      if (has_budget())
        budget_.emplace(graph_, plan_, options_, job_.size, job_.import_settings().has_tables_as_layers);
      for (const Subject& subject : plan_.subjects) {
        double& square = squares_.emplace_back();
        for (const Weights& matrix : subject.weights->matrices()) square += checked_square(matrix);
      }
    });

    // These weights are the phases' usual shares of the time.
    const int64_t generating = writes_own_text() ? 12 : 0;
    const int64_t surveying = has_budget() ? 15 : 3;
    const int64_t probing = has_budget() ? 30 : 0;
    constexpr int64_t kRounding = 45;
    const QuantizeProgress progress = std::exchange(saving.progress, {});
    Phases phases(progress, generating + surveying + probing + kRounding + 1);

    std::vector<Sample> samples = gather_samples(phases.next(generating));
    saving.finished = in_context(running_context(), [&] {
      limit_samples(samples, passes);
      std::optional<std::vector<Choice>> choices = has_budget() ? recalled_choices() : choices_by_recipe();
      const Survey survey =
          passes.survey(states_of(spread(samples, std::max(kOtherProbes, std::ssize(samples) / kSurveyShare))),
                        choices ? nullptr : &budget_.value(), phases.next(surveying));
      const auto probe_progress = phases.next(probing);
      if (!choices) {
        choices = budget_.value().choose(losses_of(survey, samples, passes, probe_progress));
        note_choices(*choices);
      }
      return passes.quantize(states_of(std::exchange(samples, {})), *choices, tracks_drift(), phases.next(kRounding));
    });
    if (budget_) saving.finished.insert(budget_->towers().begin(), budget_->towers().end());
    note_starved(passes.starved_layers());

    const auto saving_progress = phases.next(1);
    QuantizeResult result = runtime::save_imported(source_, model_, options_, saving);
    saving_progress(1);
    result.notices.insert(result.notices.begin(), notices_.begin(), notices_.end());
    return result;
  }

 private:
  bool has_budget() const { return job_.size != 0; }
  bool writes_own_text() const { return options_.calibrate.empty() && model_.decoder; }

  std::string running_context() const {
    return has_data(options_) ? fmt::format("{}, on {}", source_.name, options_.calibrate) : source_.name;
  }

  int64_t weights_for_each_token() const {
    int64_t weights = 1;
    for (const Node& node : graph_.nodes) {
      const Weights* const layer = graph_.weights_of(node);
      if (layer == nullptr || std::holds_alternative<Lookup>(node.op)) continue;
      const int64_t matrices = layer->stack.empty() ? 1 : graph_.shape(node.outputs[0])[1].typical();
      weights += matrices * layer->matrices().front().format.shape.size();
    }
    return weights;
  }

  int64_t most_tokens() const {
    return std::clamp(kWeightsTimesTokens / weights_for_each_token(), kLargeModelTokens, kLimits.tokens);
  }

  bool tracks_drift() const { return !model_.decoder || weights_for_each_token() < kMostWeightsWithDrift; }

  std::vector<Sample> own_text(FunctionRef<void(double)> progress) {
    std::vector<Sample> samples;
    if (const std::optional<std::string> entry = journal_.read("text")) {
      for (std::string_view rest = *entry; !rest.empty();) samples.push_back(sample_of(take_array<int32_t>(rest)));
      return samples;
    }
    int64_t deepest = 1;
    for (const Subject& subject : plan_.subjects) deepest = std::max(deepest, subject.shape().depth());
    // Text from a somewhat rounded model is as good, and takes far less memory.
    const Options options = {
        .bits = 4, .isa = options_.isa, .threads = options_.threads, .cache = CacheMode::off, .lora = options_.lora};
    samples = generate_samples(std::make_shared<const runtime::Model>(source_, options),
                               std::min(most_tokens(), kTokensForEachChannel * deepest), progress);
    std::string entry;
    for (const Sample& sample : samples) append_array<int32_t>(entry, tokens_of(sample));
    journal_.write("text", entry);
    return samples;
  }

  std::vector<Sample> gather_samples(FunctionRef<void(double)> progress) {
    if (writes_own_text()) return own_text(progress);
    if (!has_data(options_)) {
      notices_.emplace_back(
          "with no data, formats were chosen and weights rounded by the weights' own error alone. Give --calibrate "
          "typical inputs for a better model.");
      return {};
    }
    SampleLimits limits = kLimits;
    limits.tokens = most_tokens();
    if (model_.decoder) limits.window = std::min(limits.window, model_.decoder->context);
    std::vector<TensorInfo> inputs;
    inputs.reserve(graph_.inputs.size());
    for (const Port& port : graph_.inputs)
      inputs.push_back(runtime::describe({port.name, {.type = graph_.type(port.value)}}));
    const SampleSet set = read_samples(options_.calibrate, {source_, inputs, model_.decoder, job_.images}, limits);
    if (set.tokens && *set.tokens < kFewestTokens)
      fail("{}: it has only {} tokens, too few to calibrate on. Give a few thousand words.", options_.calibrate,
           *set.tokens);
    if (set.tokens && *set.tokens < kAmpleTokens) {
      notices_.push_back(fmt::format("{} has only {} tokens. More, up to {}, would give a better model.",
                                     printable(options_.calibrate), *set.tokens, limits.tokens));
    }
    return set.samples;
  }

  std::vector<State> states_of(const std::vector<Sample>& samples) const {
    std::vector<State> states;
    states.reserve(samples.size());
    for (const Sample& sample : samples)
      states.push_back(State::entering(
          graph_, model_.decoder ? runtime::decoder_inputs(*model_.decoder, tokens_of(sample)) : sample));
    return states;
  }

  int64_t activation_room() const {
    int64_t room = kActivationBytes;
    for (const Subject& subject : plan_.subjects) {
      if (subject.is_looked_up || subject.blocks.front() + 1 == plan_.blocks.size()) continue;
      room = std::max(room, kTimesLargestLayer * subject.shape().size() * int64_t{sizeof(float)});
    }
    return room;
  }

  // The last pass may hold each sample twice: exact, and as the quantised layers leave it.
  void limit_samples(std::vector<Sample>& samples, Passes& passes) {
    if (samples.empty()) return;
    const State largest = std::ranges::max(states_of(samples), {}, &State::bytes);
    growth_ =
        static_cast<double>(passes.measure_state(largest)) / static_cast<double>(std::max<int64_t>(largest.bytes(), 1));
    const double each = (tracks_drift() ? 2 : 1) * growth_ * static_cast<double>(largest.bytes());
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
    for (const Subject& subject : plan_.subjects)
      choices.push_back(recipe_.quantization_of(subject.weights->matrices().front()));
    return choices;
  }

  void note_choices(const std::vector<Choice>& choices) {
    std::string entry;
    append_array<Choice>(entry, choices);
    journal_.write("choices", entry);
  }

  std::optional<std::vector<Choice>> recalled_choices() {
    const std::optional<std::string> entry = journal_.read("choices");
    if (!entry) return std::nullopt;
    std::string_view rest = *entry;
    return take_array<Choice>(rest);
  }

  void note_starved(const std::vector<std::string>& layers) {
    if (layers.empty()) return;
    notices_.push_back(
        fmt::format("the data gave {} layer{}, first '{}', only inputs that are zero or not finite, so plain rounding "
                    "was used there. Check that the data is typical.",
                    layers.size(), layers.size() == 1 ? "" : "s", printable(layers.front())));
  }

  const Job& job_;
  const ModelSource& source_;
  const Options& options_;
  const ImportedModel& model_;
  Graph graph_;
  Journal& journal_;
  GraphRecipe recipe_;
  BlockPlan plan_;
  std::optional<Budget> budget_;
  std::vector<double> squares_;
  double growth_ = 1;  // A sample's largest state, over its inputs' size.
  std::vector<std::string> notices_;
};

}  // namespace

QuantizeResult calibrate_and_save(const Job& job, const ImportedModel& model, runtime::Saving saving,
                                  Journal& journal) {
  return Calibrator(job, model, journal).run(std::move(saving));
}

}  // namespace nybble::calibration
