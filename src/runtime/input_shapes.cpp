#include "runtime/input_shapes.h"

#include <algorithm>

#include "base/error.h"
#include "base/shape.h"

namespace nybble::runtime {
namespace {

constexpr int64_t kMostChannels = 4;
constexpr int64_t kFarthestGuess = 4096;

}  // namespace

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
  std::vector<std::vector<int>> open_groups;
  std::vector<int> open_sides;
  for (const PlanPort& input : plan_.inputs) {
    for (const Dim& size : input.use.type.shape) {
      const std::optional<int> symbol = size.as_symbol();
      if (!symbol || symbols_[*symbol] != kUnknown) continue;
      symbols_[*symbol] = size.typical();
      open_groups.push_back({*symbol});
      if (size.typical() > kMostChannels) open_sides.push_back(*symbol);
    }
  }
  if (plan_.segments.empty()) return;  // A language model's ports have no requirements.
  // An image's sides, or the lengths of several inputs, may only be able to change together.
  if (open_sides.size() > 1) open_groups.push_back(open_sides);
  for (bool has_gained = true; has_gained;)
    has_gained = std::ranges::any_of(open_groups, [&](const std::vector<int>& group) { return improve_guess(group); });
}

size_t SymbolBinder::requirements_met() const {
  DimEvaluator evaluate(symbols_);
  const std::vector<Requirement>& requirements = plan_.segments.front().requirements;
  const auto is_unmet = [&](const Requirement& requirement) { return evaluate(requirement.condition) == 0; };
  return std::ranges::find_if(requirements, is_unmet) - requirements.begin();
}

bool SymbolBinder::improve_guess(std::span<const int> group) {
  const size_t met = requirements_met();
  if (met == plan_.segments.front().requirements.size()) return false;
  const std::vector<int64_t> before(symbols_.begin(), symbols_.end());
  const int64_t usual = symbols_[group.front()];
  for (int64_t distance = 0; distance <= kFarthestGuess; ++distance) {
    for (const int64_t size : {usual + distance, std::max<int64_t>(usual - distance, 1)}) {
      for (const int symbol : group) symbols_[symbol] = size;
      if (requirements_met() > met) return true;
    }
  }
  std::ranges::copy(before, symbols_.begin());
  return false;
}

}  // namespace nybble::runtime
