// Operations that only move or list elements, of any type.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/elements.h"
#include "cpu/kernels/cells.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/strided_loop.h"
#include "ir/indexing.h"

namespace nybble::cpu {
namespace {

using Block = StridedLoop::Block;

constexpr double kCopiedPerCycle = 4;

class BlockCopier {
 public:
  BlockCopier(const Operand& operand, const Target& target)
      : element_bytes_(operand.element_bytes()), copy_(target.routines.rows.copy) {}

  void operator()(const Block& block, const std::byte* source, std::byte* target) const {
    source += block.offsets[1] * element_bytes_;
    target += block.offsets[0] * element_bytes_;
    if (block.steps[0] != 1 || block.steps[1] != 1) {
      return copy_(
          static_cast<int>(element_bytes_),
          {block.rows, block.count, block.row_strides[1], block.steps[1], block.row_strides[0], block.steps[0]}, source,
          target);
    }
    const int64_t rows = block.rows;
    const int64_t source_row = block.row_strides[1] * element_bytes_;
    const int64_t target_row = block.row_strides[0] * element_bytes_;
    with_cell(block.count * element_bytes_, [=](auto cell) {
      for (int64_t row = 0; row < rows; ++row) cell.copy(target + row * target_row, source + row * source_row);
    });
  }

 private:
  int64_t element_bytes_;
  decltype(RowRoutines::copy) copy_;
};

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

// A line is the last padded axis; the axes after it move together, as one cell.
class Padding final : public Launch {
 public:
  Padding(const Problem& problem, const Target& target)
      : copy_(target.routines.rows.copy),
        mode_(std::get<Pad>(problem.op).mode),
        x_(problem.inputs[0]),
        y_(problem.outputs[0]),
        before_(constant_values(std::get<Pad>(problem.op).before).value()) {
    if (y_.shape.empty()) {
      x_.shape = y_.shape = {1};
      before_ = {0};
    }
    axis_ = y_.shape.size() - 1;
    while (axis_ > 0 && y_.shape[axis_] == x_.shape[axis_]) --axis_;
    cell_bytes_ = y_.span_size(axis_ + 1, y_.shape.size()) * y_.element_bytes();
    lines_ = Ranges(y_.span_size(0, axis_), y_.shape[axis_] * cell_bytes_ / 8 + 50, problem.threads);
  }

  void run(const Arguments& arguments) const override {
    const std::byte* const fill = fill_of(arguments);
    const int64_t length = x_.shape[axis_];
    lines_.run([&](int64_t first, int64_t count, int) {
      for (int64_t line = first; line < first + count; ++line) {
        std::byte* const target = arguments.outputs[0] + line * y_.shape[axis_] * cell_bytes_;
        const int64_t from = source_line(line);
        if (from < 0 || length == 0) {
          fill_cells(target, y_.shape[axis_], fill);
          continue;
        }
        const std::byte* const source = arguments.inputs[0] + from * length * cell_bytes_;
        const auto pad = [&](int64_t begin, int64_t end) {
          if (mode_ == Pad::Mode::constant) return fill_cells(target + begin * cell_bytes_, end - begin, fill);
          with_cell(cell_bytes_, [=, mode = mode_, before = before_[axis_]](auto cell) {
            for (int64_t i = begin; i < end; ++i)
              cell.copy(target + i * cell.bytes(), source + pad_source(mode, i - before, length) * cell.bytes());
          });
        };
        pad(0, before_[axis_]);
        std::memcpy(target + before_[axis_] * cell_bytes_, source, length * cell_bytes_);
        pad(before_[axis_] + length, y_.shape[axis_]);
      }
    });
  }

 private:
  // -1 for a line that is all fill.
  int64_t source_line(int64_t line) const {
    int64_t result = 0;
    int64_t stride = 1;
    for (size_t axis = axis_; axis-- > 0; line /= y_.shape[axis], stride *= x_.shape[axis]) {
      const int64_t position = pad_source(mode_, line % y_.shape[axis] - before_[axis], x_.shape[axis]);
      if (position < 0) return -1;
      result += position * stride;
    }
    return result;
  }

  void fill_cells(std::byte* target, int64_t cells, const std::byte* fill) const {
    const int64_t bytes = cells * cell_bytes_;
    const auto element_bytes = static_cast<int>(y_.element_bytes());
    if (fill != nullptr) return copy_(element_bytes, {1, bytes / element_bytes, 0, 0, 0, 1}, fill, target);
    std::memset(target, 0, bytes);
  }

  // Null for zeros.
  const std::byte* fill_of(const Arguments& arguments) const {
    const std::byte* const fill = arguments.input<std::byte>(1);
    const bool is_zero =
        fill == nullptr || std::count(fill, fill + y_.element_bytes(), std::byte{0}) == y_.element_bytes();
    return is_zero ? nullptr : fill;
  }

  decltype(RowRoutines::copy) copy_;
  Pad::Mode mode_;
  Operand x_;
  Operand y_;
  Shape before_;
  size_t axis_ = 0;
  int64_t cell_bytes_ = 0;
  Ranges lines_;
};

}  // namespace

LaunchPtr bind_strided_copy(const Problem& problem, const Target& target) {
  const Operand& y = problem.outputs[0];
  const StridedView view = strided_view(problem.op, problem.inputs[0].shape, y.shape.size()).value();
  const StridedLoop loop(y.shape, {dense_strides(y.shape), view.strides}, kCopiedPerCycle, problem.threads);
  return make_launch(
      [loop, copy = BlockCopier(y, target), offset = view.offset * y.element_bytes()](const Arguments& arguments) {
        loop.run([&](const Block& block) { copy(block, arguments.inputs[0] + offset, arguments.outputs[0]); });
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
  return make_launch([parts = std::move(parts), copy = BlockCopier(y, target)](const Arguments& arguments) {
    for (const Part& part : parts) {
      part.loop.run(
          [&](const Block& block) { copy(block, arguments.inputs[part.input], arguments.outputs[0] + part.offset); });
    }
  });
}

LaunchPtr bind_pad(const Problem& problem, const Target& target) { return std::make_unique<Padding>(problem, target); }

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
