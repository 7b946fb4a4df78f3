#include "calibrate/passes.h"

#include <algorithm>

namespace nybble::calibration {
namespace {

// Small enough a change that the outputs move in proportion to it.
Quantization probe_format(const WeightShape& shape) { return {5, shape.channels < kSmallestGroup ? kWholeRow : 64}; }

// A shared matrix is rounded against the inputs of only one of its layers, so it must also stay near itself.
constexpr float kSharedIsotropy = 0.3f;

}  // namespace

Passes::Passes(const Graph& graph, const BlockPlan& plan, const Options& options, const std::filesystem::path& output)
    : graph_(graph),
      plan_(plan),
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
std::vector<float> Passes::input_scales_for(const Stage& stage, std::span<const Choice> formats,
                                            const StageStatistics& statistics) {
  if (!stage.can_scale_inputs) return {};
  std::vector<const Weights*> layers;
  std::vector<Quantization> quantizations;
  for (size_t layer = 0; layer < formats.size(); ++layer) {
    const Choice& format = formats[layer];
    if (!format) return {};
    layers.push_back(graph_.weights_of(graph_.nodes[stage.nodes[layer]]));
    quantizations.push_back(*format);
  }
  return choose_input_scales(layers, quantizations, statistics, algebra_);
}

void Passes::survey_subject(size_t subject, const StageStatistics& statistics, std::span<const float> input_scales,
                            const Budget& budget, Survey& survey) {
  if (!survey.errors[subject].empty()) return;
  const Weights& weights = *plan_.subjects[subject].weights;
  std::vector<Quantization> formats = budget.formats_of(subject);
  formats.push_back(probe_format(weights.format.shape));
  survey.errors[subject] = estimate_errors(weights, statistics, formats, input_scales, algebra_);
  survey.probe_errors[subject] = survey.errors[subject].back().of_weights;
  survey.errors[subject].pop_back();
  survey.probes[plan_.subjects[subject].key] =
      shelf_.put(quantize_layer(weights, formats.back(), statistics, nullptr, input_scales, algebra_));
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
  StatisticsCollector collector(graph_, stage, std::ssize(samples), /*tracks_drift=*/false, algebra_);
  PartRunner runner(exact_, block.begin, stage.nodes.front(), values_seen_by(graph_, stage));
  for (const State& sample : samples) {
    const State seen = runner.run(sample);
    collector.add(seen, seen);
  }
  const auto statistics = std::make_shared<const StageStatistics>(
      collector.finish(std::ranges::any_of(subjects, is_shared) ? kSharedIsotropy : 0));
  for (const size_t subject : subjects) {
    if (is_shared(subject)) shared_statistics_.try_emplace(subject, statistics);
  }
  if (budget == nullptr) return;
  const std::vector<Choice> formats(subjects.size(),
                                    probe_format(plan_.subjects[subjects.front()].weights->format.shape));
  const std::vector<float> input_scales = input_scales_for(stage, formats, *statistics);
  for (const size_t subject : subjects) survey_subject(subject, *statistics, input_scales, *budget, survey);
}

Survey Passes::survey(std::vector<State> samples, const Budget* budget, PassProgress progress) {
  Survey survey = {.errors = std::vector<std::vector<OutputError>>(plan_.subjects.size()),
                   .probe_errors = std::vector<double>(plan_.subjects.size())};
  if (budget == nullptr && std::ranges::none_of(plan_.subjects, &Subject::is_shared)) return survey;
  for (size_t index = 0; index < plan_.blocks.size() && !samples.empty(); ++index) {
    const Block& block = plan_.blocks[index];
    for (const Stage& stage : block.stages) survey_stage(block, stage, samples, budget, survey);
    advance(block, samples, exact_, {});
    progress(static_cast<double>(index + 1) / static_cast<double>(plan_.blocks.size()));
  }
  for (size_t subject = 0; subject < plan_.subjects.size() && budget != nullptr; ++subject)
    survey_subject(subject, StageStatistics::blind(plan_.subjects[subject].weights->format.shape), {}, *budget, survey);
  return survey;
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
    if (is_staged[index] || !choice) continue;
    const Subject& subject = plan_.subjects[index];
    const StageStatistics blind = StageStatistics::blind(subject.weights->format.shape);
    const auto known = shared_statistics_.find(index);
    finished[subject.key] = shelf_.put(quantize_layer(
        *subject.weights, *choice, known != shared_statistics_.end() ? *known->second : blind, nullptr, {}, algebra_));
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
  if (std::ranges::none_of(formats, [](const Choice& format) { return format.has_value(); })) return;

  StatisticsCollector collector(graph_, stage, std::ssize(states), /*tracks_drift=*/true, algebra_);
  {
    const std::vector<ValueId> seen = values_seen_by(graph_, stage);
    PartRunner exact_runner(exact_, block.begin, stage.nodes.front(), seen);
    PartRunner runner(fast_, block.begin, stage.nodes.front(), seen, finished);
    for (size_t sample = 0; sample < states.size(); ++sample)
      collector.add(runner.run(states[sample]), exact_runner.run(exact_states[sample]));
  }
  const StageStatistics statistics = collector.finish(0);
  const std::vector<float> input_scales = input_scales_for(stage, formats, statistics);
  for (size_t layer = 0; layer < subjects.size(); ++layer) {
    const Choice& format = formats[layer];
    if (!format) continue;
    const Subject& subject = plan_.subjects[subjects[layer]];
    if (std::ranges::none_of(statistics.weightings, &Weighting::is_known)) starved_layers_.push_back(subject.name);
    finished[subject.key] = shelf_.put(
        quantize_layer(*subject.weights, *format, statistics, &statistics.drifts[layer], input_scales, algebra_));
  }
}

runtime::FinishedMatrices Passes::quantize(std::vector<State> samples, std::span<const Choice> choices,
                                           PassProgress progress) {
  runtime::FinishedMatrices finished;
  quantize_unstaged(choices, !samples.empty(), finished);
  std::vector<State> exact_samples = samples;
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
