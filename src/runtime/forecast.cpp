// The members of Model that bind its plan without running it.
#include <algorithm>

#include "base/error.h"
#include "base/shape.h"
#include "runtime/input_shapes.h"
#include "runtime/model.h"

namespace nybble::runtime {
namespace {

// The symbols of a plan's inputs.
std::vector<int64_t> bind_shapes(const Plan& plan, int32_t symbol_count, const ShapesByName& shapes) {
  std::vector<int64_t> symbols(symbol_count);
  SymbolBinder binder(plan, symbols);
  for (const auto& [name, shape] : shapes) {
    const auto input = std::ranges::find(plan.inputs, name, &PlanPort::name);
    if (input == plan.inputs.end())
      fail("there is no input '{}'. The inputs are {}.", printable(name), list_ports(plan.inputs));
    binder.bind(*input, shape);
  }
  binder.guess_the_rest();
  return symbols;
}

}  // namespace

Forecast Model::forecast(const ShapesByName& shapes) const {
  return in_context(source_.name, [&] {
    Forecast forecast = decoder_ ? forecast_decoder(shapes) : forecast_graph(shapes);
    forecast.needed_bytes += held_bytes(program_) + forecast.first_segment.all_arena_bytes();
    forecast.peak_bytes =
        forecast.needed_bytes + platform_->forecast_copies(program_, forecast.first_segment, forecast.needed_bytes);
    return forecast;
  });
}

Forecast Model::forecast_graph(const ShapesByName& shapes) const {
  const Plan& plan = program_.plan;
  const std::vector<int64_t> symbols = bind_shapes(plan, program_.symbol_count, shapes);
  Forecast forecast = {.first_segment = platform_->bind(program_, plan, 0, symbols, threads_),
                       .is_lower_bound = plan.segments.size() > 1};
  forecast.needed_bytes = forecast.first_segment.port_bytes;
  DimEvaluator evaluate(symbols);
  for (const PlanPort& input : plan.inputs) forecast.input_shapes.push_back(evaluate(input.use.type.shape));
  return forecast;
}

Forecast Model::forecast_decoder(const ShapesByName& shapes) const {
  const bool generates = shapes.empty();
  const std::vector<int64_t> symbols = bind_shapes(ports_, kPortSymbols, shapes);
  const Shape ids = generates ? Shape{1, context()} : Shape{symbols[0], symbols[1]};
  check_length(ids[1]);
  const int64_t sequences = sequences_run_together(ids[0], ids[1]);
  const int64_t rows = std::min(chunk(), sequences * ids[1]);
  const int64_t logits = element_count(Shape{generates ? 1 : element_count(ids), decoder_.value().vocabulary});
  Forecast forecast = {.first_segment = bind_rows(rows, generates ? 1 : rows),
                       .needed_bytes = sequences * kv_bytes(ids[1]) + element_count(ids) * int64_t{sizeof(int64_t)} +
                                       logits * int64_t{sizeof(float)}};
  DimEvaluator evaluate(symbols);
  for (const PlanPort& input : ports_.inputs) forecast.input_shapes.push_back(evaluate(input.use.type.shape));
  if (generates) forecast.input_shapes.back() = {1, std::min(kTypicalPrompt, context())};
  if (const std::optional<EncoderInfo>& encoder = decoder_.value().encoder) {
    Shape input = forecast.input_shapes.front();
    input[0] = 1;
    if (generates && encoder->reads_tokens) input[1] = cache_layout_->companion_positions;
    forecast.needed_bytes += encoder_bytes(input);
  }
  return forecast;
}

int64_t Model::encoder_bytes(const Shape& input) const {
  const Plan& plan = program_.companion(kEncoderGraph);
  const std::vector<int64_t> symbols = bind_shapes(plan, program_.symbol_count, {{plan.inputs.front().name, input}});
  const BoundSegment bound = platform_->bind(program_, plan, 0, symbols, threads_);
  return bound.all_arena_bytes() + bound.port_bytes;
}

BoundSegment Model::bind_rows(int64_t rows, int64_t wanted_rows) const {
  const Plan& plan = program_.plan;
  ShapesByName shapes = {{plan.inputs[DecoderInfo::kTokens].name, {rows}},
                         {plan.inputs[DecoderInfo::kWanted].name, {wanted_rows}},
                         {plan.inputs[DecoderInfo::kEmbeddings].name, {0, decoder_.value().input_width()}}};
  if (decoder_.value().has_prediction_head) {
    shapes[plan.inputs[DecoderInfo::kWanted].name] = {rows};
    shapes[kScoredInput] = {wanted_rows};
  }
  return platform_->bind(program_, plan, 0, bind_shapes(plan, program_.symbol_count, shapes), threads_);
}

void Model::admit(const ShapesByName& shapes) const {
  if (options_.memory_limit == 0) return;
  const int64_t needed = forecast(shapes).needed_bytes;
  const bool generates = decoder_ && shapes.empty();
  in_context(source_.name, [&] {
    platform_->admit(needed, generates ? "fewer --bits or a shorter --context" : kSmallerInputsRemedy);
  });
}

void Model::admit_some_input() const {
  if (options_.memory_limit == 0) return;
  if (program_.symbol_count == 0 || held_bytes(program_) > options_.memory_limit) admit({});
}

void Model::tune(const ShapesByName& shapes) const {
  if (!decoder_ || !shapes.empty()) return static_cast<void>(forecast(shapes));
  // The budget may run out, so the commonest sizes come first.
  const int64_t most_rows = std::min(chunk(), context());
  bind_rows(1, 1);
  bind_rows(most_rows, 1);
  for (int64_t rows = 2; rows < most_rows; rows *= 2) bind_rows(rows, 1);
}

}  // namespace nybble::runtime
