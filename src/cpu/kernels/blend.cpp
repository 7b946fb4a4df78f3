#include <algorithm>

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"
#include "ir/indexing.h"

namespace nybble::cpu {
namespace {

// So many entries' taps stay in the level-1 cache, for this many tables.
constexpr int64_t kBlendedEntries = 512;
constexpr int64_t kBlendedTables = 16;

void check_indices(std::span<const int32_t> indices, int64_t length) {
  const auto end = static_cast<uint32_t>(std::min(length, int64_t{INT32_MAX} + 1));
  uint32_t is_outside = 0;
  for (const int32_t index : indices) is_outside |= static_cast<uint32_t>(static_cast<uint32_t>(index) >= end);
  if (is_outside == 0) return;
  for (const int32_t index : indices) checked_row(index, length);
}

}  // namespace

bool supports_blend(const Step& step, const Target& /*target*/) {
  return std::holds_alternative<Blend>(step.op) && step.writes[0].type.dtype == DType::float32;
}

LaunchPtr bind_blend(const Problem& problem, const Target& target) {
  const int64_t axis = std::get<Blend>(problem.op).axis;
  const Operand& table = problem.inputs[Blend::kTable];
  const Blending whole = {.is_bytes = table.dtype == DType::uint8,
                          .tables = table.span_size(0, axis),
                          .length = table.shape[axis],
                          .width = table.span_size(axis + 1, table.shape.size()),
                          .taps = problem.inputs[Blend::kIndices].shape[0],
                          .entries = problem.inputs[Blend::kIndices].shape[1]};
  const int64_t entry_cycles = (whole.taps + 1) * divide_up(whole.width, target.routines.lanes);
  const int64_t tables = std::min(whole.tables, whole.width == 1 ? kBlendedTables : 1);
  const int64_t entries = std::clamp<int64_t>(kLeastTaskCycles / entry_cycles, 1, kBlendedEntries);
  const int64_t across = divide_up(whole.entries, entries);
  const Ranges pieces(divide_up(whole.tables, tables) * across,
                      tables * std::min(entries, whole.entries) * entry_cycles, problem.threads);
  const int64_t table_bytes = whole.length * whole.width * table.element_bytes();
  return make_launch([=, blend = target.routines.rows.blend](const Arguments& arguments) {
    const auto* const indices = arguments.input<int32_t>(Blend::kIndices);
    check_indices({indices, static_cast<size_t>(whole.taps * whole.entries)}, whole.length);
    pieces.run([&](int64_t first, int64_t count, int) {
      for (int64_t piece = first; piece < first + count; ++piece) {
        const int64_t first_table = piece / across * tables;
        Blending job = whole;
        job.table = arguments.inputs[Blend::kTable] + first_table * table_bytes;
        job.tables = std::min(tables, whole.tables - first_table);
        job.first = piece % across * entries;
        job.count = std::min(entries, whole.entries - job.first);
        job.indices = indices;
        job.weights = arguments.input<float>(Blend::kWeights);
        job.y = arguments.output<float>() + first_table * whole.entries * whole.width;
        blend(job);
      }
    });
  });
}

}  // namespace nybble::cpu
