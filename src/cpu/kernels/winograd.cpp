// A tile's (m + 2)^2 transformed positions are independent matrix products, which run on the float micro-kernel.
#include <array>
#include <cmath>

#include "cpu/kernels/conv_cost.h"
#include "cpu/kernels/conv_epilogue.h"
#include "cpu/kernels/float_panels.h"
#include "cpu/kernels/geometry.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"
#include "cpu/kernels/tiling.h"

namespace nybble::cpu::winograd {
namespace {

constexpr int64_t kFloat = sizeof(float);
constexpr int64_t kMostPositions = 36;
// Keeps the positions of a tile, which are read and written together, out of one cache set.
constexpr int64_t kStagger = kAlignment / kFloat;
// How many output channels are multiplied before they are transformed back.
constexpr int64_t kColumnsAtOnce = 128;

// Each position is one group of the panels.
FloatPanels transformed_panels(const WeightShape& shape, int64_t tile, const Routines& routines) {
  return {{(tile + 2) * (tile + 2), shape.rows, routines.floats.panel_width}, shape.channels, routines.lanes};
}

template <int Tile>
std::array<float, Tile + 2> transform_weight_line(float a, float b, float c) {
  if constexpr (Tile == 2) {
    return {a, (a + c + b) / 2, (a + c - b) / 2, c};
  } else {
    return {a / 4, (a + c + b) / -6, (a + c - b) / -6, (a + 4 * c + 2 * b) / 24, (a + 4 * c - 2 * b) / 24, c};
  }
}

// `filter` is 3 x 3 weights `step` apart. The positions go `position_stride` apart.
template <int Tile>
void transform_filter(const float* filter, int64_t step, float* transformed, int64_t position_stride) {
  std::array<std::array<float, Tile + 2>, 3> columns;
  for (int x = 0; x < 3; ++x)
    columns[x] = transform_weight_line<Tile>(filter[x * step], filter[(3 + x) * step], filter[(6 + x) * step]);
  for (int y = 0; y < Tile + 2; ++y) {
    for (const float value : transform_weight_line<Tile>(columns[0][y], columns[1][y], columns[2][y])) {
      *transformed = value;
      transformed += position_stride;
    }
  }
}

class Winograd final : public Launch {
 public:
  Winograd(const Problem& problem, const Target& target, int64_t tile)
      : routines_(target.routines),
        transforms_(tile == 2 ? routines_.windows.winograd2 : routines_.windows.winograd4),
        tile_(tile),
        threads_(problem.threads),
        shape_(weight_shape(problem)),
        panels_(transformed_panels(shape_, tile, routines_)),
        height_(problem.inputs[0].shape[1]),
        width_(problem.inputs[0].shape[2]),
        output_height_(problem.outputs[0].shape[1]),
        output_width_(problem.outputs[0].shape[2]),
        top_(std::get<Conv>(problem.op).window.before[0].value()),
        left_(std::get<Conv>(problem.op).window.before[1].value()),
        tiles_down_(divide_up(output_height_, tile)),
        tiles_across_(divide_up(output_width_, tile)),
        channel_stride_(round_up(shape_.channels, routines_.lanes)),
        tiling_(tiling_sizes(problem.outputs[0].shape[0]), threads_, problem.block_rows),
        column_stride_(std::min(kColumnsAtOnce, tiling_.most_panels() * panels_.grid.width)),
        input_stride_(tiling_.most_rows() * channel_stride_ + kStagger),
        product_stride_(tiling_.most_rows() * column_stride_ + kStagger),
        epilogue_(problem, target),
        zeros_(shape_.channels),
        scratch_(threads_),
        table_(scratch_.add_private<const std::byte*>(tiling_.most_rows())),
        inputs_(scratch_.add_private<float>(positions() * input_stride_)),
        products_(scratch_.add_private<float>(positions() * product_stride_)) {
    scratch_.set_task_count(tiling_.tasks());
  }

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    // The first tile of the rows that each thread has transformed; its next task often wants the same.
    std::array<int64_t, kMostThreads> transformed;
    std::fill_n(transformed.begin(), threads_, -1);
    parallel_for(threads_, tiling_.tasks(), [&](int64_t index, int slot) {
      Tiling::Task task = tiling_[index];
      if (std::exchange(transformed[slot], task.first_row) != task.first_row) transform_inputs(arguments, task, slot);
      const int64_t end_panel = task.end_panel;
      for (; task.first_panel < end_panel; task.first_panel = task.end_panel) {
        task.end_panel = std::min(end_panel, task.first_panel + column_stride_ / panels_.grid.width);
        multiply(arguments, task, slot);
        transform_outputs(arguments, task, slot);
      }
    });
  }

