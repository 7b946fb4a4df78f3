#include "runtime/model.h"

#include <algorithm>

#include "base/error.h"
#include "compile/compile.h"
#include "compile/recipe.h"
#include "import/import.h"
#include "reference/fold.h"
#include "runtime/input_shapes.h"

namespace nybble::runtime {

void check_options(const Options& options) {
  check_quantization_options(options);
  resolve_threads(options.threads);
  static_cast<void>(BackendChain(options));
}

Model::Model(ModelSource source, Options options)
    : source_(std::move(source)),
      options_(std::move(options)),
      backends_(options_),
      threads_(resolve_threads(options_.threads)),
      program_(build({}, &optional_inputs_)) {
  for (const PlanPort& port : program_.plan.inputs) inputs_.push_back(describe(port));
  for (const PlanPort& port : program_.plan.outputs) outputs_.push_back(describe(port));
}

Program Model::build(const std::set<std::string>& overridden, std::vector<TensorInfo>* optional_inputs) const {
  ImportedModel imported = import_model(source_, {reference::fold_constant, overridden});
  if (optional_inputs != nullptr) *optional_inputs = std::move(imported.optional_inputs);
  return in_context(source_.name, [&] { return compile(std::move(imported.graph), {options_, backends(), threads_}); });
}

const Program& Model::program_overriding(const std::set<std::string>& names) const {
  const std::scoped_lock lock(variants_mutex_);
  const auto found = variants_.find(names);
  return found != variants_.end() ? found->second : variants_.emplace(names, build(names, nullptr)).first->second;
}

Forecast Model::forecast(const ShapesByName& shapes) const {
  return in_context(source_.name, [&] {
    const Plan& plan = program_.plan;
    std::vector<int64_t> symbols(program_.symbol_count);
    SymbolBinder binder(plan, symbols);
    for (const auto& [name, shape] : shapes) {
      const auto input = std::ranges::find(plan.inputs, name, &PlanPort::name);
      if (input == plan.inputs.end())
        fail("there is no input '{}'. The inputs are {}.", printable(name), list_ports(plan.inputs));
      binder.bind(*input, shape);
    }
    binder.guess_the_rest();

    Forecast forecast = {.first_segment = bind_segment(plan, 0, symbols, backends(), threads_),
                         .is_lower_bound = plan.segments.size() > 1};
    forecast.peak_bytes = forecast.first_segment.arena_bytes;
    for (const Tensor& weight : program_.weights) forecast.peak_bytes += static_cast<int64_t>(weight.byte_size());
    DimEvaluator evaluate(symbols);
    for (const PlanPort& input : plan.inputs) forecast.input_shapes.push_back(evaluate(input.use.type.shape));
    for (const Buffer& buffer : plan.buffers) {
      if (buffer.space == Space::input || (buffer.space == Space::output && !forecast.is_lower_bound))
        forecast.peak_bytes += evaluate(buffer.bytes);
    }
    return forecast;
  });
}

}  // namespace nybble::runtime
