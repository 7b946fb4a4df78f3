// Operations that only move or list elements, of any type.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/elements.h"
#include "cpu/kernels/block_copier.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/strided_loop.h"
#include "ir/indexing.h"

namespace nybble::cpu {
namespace {

// Rows [first, end) of the result. Each `indices.size()` of them come from the next table of `length` rows.
template <class Index, class Cell>
void gather_cells(const std::byte* tables, int64_t length, std::span<const Index> indices, Cell cell, int64_t first,
                  int64_t end, std::byte* y) {
  const auto count = std::ssize(indices);
  const std::byte* table = tables + first / count * length * cell.bytes();
  y += first * cell.bytes();
  for (int64_t place = first % count; first < end; place = 0, table += length * cell.bytes()) {
    const std::span<const Index> run = indices.subspan(place, std::min(count - place, end - first));
    for (const int64_t index : run) {
      const bool is_plain = static_cast<uint64_t>(index) < static_cast<uint64_t>(length);
      cell.copy(y, table + (is_plain ? index : gather_position(index, length)) * cell.bytes());
      y += cell.bytes();
    }
    first += std::ssize(run);
  }
}

}  // namespace

LaunchPtr bind_strided_copy(const Problem& problem, const Target& target) {
  const Operand& y = problem.outputs[0];
  const StridedView view = strided_view(problem.op, problem.inputs[0].shape, y.shape.size()).value();
  const StridedLoop loop(y.shape, {dense_strides(y.shape), view.strides}, kCopiedPerCycle, problem.threads);
  return make_launch([loop, copy = BlockCopier(y.element_bytes(), target),
                      offset = view.offset * y.element_bytes()](const Arguments& arguments) {
    copy.run(loop, arguments.inputs[0] + offset, arguments.outputs[0]);
  });
}

LaunchPtr bind_concat(const Problem& problem, const Target& target) {
  struct Part {
    size_t input;
    int64_t offset;
    StridedLoop loop;
  };
  const int64_t axis = std::get<Concat>(problem.op).axis;
  const Operand& y = problem.outputs[0];
  const Shape strides = dense_strides(y.shape);
  std::vector<Part> parts;
  int64_t offset = 0;
  for (size_t input = 0; input < problem.inputs.size(); ++input) {
    const Shape& shape = problem.inputs[input].shape;
    if (shape[axis] != 0)
      parts.push_back({input, offset, {shape, {strides, dense_strides(shape)}, kCopiedPerCycle, problem.threads}});
    offset += shape[axis] * strides[axis] * y.element_bytes();
  }
  return make_launch(
      [parts = std::move(parts), copy = BlockCopier(y.element_bytes(), target)](const Arguments& arguments) {
        for (const Part& part : parts)
          copy.run(part.loop, arguments.inputs[part.input], arguments.outputs[0] + part.offset);
      });
}

LaunchPtr bind_gather(const Problem& problem, const Target& /*target*/) {
  const int64_t axis = std::get<Gather>(problem.op).axis;
  const Operand& table = problem.inputs[0];
  const int64_t length = table.shape[axis];
  const int64_t row_bytes = table.span_size(axis + 1, table.shape.size()) * table.element_bytes();
  const int64_t indices = problem.inputs[1].size;
  const bool is_int32 = problem.inputs[1].dtype == DType::int32;
  const Ranges rows(table.span_size(0, axis) * indices, row_bytes / 8 + 5, problem.threads);
  return make_launch([=](const Arguments& arguments) {
    rows.run([&](int64_t first, int64_t count, int) {
      with_cell(row_bytes, [&](auto cell) {
        const auto gather = [&]<class Index>(const Index* list) {
          gather_cells(arguments.inputs[0], length, std::span(list, indices), cell, first, first + count,
                       arguments.outputs[0]);
        };
        is_int32 ? gather(arguments.input<int32_t>(1)) : gather(arguments.input<int64_t>(1));
      });
    });
  });
}

LaunchPtr bind_reinterpret(const Problem& problem, const Target& /*target*/) {
  return make_launch([bytes = problem.inputs[0].size * problem.inputs[0].element_bytes()](const Arguments& arguments) {
    std::memcpy(arguments.outputs[0], arguments.inputs[0], bytes);
  });
}

LaunchPtr bind_list(const Problem& problem, const Target& /*target*/) {
  const Operand& y = problem.outputs[0];
  if (const auto* sizes = std::get_if<Sizes>(&problem.op)) {
    return make_launch([values = constant_values(sizes->values).value(), dtype = y.dtype](const Arguments& arguments) {
      convert_elements(DType::int64, values.data(), dtype, arguments.outputs[0], std::ssize(values));
    });
  }
  return make_launch([count = y.size](const Arguments& arguments) {
    std::iota(arguments.output<int64_t>(), arguments.output<int64_t>() + count, int64_t{0});
  });
}

}  // namespace nybble::cpu
