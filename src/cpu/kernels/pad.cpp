// A line is the last padded axis; the axes after it move together, as one cell.
#include <algorithm>
#include <cstring>

#include "cpu/kernels/block_copier.h"
#include "cpu/kernels/kernels.h"
#include "ir/indexing.h"

namespace nybble::cpu {
namespace {

class Padding final : public Launch {
 public:
  Padding(const Problem& problem, const Target& target)
      : copy_(problem.outputs[0].element_bytes(), target),
        mode_(std::get<Pad>(problem.op).mode),
        x_(problem.inputs[0]),
        y_(problem.outputs[0]),
        before_(constant_values(std::get<Pad>(problem.op).before).value()) {
    // Lines come in planes, along the axis before their own.
    for (; y_.shape.size() < 2; before_.insert(before_.begin(), 0)) {
      x_.shape.insert(x_.shape.begin(), 1);
      y_.shape.insert(y_.shape.begin(), 1);
    }
    axis_ = y_.shape.size() - 1;
    while (axis_ > 1 && y_.shape[axis_] == x_.shape[axis_]) --axis_;
    cell_size_ = y_.span_size(axis_ + 1, y_.shape.size());
    cell_bytes_ = cell_size_ * y_.element_bytes();
    lines_ = Ranges(y_.span_size(0, axis_), y_.shape[axis_] * cell_bytes_ / 8 + 10, problem.threads);
  }

  void run(const Arguments& arguments) const override {
    const std::byte* const fill = fill_of(arguments);
    const int64_t height = y_.shape[axis_ - 1];
    const int64_t line_bytes = y_.shape[axis_] * cell_bytes_;
    const int64_t most_lines = std::max<int64_t>(kRunBytes / line_bytes, 1);
    lines_.run([&](int64_t first, int64_t count, int) {
      for (int64_t line = first, lines = 1; line < first + count; line += lines) {
        // Those that come from neighbouring lines go together.
        const int64_t position = line % height - before_[axis_ - 1];
        lines = position < 0 ? 1
                             : std::clamp(x_.shape[axis_ - 1] - position, int64_t{1},
                                          std::min(most_lines, first + count - line));
        std::byte* const target = arguments.outputs[0] + line * line_bytes;
        const int64_t from = x_.size == 0 ? -1 : source_line(line);
        const int64_t line_size = y_.shape[axis_] * cell_size_;
        if (from < 0 || (mode_ == Pad::Mode::constant && lines > 1)) {
          fill_elements(target, lines * line_size, fill);
        } else if (mode_ == Pad::Mode::constant) {
          const int64_t end = before_[axis_] + x_.shape[axis_];
          fill_elements(target, before_[axis_] * cell_size_, fill);
          fill_elements(target + end * cell_bytes_, line_size - end * cell_size_, fill);
        }
        if (from >= 0) pad_lines(arguments.inputs[0] + from * x_.shape[axis_] * cell_bytes_, lines, target);
      }
    });
  }

 private:
  // They stay in the level-1 cache, while each part of them is written.
  static constexpr int64_t kRunBytes = 8192;

  void pad_lines(const std::byte* source, int64_t lines, std::byte* target) const {
    const int64_t length = x_.shape[axis_];
    const int64_t before = before_[axis_];
    const int64_t from_line = length * cell_size_;
    const int64_t to_line = y_.shape[axis_] * cell_size_;
    copy_({lines, from_line, from_line, 1, to_line, 1}, source, target + before * cell_bytes_);
    if (mode_ == Pad::Mode::constant) return;
    for (const auto& [begin, end] : {std::pair{int64_t{0}, before}, {before + length, y_.shape[axis_]}}) {
      const bool is_one_run = cell_size_ == 1 && begin < end && (mode_ == Pad::Mode::edge || end - begin < length);
      for (int64_t i = begin; i < (is_one_run ? begin + 1 : end); ++i) {
        const int64_t step = mode_ == Pad::Mode::edge ? 0 : mode_ == Pad::Mode::reflect ? -1 : 1;
        copy_({lines, is_one_run ? end - begin : cell_size_, from_line, is_one_run ? step : 1, to_line, 1},
              source + pad_source(mode_, i - before, length) * cell_bytes_, target + i * cell_bytes_);
      }
    }
  }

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

  void fill_elements(std::byte* target, int64_t count, const std::byte* fill) const {
    if (fill != nullptr && count > 0) return copy_({1, count, 0, 0, 0, 1}, fill, target);
    std::memset(target, 0, count * y_.element_bytes());
  }

  // Null for zeros.
  const std::byte* fill_of(const Arguments& arguments) const {
    const std::byte* const fill = arguments.input<std::byte>(1);
    const bool is_zero =
        fill == nullptr || std::count(fill, fill + y_.element_bytes(), std::byte{0}) == y_.element_bytes();
    return is_zero ? nullptr : fill;
  }

  BlockCopier copy_;
  Pad::Mode mode_;
  Operand x_;
  Operand y_;
  Shape before_;
  size_t axis_ = 0;
  int64_t cell_size_ = 0;
  int64_t cell_bytes_ = 0;
  Ranges lines_;
};

}  // namespace

LaunchPtr bind_pad(const Problem& problem, const Target& target) { return std::make_unique<Padding>(problem, target); }

}  // namespace nybble::cpu
