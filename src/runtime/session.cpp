#include "runtime/session.h"

#include <algorithm>

#include "base/error.h"

namespace nybble::runtime {
namespace {

template <class Range>
bool has_name(const Range& range, const std::string& name) {
  return std::ranges::any_of(range, [&](const auto& item) { return item.name == name; });
}

}  // namespace

Session::Session(std::shared_ptr<const Model> model, int threads, std::optional<ModelGraph> graph)
    : model_(std::move(model)), threads_(threads == 0 ? model_->threads() : resolve_threads(threads)), graph_(graph) {
  if (graph_)
    runners_.push_back(std::make_unique<Runner>(*graph_->program, model_->platform(), threads_, graph_->plan));
}

void Session::observe(StepObserver observer) {
  observer_ = std::move(observer);
  if (logits_runner_) logits_runner_->observe(observer_);
  for (const auto& runner : runners_) runner->observe(observer_);
}

Runner& Session::runner_for(std::span<const NamedTensor> inputs) {
  if (graph_) return *runners_.front();
  const auto is_optional = [&](const NamedTensor& input) { return has_name(model_->optional_inputs(), input.name); };
  const auto is_given = [&](const TensorInfo& optional) { return has_name(inputs, optional.name); };
  const size_t wanted = model_->inputs().size() + std::ranges::count_if(model_->optional_inputs(), is_given);
  for (const auto& runner : runners_) {
    const auto is_taken = [&](const NamedTensor& input) {
      return !is_optional(input) || has_name(runner->plan().inputs, input.name);
    };
    if (runner->plan().inputs.size() == wanted && std::ranges::all_of(inputs, is_taken)) return *runner;
  }
  std::set<std::string> overridden;
  for (const NamedTensor& input : inputs) {
    if (is_optional(input)) overridden.insert(input.name);
  }
  const Program& program = overridden.empty() ? model_->program() : model_->program_overriding(overridden);
  runners_.push_back(std::make_unique<Runner>(program, model_->platform(), threads_));
  runners_.back()->observe(observer_);
  return *runners_.back();
}

LogitsRunner& Session::logits_runner() {
  if (!logits_runner_) {
    logits_runner_ = std::make_unique<LogitsRunner>(model_, threads_);
    logits_runner_->observe(observer_);
  }
  return *logits_runner_;
}

template <class Run>
void Session::with_runner(std::span<const NamedTensor> inputs, const Run& run) {
  cancellation_.run(model_->source().name, [&] {
    if (model_->decoder()) return run(logits_runner());
    Runner& runner = runner_for(inputs);
    in_context(model_->source().name, [&] { run(runner); });
  });
}

std::vector<NamedTensor> Session::run(std::span<const NamedTensor> inputs) {
  std::vector<NamedTensor> outputs;
  with_runner(inputs, [&](auto& runner) { outputs = runner.run(inputs); });
  return outputs;
}

void Session::run(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs) {
  with_runner(inputs, [&](auto& runner) { runner.run(inputs, outputs); });
}

}  // namespace nybble::runtime
