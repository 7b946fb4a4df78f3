#include "runtime/runner.h"

#include <algorithm>

#include "base/shape.h"
#include "runtime/input_shapes.h"
#include "runtime/tensor_checks.h"

namespace nybble::runtime {

Runner::Runner(const Program& program, Platform& platform, int threads, const Plan* companion)
    : plan_(companion != nullptr ? *companion : program.plan),
      state_{program, platform, threads},
      executor_(plan_, state_),
      input_addresses_(plan_.inputs.size()),
      unwanted_outputs_(plan_.outputs.size()),
      new_outputs_(plan_.outputs.size()) {}

void Runner::bind_inputs(std::span<const NamedTensor> inputs) {
  check_names(inputs, plan().inputs, "input");
  SymbolBinder binder(plan(), state_.symbols);
  for (size_t i = 0; i < plan().inputs.size(); ++i) {
    const Tensor& given = checked_input(inputs, plan().inputs, i);
    binder.bind(plan().inputs[i], given.shape());
    input_addresses_[i] = given.data();
  }
}

std::vector<NamedTensor> Runner::run(std::span<const NamedTensor> inputs) {
  bind_inputs(inputs);
  std::vector<NamedTensor> outputs;
  executor_.run(input_addresses_, [&](size_t index, const Shape& shape) {
    const PlanPort& port = plan().outputs[index];
    outputs.push_back({port.name, new_outputs_[index].make(port.use.type.dtype, shape)});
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
    check_output(*given, port, shape, inputs, outputs);
    return given->tensor.mutable_data();
  });
}

}  // namespace nybble::runtime
