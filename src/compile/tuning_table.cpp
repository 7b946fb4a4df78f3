#include "compile/tuning_table.h"

#include <fmt/format.h>

#include <bit>
#include <sstream>

namespace nybble {
namespace {

void add_operands(std::string& key, std::span<const Use> uses, std::span<const Operand> operands) {
  for (size_t i = 0; i < uses.size(); ++i) {
    key += ';';
    for (size_t axis = 0; axis < operands[i].shape.size(); ++axis) {
      const auto size = static_cast<uint64_t>(operands[i].shape[axis]);
      key += fmt::format("{},", uses[i].type.shape[axis].is_constant() ? size : std::bit_ceil(size));
    }
  }
}

}  // namespace

std::string tuning_key(const BoundStep& bound) {
  const Step& step = *bound.step;
  std::string key = fmt::format("{} {} {} {}", step.backend, step.method, name_of(step.op), bound.problem.threads);
  for (const Step& layer : step.parts()) {
    if (layer.weights) key += fmt::format(" {} {}", layer.weights->text(), layer.weights->scale.groups_per_block);
  }
  add_operands(key, step.reads, bound.problem.inputs);
  add_operands(key, step.writes, bound.problem.outputs);
  return key;
}

std::string table_text(const TuningTable& table) {
  std::string text;
  for (const auto& [key, finding] : table) {
    const Variant& variant = finding.variant;
    text += fmt::format("{}\t{}\t{:d} {} {}\n", key, variant.kernel, finding.effort == TuneMode::full, variant.threads,
                        variant.block_rows);
  }
  return text;
}

TuningTable parse_table(std::string_view text) {
  TuningTable table;
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    std::string key;
    Variant variant;
    bool is_full = false;
    std::getline(std::getline(fields, key, '\t'), variant.kernel, '\t');
    if (fields >> is_full >> variant.threads >> variant.block_rows)
      table[key] = {variant, is_full ? TuneMode::full : TuneMode::quick};
  }
  return table;
}

}  // namespace nybble
