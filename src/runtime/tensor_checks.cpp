#include "runtime/tensor_checks.h"

#include <algorithm>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "runtime/input_shapes.h"

namespace nybble::runtime {
namespace {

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

void check_names(std::span<const NamedTensor> tensors, const std::vector<PlanPort>& ports, std::string_view role) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const std::string& name = tensors[i].name;
    if (std::ranges::count(ports, name, &PlanPort::name) == 0)
      fail("there is no {} '{}'. The {}s are {}.", role, printable(name), role, list_ports(ports));
    if (std::ranges::count(tensors.first(i), name, &NamedTensor::name) > 0)
      fail("the {} '{}' is given twice. Give it once.", role, printable(name));
  }
}

const Tensor& checked_input(std::span<const NamedTensor> inputs, const std::vector<PlanPort>& ports, size_t index) {
  const PlanPort& port = ports[index];
  const auto given = std::ranges::find(inputs, port.name, &NamedTensor::name);
  if (given == inputs.end())
    fail("the input '{}' is missing. Give each of {}.", printable(port.name), list_ports(ports));
  check_elements(given->tensor, port, "input");
  return given->tensor;
}

void check_output(const NamedTensor& output, const PlanPort& port, const Shape& shape,
                  std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs) {
  check_elements(output.tensor, port, "output");
  if (output.tensor.shape() != shape) {
    fail("the buffer for the output '{}' has the shape {}, but the result has {}. Give it a buffer of that shape.",
         printable(port.name), shape_text(output.tensor.shape()), shape_text(shape));
  }
  check_apart(output, inputs);
  check_apart(output, outputs);
}

}  // namespace nybble::runtime
