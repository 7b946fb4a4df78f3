// Each node that could give codes gets a twin that does. Layers then read the twins, and whichever of each pair is left
// with no reader is dropped.
#include "compile/byte_codes.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "base/elements.h"
#include "compile/grid_demands.h"
#include "compile/rewriter.h"
#include "plan/backend.h"
#include "reference/operations.h"

namespace nybble {
namespace {

// A float value as a function of a tensor of codes.
struct Coded {
  ValueId codes = kAbsent;
  std::array<float, kByteCodes> values{};
  ByteGrid grid;  // That the values lie on, if any.
};

class CodeCarrier {
 public:
  explicit CodeCarrier(Graph& graph) : graph_(graph), demands_(graph) {}

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (!node.outputs.empty() && node.outputs[0] != kAbsent && !node.inputs.empty() &&
          graph_.type(node.outputs[0]).dtype == DType::float32)
        carry_through(node);
      graph_.append(std::move(node));
    }
    decode_twins();
    graph_.remove_dead_nodes();
  }

 private:
  struct Twin {
    ValueId codes;
    ByteGrid grid;
    bool is_quicker;  // Than the float node, even with the decoding.
  };

  const Coded* coded(ValueId value) const {
    const auto found = coded_.find(value);
    return found != coded_.end() ? &found->second : nullptr;
  }

  ByteGrid grid_of(ValueId value) const { return coded(value) != nullptr ? coded(value)->grid : ByteGrid(); }

  ValueId add_codes_like(ValueId value, const std::string& name, Op op, std::vector<ValueId> inputs) {
    const ValueId codes = graph_.add_value({.type = Type{DType::uint8, graph_.shape(value)}});
    graph_.append({name, std::move(op), std::move(inputs), {codes}});
    return codes;
  }

  void add_twin(const Node& node, Op op, std::vector<ValueId> inputs, ByteGrid grid, bool is_quicker = false) {
    const ValueId value = node.outputs[0];
    Coded& result = coded_[value] = {add_codes_like(value, node.name, std::move(op), std::move(inputs)), {}, grid};
    for (int64_t code = 0; code < kByteCodes; ++code)
      result.values[code] = static_cast<float>(reference::value_of(static_cast<double>(code), grid));
    twins_[value] = {result.codes, grid, is_quicker};
  }

  // The codes of `value` once it is snapped to `grid`.
  ValueId codes_on(ValueId value, ByteGrid grid, const std::string& name) {
    const auto [entry, is_new] = recoded_.try_emplace({value, grid.unit, grid.zero});
    if (!is_new) return entry->second;
    const Coded* source = coded(value);
    if (source == nullptr) return entry->second = add_codes_like(value, name, Recode{.y = grid}, {value});
    std::vector<uint8_t> table;
    table.reserve(source->values.size());
    for (const float real : source->values) table.push_back(static_cast<uint8_t>(reference::code_of(real, grid)));
    if (std::ranges::equal(table, std::views::iota(int64_t{0}, kByteCodes))) return entry->second = source->codes;
    const ValueId constant = graph_.add_constant(Tensor::from(table, {kByteCodes}));
    return entry->second = add_codes_like(value, name, Translate{}, {source->codes, constant});
  }

  void carry_through(Node& node) {
    if (std::holds_alternative<Conv>(node.op)) return carry_through_layer(node);
    if (picks_elements(node.op)) return carry_through_picking(node);
    if (!std::holds_alternative<Elementwise>(node.op) || tabulate(node)) return;
    if (is_function(node, Function::add)) return carry_through_sum(node);
    if (const ByteGrid grid = snapping_grid(std::get<Elementwise>(node.op)); grid.unit != 0)
      add_twin(node, Recode{.y = grid}, node.inputs, grid);
  }

  void carry_through_layer(Node& node) {
    Conv& conv = std::get<Conv>(node.op);
    const ByteGrid own_grid = snapping_grid(conv.activation);
    const ByteGrid demanded = demands_.grid(node.outputs[0]);
    const bool has_gate = node.input(Conv::kGate) != kAbsent;
    const Weights* weights = graph_.weights_of(node);
    const ValueId x = node.inputs[Conv::kX];
    const ByteGrid x_grid = node.input(Conv::kUnit) != kAbsent ? fixed_input_grid(graph_, node) : grid_of(x);
    if (weights == nullptr || !may_take_codes(conv, weights->format) || x_grid.unit == 0) {
      if (!has_gate && own_grid.unit != 0 && own_grid == demanded) conv.activation = kNoActivation;
      return;
    }
    node.inputs.resize(Conv::kInputCount, kAbsent);
    node.inputs[Conv::kUnit] = graph_.add_constant(Tensor::from(std::vector{x_grid.unit}, {}));
    node.inputs[Conv::kZero] = graph_.add_constant(Tensor::from(std::vector{x_grid.zero}, {}));
    if (coded(x) != nullptr) node.inputs[Conv::kX] = codes_on(x, x_grid, node.name);

    const ByteGrid grid = conv.activation.function == Function::clamp ? demanded : own_grid;
    if (has_gate || grid.unit == 0) return;
    if (own_grid.unit != 0) conv.activation = kNoActivation;
    conv.requantization.output = grid;
    ValueId& residual = node.inputs[Conv::kResidual];
    conv.requantization.residual = grid_of(residual);
    if (grid_of(residual).unit != 0) residual = codes_on(residual, grid_of(residual), node.name);
    Conv twin = conv;
    twin.requantization.gives_codes = true;
    add_twin(node, twin, node.inputs, grid);
  }

