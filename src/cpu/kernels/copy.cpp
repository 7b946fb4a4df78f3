// Operations that only move or list elements, of any type.
#include <cstring>
#include <numeric>

#include "base/elements.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/strided_loop.h"
#include "cpu/kernels/transpose_square.h"
#include "ir/indexing.h"

namespace nybble::cpu {
namespace {

using Block = StridedLoop::Block;
using CopyBlock = void (*)(const Block&, const std::byte* source, std::byte* target);

constexpr double kCopiedPerCycle = 2;

template <class Element>
void copy_block(const Block& block, const std::byte* source, std::byte* target) {
  constexpr auto kBytes = static_cast<int64_t>(sizeof(Element));
  source += block.offsets[1] * kBytes;
  target += block.offsets[0] * kBytes;
  const int64_t source_row = block.row_strides[1] * kBytes;
  const int64_t target_row = block.row_strides[0] * kBytes;
  const int64_t source_step = block.steps[1] * kBytes;
  const int64_t target_step = block.steps[0] * kBytes;
  const int64_t rows = block.rows;
  const int64_t count = block.count;
  if (source_step == kBytes && target_step == kBytes && count >= 8) {
    for (int64_t row = 0; row < rows; ++row)
      std::memcpy(target + row * target_row, source + row * source_row, count * kBytes);
    return;
  }

  const bool transposes = kBytes == 4 && source_row == kBytes && target_step == kBytes;
  const int64_t square_rows = transposes ? rows / 4 * 4 : 0;
  const int64_t square_count = transposes ? count / 4 * 4 : 0;
  for (int64_t row = 0; row < square_rows; row += 4) {
    for (int64_t i = 0; i < square_count; i += 4) {
      transpose_square(source + row * kBytes + i * source_step, source_step, target + row * target_row + i * kBytes,
                       target_row);
    }
  }
  const int64_t pixels = count == 3 && target_row == 3 * kBytes ? square_rows : 0;
  for (int64_t row = 0; row < pixels; row += 4)
    interleave_three(source + row * kBytes, source_step, target + row * target_row);
  const auto copy_one = [=](int64_t row, int64_t i) {
    store_unaligned(target + row * target_row + i * target_step,
                    load_unaligned<Element>(source + row * source_row + i * source_step));
  };
  // The longer axis goes innermost: an image's three channels would make a poor loop.
  const int64_t short_columns_from = count < 8 ? square_count : count;
  for (int64_t i = short_columns_from; i < count; ++i) {
    for (int64_t row = pixels; row < rows; ++row) copy_one(row, i);
  }
  for (int64_t row = 0; row < rows && short_columns_from > 0; ++row) {
    for (int64_t i = row < square_rows ? square_count : 0; i < short_columns_from; ++i) copy_one(row, i);
  }
}

CopyBlock copier_for(const Operand& operand) {
  switch (operand.element_bytes()) {
    case 1: return copy_block<uint8_t>;
    case 2: return copy_block<uint16_t>;
    case 4: return copy_block<uint32_t>;
    default: return copy_block<uint64_t>;
  }
}

// memcpy is a call, which single elements cannot afford.
void copy_short(std::byte* target, const std::byte* source, int64_t bytes) {
  if (bytes == 4) return store_unaligned(target, load_unaligned<uint32_t>(source));
  std::memcpy(target, source, bytes);
}

// A line is the last padded axis; the axes after it move together, as one cell.
class Padding final : public Launch {
 public:
  explicit Padding(const Problem& problem)
      : mode_(std::get<Pad>(problem.op).mode),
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
    const std::byte* const fill = arguments.input<std::byte>(1);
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
          for (int64_t i = begin; i < end; ++i) {
            copy_short(target + i * cell_bytes_, source + pad_source(mode_, i - before_[axis_], length) * cell_bytes_,
                       cell_bytes_);
          }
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
    const int64_t element_bytes = y_.element_bytes();
    if (fill == nullptr) std::memset(target, 0, cells * cell_bytes_);
    for (int64_t i = 0; fill != nullptr && i < cells * cell_bytes_; i += element_bytes)
      copy_short(target + i, fill, element_bytes);
  }

  Pad::Mode mode_;
  Operand x_;
  Operand y_;
  Shape before_;
  size_t axis_ = 0;
  int64_t cell_bytes_ = 0;
  Ranges lines_;
};

}  // namespace

LaunchPtr bind_strided_copy(const Problem& problem, const Target& /*target*/) {
  const Operand& y = problem.outputs[0];
  const StridedView view = strided_view(problem.op, problem.inputs[0].shape, y.shape.size()).value();
  const StridedLoop loop(y.shape, {dense_strides(y.shape), view.strides}, kCopiedPerCycle, problem.threads);
  return make_launch(
      [loop, copy = copier_for(y), offset = view.offset * y.element_bytes()](const Arguments& arguments) {
        loop.run([&](const Block& block) { copy(block, arguments.inputs[0] + offset, arguments.outputs[0]); });
      });
}

LaunchPtr bind_concat(const Problem& problem, const Target& /*target*/) {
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
  return make_launch([parts = std::move(parts), copy = copier_for(y)](const Arguments& arguments) {
    for (const Part& part : parts) {
      part.loop.run(
          [&](const Block& block) { copy(block, arguments.inputs[part.input], arguments.outputs[0] + part.offset); });
    }
  });
}

LaunchPtr bind_pad(const Problem& problem, const Target& /*target*/) { return std::make_unique<Padding>(problem); }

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
      for (int64_t row = first, outer = first / indices, i = first % indices; row < first + count; ++row) {
        const int64_t index = is_int32 ? arguments.input<int32_t>(1)[i] : arguments.input<int64_t>(1)[i];
        copy_short(arguments.outputs[0] + row * row_bytes,
                   arguments.inputs[0] + (outer * length + gather_position(index, length)) * row_bytes, row_bytes);
        if (++i < indices) continue;
        i = 0;
        ++outer;
      }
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
