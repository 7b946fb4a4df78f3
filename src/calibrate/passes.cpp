#include "calibrate/passes.h"

#include <algorithm>

#include "base/shape.h"
#include "calibrate/expert_inputs.h"
#include "measure/samples.h"

namespace nybble::calibration {
namespace {

// Small enough a change that the outputs move in proportion to it.
Quantization probe_format(const WeightShape& shape) { return {5, shape.channels < kSmallestGroup ? kWholeRow : 64}; }

// A shared matrix is rounded against the inputs of only one of its layers, so it must also stay near itself.
constexpr float kSharedIsotropy = 0.3f;

constexpr int64_t kSurveyedExperts = 4;

bool reads_text(const Graph& graph) {
  return std::ranges::any_of(graph.inputs,
                             [](const Port& input) { return input.name == "tokens" || input.name == kTokenInput; });
}

std::string journal_name(size_t subject, const Quantization& format) {
  return fmt::format("matrix {} {} {} {} {}", subject, format.bits, format.group, format.symmetric,
                     format.has_two_levels);
}

}  // namespace

Passes::Passes(const Graph& graph, const BlockPlan& plan, const Options& options, const std::filesystem::path& output,
               Journal& journal)
    : graph_(graph),
      plan_(plan),
      journal_(journal),
      algebra_(options),
      shelf_(output),
      exact_backends_({.precision = Precision::high, .isa = options.isa}),
      fast_backends_({.precision = options.precision, .isa = options.isa}),
      exact_{graph, exact_backends_.backends(), algebra_.threads()},
      fast_{graph, fast_backends_.backends(), algebra_.threads()} {}

std::vector<size_t> Passes::subjects_of(const Stage& stage) const {
  std::vector<size_t> subjects(stage.nodes.size());
  std::ranges::transform(stage.nodes, subjects.begin(), [&](size_t node) { return plan_.subject_of(graph_, node); });
  return subjects;
}

void Passes::advance(const Block& block, std::vector<State>& states, const PartSettings& settings,
                     const runtime::FinishedMatrices& finished) const {
  if (&block == &plan_.blocks.back() || states.empty()) return;
  PartRunner runner(settings, block.begin, block.end, block.outputs, finished);
  for (State& state : states) state = runner.run(state);
}

int64_t Passes::measure_state(State state) {
  int64_t most = state.bytes();
  std::vector<State> states;
  states.push_back(std::move(state));
  for (const Block& block : plan_.blocks) {
    advance(block, states, exact_, {});
    most = std::max(most, states.front().bytes());
  }
  return most;
}

// `formats` are those of the stage's layers.
std::vector<float> Passes::input_scales_for(const Stage& stage, std::span<const Choice> formats, const Inputs& inputs) {
  if (!stage.can_scale_inputs) return {};
  std::vector<const Weights*> layers;
  std::vector<Quantization> quantizations;
  for (size_t layer = 0; layer < formats.size(); ++layer) {
    const Choice& format = formats[layer];
    if (!format) return {};
    layers.push_back(graph_.weights_of(graph_.nodes[stage.nodes[layer]]));
    quantizations.push_back(*format);
  }
  return choose_input_scales(layers, quantizations, *inputs(0), algebra_);
}

Passes::Inputs Passes::collect(const Stage& stage, int64_t sample_count, bool tracks_drift, float isotropy,
                               FunctionRef<std::array<State, 2>(int64_t sample)> states_of) {
  if (ExpertInputs::suits(graph_, stage)) {
    const auto inputs = std::make_shared<ExpertInputs>(graph_, stage, sample_count);
    for (int64_t sample = 0; sample < sample_count; ++sample) inputs->add(states_of(sample)[0]);
    return [this, inputs](size_t expert) {
      return std::make_shared<const StageStatistics>(inputs->statistics_of(expert, algebra_));
    };
  }
  StatisticsCollector collector(graph_, stage, sample_count, tracks_drift, algebra_);
  for (int64_t sample = 0; sample < sample_count; ++sample) {
    const auto [state, exact] = states_of(sample);
    collector.add(state, exact);
  }
  return [statistics = std::make_shared<const StageStatistics>(collector.finish({isotropy, reads_text(graph_)}))](
             size_t) { return statistics; };
}

Passes::Inputs Passes::unknown_inputs(size_t subject) const {
  return [shape = plan_.subjects[subject].shape()](size_t) {
    return std::make_shared<const StageStatistics>(StageStatistics::blind(shape));
  };
}

void Passes::survey_subject(size_t index, const Inputs& inputs, std::span<const float> input_scales,
                            const Budget& budget, Survey& survey) {
  std::vector<OutputError>& errors = survey.errors[index];
  if (!errors.empty()) return;
  const Subject& subject = plan_.subjects[index];
  std::vector<Quantization> formats = budget.formats_of(index);
  formats.push_back(probe_format(subject.shape()));
  errors.resize(formats.size());
  const std::span<const Weights> matrices = subject.weights->matrices();
  for (size_t matrix = 0; matrix < matrices.size(); matrix += divide_up(std::ssize(matrices), kSurveyedExperts)) {
    const std::vector<OutputError> own =
        estimate_errors(matrices[matrix], *inputs(matrix), formats, input_scales, algebra_);
    for (size_t format = 0; format < own.size(); ++format) {
      errors[format].of_weights += own[format].of_weights;
      errors[format].of_activations += own[format].of_activations;
    }
  }
  survey.probe_errors[index] = errors.back().of_weights;
  errors.pop_back();
  survey.probes[index] = shelf_.put(subject, [&](const Weights& matrix, size_t number) {
    return quantize_layer(matrix, formats.back(), *inputs(number), nullptr, input_scales, algebra_);
  });
}

void Passes::survey_stage(const Block& block, const Stage& stage, std::span<const State> samples, const Budget* budget,
                          Survey& survey) {
  const std::vector<size_t> subjects = subjects_of(stage);
  const auto is_shared = [&](size_t subject) { return plan_.subjects[subject].is_shared(); };
  if (std::ranges::all_of(subjects, [&](size_t subject) {
        return is_shared(subject) ? shared_statistics_.contains(subject) : budget == nullptr;
      })) {
    return;
  }
  PartRunner runner(exact_, block.begin, stage.nodes.front(), values_seen_by(graph_, stage));
  const float isotropy = std::ranges::any_of(subjects, is_shared) ? kSharedIsotropy : 0;
  const Inputs inputs = collect(stage, std::ssize(samples), /*tracks_drift=*/false, isotropy, [&](int64_t sample) {
    const State seen = runner.run(samples[sample]);
    return std::array{seen, seen};
  });
  for (const size_t subject : subjects) {
    if (is_shared(subject)) shared_statistics_.try_emplace(subject, inputs);
  }
  if (budget == nullptr) return;
  const std::vector<Choice> formats(subjects.size(), probe_format(plan_.subjects[subjects.front()].shape()));
  const std::vector<float> input_scales = input_scales_for(stage, formats, inputs);
  for (const size_t subject : subjects) survey_subject(subject, inputs, input_scales, *budget, survey);
}

Survey Passes::survey(std::vector<State> samples, const Budget* budget, PassProgress progress) {
  Survey survey = {.errors = std::vector<std::vector<OutputError>>(plan_.subjects.size()),
                   .probes = std::vector<runtime::FinishedMatrices>(plan_.subjects.size()),
                   .probe_errors = std::vector<double>(plan_.subjects.size())};
  if (budget == nullptr && std::ranges::none_of(plan_.subjects, &Subject::is_shared)) return survey;
  for (size_t index = 0; index < plan_.blocks.size() && !samples.empty(); ++index) {
    const Block& block = plan_.blocks[index];
    for (const Stage& stage : block.stages) survey_stage(block, stage, samples, budget, survey);
    advance(block, samples, exact_, {});
    progress(static_cast<double>(index + 1) / static_cast<double>(plan_.blocks.size()));
  }
  for (size_t subject = 0; subject < plan_.subjects.size() && budget != nullptr; ++subject)
    survey_subject(subject, unknown_inputs(subject), {}, *budget, survey);
  return survey;
}

bool Passes::recall(size_t subject, const Quantization& format, runtime::FinishedMatrices& finished) {
  const std::optional<std::string> entry = journal_.read(journal_name(subject, format));
  if (entry) finished.merge(shelf_.put_back(plan_.subjects[subject], format, *entry));
  return entry.has_value();
}

void Passes::finish(size_t subject, const Quantization& format, Shelf::Quantizer quantize,
                    runtime::FinishedMatrices& finished) {
  finished.merge(shelf_.put(plan_.subjects[subject], quantize));
  journal_.write(journal_name(subject, format), Shelf::entry_of(plan_.subjects[subject], finished));
}

// The matrices that no stage will finish: those that are shared, only looked up, or in a branch.
void Passes::quantize_unstaged(std::span<const Choice> choices, bool has_samples, runtime::FinishedMatrices& finished) {
  std::vector<bool> is_staged(plan_.subjects.size());
  for (const Block& block : plan_.blocks) {
    for (const Stage& stage : block.stages) {
      for (const size_t subject : subjects_of(stage))
        is_staged[subject] = has_samples && !plan_.subjects[subject].is_shared();
    }
  }
  for (size_t index = 0; index < plan_.subjects.size(); ++index) {
    const Choice& choice = choices[index];
    if (is_staged[index] || !choice || recall(index, *choice, finished)) continue;
    const auto known = shared_statistics_.find(index);
    const Inputs inputs = known != shared_statistics_.end() ? known->second : unknown_inputs(index);
    const auto quantize = [&](const Weights& matrix, size_t number) {
      return quantize_layer(matrix, *choice, *inputs(number), nullptr, {}, algebra_);
    };
    finish(index, *choice, quantize, finished);
  }
  shared_statistics_.clear();
}

void Passes::quantize_stage(const Block& block, const Stage& stage, std::span<const State> exact_states,
                            std::span<const State> states, std::span<const Choice> choices,
                            runtime::FinishedMatrices& finished) {
  const std::vector<size_t> subjects = subjects_of(stage);
  std::vector<Choice> formats(subjects.size());
  std::ranges::transform(subjects, formats.begin(), [&](size_t subject) {
    return plan_.subjects[subject].is_shared() ? Choice() : choices[subject];
  });
  std::vector<size_t> unfinished;
  for (size_t layer = 0; layer < subjects.size(); ++layer) {
    const Choice& format = formats[layer];
    if (format && !recall(subjects[layer], *format, finished)) unfinished.push_back(layer);
  }
  if (unfinished.empty()) return;

  // A token's experts may differ in the two models, so their outputs cannot be paired.
  const bool tracks_drift = !exact_states.empty() && std::holds_alternative<Conv>(graph_.nodes[stage.nodes.front()].op);
  const std::vector<ValueId> seen = values_seen_by(graph_, stage);
  auto runner = std::make_unique<PartRunner>(fast_, block.begin, stage.nodes.front(), seen, finished);
  auto exact = tracks_drift ? std::make_unique<PartRunner>(exact_, block.begin, stage.nodes.front(), seen) : nullptr;
  const Inputs inputs = collect(stage, std::ssize(states), tracks_drift, 0, [&](int64_t sample) {
    const State state = runner->run(states[sample]);
    return std::array{state, exact ? exact->run(exact_states[sample]) : state};
  });
  runner.reset();
  exact.reset();

  const std::vector<float> input_scales = input_scales_for(stage, formats, inputs);
  for (const size_t layer : unfinished) {
    const auto quantize = [&](const Weights& matrix, size_t number) {
      const std::shared_ptr<const StageStatistics> statistics = inputs(number);
      if (number == 0 && std::ranges::none_of(statistics->weightings, &Weighting::is_known))
        starved_layers_.push_back(plan_.subjects[subjects[layer]].name);
      return quantize_layer(matrix, formats[layer].value(), *statistics,
                            tracks_drift ? &statistics->drifts[layer] : nullptr, input_scales, algebra_);
    };
    finish(subjects[layer], formats[layer].value(), quantize, finished);
  }
}

runtime::FinishedMatrices Passes::quantize(std::vector<State> samples, std::span<const Choice> choices,
                                           bool tracks_drift, PassProgress progress) {
  runtime::FinishedMatrices finished;
  quantize_unstaged(choices, !samples.empty(), finished);
  std::vector<State> exact_samples = tracks_drift ? samples : std::vector<State>();
  for (size_t index = 0; index < plan_.blocks.size() && !samples.empty(); ++index) {
    const Block& block = plan_.blocks[index];
    for (const Stage& stage : block.stages) quantize_stage(block, stage, exact_samples, samples, choices, finished);
    advance(block, exact_samples, exact_, {});
    advance(block, samples, fast_, finished);
    progress(static_cast<double>(index + 1) / static_cast<double>(plan_.blocks.size()));
  }
  return finished;
}

}  // namespace nybble::calibration
