#include "runtime/input_shapes.h"

#include <algorithm>

#include "base/error.h"
#include "base/shape.h"

namespace nybble::runtime {

TensorInfo describe(const PlanPort& port) {
  TensorInfo info = {port.name, port.use.type.dtype};
  for (const Dim& size : port.use.type.shape) {
    info.shape.push_back(size.is_constant() ? size.value() : -1);
    info.dimension_names.push_back(size.as_symbol() && size.text() != "?" ? size.text() : "");
  }
  return info;
}

std::string list_ports(const std::vector<PlanPort>& ports) {
  std::string text;
  for (const PlanPort& port : ports) {
    if (!text.empty()) text += ", ";
    text += fmt::format("'{}' {} {}", port.name, name_of(port.use.type.dtype), dims_text(port.use.type.shape));
  }
  return text.empty() ? "none" : printable(text);
}

SymbolBinder::SymbolBinder(const Plan& plan, std::span<int64_t> symbols) : plan_(plan), symbols_(symbols) {
  std::ranges::fill(symbols, kUnknown);
}

void SymbolBinder::bind(const PlanPort& input, const Shape& shape) {
  const Dims& expected = input.use.type.shape;
  const auto refuse = [&](std::string_view detail) {
    fail("the input '{}' has the shape {}, but the model needs {}{}. Give it an array of that shape.",
         printable(input.name), shape_text(shape), printable(dims_text(expected)), detail);
  };
  if (shape.size() != expected.size()) refuse("");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::optional<int> symbol = expected[axis].as_symbol();
    if (!symbol) {
      if (expected[axis] != shape[axis]) refuse("");
      continue;
    }
    if (shape[axis] < 0 || shape[axis] > kLongestAxis) refuse(fmt::format(", with sizes from 0 to {}", kLongestAxis));
    int64_t& value = symbols_[*symbol];
    if (value != kUnknown && value != shape[axis]) {
      refuse(fmt::format(", and another input has made {} {}", printable(expected[axis].text()), value));
    }
    value = shape[axis];
  }
}

void SymbolBinder::guess_the_rest() {
  for (const PlanPort& input : plan_.inputs) {
    for (const Dim& size : input.use.type.shape) {
      if (const std::optional<int> symbol = size.as_symbol(); symbol && symbols_[*symbol] == kUnknown)
        symbols_[*symbol] = size.typical();
    }
  }
}

}  // namespace nybble::runtime
