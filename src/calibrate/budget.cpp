#include "calibrate/budget.h"

#include <algorithm>

#include "base/byte_count.h"
#include "base/error.h"
#include "base/shape.h"
#include "calibrate/allocation.h"
#include "compile/corrections.h"
#include "compile/inventory.h"
#include "quant/two_levels.h"
#include "runtime/backends.h"

namespace nybble::calibration {
namespace {

constexpr int kTowerBits = 8;

std::vector<Quantization> list_formats(const WeightShape& shape, const Options& options) {
  std::vector<int64_t> groups = {16, 32, 64, 128, 256};
  if (options.group != 0) groups = {options.group};
  if (shape.channels < kSmallestGroup || options.group == Options::kPerChannel) groups.clear();
  // Past a tap's channels, all sizes give the same groups.
  std::erase_if(groups, [&](int64_t group) {
    return group >= shape.depth() || (options.group == 0 && group >= 2 * shape.channels);
  });
  if (options.group == 0 || groups.empty()) groups.push_back(kWholeRow);

  std::vector<Quantization> formats;
  for (const int bits : kCodeWidths) {
    for (const int64_t group : groups) {
      formats.push_back({bits, group, true});
      if (!options.symmetric) formats.push_back({bits, group, false});
    }
    const bool has_two_level_group = std::ranges::count(groups, kTwoLevelGroup) != 0;
    if (has_two_level_group && !options.symmetric && bits <= kMostTwoLevelBits && groups_per_block_for(shape) > 1)
      formats.push_back({.bits = bits, .group = kTwoLevelGroup, .has_two_levels = true});
  }
  return formats;
}

int64_t bytes_in(const WeightFormat& format) {
  const int64_t level_bytes = format.levels_per_row() * (format.scale.symmetric ? 2 : 4) +
                              (format.scale.has_two_levels() ? 2 * format.groups_per_row() : 0);
  return divide_up(format.shape.size() * format.code.bits, 8) +
         format.shape.rows * (level_bytes + int64_t{sizeof(float)});
}

int64_t bytes_as_stored(const Inventory::Matrix& matrix) {
  const Weights& weights = matrix.weights;
  const int64_t plain = (weights.format.is_coded() ? fetch(weights) : weights).stored_bytes();
  const bool has_factors = weights.origin && weights.origin->part != nullptr;
  const int64_t factors = has_factors ? 0 : weights.format.shape.rows * int64_t{sizeof(float)};
  return matrix.uses_with_factors * (plain + factors) + matrix.uses_without * plain;
}

// A correction can add a bias, or part two constants that were one, so the budget allows for every one that is
// possible.
Inventory inventory_when_corrected(Graph graph, const BlockPlan& plan) {
  std::map<MatrixKey, Corrections> corrections;
  for (const Block& block : plan.blocks) {
    for (const Stage& stage : block.stages) {
      for (const size_t node : stage.nodes) {
        const Subject& subject = plan.subjects[plan.subject_of(graph, node)];
        if (!subject.weights->stack.empty()) continue;
        const WeightShape& shape = subject.weights->format.shape;
        corrections[subject.key] = {std::vector(stage.can_scale_inputs ? shape.channels : 0, 2.0f),
                                    std::vector(stage.can_shift ? shape.rows : 0, 1.0f)};
      }
    }
  }
  apply_corrections(graph, [&](const Weights& weights) {
    const auto found = corrections.find(matrix_key(weights));
    return found != corrections.end() ? &found->second : nullptr;
  });
  return take_inventory(graph, {});
}

}  // namespace

Budget::Budget(const Graph& graph, const BlockPlan& plan, const Options& options, int64_t bytes,
               bool has_tables_as_layers)
    : menus_(plan.subjects.size()) {
  Options of_towers = options;
  of_towers.bits = kTowerBits;
  for (const NamedGraph& tower : graph.companions) {
    for (const Inventory::Matrix& matrix : take_inventory(tower.graph, of_towers).matrices) {
      const MatrixKey key = matrix_key(matrix.weights);
      if (!matrix.quantization || plan.subject_index.contains(key)) continue;
      const auto read = [matrix, threads = runtime::resolve_threads(options.threads)] {
        return quantize(fetch(matrix.weights), matrix.quantization.value(), threads);
      };
      towers_[key] = {quantized_format(matrix.weights.format.shape, *matrix.quantization), {}, read};
    }
  }

  const Inventory inventory = inventory_when_corrected(graph, plan);
  int64_t fixed = inventory.constant_bytes;
  int64_t smallest = 0;
  bool keeps_codes = false;
  for (const Inventory::Matrix& matrix : inventory.matrices) {
    if (const auto tower = towers_.find(matrix_key(matrix.weights)); tower != towers_.end()) {
      fixed += (matrix.uses_with_factors + matrix.uses_without) * bytes_in(tower->second.format);
      continue;
    }
    const auto subject = plan.subject_index.find(matrix_key(matrix.weights));
    if (subject == plan.subject_index.end()) {
      fixed += bytes_as_stored(matrix);
      keeps_codes = keeps_codes || matrix.weights.format.is_coded();
      continue;
    }
    const WeightShape& shape = matrix.weights.format.shape;
    Menu& menu = menus_[subject->second];
    menu.formats = list_formats(shape, options);
    // An ONNX table that stayed as floats would load as a constant of another size, and no longer as a layer.
    const bool is_table = plan.subjects[subject->second].is_looked_up && !matrix.weights.format.is_coded();
    menu.bytes.resize(menu.formats.size() + (is_table && has_tables_as_layers ? 0 : 1));
    const int64_t copies = matrix.uses_with_factors + matrix.uses_without;
    for (size_t index = 0; index < menu.formats.size(); ++index)
      menu.bytes[index] += copies * bytes_in(quantized_format(shape, menu.formats[index]));
    if (menu.bytes.size() > menu.formats.size()) menu.bytes.back() += bytes_as_stored(matrix);
  }
  for (const Menu& menu : menus_) smallest += std::ranges::min(menu.bytes);
  room_ = bytes - fixed;
  if (smallest <= room_) return;
  fail("its weights cannot fit in {} bytes: the least that would do is {} ({}). Raise --size{}.", bytes,
       fixed + smallest, bytes_text(fixed + smallest),
       keeps_codes ? ", or give --requantize, since weights that are already quantised stay as they are" : "");
}

std::vector<Choice> Budget::choose(const std::vector<std::vector<double>>& losses) const {
  std::vector<std::vector<Offer>> lists(menus_.size());
  for (size_t subject = 0; subject < menus_.size(); ++subject) {
    const Menu& menu = menus_[subject];
    for (size_t index = 0; index < menu.bytes.size(); ++index)
      lists[subject].push_back({menu.bytes[index], index < menu.formats.size() ? losses[subject][index] : 0});
  }
  const std::vector<size_t> chosen = allocate(lists, room_);
  std::vector<Choice> choices(menus_.size());
  for (size_t subject = 0; subject < menus_.size(); ++subject) {
    if (chosen[subject] < menus_[subject].formats.size()) choices[subject] = menus_[subject].formats[chosen[subject]];
  }
  return choices;
}

}  // namespace nybble::calibration
