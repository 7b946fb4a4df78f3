#include "plan/problem.h"

#include <algorithm>

#include "base/shape.h"

namespace nybble {
namespace {

std::vector<Operand> make_operands(const std::vector<Use>& uses, DimEvaluator& evaluate) {
  std::vector<Operand> operands(uses.size());
  for (size_t i = 0; i < uses.size(); ++i) {
    if (uses[i].buffer == kAbsent) continue;
    Shape shape = evaluate(uses[i].type.shape);
    const int64_t size = element_count(shape);
    operands[i] = {true, uses[i].type.dtype, std::move(shape), size};
  }
  return operands;
}

}  // namespace

int64_t Operand::span_size(size_t first, size_t last) const {
  return element_count(std::span(shape).subspan(first, last - first));
}

bool Problem::writes_nothing() const {
  return std::ranges::all_of(outputs, [](const Operand& output) { return output.size == 0; });
}

Problem make_problem(const Step& step, DimEvaluator& evaluate, int threads) {
  Problem problem = {step.op, make_operands(step.reads, evaluate), make_operands(step.writes, evaluate), step.weights,
                     threads};
  for_each_dim(problem.op, [&](Dim& dim) { dim = evaluate(dim); });
  return problem;
}

}  // namespace nybble