  // Snapping keeps the order of values, so it may as well come before an operation that only picks among them.
  void carry_through_picking(const Node& node) {
    const auto* pool = std::get_if<Pool>(&node.op);
    if (pool != nullptr && !may_take_codes(*pool, graph_.shape(node.outputs[0]).back())) return;
    std::vector<ValueId> inputs = node.inputs;
    const std::span parts = std::span(inputs).first(std::holds_alternative<Concat>(node.op) ? inputs.size() : 1);
    if (std::ranges::none_of(parts, [&](ValueId part) { return coded(part) != nullptr; })) return;
    ByteGrid grid = grid_of(parts[0]);
    if (grid.unit == 0 || std::ranges::any_of(parts, [&](ValueId part) { return grid_of(part) != grid; }))
      grid = demands_.grid(node.outputs[0]);
    if (grid.unit == 0) return;
    for (ValueId& part : parts) part = codes_on(part, grid, node.name);
    add_twin(node, node.op, inputs, grid);
  }

  // A function of one tensor of codes, and of scalars, has only 256 results. It takes no step until they are wanted.
  bool tabulate(const Node& node) {
    const auto& op = std::get<Elementwise>(node.op);
    Coded result = {.grid = snapping_grid(op)};
    std::array<std::array<float, kByteCodes>, 2> operands{};
    if (node.inputs.size() > operands.size()) return false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const std::optional<Tensor>& constant = graph_.values[node.inputs[i]].constant;
      const Coded* operand = coded(node.inputs[i]);
      if (constant && constant->size() == 1) {
        operands[i].fill(to_vector<float>(*constant)[0]);
      } else if (operand != nullptr && (result.codes == kAbsent || result.codes == operand->codes)) {
        operands[i] = operand->values;
        result.codes = operand->codes;
      } else {
        return false;
      }
    }
    if (result.codes == kAbsent || graph_.shape(result.codes) != graph_.shape(node.outputs[0])) return false;
    for (int64_t code = 0; code < kByteCodes; ++code)
      result.values[code] = static_cast<float>(reference::evaluate(op, operands[0][code], operands[1][code]));
    coded_[node.outputs[0]] = result;
    return true;
  }

  // The twin of the layer that gives `value`, if a residual can still be added to it.
  const Node* open_layer(ValueId value) const {
    const auto twin = twins_.find(value);
    if (twin == twins_.end() || demands_.uses(value) != 1) return nullptr;
    const Node* node = graph_.producer(twin->second.codes);
    const auto* conv = std::get_if<Conv>(&node->op);
    const bool is_open = conv != nullptr && conv->activation == kNoActivation;
    return is_open && node->input(Conv::kResidual) == kAbsent ? node : nullptr;
  }

  void carry_through_sum(const Node& node) {
    const ByteGrid grid = demands_.grid(node.outputs[0]);
    ValueId a = node.inputs[0];
    ValueId b = node.inputs[1];
    if (grid.unit == 0 || grid_of(a).unit == 0 || grid_of(b).unit == 0 || graph_.shape(a) != graph_.shape(b)) return;
    // Taking the later of two layers keeps their order, and so their memory.
    if (open_layer(b) != nullptr && (open_layer(a) == nullptr || open_layer(b) > open_layer(a))) std::swap(a, b);
    const ValueId b_codes = codes_on(b, grid_of(b), node.name);
    const Node* layer = open_layer(a);
    if (layer == nullptr) {
      const Recode sum = {grid_of(a), grid_of(b), grid};
      return add_twin(node, sum, {codes_on(a, sum.a, node.name), b_codes}, grid, true);
    }
    Node fused = {layer->name, layer->op, layer->inputs, node.outputs};
    std::get<Conv>(fused.op).requantization = {grid_of(a), grid_of(b), grid, true};
    fused.inputs[Conv::kResidual] = b_codes;
    add_twin(fused, fused.op, fused.inputs, grid, true);
  }

  // Where both floats and codes are read, the floats come from the codes.
  void decode_twins() {
    std::vector<bool> is_read(graph_.values.size());
    const auto is_wanted = [&](ValueId value) { return value != kAbsent && is_read[value]; };
    for (const Port& output : graph_.outputs) is_read[output.value] = true;
    for (Node& node : graph_.nodes | std::views::reverse) {
      if (!defines_symbols(node.op) && std::ranges::none_of(node.outputs, is_wanted)) continue;
      const auto twin = node.outputs.empty() ? twins_.end() : twins_.find(node.outputs[0]);
      if (twin != twins_.end() && (twin->second.is_quicker || is_read[twin->second.codes]))
        node = replacing(node, Recode{.a = twin->second.grid}, {twin->second.codes});
      for (const ValueId input : node.inputs) {
        if (input != kAbsent) is_read[input] = true;
      }
    }
  }

  Graph& graph_;
  GridDemands demands_;
  std::map<ValueId, Coded> coded_;
  std::map<ValueId, Twin> twins_;
  std::map<std::tuple<ValueId, float, float>, ValueId> recoded_;  // By the value, and the grid's unit and zero.
};

}  // namespace

void carry_byte_codes(Graph& graph) {
  for (Node& node : graph.nodes) std::ranges::for_each(node.branches, carry_byte_codes);
  CodeCarrier(graph).run();
}

}  // namespace nybble
