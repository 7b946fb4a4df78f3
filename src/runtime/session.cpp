#include "runtime/session.h"

#include <algorithm>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "runtime/input_shapes.h"

namespace nybble::runtime {
namespace {

template <class Range>
bool has_name(const Range& range, const std::string& name) {
  return std::ranges::any_of(range, [&](const auto& item) { return item.name == name; });
}

// `role` is "input" or "output".
void check_names(std::span<const NamedTensor> tensors, const std::vector<PlanPort>& ports, std::string_view role) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const std::string& name = tensors[i].name;
    if (!has_name(ports, name))
      fail("there is no {} '{}'. The {}s are {}.", role, printable(name), role, list_ports(ports));
    if (has_name(tensors.first(i), name)) fail("the {} '{}' is given twice. Give it once.", role, printable(name));
  }
}

void check_elements(const Tensor& tensor, const PlanPort& port, std::string_view role) {
  if (tensor.dtype() != port.use.type.dtype) {
    fail("the {} '{}' is {}, but the model needs {}. Convert it.", role, printable(port.name), name_of(tensor.dtype()),
         name_of(port.use.type.dtype));
  }
  if (!is_aligned(tensor))
    fail("the {} '{}' is not aligned for its type. Copy it with Tensor::to.", role, printable(port.name));
}

void check_apart(const NamedTensor& output, std::span<const NamedTensor> others) {
  const auto begin = [](const NamedTensor& named) { return reinterpret_cast<uintptr_t>(named.tensor.data()); };
  const auto end = [&](const NamedTensor& named) { return begin(named) + named.tensor.byte_size(); };
  for (const NamedTensor& other : others) {
    if (&other != &output && std::max(begin(output), begin(other)) < std::min(end(output), end(other))) {
      fail("the output '{}' overlaps '{}' in memory. Give it a buffer of its own.", printable(output.name),
           printable(other.name));
    }
  }
}

}  // namespace

Runner::Runner(const Program& program, Backends backends, int threads)
    : state_{program, backends, threads, std::vector<int64_t>(program.symbol_count)},
      executor_(program.plan, state_),
      input_addresses_(program.plan.inputs.size()),
      unwanted_outputs_(program.plan.outputs.size()) {}

void Runner::bind_inputs(std::span<const NamedTensor> inputs) {
  check_names(inputs, plan().inputs, "input");
  SymbolBinder binder(plan(), state_.symbols);
  for (size_t i = 0; i < plan().inputs.size(); ++i) {
    const PlanPort& port = plan().inputs[i];
    const auto given = std::ranges::find(inputs, port.name, &NamedTensor::name);
    if (given == inputs.end())
      fail("the input '{}' is missing. Give each of {}.", printable(port.name), list_ports(plan().inputs));
    check_elements(given->tensor, port, "input");
    binder.bind(port, given->tensor.shape());
    input_addresses_[i] = given->tensor.data();
  }
}

std::vector<NamedTensor> Runner::run(std::span<const NamedTensor> inputs) {
  bind_inputs(inputs);
  std::vector<NamedTensor> outputs;
  executor_.run(input_addresses_, [&](size_t index, const Shape& shape) {
    const PlanPort& port = plan().outputs[index];
    outputs.push_back({port.name, Tensor::zeros(port.use.type.dtype, shape)});
    return outputs.back().tensor.mutable_data();
  });
  return outputs;
}

void Runner::run(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs) {
  bind_inputs(inputs);
  check_names(outputs, plan().outputs, "output");
  executor_.run(input_addresses_, [&](size_t index, const Shape& shape) {
    const PlanPort& port = plan().outputs[index];
    const auto given = std::ranges::find(outputs, port.name, &NamedTensor::name);
    if (given == outputs.end())
      return unwanted_outputs_[index].reserve(element_count(shape) *
                                              static_cast<int64_t>(size_of(port.use.type.dtype)));
    check_elements(given->tensor, port, "output");
    if (given->tensor.shape() != shape) {
      fail("the buffer for the output '{}' has the shape {}, but the result has {}. Give it a buffer of that shape.",
           printable(port.name), shape_text(given->tensor.shape()), shape_text(shape));
    }
    check_apart(*given, inputs);
    check_apart(*given, outputs);
    return given->tensor.mutable_data();
  });
}

Session::Session(std::shared_ptr<const Model> model, int threads)
    : model_(std::move(model)), threads_(threads == 0 ? model_->threads() : resolve_threads(threads)) {
  runners_.push_back(std::make_unique<Runner>(model_->program(), model_->backends(), threads_));
}

void Session::observe(StepObserver observer) {
  observer_ = std::move(observer);
  for (const auto& runner : runners_) runner->observe(observer_);
}

Runner& Session::runner_for(std::span<const NamedTensor> inputs) {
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
  runners_.push_back(std::make_unique<Runner>(model_->program_overriding(overridden), model_->backends(), threads_));
  runners_.back()->observe(observer_);
  return *runners_.back();
}

std::vector<NamedTensor> Session::run(std::span<const NamedTensor> inputs) {
  Runner& runner = runner_for(inputs);
  return in_context(model_->source().name, [&] { return runner.run(inputs); });
}

void Session::run(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs) {
  Runner& runner = runner_for(inputs);
  in_context(model_->source().name, [&] { runner.run(inputs, outputs); });
}

}  // namespace nybble::runtime
