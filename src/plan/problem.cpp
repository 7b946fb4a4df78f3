#include "plan/problem.h"

#include <algorithm>

#include "base/shape.h"

namespace nybble {
namespace {

using Evaluate = FunctionRef<int64_t(const Dim&)>;

std::vector<Operand> make_operands(const std::vector<Use>& uses, Evaluate evaluate) {
  std::vector<Operand> operands(uses.size());
  for (size_t i = 0; i < uses.size(); ++i) {
    if (uses[i].buffer == kAbsent) continue;
    Shape shape(uses[i].type.shape.size());
    std::ranges::transform(uses[i].type.shape, shape.begin(), evaluate);
    const int64_t size = element_count(shape);
    operands[i] = {true, uses[i].type.dtype, std::move(shape), size};
  }
  return operands;
}

Problem problem_at(const Step& step, Evaluate evaluate, int threads) {
  Problem problem = {step.op, make_operands(step.reads, evaluate), make_operands(step.writes, evaluate), step.weights,
                     threads};
  for_each_dim(problem.op, [&](Dim& dim) { dim = evaluate(dim); });
  for (const Step& layer : step.layers) problem.layers.push_back({layer.method, problem_at(layer, evaluate, threads)});
  return problem;
}

}  // namespace

int64_t Operand::span_size(size_t first, size_t last) const {
  return element_count(std::span(shape).subspan(first, last - first));
}

bool Problem::writes_nothing() const {
  return std::ranges::all_of(outputs, [](const Operand& output) { return output.size == 0; });
}

int64_t Problem::key_heads() const {
  if (!has_input(Attention::kKeys)) return std::get<CachedAttention>(op).shared_key_heads;
  return inputs[Attention::kKeys].shape.back() / heads_of(op)->size;
}

Problem make_problem(const Step& step, DimEvaluator& evaluate, int threads) {
  return problem_at(step, [&](const Dim& dim) { return evaluate(dim); }, threads);
}

// Typical values are guesses, and may be too small for the model.
Problem typical_problem(const Step& step) {
  return problem_at(
      step, [](const Dim& dim) { return dim.is_constant() ? dim.value() : std::max<int64_t>(dim.typical(), 0); }, 1);
}

}  // namespace nybble