 private:
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  int64_t positions() const { return panels_.grid.groups; }

  Corner corner_of(int64_t tile) const {
    return {tile / tiles_across_ / tiles_down_, tile / tiles_across_ % tiles_down_ * tile_,
            tile % tiles_across_ * tile_};
  }

  Tiling::Sizes tiling_sizes(int64_t images) const {
    const int64_t width = panels_.grid.width;
    return {.rows = images * tiles_down_ * tiles_across_,
            .panels = panels_.grid.panels_per_group(),
            .row_bytes = positions() * (channel_stride_ + std::min(kColumnsAtOnce, shape_.rows)) * kFloat,
            .panel_bytes = positions() * shape_.channels * width * kFloat,
            .cycles = positions() * shape_.channels * width / routines_.lanes / 2,
            .tile_rows = routines_.floats.tile_rows,
            .least_rows = int64_t{3} * routines_.floats.tile_rows,
            .least_panels = 64 / width};
  }

  void transform_inputs(const Arguments& arguments, const Tiling::Task& task, int slot) const {
    const int64_t side = tile_ + 2;
    const Pixels pixels(arguments.inputs[Conv::kX], shape_.channels * kFloat, zeros_.data());
    std::array<const std::byte*, kMostPositions> sources;
    for (int64_t row = 0; row < task.rows; ++row) {
      const Corner corner = corner_of(task.first_row + row);
      for (int64_t i = 0, y = corner.y - top_; i < side; ++i, ++y) {
        const std::byte* line =
            y >= 0 && y < height_ ? pixels.first + (corner.image * height_ + y) * width_ * pixels.bytes : nullptr;
        fill_line(pixels, line, width_, corner.x - left_, 1, side, &sources[i * side]);
      }
      float* const transformed = scratch_.get(arguments, inputs_, slot) + row * channel_stride_;
      transforms_.transform_input(sources.data(), shape_.channels, transformed, input_stride_);
      scratch_.get(arguments, table_, slot)[row] = reinterpret_cast<const std::byte*>(transformed);
    }
  }

  void multiply(const Arguments& arguments, const Tiling::Task& task, int slot) const {
    const std::byte* const weights = arguments.inputs[Conv::kWeights] + panels_offset(shape_.rows);
    const int64_t width = panels_.grid.width;
    Strip strip = {
        .rows = task.rows, .sources = {scratch_.get(arguments, table_, slot), 0}, .taps = 1, .length = shape_.channels};
    for (int64_t position = 0; position < positions(); ++position) {
      const std::byte* const matrix = weights + position * panels_.group_bytes();
      float* const products = scratch_.get(arguments, products_, slot) + position * product_stride_;
      strip.offset = position * input_stride_ * kFloat;
      for (int64_t index = task.first_panel; index < task.end_panel; ++index) {
        const int64_t columns = round_up(std::min(width, shape_.rows - index * width), routines_.lanes);
        strip.upcoming_bytes = shape_.channels * width * kFloat;
        strip.weights = matrix + index * strip.upcoming_bytes;
        strip.upcoming = index + 1 < task.end_panel
                             ? strip.weights + strip.upcoming_bytes
                             : matrix + panels_.group_bytes() + task.first_panel * strip.upcoming_bytes;
        strip.destination = {
            .y = products + (index - task.first_panel) * width, .stride = column_stride_, .columns = columns};
        routines_.floats.multiply(strip);
      }
    }
  }

  void transform_outputs(const Arguments& arguments, const Tiling::Task& task, int slot) const {
    const int64_t column = task.first_panel * panels_.grid.width;
    const int64_t columns = std::min(task.end_panel * panels_.grid.width, shape_.rows) - column;
    const int64_t line_stride = output_width_ * shape_.rows;
    for (int64_t row = 0; row < task.rows; ++row) {
      const Corner corner = corner_of(task.first_row + row);
      const auto height = static_cast<int>(std::min(tile_, output_height_ - corner.y));
      const auto width = static_cast<int>(std::min(tile_, output_width_ - corner.x));
      const int64_t pixel = (corner.image * output_height_ + corner.y) * output_width_ + corner.x;
      Destination destination = epilogue_.destination(arguments, pixel, column, columns);
      transforms_.transform_output(scratch_.get(arguments, products_, slot) + row * column_stride_, product_stride_,
                                   height, width, line_stride, destination);
      for (int y = 0; y < height; ++y, destination.y += line_stride)
        epilogue_.activate(arguments, destination, width, column);
    }
  }

