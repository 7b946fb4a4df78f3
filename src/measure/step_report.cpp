#include "measure/step_report.h"

#include <fmt/format.h>

#include "base/shape.h"

namespace nybble {
namespace {

std::string_view activation_name(const Elementwise& op) {
  if (op == kRelu) return "relu";
  return op == Elementwise{Function::clamp, 0, 6} ? "relu6" : name_of(op.function);
}

std::string window_text(const Window& window) {
  if (window.rank() == 0) return "";
  const bool has_stride = element_count(window.strides) != 1;
  return fmt::format(" {}{}", fmt::join(window.kernel, "x"),
                     has_stride ? fmt::format(" stride {}", fmt::join(window.strides, "x")) : "");
}

std::string op_text(const Step& step) {
  if (const auto* op = std::get_if<Elementwise>(&step.op)) return std::string(activation_name(*op));
  if (const auto* formula = std::get_if<Formula>(&step.op)) {
    std::vector<std::string> parts;
    parts.reserve(formula->parts.size());
    for (const Formula::Part& part : formula->parts)
      parts.push_back(op_text({.op = std::visit([](const auto& op) { return Op(op); }, part.op)}));
    return fmt::format("{}", fmt::join(parts, " + "));
  }
  if (const auto* norm = std::get_if<Norm>(&step.op)) return norm->rms ? "rms norm" : "layer norm";
  if (const auto* pool = std::get_if<Pool>(&step.op)) {
    return (pool->kind == Pool::Kind::max ? "max pool" : "average pool") + window_text(pool->window);
  }
  const auto reads = [&](size_t input) { return step.reads.size() > input && step.reads[input].buffer != kAbsent; };
  if (const auto* recode = std::get_if<Recode>(&step.op))
    return reads(1) ? "add + quantize" : recode->y.unit != 0 ? "quantize" : "dequantize";
  if (std::holds_alternative<NormGradient>(step.op))
    return reads(NormGradient::kMean) ? "layer norm gradient" : "rms norm gradient";
  std::string text(name_of(step.op));
  if (const auto* cached = std::get_if<CachedAttention>(&step.op); cached != nullptr && cached->window != 0)
    text += fmt::format(" window {}", cached->window);
  if (const AttentionHeads* heads = heads_of(step.op)) {
    if (reads(Attention::kCosines)) text += " + rope";
    if (heads->softcap != 0) text += " + softcap";
  }
  if (const auto* conv = std::get_if<Conv>(&step.op)) {
    text += window_text(conv->window);
    if (reads(Conv::kResidual)) text += " + residual";
    if (conv->activation != kNoActivation) text += fmt::format(" + {}", activation_name(conv->activation));
    if (reads(Conv::kGate)) text += " + gate";
    if (conv->requantization.output.unit != 0) text += conv->requantization.gives_codes ? " + quantize" : " + snap";
  }
  return text;
}

StepReport report_unbound(const Step& step) {
  return {step.name, op_text(step), step.method, step.backend, dims_text(step.writes[0].type.shape), step.weights};
}

StepReport report_part(const BoundStep& bound, const Step& step, const Problem& problem) {
  StepReport report = report_unbound(step);
  report.kernel = bound.kernel.name;
  report.backend = bound.backend->name();
  report.output_shape = shape_text(problem.outputs[0].shape);
  report.flops = flops_of(problem);
  report.tuned = bound.tuned;
  return report;
}

// One for each layer of a chain, which share its kernel.
std::vector<StepReport> report_parts(const BoundStep& bound) {
  const std::span<const Step> parts = bound.step->parts();
  std::vector<StepReport> reports;
  reports.reserve(parts.size());
  for (size_t index = 0; index < parts.size(); ++index)
    reports.push_back(
        report_part(bound, parts[index], parts.size() > 1 ? bound.problem.layers[index].problem : bound.problem));
  return reports;
}

void report_from(const Plan& plan, size_t first_segment, std::vector<StepReport>& reports) {
  for (size_t index = 0; index < plan.segments.size(); ++index) {
    const Segment& segment = plan.segments[index];
    for (size_t i = 0; index >= first_segment && i < segment.steps.size(); ++i)
      std::ranges::transform(segment.steps[i].parts(), std::back_inserter(reports), report_unbound);
    for (const Plan& branch : segment.branches) report_from(branch, 0, reports);
  }
}

}  // namespace

int StepReport::bits() const {
  if (!weights) return 0;
  return weights->is_coded() ? weights->code.bits : static_cast<int>(8 * size_of(weights->code.dtype));
}

double flops_of(const Problem& problem) {
  const auto outputs = static_cast<double>(problem.outputs[0].size);
  if (std::holds_alternative<MatMul>(problem.op) || std::holds_alternative<Experts>(problem.op))
    return 2 * outputs * static_cast<double>(problem.inputs[0].shape.back());
  if (std::holds_alternative<Conv>(problem.op)) {
    const Operand& weights = problem.inputs[Conv::kWeights];
    return 2 * outputs * static_cast<double>(weights.span_size(1, weights.shape.size()));
  }
  // With a cache, the work depends on positions, which are data.
  if (std::holds_alternative<Attention>(problem.op))
    return 4 * outputs * static_cast<double>(problem.inputs[Attention::kKeys].shape[1]);
  return 0;
}

StepReport report_step(const BoundStep& bound) {
  const std::vector<StepReport> parts = report_parts(bound);
  StepReport report = parts.front();
  for (const StepReport& next : std::span(parts).subspan(1)) {
    report.op += ", " + next.op;
    report.output_shape = next.output_shape;
    report.flops += next.flops;
  }
  return report;
}

std::vector<StepReport> report_steps(const runtime::Model& model, const runtime::Forecast& forecast) {
  std::vector<StepReport> reports;
  reports.reserve(forecast.first_segment.steps.size());
  for (const BoundStep& step : forecast.first_segment.steps)
    std::ranges::move(report_parts(step), std::back_inserter(reports));
  report_from(model.program().plan, 1, reports);
  for (const NamedPlan& companion : model.program().companions) report_from(companion.plan, 0, reports);
  return reports;
}

}  // namespace nybble