  const Routines& routines_;
  const WinogradRoutines& transforms_;
  int64_t tile_;
  int threads_;
  WeightShape shape_;
  FloatPanels panels_;
  int64_t height_;
  int64_t width_;
  int64_t output_height_;
  int64_t output_width_;
  int64_t top_;
  int64_t left_;
  int64_t tiles_down_;
  int64_t tiles_across_;
  int64_t channel_stride_;
  Tiling tiling_;
  int64_t column_stride_;
  int64_t input_stride_;    // Between the positions of `inputs_`, each [tiles][channel_stride_].
  int64_t product_stride_;  // Between those of `products_`, each [tiles][column_stride_].
  ConvEpilogue epilogue_;
  std::vector<float> zeros_;
  Scratch scratch_;
  Scratch::Private<const std::byte*> table_;
  Scratch::Private<float> inputs_;
  Scratch::Private<float> products_;
};

}  // namespace

// Transformed weights are float32 and up to four times as many, which would undo the point of any narrower type.
bool supports(const Step& step, const Target& target) {
  if (target.memory == MemoryMode::low) return false;
  const Conv* conv = as_float32_conv(step);
  if (conv == nullptr || !step.weights || step.weights->is_coded() || step.weights->dtype != DType::float32)
    return false;
  const Window& window = conv->window;
  return conv->groups == 1 && window.kernel == Shape{3, 3} && window.strides == Shape{1, 1} &&
         window.dilations == Shape{1, 1};
}

template <int Tile>
double cost(const Step& step, const Target& target) {
  constexpr double kPositions = (Tile + 2) * (Tile + 2);
  constexpr double kCyclesPerTransformedVector = 5;
  const WeightShape& shape = step.weights.value().shape;
  const Dims& output = step.writes[0].type.shape;
  const double tiles = std::ceil(size_or_typical(output[1]) / Tile) * std::ceil(size_or_typical(output[2]) / Tile);
  const double weights = kPositions * static_cast<double>(shape.rows * shape.channels);
  const auto vectors = static_cast<double>(divide_up(shape.channels, target.routines.lanes) +
                                           divide_up(shape.rows, target.routines.lanes));
  return float_cycles(tiles * weights, weights * kFloat, target.routines) +
         tiles * kPositions * vectors * kCyclesPerTransformedVector;
}

template <int Tile>
int64_t packed_bytes(const Step& step, const Target& target) {
  const WeightShape& shape = step.weights.value().shape;
  return panels_offset(shape.rows) + transformed_panels(shape, Tile, target.routines).bytes();
}

template <int Tile>
PackedWeights pack(const Step& /*step*/, const Weights& weights, const Target& target, int threads) {
  const WeightShape& shape = weights.format.shape;
  const FloatPanels layout = transformed_panels(shape, Tile, target.routines);
  Tensor memory = allocate_packed(weights, layout.bytes());
  std::byte* const panels = memory.mutable_data() + panels_offset(shape.rows);
  parallel_for(threads, layout.grid.panels_per_group(), [&](int64_t index, int) {
    const PanelGrid::Panel panel = layout.grid[index];
    const int64_t stride = layout.stride(panel);
    std::vector<float> rows(panel.columns * shape.depth());
    for (int64_t n = 0; n < panel.columns; ++n)
      weights.read_row(panel.first + n, std::span(rows).subspan(n * shape.depth(), shape.depth()));
    // One row of every position is gathered here first, since the positions lie far apart and share cache sets.
    std::vector<float> lines(layout.grid.groups * stride);
    for (int64_t channel = 0; channel < shape.channels; ++channel) {
      for (int64_t n = 0; n < panel.columns; ++n)
        transform_filter<Tile>(&rows[n * shape.depth() + channel], shape.channels, &lines[n], stride);
      for (int64_t position = 0; position < layout.grid.groups; ++position) {
        auto* const matrix = reinterpret_cast<float*>(panels + position * layout.group_bytes() + layout.offset(panel));
        std::copy_n(&lines[position * stride], stride, matrix + channel * stride);
      }
    }
  });
  return {memory, weights.format};
}

template <int Tile>
LaunchPtr bind(const Problem& problem, const Target& target) {
  return std::make_unique<Winograd>(problem, target, Tile);
}

template double cost<2>(const Step&, const Target&);
template double cost<4>(const Step&, const Target&);
template PackedWeights pack<2>(const Step&, const Weights&, const Target&, int);
template PackedWeights pack<4>(const Step&, const Weights&, const Target&, int);
template int64_t packed_bytes<2>(const Step&, const Target&);
template int64_t packed_bytes<4>(const Step&, const Target&);
template LaunchPtr bind<2>(const Problem&, const Target&);
template LaunchPtr bind<4>(const Problem&, const Target&);

}  // namespace nybble::cpu::winograd
